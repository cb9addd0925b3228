// Stacks, which are cheap to capture and are formatted only if the harness asks.
"use strict";

const path = require("path");
const { sdkFolders } = require("./hooks.cjs");

/** npm can install the SDK under another name. */
function withUsualSdkName(folder) {
    const sdk = [...sdkFolders].find((one) => `${folder}/`.startsWith(`${one}/`));
    return sdk ? `/node_modules/@pulumi/pulumi${folder.slice(sdk.length)}` : folder;
}

/** Notes the caller's stack. The default is enough to get from the SDK, through a library, to the user's line. */
exports.capture = function capture(frames = 30) {
    const { stackTraceLimit } = Error;
    const captured = {};
    Error.stackTraceLimit = frames;
    Error.captureStackTrace(captured, capture);
    Error.stackTraceLimit = stackTraceLimit;
    return captured;
};

/** The call sites of a captured stack. */
exports.sitesOf = (captured) => {
    const { prepareStackTrace } = Error;
    Error.prepareStackTrace = (_, sites) => sites;
    const sites = captured?.stack;
    Error.prepareStackTrace = prepareStackTrace;
    return Array.isArray(sites) ? sites : [];
};

/** Call sites as text, through the program's source maps. */
exports.formatSites = (sites) => {
    const mapped = Error.prepareStackTrace?.(new Error(), sites);
    const lines = typeof mapped === "string" ? mapped.split("\n").slice(1) : [];
    const each = sites.map((site, at) => {
        const file = site.getFileName() ?? "";
        const line = lines.length === sites.length ? lines[at] : `    at ${site}`;
        // A published package's map often names a source outside the package, which hides whose frame it is.
        const folder = () => `${withUsualSdkName(path.dirname(file))}/`;
        return file.includes("/node_modules/") ? line.replace(/\/.*\//, folder) : line;
    });
    return each.join("\n");
};

/** A captured stack as text. */
exports.format = (captured) => (captured ? (captured.text ??= exports.formatSites(exports.sitesOf(captured))) : "");
