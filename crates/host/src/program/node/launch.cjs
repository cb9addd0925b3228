// Runs the SDK's own entry point, with the probe beside it.
//
// Usage: launch.cjs ENTRY ARGUMENT...
"use strict";

const Module = require("module");
const path = require("path");
const folder = require("./folder.cjs");

process.argv.splice(1, 1);

if (folder.create()) {
    const { capture, format } = require("./stack.cjs");
    require("./heap.cjs").start(() => folder.write("exit.json", { died_at: format(capture()) }));
    require("./probe.cjs").start(path.resolve(process.argv[1], "../../.."));
    require("./hooks.cjs").onSdkModule(require("./sdk.cjs").watch);
    require("./loading.cjs").start();
}
Module.runMain();
