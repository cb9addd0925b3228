// The exceptions that nobody has handled, or that the SDK is holding back, and what each came out of.
"use strict";

const util = require("util");
const { quietly } = require("./hooks.cjs");
const { format } = require("./stack.cjs");

const MOST_KEPT = 20;

/** By what was thrown: who has it, and the rejected promises that carry it. */
const raised = new Map();
/** By what was thrown: the oldest output, and the first resource, that failed of it. */
const victims = new WeakMap();

function note(thrown, holder, promise) {
    if (!raised.has(thrown) && raised.size < MOST_KEPT) {
        raised.set(thrown, { holder, promises: new Set() });
    }
    const known = raised.get(thrown);
    known?.promises.add(promise);
    if (known && holder === "nobody") {
        known.holder = holder;
    }
}

function noteHandled(promise) {
    for (const [thrown, { promises }] of raised) {
        if (promises.delete(promise) && promises.size === 0) {
            raised.delete(thrown);
        }
    }
}

const observe = quietly((event, first, second) => {
    if (event === "rejectionHandled") {
        noteHandled(first);
    } else {
        note(first, "nobody", event === "unhandledRejection" ? second : undefined);
    }
});

exports.start = () => {
    // A listener of ours would keep the program from dying of an exception.
    const { emit } = process;
    process.emit = function (event, first, second) {
        if (event === "uncaughtException" || event === "unhandledRejection" || event === "rejectionHandled") {
            observe(event, first, second);
        }
        return emit.apply(this, arguments);
    };
};

exports.noteHeldBySdk = (thrown) => note(thrown, "sdk");

exports.noteFailed = (thrown, { output, resource }) => {
    if (Object(thrown) === thrown) {
        const known = victims.get(thrown) ?? {};
        const isOlder = output && !(known.output?.number < output.number);
        victims.set(thrown, { output: isOlder ? output : known.output, resource: known.resource ?? resource });
    }
};

exports.forgetAll = () => raised.clear();

function summaryOf(thrown) {
    if (util.types.isNativeError(thrown) || thrown?.message) {
        return { summary: thrown.name ? `${thrown.name}: ${thrown.message}` : String(thrown.message) };
    }
    if (Object(thrown) !== thrown || (thrown.toString && thrown.toString !== Object.prototype.toString)) {
        return { summary: String(thrown) };
    }
    // Node passes on some errors of a loader's thread in this form, such as ts-node's for a type error in an ES module.
    if (Object.getPrototypeOf(thrown) === null && util.inspect.custom in thrown) {
        return { summary: util.stripVTControlCharacters(util.inspect(thrown)).trim() };
    }
    // Only the top level: what lies deeper is often a whole request, with its credentials.
    const fields = Object.entries(thrown).filter(([, value]) => /^(string|number|boolean)$/.test(typeof value));
    return { summary: `{${fields.map(([key, value]) => `${key}: ${value}`).join(", ")}}`, is_plain_object: true };
}

const describe = quietly(([thrown, { holder }]) => {
    const { output, resource } = victims.get(thrown) ?? {};
    return {
        ...summaryOf(thrown),
        holder,
        stack: typeof thrown?.stack === "string" ? thrown.stack : "",
        resource: resource?.label,
        declared: output ? format(output.made) : resource?.stack(),
    };
});

/** The earliest first. */
exports.describe = () => [...raised].map(describe).filter(Boolean);
