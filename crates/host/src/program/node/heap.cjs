// Holds a program to its heap limit.
//
// The SDK enables V8's debugger, to serialize functions. Where V8 would end a program for lack of heap, it then pauses
// it instead, and allows four times the limit. The program goes on, or dies in the debugger with a message that hides
// the cause.
"use strict";

const inspector = require("inspector");
const { around } = require("./hooks.cjs");

const BALLAST_ELEMENTS = 1 << 20;

/** `onLimit` hears that the heap is full, on top of the program's stack. V8 then ends the process in its usual way. */
exports.start = (onLimit) => {
    const sessions = new Set();
    function paused({ params }) {
        if (params.reason === "OOM") {
            onLimit();
            // Without a debugger, V8 takes the allowance back, but for some slack, which this uses up.
            sessions.forEach((session) => session.disconnect());
            for (const ballast = []; ; ) {
                ballast.push(Array(BALLAST_ELEMENTS));
            }
        }
    }
    around(inspector.Session.prototype, "post", (original, session, args) => {
        if (args[0] === "Debugger.enable" && !sessions.has(session)) {
            sessions.add(session.on("Debugger.paused", paused));
        }
        return Reflect.apply(original, session, args);
    });
};
