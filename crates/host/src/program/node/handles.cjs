// What keeps the event loop alive, and where each such thing was made.
//
// `async_hooks` would tell the same, but makes Node call a hook for every promise, and a program is mostly promises.
"use strict";

const childProcess = require("child_process");
const fs = require("fs");
const net = require("net");
const timersModule = require("timers");
const timerPromises = require("timers/promises");
const { around } = require("./hooks.cjs");
const { capture, format } = require("./stack.cjs");

const madeAt = new WeakMap();
const timers = new Set();
/** Those of `timers/promises`, which hides the timers themselves. */
const sleeps = new Set();

function noteSelf(original, self, args) {
    madeAt.set(self, capture());
    return Reflect.apply(original, self, args);
}

function noteResult(original, self, args) {
    const made = Reflect.apply(original, self, args);
    madeAt.set(made, capture());
    return made;
}

function noteTimer(original, self, args) {
    const timer = noteResult(original, self, args);
    timers.add(timer);
    return timer;
}

function noteSleep(original, self, args) {
    const [ms = 1, , options] = args;
    if (options?.ref !== false) {
        sleeps.add({ ms, signal: options?.signal, until: performance.now() + Number(ms), made: capture() });
    }
    return Reflect.apply(original, self, args);
}

exports.start = () => {
    for (const name of ["setTimeout", "setInterval"]) {
        around(timersModule, name, noteTimer);
        globalThis[name] = timersModule[name];
    }
    around(timerPromises, "setTimeout", noteSleep);
    around(net.Server.prototype, "listen", noteSelf);
    around(net.Socket.prototype, "connect", noteSelf);
    around(childProcess.ChildProcess.prototype, "spawn", noteSelf);
    ["watch", "watchFile"].forEach((name) => around(fs, name, noteResult));
};

exports.forgetSpentTimers = () => {
    timers.forEach((timer) => timer._destroyed && timers.delete(timer));
    sleeps.forEach((sleep) => (sleep.signal?.aborted || sleep.until < performance.now()) && sleeps.delete(sleep));
};

function ofHandle(owner) {
    const type = owner.constructor?.name ?? "handle";
    const server = owner.server ?? owner._server;
    if (owner.listening) {
        const address = owner.address();
        return { kind: "server", port: address?.port, path: typeof address === "string" ? address : undefined };
    } else if (owner.spawnfile) {
        return { kind: "child", program: owner.spawnfile };
    } else if (type === "FSWatcher" || type === "StatWatcher") {
        return { kind: "watcher" };
    } else if (server) {
        return server.listening ? undefined : { kind: "client" };
    } else if (owner.fd === 1 || owner.fd === 2 || (owner.fd === 0 && !owner.readableFlowing)) {
        return undefined;
    } else if (owner.remotePort) {
        return { kind: "connection", peer: `${owner.remoteAddress}:${owner.remotePort}` };
    }
    return { Socket: { kind: "pipe" }, MessagePort: { kind: "worker" } }[type] ?? { kind: "other", name: type };
}

function holders() {
    exports.forgetSpentTimers();
    const active = (type) => (process.getActiveResourcesInfo?.() ?? []).filter((one) => one === type);
    const ofTimer = (timer) => ({ kind: timer._repeat ? "interval" : "timer", ms: timer._idleTimeout });
    const known = [
        ...[...timers].filter((timer) => timer.hasRef()).map((timer) => [ofTimer(timer), madeAt.get(timer)]),
        ...[...sleeps].map(({ ms, made }) => [{ kind: "timer", ms: Number(ms) || 1 }, made]),
    ];
    // Timers that Node made itself, or that are older than the probe.
    const others = active("Timeout").slice(known.length);
    const all = [
        ...known,
        ...others.map(() => [{ kind: "timer" }]),
        ...process._getActiveHandles().map((owner) => [ofHandle(owner), madeAt.get(owner)]),
        ...process._getActiveRequests().map((request) => [{ kind: "request", name: request.constructor.name }]),
        ...active("Immediate").map(() => [{ kind: "immediate" }]),
    ];
    return all.filter(([what]) => what);
}

/** These only wait for the outside world to begin something. Any other holder may be work that is under way. */
const PASSIVE = ["interval", "server", "watcher", "client"];

exports.areAllPassive = () => {
    const all = holders();
    return all.length > 0 && all.every(([what]) => PASSIVE.includes(what.kind));
};

exports.describe = () => holders().map(([what, made]) => ({ what, stack: format(made) }));
