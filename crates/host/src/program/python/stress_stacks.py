"""Reads Python's stacks. A stack is written innermost frame first."""

import functools
import os
import sys
import threading
from types import FrameType
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

import pulumi

SDK = os.path.dirname(os.path.abspath(pulumi.__file__)) + os.sep
NOT_THE_PROGRAM = (SDK, os.path.dirname(os.path.abspath(__file__)) + os.sep, "<frozen")
RUNS_THE_CLI = os.path.join(SDK, "automation", "_cmd.py")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

# File, line and function.
Place = Tuple[str, int, str]


@functools.lru_cache(maxsize=None)
def author(file: str) -> Optional[str]:
    """Gives "user" or "library"; None for the SDK, the standard library and the launchers."""
    if file.startswith(NOT_THE_PROGRAM):
        return None
    if file.endswith("pulumi-language-python-exec"):
        return None
    if "site-packages" in file or "dist-packages" in file:
        return "library"
    return None if file.startswith(STANDARD_LIBRARY) else "user"


def place(frame: FrameType) -> Place:
    return frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name


def text(places: Iterable[Place]) -> str:
    return "\n".join(f'File "{file}", line {line}, in {function}' for file, line, function in places)


def outwards(frame: Optional[FrameType]) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def awaited(coroutine: Any) -> Iterator[Tuple[Any, FrameType]]:
    """A coroutine that is waiting, and those that it awaits, each with its frame."""
    while coroutine is not None:
        frame = getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None)
        if frame is not None:
            yield coroutine, frame
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)


def suspended(coroutine: Any) -> List[FrameType]:
    return [frame for _, frame in awaited(coroutine)][::-1]


def resource_in(frames: Iterable[FrameType]) -> Optional[Dict[str, str]]:
    """The resource that the SDK's frames are working on."""
    for frame in frames:
        if frame.f_code.co_filename.startswith(SDK):
            local = frame.f_locals
            request = local.get("req")
            name = local.get("name", getattr(request, "name", None))
            token = local.get("ty", getattr(request, "type", None))
            if isinstance(name, str) and isinstance(token, str):
                return {"name": name, "type": token}
    return None


def threads(main: int) -> List[Dict[str, Any]]:
    """Each thread but this one, and those that only wait for the CLI on behalf of the Automation API."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    found = []
    for ident, innermost in sys._current_frames().items():
        frames = list(outwards(innermost))
        if ident != threading.get_ident() and all(frame.f_code.co_filename != RUNS_THE_CLI for frame in frames):
            name = None if ident == main else names.get(ident, str(ident))
            found.append({"name": name, "stack": text(map(place, frames)), "resource": resource_in(frames)})
    return found


def holders(main: int) -> List[Dict[str, Any]]:
    """What an interpreter that is shutting down waits for: threads, or else an exit handler."""
    frames = sys._current_frames()
    alive = {thread.ident: thread for thread in threading.enumerate() if not thread.daemon and thread.ident != main}
    held = [({"kind": "thread", "name": thread.name}, frames.get(ident or 0)) for ident, thread in alive.items()]
    return [
        {"what": what, "stack": text(map(place, outwards(frame)))}
        for what, frame in held or [({"kind": "exit-handler"}, frames.get(main))]
    ]
