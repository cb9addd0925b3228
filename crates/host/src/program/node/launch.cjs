// Runs the SDK's own entry point, with a probe beside it. The probe keeps nothing alive and opens no port.
//
// Usage: launch.cjs ENTRY ARGUMENT... The reports that it leaves beside itself are described in probe/mod.rs.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { Worker } = require("worker_threads");

const POLL_MS = 100;
const PROGRESS_GAP_MS = 250;

// It must exist before the event loop is blocked, and before handles are tracked.
const sampler = new Worker(path.join(__dirname, "sampler.cjs"), { execArgv: [], env: {}, stdout: true, stderr: true });
sampler.on("error", () => {}).unref();
setInterval(quietly(poll), POLL_MS).unref();

const handles = require("./handles.cjs");
const sdk = require("./sdk.cjs");

const inFolder = (name) => path.join(__dirname, name);

/** Writes a file that the harness sees whole or not at all. */
function report(name, content) {
    fs.writeFileSync(inFolder(`${name}.part`), JSON.stringify(content));
    fs.renameSync(inFolder(`${name}.part`), inFolder(name));
}

/** An exception in the probe, say from a getter among a resource's inputs, must not become the program's. */
function quietly(work) {
    return () => {
        try {
            work();
        } catch {
            // The harness makes do without the report.
        }
    };
}

function facts(entry) {
    const scope = path.resolve(entry, "../../../..");
    const version = (name) => JSON.parse(fs.readFileSync(path.join(scope, name, "package.json"), "utf8")).version;
    const others = path.basename(scope) === "@pulumi" ? fs.readdirSync(scope) : [];
    const isPackage = (name) => fs.existsSync(path.join(scope, name, "package.json"));
    const installed = others.filter((name) => name !== "pulumi" && isPackage(name));
    return {
        arch: process.arch,
        runtime: `Node ${process.versions.node}`,
        sdk: `@pulumi/pulumi ${version(path.basename(path.resolve(entry, "../../..")))}`,
        ...Object.fromEntries(installed.map((name) => [`@pulumi/${name}`, version(name)])),
    };
}

let saidFinished = false;
let answered = false;

function poll() {
    handles.forgetSpentTimers();
    const finished = sdk.isSettled() && handles.areAllPassive();
    if (finished !== saidFinished) {
        saidFinished = finished;
        if (finished) {
            report("finished", true);
        } else {
            fs.unlinkSync(inFolder("finished"));
        }
    }
    if (!answered && fs.existsSync(inFolder("question"))) {
        answered = true;
        report("snapshot.json", { ...sdk.unsettled(), holders: handles.describe() });
    }
}

/** Progress is told as it happens, since no timer fires meanwhile. */
function throttled(name) {
    let last = -Infinity;
    return quietly(() => {
        if (performance.now() - last > PROGRESS_GAP_MS) {
            last = performance.now();
            report(name, true);
        }
    });
}

sdk.onProgress(throttled("declared"));

// Loading a large SDK, and above all checking its types, can keep a healthy program busy and silent for long.
const { load } = Module.prototype;
const sayLoaded = throttled("loaded");
let compiling = false;

function doneCompiling() {
    if (compiling) {
        compiling = false;
        fs.unlinkSync(inFolder("compiling"));
    }
}

Module.prototype.load = function (file) {
    sayLoaded();
    if (!/\.[cm]?tsx?$/.test(file)) {
        return load.call(this, file);
    }
    compiling = true;
    report("compiling", true);
    // The TypeScript hook calls this method with what it has made.
    this._compile = (...args) => {
        doneCompiling();
        return Module.prototype._compile.apply(this, args);
    };
    try {
        return load.call(this, file);
    } finally {
        doneCompiling();
    }
};

/** Only the top level: what lies deeper is often a whole request, with its credentials. */
function fieldsOf(thrown) {
    const fields = Object.entries(thrown).filter(([, value]) => /^(string|number|boolean)$/.test(typeof value));
    return fields.map(([key, value]) => `${key}: ${value}`);
}

// The SDK logs a plain object as "[object Object]". A listener of ours would keep the program from dying of it.
const { emit } = process;
let failure;
let hasFailed = false;
process.emit = function (event, thrown) {
    if (!hasFailed && (event === "uncaughtException" || event === "unhandledRejection")) {
        hasFailed = true;
        quietly(() => {
            if (!thrown.stack && !thrown.message && thrown.toString === Object.prototype.toString) {
                failure = { summary: `it threw an object, not an Error: {${fieldsOf(thrown).join(", ")}}`, stack: "" };
            }
        })();
    }
    return emit.apply(this, arguments);
};

process.on("exit", quietly(() => report("exit.json", { ...(sdk.hasLeaks() && sdk.unsettled()), failure })));

process.argv.splice(1, 1);
report("facts.json", facts(process.argv[1]));
Module.runMain();
