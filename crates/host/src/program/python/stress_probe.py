"""The probe. It keeps nothing alive and opens no port. Its reports are described in probe/mod.rs."""

import _thread
import asyncio
import contextlib
import faulthandler
import json
import os
import platform
import signal
import sys
import threading
import time
from typing import Any, Dict, List, Optional

import stress_stacks
from stress_exceptions import Exceptions, abandoned_futures
from stress_origins import Origins
from stress_waits import Waits

POLL_SECONDS = 0.1


def start() -> Optional["Probe"]:
    """None if no harness is listening."""
    root = os.environ.get("PULUMI_STRESS_PROBE")
    if not root:
        return None
    folder = os.path.join(root, str(os.getpid()))
    try:
        os.mkdir(folder)
    except OSError:
        return None
    return Probe(folder)


class Probe:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.main = threading.main_thread().ident or 0
        self.origins, self.exceptions = Origins(), Exceptions()
        self.is_finished = False
        self.failures: List[Dict[str, Any]] = []
        self.write("facts.json", facts())
        self.watch_threads()
        # Unlike a Thread, this one is not in the program's `threading.enumerate()`.
        _thread.start_new_thread(self.poll, ())

    def write(self, name: str, content: object) -> None:
        """Writes a file that the harness sees whole or not at all."""
        path = os.path.join(self.folder, name)
        with contextlib.suppress(OSError):
            with open(path + ".part", "w", encoding="utf-8") as file:
                file.write(json.dumps(content))
            os.rename(path + ".part", path)

    def handle_signals(self) -> None:
        def appending(name: str) -> int:
            return os.open(os.path.join(self.folder, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

        # This handler needs no GIL, so it works when nothing else does. Only Linux can aim the signal at one thread.
        faulthandler.register(signal.SIGURG, file=appending("samples.txt"), all_threads=sys.platform != "linux")
        faulthandler.enable(file=appending("crash.txt"), all_threads=False)

    def watch_loop(self, loop: Any) -> None:
        def handle(context: Dict[str, Any]) -> None:
            self.exceptions.note_uncaught(context.get("exception"))
            type(loop).call_exception_handler(loop, context)

        loop.set_task_factory(self.create_task)
        loop.call_exception_handler = handle

    def watch_threads(self) -> None:
        # Python 3.8 added it.
        original: Any = getattr(threading, "excepthook", None)

        def hook(arguments: Any) -> None:
            self.exceptions.note_uncaught(arguments.exc_value)
            original(arguments)

        threading.excepthook = hook

    def create_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        task = asyncio.Task(coroutine, loop=loop, **options)
        self.origins.add(task, loop, coroutine)
        task.add_done_callback(self.task_ended)
        return task

    def task_ended(self, task: Any) -> None:
        if task._exception is not None:
            self.exceptions.note_task(task, self.origins.of(task))

    def report_failure(self, error: BaseException) -> None:
        self.failures = [{**self.exceptions.get(error).describe(), "holder": None}]
        self.write("exit.json", {"failure": self.failures[0]})

    def report_held(self) -> None:
        held = self.exceptions.held(task for task, _ in self.origins.pending())
        self.write("exit.json", {"raised": [raised.describe() for raised in held]})

    def report_finished(self) -> None:
        self.is_finished = True
        self.write("finished", True)

    def poll(self) -> None:
        said = {"loaded": 0, "declared": 0}
        has_responded = False
        while os.path.isdir(self.folder):
            # Either can keep a healthy program busy and silent for long.
            for name, count in (("loaded", len(sys.modules)), ("declared", self.origins.progress)):
                if count > said[name]:
                    said[name] = count
                    self.write(name, True)
            is_asked = os.path.exists(os.path.join(self.folder, "question"))
            if is_asked and not has_responded:
                # The program's own output is no place for the probe's trouble.
                with contextlib.suppress(Exception):
                    self.write("snapshot.json", self.snapshot())
            has_responded = is_asked
            time.sleep(POLL_SECONDS)

    def snapshot(self) -> Dict[str, Any]:
        threads = stress_stacks.threads(self.main)
        if self.is_finished:
            holders = stress_stacks.holders(self.main)
            return {"threads": threads, "raised": self.failures, "has_loop_stopped": True, "holders": holders}
        held = self.exceptions.held(task for task, _ in self.origins.pending())
        waits = Waits(self.origins, abandoned_futures(held)).describe()
        return {"threads": threads, "raised": [raised.describe() for raised in held], **waits}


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
