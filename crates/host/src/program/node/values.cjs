// Looks into promises and inputs, without a turn of the event loop and without changing them.
"use strict";

const util = require("util");

const MOST_VALUES = 20000;
const BRIEFLY = { depth: 0, customInspect: false, maxArrayLength: 0, maxStringLength: 0 };

/** "pending", "rejected" or "fulfilled". Only `inspect` can tell. */
const stateOf = (promise) => /^[^{]*\{\s*<(pending|rejected)>/.exec(util.inspect(promise, BRIEFLY))?.[1] ?? "fulfilled";

const isPending = (value) => util.types.isPromise(value) && stateOf(value) === "pending";
const isRejected = (value) => util.types.isPromise(value) && stateOf(value) === "rejected";
const isOutput = (value) => value?.__pulumiOutput === true;
const isResource = (value) => !isOutput(value) && value?.__pulumiResource === true;

/** The object that a promise has resolved to. */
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

/** The outputs, resources and unfulfilled promises within a value. */
function eventualsIn(root) {
    const found = [];
    const seen = new Set([root]);
    for (const value of seen) {
        if (isOutput(value) || isResource(value) || (util.types.isPromise(value) && stateOf(value) !== "fulfilled")) {
            found.push(value);
        } else if (util.types.isPromise(value)) {
            seen.add(valueOf(value));
        } else if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value) && seen.size < MOST_VALUES) {
            Object.values(value).forEach((member) => typeof member === "object" && seen.add(member));
        }
    }
    return found;
}

module.exports = { eventualsIn, isOutput, isPending, isRejected, isResource };
