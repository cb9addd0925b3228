// A worker that reads the main thread's stack, which the inspector can do while the event loop is blocked.
"use strict";

const fs = require("fs");
const inspector = require("inspector");
const path = require("path");

const POLL_MS = 100;
const GAP_MS = 5;

// Unlike the profiler's, this stack goes through the program's source maps. Its first two frames are this text's own.
const READ_STACK = `(({ capture, format }) => format(capture(300).slice(2)))(
    process.mainModule.require(${JSON.stringify(path.join(__dirname, "stack.cjs"))}))`;

function sample(session) {
    session.post("Runtime.evaluate", { expression: READ_STACK, silent: true }, (error, answer) => {
        if (!error && typeof answer.result.value === "string") {
            const text = `Stack (most recent call first):\n${answer.result.value}\n`;
            fs.appendFileSync(path.join(__dirname, "samples.txt"), text);
        }
        setTimeout(sample, GAP_MS, session);
    });
}

let session;

// The timer also keeps this thread alive while an answer is due.
setInterval(() => {
    if (!session && fs.existsSync(path.join(__dirname, "question"))) {
        session = new inspector.Session();
        session.connectToMainThread();
        sample(session);
    }
}, POLL_MS);
