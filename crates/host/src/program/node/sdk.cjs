// Follows the SDK's registrations and the promises that it tracks, in every copy of it that the program loads.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const util = require("util");
const { capture, format } = require("./stack.cjs");

// A program declares and prepares all its resources before it sends the first. So many promises for each count as
// progress.
const PROMISES_PER_RESOURCE = 200;
const MOST_INPUT_VALUES = 20000;

/** Each unsettled promise, with the registration during which it was made. */
const promises = new Map();
/** By resource. */
const registrations = new Map();
let registering;
let hasReturned = false;
let pendingApplies = 0;
let allowance = 0;
let onProgress = () => {};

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
        // The SDK handles this promise's rejection too, so no unhandled rejection is hidden.
        const forget = () => promises.delete(promise) && progress();
        promise.then(forget, forget);
        return original(promise, context);
    };
}

function watchRegistrations(exports, method) {
    const original = exports[method];
    exports[method] = (resource, ...rest) => {
        // Arguments have been added over the years, before and after these.
        const at = rest.findIndex((argument) => typeof argument === "string");
        const [type, name] = rest.slice(at);
        const [inputs, options] = rest.slice(at).filter((argument) => typeof argument === "object");
        allowance += PROMISES_PER_RESOURCE;
        const outer = registering;
        registering = { resource, type, name, inputs, options: options ?? {}, made: capture() };
        registrations.set(resource, registering);
        try {
            return original(resource, ...rest);
        } finally {
            registering = outer;
        }
    };
}

/** The SDK does not track the promise of a program that exports an async function. */
function watchProgram(exports) {
    const original = exports.runInPulumiStack;
    exports.runInPulumiStack = (...args) => original(...args).finally(() => (hasReturned = true));
}

/** Nor that of an `apply` whose result nobody uses, although it may yet declare resources. */
function watchApplies({ prototype }) {
    const { apply } = prototype;
    const settle = () => pendingApplies--;
    const watched = (callback) => (value) => {
        const result = callback(value);
        if (util.types.isPromise(result)) {
            pendingApplies++;
            result.then(settle, settle);
        }
        return result;
    };
    prototype.apply = function (callback, ...rest) {
        return apply.call(this, watched(callback), ...rest);
    };
}

const load = Module.prototype.load;
Module.prototype.load = function (file) {
    load.call(this, file);
    if (file.endsWith("/@pulumi/pulumi/output.js") && this.exports.Output?.prototype?.apply) {
        watchApplies(this.exports.Output);
    }
    if (path.basename(path.dirname(file)) !== "runtime" || !fs.existsSync(path.join(file, "../debuggable.js"))) {
        return;
    }
    if (path.basename(file) === "debuggable.js" && this.exports.debuggablePromise) {
        watchPromises(this.exports);
    } else if (path.basename(file) === "resource.js" && this.exports.registerResource) {
        watchRegistrations(this.exports, "registerResource");
        watchRegistrations(this.exports, "readResource");
    } else if (path.basename(file) === "stack.js" && this.exports.runInPulumiStack) {
        watchProgram(this.exports);
    }
};

const isPending = (promise) =>
    util.types.isPromise(promise) && /^Promise \{\s*<pending>/.test(util.inspect(promise, { depth: 0 }));
const isOutput = (value) => value?.__pulumiOutput === true;
const isResource = (value) => !isOutput(value) && value?.__pulumiResource === true;
const labelOf = ({ name, type }) => `resource:${name}[${type}]`;

/** Where a resource was declared. The constructors of its own class and its ancestors say nothing of that. */
function stackOf(registration) {
    if (registration.stack === undefined) {
        const classes = new Set();
        for (let type = registration.resource.constructor; type?.name; type = Object.getPrototypeOf(type)) {
            classes.add(type.name);
        }
        const isOwn = (site) => site.isConstructor() && classes.delete(site.getFunctionName());
        registration.stack = format(registration.made.filter((site) => !isOwn(site)));
    }
    return registration.stack;
}

/** The object that a promise has resolved to. Only `inspect` can see it without a turn of the event loop. */
function valueOf(promise) {
    let value;
    const spy = function () {
        value ??= this === promise ? undefined : this;
        return this === promise ? this : "";
    };
    Object.defineProperty(Object.prototype, util.inspect.custom, { value: spy, configurable: true });
    try {
        util.inspect(promise);
    } finally {
        delete Object.prototype[util.inspect.custom];
    }
    return value;
}

/** The outputs, pending promises and resources within a value. */
function eventualsIn(root) {
    const found = [];
    const seen = new Set([root]);
    for (const value of seen) {
        if (isOutput(value) || isResource(value) || isPending(value)) {
            found.push(value);
        } else if (util.types.isPromise(value)) {
            seen.add(valueOf(value));
        } else if (typeof value === "object" && value !== null && seen.size < MOST_INPUT_VALUES) {
            Object.values(value).forEach((member) => typeof member === "object" && seen.add(member));
        }
    }
    return found;
}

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
    const on = (other, why) => index.has(other) && waits.push({ why, on: index.get(other) });
    const through = (role, root) => {
        for (const value of eventualsIn(root)) {
            const sources = isOutput(value) ? [...value.resources()] : isResource(value) ? [value] : [];
            const isOpen = isResource(value) || isPending(isOutput(value) ? value.isKnown : value);
            const blocking = isOpen ? sources.filter((source) => index.has(source)) : [];
            blocking.forEach((source) => on(source, `${role}, which comes from`));
            if (isOpen && !isResource(value) && blocking.length === 0) {
                waits.push({ why: `${role}, ${isOutput(value) ? "an output" : "a promise"} that has not resolved` });
            }
            for (const source of sources) {
                const why = `${role}, which depends on the component ${source.__name} and so on its child`;
                descendants(source, resource).forEach((child) => on(child, why));
            }
        }
    };
    [options.provider, ...Object.values(options.providers ?? {})].forEach((provider) => on(provider, "its provider"));
    on(options.parent, "its parent");
    through("its `dependsOn`", options.dependsOn);
    Object.entries(inputs ?? {}).forEach(([key, value]) => through(`its input \`${key}\``, value));
    return waits;
}

exports.onProgress = (listener) => (onProgress = listener);

exports.hasLeaks = () => promises.size > 0;

exports.isSettled = () => hasReturned && promises.size === 0 && pendingApplies === 0;

exports.unsettled = () => {
    const byLabel = new Map([...registrations.values()].map((one) => [labelOf(one), one]));
    const contexts = new Set([...promises.keys()].map((promise) => promise._debugCtx));
    const unregistered = [...registrations.values()].filter((one) => isPending(one.resource.urn?.isKnown));
    const index = new Map(unregistered.map((one, at) => [one.resource, at]));
    const isSent = (one) => contexts.has(`monitor.registerResource(${labelOf(one)})`);
    return {
        resources: unregistered.map((one) => ({
            name: one.name,
            type: one.type,
            stack: stackOf(one),
            waits: isSent(one) ? [{ why: "the engine's answer" }] : waitsOf(one, index),
        })),
        promises: [...promises].map(([promise, during]) => {
            const what = String(promise._debugCtx);
            const owner = during ?? byLabel.get(/resource:.*\]/.exec(what)?.[0]);
            const resource = owner && { name: owner.name, type: owner.type };
            return { what, resource, stack: (owner ? stackOf(owner) : promise._debugStackTrace) ?? "" };
        }),
    };
};
