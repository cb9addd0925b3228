// Loaded into every Node process under `--profile`. It runs V8's sampling profiler, and saves the profile beside this
// file when the process exits or is interrupted.
"use strict";

const { writeFileSync } = require("fs");
const { join } = require("path");
const { fileURLToPath } = require("url");

const SAMPLE_GAP_MICROSECONDS = 2000;

/**
 * Where a function begins in the file that its author wrote. TypeScript's loaders apply their source maps only when
 * a stack trace is formatted, so this formats one with a single frame.
 * @param {string} file
 * @param {number} line
 * @param {number} column
 * @returns {number}
 */
function originalLine(file, line, column) {
  if (!/\.[cm]?tsx?$/.test(file) || !Error.prepareStackTrace) return line;
  const site = Object.create({
    getFileName: () => file,
    getScriptNameOrSourceURL: () => file,
    getLineNumber: () => line,
    getColumnNumber: () => column,
    getFunctionName: () => null,
    getMethodName: () => null,
    getTypeName: () => null,
    isConstructor: () => false,
    isEval: () => false,
    isNative: () => false,
    isToplevel: () => true,
  });
  try {
    return Number(/:(\d+):\d+\)?$/.exec(String(Error.prepareStackTrace(new Error(), [site])))?.[1] ?? line);
  } catch {
    return line;
  }
}

/**
 * @param {import("inspector").Profiler.ProfileNode} node
 * @returns {object}
 */
function describe({ id, callFrame: { functionName, url, lineNumber, columnNumber }, children = [] }) {
  const file = url.startsWith("file://") ? fileURLToPath(url) : url;
  const line = lineNumber < 0 ? 0 : originalLine(file, lineNumber + 1, columnNumber + 1);
  return { id, function: functionName, file, line, children };
}

if (require("worker_threads").isMainThread) {
  const session = new (require("inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.setSamplingInterval", { interval: SAMPLE_GAP_MICROSECONDS });
  session.post("Profiler.start");

  /** @returns {void} */
  const save = () =>
    session.post("Profiler.stop", (error, stopped) => {
      if (error) return;
      const profile = { ...stopped.profile, ended: Date.now(), nodes: stopped.profile.nodes.map(describe) };
      try {
        writeFileSync(join(__dirname, `${process.pid}.json`), JSON.stringify(profile));
      } catch {
        // The run is over, and the folder has gone.
      }
    });
  process.once("exit", save);
  // It goes first and only once, so the process's own listeners never see it. Without any, the signal ends the process.
  process.prependOnceListener("SIGINT", () => {
    save();
    if (process.listenerCount("SIGINT") === 0) process.kill(process.pid, "SIGINT");
  });
}
