// A worker that questions the main thread through the inspector, which works even while the event loop is blocked.
"use strict";

const fs = require("fs");
const path = require("path");
const { workerData: folder } = require("worker_threads");

const POLL_MS = 100;
const GAP_MS = 5;
/** An event loop that was inside a function at so many looks in a row is not turning. */
const LOOKS = 8;
const PROBE = 'globalThis[Symbol.for("pulumi-stress")]';
/** The SDK passes these down as it serializes a resource's inputs. */
const LABEL = 'typeof ctx === "string" ? ctx : typeof label === "string" ? label : ""';
const MOST_FRAMES_SEARCHED = 30;

const isAsked = () => fs.existsSync(path.join(folder, "question"));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The resource that the SDK's frames are working on. */
async function resourceInHand(session, post) {
    const paused = new Promise((resolve) => session.once("Debugger.paused", ({ params }) => resolve(params)));
    await post("Debugger.enable");
    try {
        await post("Debugger.pause");
        const { callFrames = [] } = (await Promise.race([paused, sleep(2 * POLL_MS)])) ?? {};
        for (const { callFrameId } of callFrames.slice(0, MOST_FRAMES_SEARCHED)) {
            const label = await post("Debugger.evaluateOnCallFrame", { callFrameId, expression: LABEL, silent: true });
            const [, name, type] = /resource:(.*?)\[([^\]]+:[^\]]+)\]/.exec(label?.result.value) ?? [];
            if (name) {
                return { name, type };
            }
        }
    } finally {
        // This also resumes the program.
        await post("Debugger.disable");
    }
}

async function respond() {
    const session = new (require("inspector").Session)();
    session.connectToMainThread();
    const post = (method, params) => new Promise((resolve) => session.post(method, params, (_, it) => resolve(it)));
    const call = async (expression) =>
        (await post("Runtime.evaluate", { expression: `${PROBE}.${expression}`, silent: true }))?.result.value;
    // First, since a program that is busy collecting garbage may not get as far as the snapshot in time.
    await call("raised()");
    const stacks = [];
    while (isAsked()) {
        // The first two frames are those of the question itself.
        const stack = String(await call("sample()")).split("\n").slice(2).join("\n");
        fs.appendFileSync(path.join(folder, "samples.txt"), `Stack (most recent call first):\n${stack}\n`);
        if (stacks.length < LOOKS && stacks.push(stack) === LOOKS) {
            const isHeld = stacks.every(Boolean);
            const isSerializing = stacks.some((one) => /\/runtime\/rpc\.[jt]s:/.test(one));
            const resource = isSerializing ? await resourceInHand(session, post) : undefined;
            await call(`snapshot(${JSON.stringify(isHeld || resource ? [{ stack, resource, is_synchronous: isHeld }] : [])})`);
        }
        await sleep(GAP_MS);
    }
    session.disconnect();
}

let isResponding = false;

// The timer also keeps this thread alive while a response is due.
setInterval(async () => {
    if (!isResponding && isAsked()) {
        isResponding = true;
        await respond();
        isResponding = false;
    }
}, POLL_MS);
