// How the probe gets between a function and its callers.
"use strict";

const Module = require("module");

/** Routes calls of `owner[name]` through `apply(original, self, args)`. The function keeps its name and properties. */
exports.around = (owner, name, apply) => {
    if (typeof owner?.[name] === "function") {
        // Some compilers define a module's exports as getters.
        Reflect.defineProperty(owner, name, { value: new Proxy(owner[name], { apply }), writable: true });
    }
};

/** An exception in the probe, say from a getter among a resource's inputs, must not become the program's. */
exports.quietly =
    (work) =>
    (...args) => {
        try {
            return work(...args);
        } catch {
            return undefined;
        }
    };

const SDK_FILE = /\/(output|index|runtime\/(?:debuggable|resource|stack))\.js$/;
const sdkFolders = (exports.sdkFolders = new Set());

/**
 * Calls `listener(name, exports, folder)` for the SDK's modules that the probe follows, as each has been loaded. The
 * SDK is known by its contents, since npm can install it under any name, and several times.
 */
exports.onSdkModule = (listener) => {
    const { load } = Module.prototype;
    Module.prototype.load = function (file) {
        load.call(this, file);
        const match = SDK_FILE.exec(file);
        if (match) {
            const [name, folder] = [match[1], file.slice(0, match.index)];
            if (name === "runtime/debuggable" && this.exports.debuggablePromise) {
                sdkFolders.add(folder);
            }
            // Each of the others needs that one, and so ends its loading later.
            if (sdkFolders.has(folder)) {
                exports.quietly(listener)(name, this.exports, folder);
            }
        }
    };
};
