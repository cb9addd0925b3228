"""Runs a Pulumi program as the CLI's language host would, on any SDK from 3.3 and any Python from 3.6.

Usage: launch.py SETTINGS
"""

import asyncio
import inspect
import json
import logging
import os
import runpy
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict

import pulumi
import stress_probe

# The error is already in the engine's log.
EXIT_LOGGED = 32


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

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(max_workers=4 * settings["parallel"]))
    probe = stress_probe.start()
    if probe:
        probe.handle_signals()
        probe.watch_loop(loop)
    # One failure would otherwise be printed again for every output that depends on it.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    configure(settings)

    def run() -> None:
        runpy.run_path(entry, run_name="__main__")

    try:
        loop.run_until_complete(pulumi.runtime.run_in_stack(run))
    except SystemExit:
        if probe:
            probe.report_held()
        raise
    except Exception as error:
        if probe:
            probe.report_failure(error)
        if isinstance(error, pulumi.RunError):
            pulumi.log.error(str(error))
            return 1
        pulumi.log.error(f"Program failed with an unhandled exception:\n{traceback.format_exc()}")
        return EXIT_LOGGED
    finally:
        loop.close()
        if probe:
            probe.report_finished()
    return 0


if __name__ == "__main__":
    sys.exit(main())
