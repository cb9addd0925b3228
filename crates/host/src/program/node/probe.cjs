// The probe. It keeps nothing alive and opens no port. Its reports are described in probe/mod.rs.
"use strict";

const fs = require("fs");
const path = require("path");
const { Worker } = require("worker_threads");
const exceptions = require("./exceptions.cjs");
const folder = require("./folder.cjs");
const handles = require("./handles.cjs");
const { quietly } = require("./hooks.cjs");
const sdk = require("./sdk.cjs");
const { capture, format } = require("./stack.cjs");

const POLL_MS = 100;
const SAMPLE_FRAMES = 300;

function facts(sdkFolder) {
    const scope = path.dirname(sdkFolder);
    const version = (name) => JSON.parse(fs.readFileSync(path.join(scope, name, "package.json"), "utf8")).version;
    const others = path.basename(scope) === "@pulumi" ? fs.readdirSync(scope) : [];
    const isPackage = (name) => fs.existsSync(path.join(scope, name, "package.json"));
    const installed = others.filter((name) => name !== "pulumi" && isPackage(name));
    return {
        arch: process.arch,
        runtime: `Node ${process.versions.node}`,
        sdk: `@pulumi/pulumi ${version(path.basename(sdkFolder))}`,
        ...Object.fromEntries(installed.map((name) => [`@pulumi/${name}`, version(name)])),
    };
}

let saidFinished = false;

function poll() {
    handles.forgetSpentTimers();
    const finished = sdk.isSettled() && handles.areAllPassive();
    if (finished !== saidFinished) {
        saidFinished = finished;
        folder.set("finished", finished);
    }
}

/** What the sampler runs in the main thread, on top of whatever that is doing. */
const onRequest = {
    // Unlike the profiler's, this stack goes through the program's source maps.
    sample: () => format(capture(SAMPLE_FRAMES)),
    raised: () => folder.write("raised.json", { raised: exceptions.describe() }),
    snapshot: (threads) => {
        const parts = { ...quietly(sdk.unsettled)(), holders: quietly(handles.describe)() };
        folder.write("snapshot.json", { ...parts, threads, raised: exceptions.describe() });
    },
};

function atExit() {
    const raised = exceptions.describe();
    if (sdk.hasLeaks() || raised.length > 0) {
        folder.write("exit.json", { ...(sdk.hasLeaks() && quietly(sdk.unsettled)()), raised });
    }
}

exports.start = (sdkFolder) => {
    Object.defineProperty(globalThis, Symbol.for("pulumi-stress"), { value: onRequest });
    // It must exist before the event loop is blocked.
    const options = { execArgv: [], env: {}, stdout: true, stderr: true, workerData: folder.pathOf(".") };
    new Worker(path.join(__dirname, "sampler.cjs"), options).on("error", () => {}).unref();
    setInterval(quietly(poll), POLL_MS).unref();
    handles.start();
    exceptions.start();
    sdk.onProgress(folder.throttled("declared"));
    process.on("exit", quietly(atExit));
    folder.write("facts.json", quietly(facts)(sdkFolder));
};
