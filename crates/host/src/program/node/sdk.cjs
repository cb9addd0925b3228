// Follows the SDK's registrations and the promises that it tracks, in every copy of it that the program loads.
"use strict";

const exceptions = require("./exceptions.cjs");
const { around } = require("./hooks.cjs");
const outputs = require("./outputs.cjs");
const { capture, formatSites, sitesOf } = require("./stack.cjs");
const { eventualsIn, isOutput, isPending, isRejected, isResource } = require("./values.cjs");

// A program declares and prepares all its resources before it sends the first. So many promises for each count as
// progress.
const PROMISES_PER_RESOURCE = 200;
/** The harness does not wait long for a report. */
const MOST_OUTPUTS = 2000;
const MS_FOR_WAITS = 1000;

/** Each unsettled promise, with the registration during which it was made. */
const promises = new Map();
/** By resource, until it has its URN. */
const registrations = new Map();
let registering;
let running = 0;
let hasReturned = false;
let allowance = 0;
let onProgress = () => {};

class Registration {
    constructor(resource, rest) {
        // Arguments have been added over the years, before and after these.
        const at = rest.findIndex((argument) => typeof argument === "string");
        const [inputs, options] = rest.slice(at).filter((argument) => typeof argument === "object");
        this.label = { type: rest[at], name: rest[at + 1] };
        Object.assign(this, { resource, inputs, options: options ?? {}, made: capture() });
    }

    /** As the SDK names it in the labels of its promises. */
    get context() {
        return `resource:${this.label.name}[${this.label.type}]`;
    }

    /** Where it was declared. The constructors of its own class and its ancestors say nothing of that. */
    stack() {
        if (this.text === undefined) {
            const classes = new Set();
            for (let type = this.resource.constructor; type?.name; type = Object.getPrototypeOf(type)) {
                classes.add(type.name);
            }
            const isOwn = (site) => site.isConstructor() && classes.delete(site.getFunctionName());
            this.text = formatSites(sitesOf(this.made).filter((site) => !isOwn(site)));
        }
        return this.text;
    }
}

function progress() {
    if (allowance > 0) {
        allowance--;
        onProgress();
    }
}

function watchPromises(exports) {
    const original = exports.debuggablePromise;
    exports.debuggablePromise = (promise, context) => {
        progress();
        promises.set(promise, registering);
        const fail = (thrown) => {
            exceptions.noteFailed(thrown, { resource: promises.get(promise) });
            promises.delete(promise);
        };
        // The SDK handles this promise's rejection too, so no unhandled rejection is hidden.
        promise.then(() => promises.delete(promise) && progress(), fail);
        return original(promise, context);
    };
}

function register(original, self, args) {
    const [resource, ...rest] = args;
    const outer = registering;
    allowance += PROMISES_PER_RESOURCE;
    registering = new Registration(resource, rest);
    registrations.set(resource, registering);
    try {
        return outputs.untracked(original, self, args);
    } finally {
        registering = outer;
        const forget = () => registrations.delete(resource);
        resource.urn?.promise(true).then(forget, forget);
    }
}

/** The SDK does not track the promise of a program that exports an async function. */
function runProgram(original, self, args) {
    // A host of the Automation API runs one program after another.
    if (running++ === 0 && hasReturned) {
        [promises, registrations].forEach((map) => map.clear());
        [exceptions, outputs].forEach((part) => part.forgetAll());
    }
    hasReturned = false;
    const end = () => (hasReturned = --running === 0);
    const fail = (thrown) => {
        exceptions.noteHeldBySdk(thrown);
        throw thrown;
    };
    return Reflect.apply(original, self, args).catch(fail).finally(end);
}

/** Hears of one of the SDK's modules, when it has been loaded. */
exports.watch = (name, module) => {
    if (name === "runtime/debuggable") {
        watchPromises(module);
    } else if (name === "runtime/resource") {
        ["registerResource", "readResource"].forEach((method) => around(module, method, register));
    } else if (name === "runtime/stack") {
        around(module, "runInPulumiStack", runProgram);
    } else if (name === "output") {
        outputs.watchApplies(module.Output);
    } else {
        outputs.watchConstructors(module);
    }
};

/** To depend on a component is to depend on the custom and remote resources below it. */
function descendants(component, except) {
    const below = new Set([component]);
    for (const resource of below) {
        if (resource !== except && resource.__pulumiComponentResource) {
            resource.__childResources?.forEach((child) => below.add(child));
        }
    }
    const counts = (resource) => resource.__pulumiCustomResource || resource.__remote;
    return [...below].filter((resource) => resource !== component && resource !== except && counts(resource));
}

/** What a registration needs before it can be sent. `index` numbers the resources that are not registered. */
function waitsOf({ resource, inputs, options }, index) {
    const waits = [];
    const on = (through, other, component) => {
        if (index.has(other)) {
            waits.push({ through, on: { kind: "resource", index: index.get(other), component } });
        } else if (isResource(other) && isRejected(other.urn?.isKnown)) {
            waits.push({ through, on: { kind: "failed" } });
        }
    };
    const within = (through, root) => {
        for (const value of eventualsIn(root)) {
            if (isResource(value)) {
                on(through, value);
            } else {
                waits.push(...outputs.sourcesOf(value, index).map((wait) => ({ through, ...wait })));
            }
            for (const source of isOutput(value) ? value.resources() : isResource(value) ? [value] : []) {
                descendants(source, resource).forEach((child) => on(through, child, source.__name));
            }
        }
    };
    [options.provider, ...Object.values(options.providers ?? {})].forEach((provider) => on("provider", provider));
    on("parent", options.parent);
    within("depends-on", options.dependsOn);
    Object.entries(inputs ?? {}).forEach(([input, value]) => within({ input }, value));
    return waits;
}

/** The unsettled promises, by resource, or else by the stack that the SDK keeps when it debugs leaks. */
function groupedPromises() {
    const byContext = new Map([...registrations.values()].map((one) => [one.context, one]));
    const groups = new Map();
    for (const [promise, during] of promises) {
        const label = String(promise._debugCtx);
        const owner = during ?? byContext.get(/resource:.*\]/.exec(label)?.[0]);
        const key = owner ?? promise._debugStackTrace;
        const group = groups.get(key) ?? { resource: owner?.label, stack: owner?.stack() ?? key, labels: [] };
        group.count = group.labels.push(label);
        groups.set(key, group);
    }
    return [...groups.values()];
}

exports.onProgress = (listener) => (onProgress = listener);

exports.hasLeaks = () => promises.size > 0;

exports.isSettled = () => hasReturned && promises.size === 0 && !outputs.isApplying();

exports.unsettled = () => {
    const giveUp = performance.now() + MS_FOR_WAITS;
    const contexts = new Set([...promises.keys()].map((promise) => promise._debugCtx));
    const unregistered = [...registrations.values()].filter((one) => isPending(one.resource.urn?.isKnown));
    const index = new Map(unregistered.map((one, at) => [one.resource, at]));
    const waits = (one) => {
        if (contexts.has(`monitor.registerResource(${one.context})`)) {
            return [{ on: { kind: "response" } }];
        }
        return performance.now() < giveUp ? waitsOf(one, index) : [];
    };
    return {
        resources: unregistered.map((one) => ({ resource: one.label, stack: one.stack(), waits: waits(one) })),
        promises: groupedPromises(),
        ...outputs.describe(MOST_OUTPUTS),
    };
};
