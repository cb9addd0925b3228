"""Runs at the start of every Python below a watched command. The probe starts only in those that import the SDK."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def start_probe() -> None:
    import asyncio

    import stress_probe

    probe = stress_probe.start()
    if probe is None:
        return
    initialize = asyncio.BaseEventLoop.__init__

    def watched(loop: Any) -> None:
        initialize(loop)
        probe.watch_loop(loop)

    asyncio.BaseEventLoop.__init__ = watched  # type: ignore[method-assign, assignment]


class SdkFinder:
    """Finds the SDK as Python would, and starts the probe once that has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "pulumi":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_start(module: Any) -> None:
                execute(module)
                try:
                    start_probe()
                except Exception:
                    # The deployment goes on without a probe.
                    pass

            spec.loader.exec_module = execute_and_start  # type: ignore[method-assign]
        return spec


def run_hidden_sitecustomize() -> None:
    """This file hides any other of its name."""
    spec = importlib.machinery.PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != HERE])
    if spec is not None and spec.loader is not None:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, SdkFinder())
run_hidden_sitecustomize()
