// The folder through which this process talks to the harness. Its files are described in probe/mod.rs.
"use strict";

const fs = require("fs");
const path = require("path");
const { quietly } = require("./hooks.cjs");

const PROGRESS_GAP_MS = 250;

const root = process.env.PULUMI_STRESS_PROBE;
const own = root && path.join(root, String(process.pid));

exports.pathOf = (name) => path.join(own, name);

/** False if no harness is listening. */
exports.create = () => Boolean(root && fs.existsSync(root) && quietly(() => fs.mkdirSync(own) ?? true)());

/** Writes a file that the harness sees whole or not at all. */
exports.write = quietly((name, content) => {
    fs.writeFileSync(exports.pathOf(`${name}.part`), JSON.stringify(content));
    fs.renameSync(exports.pathOf(`${name}.part`), exports.pathOf(name));
});

exports.has = (name) => fs.existsSync(exports.pathOf(name));

/** Makes an empty file exist, or not. */
exports.set = quietly((name, exists) =>
    exists ? fs.writeFileSync(exports.pathOf(name), "") : fs.unlinkSync(exports.pathOf(name)),
);

/** Progress is told as it happens, since no timer fires meanwhile. */
exports.throttled = (name) => {
    let last = -Infinity;
    return () => {
        const now = performance.now();
        if (now - last > PROGRESS_GAP_MS) {
            last = now;
            exports.set(name, true);
        }
    };
};

let compilations = 0;

/** Counts a compilation that begins (1) or ends (-1). Each thread has its own count, and its own file. */
exports.countCompilation = (name, change) => {
    compilations += change;
    exports.set(name, compilations > 0);
};
