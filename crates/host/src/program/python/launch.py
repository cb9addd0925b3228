"""Runs a Pulumi program as the CLI's language host would, on any SDK from 3.3 and any Python from 3.6.

Usage: launch.py SETTINGS. The reports that it leaves beside itself are described in probe/mod.rs.
"""

import _thread
import asyncio
import faulthandler
import inspect
import json
import logging
import os
import platform
import runpy
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict

import pulumi
import stress_stacks
import stress_tasks

FOLDER = os.path.dirname(os.path.abspath(__file__))
POLL_SECONDS = 0.1
# The error is already in the engine's log.
EXIT_LOGGED = 32


def report(name: str, content: object) -> None:
    """Writes a file that the harness sees whole or not at all."""
    path = os.path.join(FOLDER, name)
    with open(path + ".part", "w", encoding="utf-8") as file:
        file.write(json.dumps(content))
    os.rename(path + ".part", path)


def appending(name: str) -> int:
    return os.open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def facts() -> Dict[str, str]:
    import google.protobuf
    import grpc
    from google.protobuf.internal import api_implementation

    beside = os.listdir(os.path.dirname(stress_stacks.SDK.rstrip(os.sep)))
    installed = [os.path.splitext(name)[0].split("-") for name in beside if name.endswith(("dist-info", "egg-info"))]
    versions = {parts[0].replace("_", "-"): parts[1] for parts in installed if len(parts) > 1}
    backend = api_implementation.Type()
    return {
        "arch": platform.machine(),
        "runtime": f"Python {platform.python_version()}",
        "sdk": f"pulumi {versions.get('pulumi', 'of unknown version')}",
        "protobuf": f"{google.protobuf.__version__} ({'pure Python' if backend == 'python' else backend})",
        "grpcio": grpc.__version__,
        **{name: version for name, version in versions.items() if name.startswith("pulumi-")},
    }


def watch(tasks: stress_tasks.Tasks, main: int) -> None:
    said = {"loaded": 0, "declared": 0}
    while not os.path.exists(os.path.join(FOLDER, "question")):
        # Either can keep a healthy program busy and silent for long.
        for name, count in (("loaded", len(sys.modules)), ("declared", tasks.progress)):
            if count > said[name]:
                said[name] = count
                report(name, True)
        time.sleep(POLL_SECONDS)
    snapshot = {"threads": stress_stacks.threads(main)}
    if os.path.exists(os.path.join(FOLDER, "finished")):
        snapshot["holders"] = stress_stacks.holders(main)
    else:
        snapshot.update(tasks.waits())
    report("snapshot.json", snapshot)


def configure(settings: Dict[str, Any]) -> None:
    config = pulumi.runtime.config
    config.set_all_config(config.get_config_env(), config.get_config_secret_keys_env())
    known = inspect.signature(pulumi.runtime.Settings.__init__).parameters
    pulumi.runtime.configure(pulumi.runtime.Settings(**{key: settings[key] for key in settings if key in known}))


def main() -> int:
    settings = json.loads(sys.argv[1])
    entry = settings["entry"]
    sys.argv = [entry]
    sys.path[0] = entry if os.path.isdir(entry) else os.path.dirname(entry)
    report("facts.json", facts())

    # This handler needs no GIL, so it works when nothing else does. Only Linux can aim the signal at one thread.
    faulthandler.register(signal.SIGURG, file=appending("samples.txt"), all_threads=sys.platform != "linux")
    faulthandler.enable(file=appending("crash.txt"), all_threads=False)

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(max_workers=4 * settings["parallel"]))
    tasks = stress_tasks.Tasks(loop)
    # Unlike a Thread, this one is not in the program's `threading.enumerate()`.
    _thread.start_new_thread(watch, (tasks, threading.get_ident()))
    # One failure would otherwise be printed again for every output that depends on it.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    configure(settings)

    def run() -> None:
        runpy.run_path(entry, run_name="__main__")

    try:
        loop.run_until_complete(pulumi.runtime.run_in_stack(run))
    except Exception as error:
        report("exit.json", {"failure": tasks.failure(error)})
        if isinstance(error, pulumi.RunError):
            pulumi.log.error(str(error))
            return 1
        pulumi.log.error(f"Program failed with an unhandled exception:\n{traceback.format_exc()}")
        return EXIT_LOGGED
    finally:
        loop.close()
        report("finished", True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
