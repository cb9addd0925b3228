"use strict";

const path = require("path");

/** The caller's stack. The default is enough to get from the SDK, through a library, to the user's line. */
exports.capture = function capture(frames = 30) {
    const { stackTraceLimit, prepareStackTrace } = Error;
    const holder = {};
    Object.assign(Error, { stackTraceLimit: frames, prepareStackTrace: (_, sites) => sites });
    Error.captureStackTrace(holder, capture);
    const sites = holder.stack;
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
    return Array.isArray(sites) ? sites : [];
};

/** A captured stack as text, through the program's source maps. */
exports.format = (sites = []) => {
    const mapped = Error.prepareStackTrace?.(new Error(), sites);
    const lines = typeof mapped === "string" ? mapped.split("\n").slice(1) : [];
    const each = sites.map((site, at) => {
        const file = site.getFileName() ?? "";
        const line = lines.length === sites.length ? lines[at] : `    at ${site}`;
        // A published package's map often names a source outside the package, which hides whose frame it is.
        return file.includes("/node_modules/") ? line.replace(/\/.*\//, () => `${path.dirname(file)}/`) : line;
    });
    return each.join("\n");
};
