// Where each output that the program makes was declared, and what it is made from, until it has settled.
"use strict";

const util = require("util");
const exceptions = require("./exceptions.cjs");
const { around } = require("./hooks.cjs");
const { capture, format } = require("./stack.cjs");
const { eventualsIn, isOutput, isPending, isRejected, isResource } = require("./values.cjs");

/** Those that the SDK exports. Its own calls of them do not pass through its index. */
const CONSTRUCTORS = ["output", "all", "secret", "interpolate", "concat", "jsonStringify", "jsonParse"];
const FRAMES = 8;
const MOST_SOURCES = 8;

/** By the output's `isKnown`, which is the same for an output and for the proxy around it. */
const unsettled = new Map();
let count = 0;
let depth = 0;

/** Runs the SDK's own work, whose outputs are not followed. */
function untracked(original, self, args) {
    depth++;
    try {
        return Reflect.apply(original, self, args);
    } finally {
        depth--;
    }
}

function track(output, origin) {
    const key = output.isKnown;
    unsettled.set(key, origin);
    // This is a new promise, derived from one that the SDK handles itself, so no unhandled rejection is hidden.
    output.promise(true).then(
        () => unsettled.delete(key),
        (thrown) => {
            unsettled.delete(key);
            exceptions.noteFailed(thrown, { output: { number: origin.number, made: origin.made } });
        },
    );
    return output;
}

const originHere = (from) => ({ number: count++, made: capture(FRAMES), from, hasCalledBack: false });

exports.untracked = untracked;

exports.watchConstructors = (sdk) => {
    const construct = (original, self, args) =>
        depth > 0 ? Reflect.apply(original, self, args) : track(untracked(original, self, args), originHere(args));
    CONSTRUCTORS.forEach((name) => around(sdk, name, construct));
};

exports.watchApplies = ({ prototype }) => {
    const { apply } = prototype;
    prototype.apply = function (callback, ...rest) {
        if (depth > 0 || typeof callback !== "function" || callback.name === "outputRec") {
            return apply.call(this, callback, ...rest);
        }
        const origin = originHere(this);
        const watched = (value) => {
            origin.hasCalledBack = true;
            origin.from = undefined;
            return (origin.from = callback(value));
        };
        return track(apply.call(this, watched, ...rest), origin);
    };
};

/** Whether a callback of `apply` is still at work. It may yet declare resources, even if nobody uses its result. */
exports.isApplying = () => [...unsettled.values()].some((one) => one.hasCalledBack && util.types.isPromise(one.from));

/**
 * Follows an output or a promise back to what holds it up. `index` numbers the resources that have not registered.
 * Each wait has a source, and the stack of the output that is nearest to that source.
 */
exports.sourcesOf = (root, index) => {
    const waits = [];
    const seen = new Map([[root, undefined]]);
    for (const [value, user] of seen) {
        const promise = isOutput(value) ? value.isKnown : value;
        const origin = unsettled.get(promise);
        const ends = (kind, at = user) => waits.push({ on: { kind }, stack: format(at?.made) });
        if (waits.length >= MOST_SOURCES) {
            break;
        } else if (isRejected(promise)) {
            ends("failed");
        } else if (!isPending(promise)) {
            continue;
        } else if (!isOutput(value)) {
            ends(user?.hasCalledBack ? "apply" : "promise");
        } else if (origin) {
            const inputs = eventualsIn(origin.from).filter((input) => !isResource(input));
            const open = inputs.filter((input) => isPending(isOutput(input) ? input.isKnown : input));
            open.forEach((input) => seen.has(input) || seen.set(input, origin));
            if (open.length === 0) {
                ends("output", origin);
            }
        } else {
            const owners = [...value.resources()].filter((resource) => index.has(resource));
            owners.forEach((owner) => waits.push({ on: { kind: "resource", index: index.get(owner) } }));
            if (owners.length === 0) {
                ends("output");
            }
        }
    }
    return waits;
};

/** The unsettled outputs that wait for no other output, but for a promise or for nothing at all. */
exports.describe = (most) => {
    const [waiting, ready] = [[], []];
    for (const origin of [...unsettled.values()].slice(0, most)) {
        const inputs = eventualsIn(origin.from);
        if (inputs.some(isPending)) {
            waiting.push({ on: { kind: origin.hasCalledBack ? "apply" : "promise" }, stack: format(origin.made) });
        } else if (!inputs.some((input) => isOutput(input) && isPending(input.isKnown))) {
            ready.push(format(origin.made));
        }
    }
    return { outputs: waiting, ready_outputs: ready };
};

exports.forgetAll = () => unsettled.clear();
