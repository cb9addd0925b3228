// Loading a large SDK, and above all checking its types, can keep a healthy program busy and silent for long.
"use strict";

const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const folder = require("./folder.cjs");
const { around, quietly } = require("./hooks.cjs");

const TYPESCRIPT = /\.[cm]?tsx?($|[?#])/;
const sayLoaded = folder.throttled("loaded");

/** Says that TypeScript is being compiled, until the result is called. */
function compiling(name) {
    let isOver = false;
    folder.countCompilation(name, 1);
    return () => {
        if (!isOver) {
            isOver = true;
            folder.countCompilation(name, -1);
        }
    };
}

function watchCommonJs() {
    const { load } = Module.prototype;
    Module.prototype.load = function (file) {
        sayLoaded();
        if (!TYPESCRIPT.test(file)) {
            return load.call(this, file);
        }
        const done = compiling("compiling");
        // The TypeScript hook calls this method with what it has made.
        this._compile = (...args) => {
            done();
            return Module.prototype._compile.apply(this, args);
        };
        try {
            return load.call(this, file);
        } finally {
            done();
        }
    };
}

/** ES module loaders run in a thread of their own. Ours joins them, as the outermost, only if the program has any. */
function watchLoaders() {
    const { register } = Module;
    const ours = pathToFileURL(path.join(__dirname, "loader.mjs")).href;
    let count = 0;
    const join = quietly(() => register(`${ours}?${count++}`));
    around(Module, "register", (original, self, args) => {
        // A loader starts its compiler here.
        const done = compiling("compiling");
        try {
            return Reflect.apply(original, self, args);
        } finally {
            join();
            done();
        }
    });
    if (/--(import|(experimental-)?loader)\b/.test([...process.execArgv, process.env.NODE_OPTIONS].join(" "))) {
        join();
    }
}

exports.start = () => {
    watchCommonJs();
    watchLoaders();
};

/** The `load` hook of our loader. */
exports.load = async (url, context, next) => {
    sayLoaded();
    const done = TYPESCRIPT.test(url) ? compiling("compiling-module") : undefined;
    try {
        return await next(url, context);
    } finally {
        done?.();
    }
};
