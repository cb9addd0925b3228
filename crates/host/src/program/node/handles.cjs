// What keeps the event loop alive, and where each such thing was made.
"use strict";

const asyncHooks = require("async_hooks");
const net = require("net");
const { capture, format } = require("./stack.cjs");

const TRACKED = /^(Timeout|TCPWRAP|PIPEWRAP|PROCESSWRAP|UDPWRAP|FSEVENTWRAP|STATWATCHER|MESSAGEPORT)$/;

const madeAt = new WeakMap();
const timers = new Set();

asyncHooks
    .createHook({
        init(_id, type, _trigger, resource) {
            if (type !== "PROMISE" && TRACKED.test(type)) {
                madeAt.set(resource, capture());
                if (type === "Timeout") {
                    timers.add(resource);
                }
            }
        },
    })
    .enable();

// A server gets its handle only after its address is looked up, when the stack is gone.
const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (...args) {
    madeAt.set(this, capture());
    return listen.apply(this, args);
};

// A passive holder only waits for the outside world to begin something. Any other may be work that is under way.
const passive = (what, made) => ({ what, made, passive: true });
const active = (what, made) => ({ what, made, passive: false });

function ofTimer(timer) {
    const made = madeAt.get(timer);
    return timer._repeat
        ? passive(`an interval of ${timer._repeat} ms`, made)
        : active(`a timer of ${timer._idleTimeout} ms`, made);
}

function ofHandle(owner) {
    const kind = owner.constructor?.name ?? "handle";
    const made = madeAt.get(owner) ?? madeAt.get(owner._handle);
    if (owner.listening) {
        const address = owner.address();
        return [passive(`a server listening on ${address?.port ? `port ${address.port}` : address}`, made)];
    }
    if (owner.spawnfile) {
        return [active(`the child process ${owner.spawnfile}`, made)];
    }
    if (kind === "FSWatcher" || kind === "StatWatcher") {
        return [passive("a file watcher", made)];
    }
    if (owner.server ?? owner._server) {
        return (owner.server ?? owner._server).listening ? [] : [passive("a connection to a server that is closed")];
    }
    if (owner.fd === 1 || owner.fd === 2 || (owner.fd === 0 && !owner.readableFlowing)) {
        return [];
    }
    if (owner.remotePort) {
        return [active(`a connection to ${owner.remoteAddress}:${owner.remotePort}`, made)];
    }
    return [active({ Socket: "a pipe or socket", MessagePort: "a worker thread" }[kind] ?? `a ${kind}`, made)];
}

function holders() {
    const immediates = (process.getActiveResourcesInfo?.() ?? []).filter((type) => type === "Immediate");
    return [
        ...[...timers].filter((timer) => !timer._destroyed && timer.hasRef()).map(ofTimer),
        ...process._getActiveHandles().flatMap(ofHandle),
        ...process._getActiveRequests().map((request) => active(`I/O in progress (${request.constructor.name})`)),
        ...immediates.map(() => active("an immediate")),
    ];
}

exports.forgetSpentTimers = () => timers.forEach((timer) => timer._destroyed && timers.delete(timer));

exports.areAllPassive = () => {
    const all = holders();
    return all.length > 0 && all.every((holder) => holder.passive);
};

exports.describe = () => holders().map(({ what, made }) => ({ what, stack: format(made) }));
