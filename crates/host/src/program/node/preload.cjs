// For `--require`, in every Node process below a watched command. The probe starts only in those that load the SDK.
"use strict";

const folder = require("./folder.cjs");

let isOn;

if (require("worker_threads").isMainThread) {
    require("./hooks.cjs").onSdkModule((name, module, sdkFolder) => {
        if (isOn === undefined && (isOn = folder.create())) {
            require("./probe.cjs").start(sdkFolder);
            require("./loading.cjs").start();
        }
        if (isOn) {
            require("./sdk.cjs").watch(name, module);
        }
    });
}
