"""Reads Python's stacks. A stack is written innermost frame first."""

import functools
import os
import re
import sys
import threading
from types import FrameType
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

import pulumi

SDK = os.path.dirname(os.path.abspath(pulumi.__file__)) + os.sep
NOT_THE_PROGRAM = (SDK, os.path.dirname(os.path.abspath(__file__)) + os.sep, "<frozen")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

# File, line and function.
Place = Tuple[str, int, str]


@functools.lru_cache(maxsize=None)
def author(file: str) -> Optional[str]:
    """Gives "user" or "library"; None for the SDK, the standard library and this launcher."""
    if file.startswith(NOT_THE_PROGRAM):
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


def suspended(coroutine: Any) -> List[FrameType]:
    """The frames of a coroutine that is waiting, and of those that it awaits."""
    frames = []
    while coroutine is not None:
        frames.append(getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None))
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    return [frame for frame in reversed(frames) if frame is not None]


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
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    found = []
    for ident, innermost in sys._current_frames().items():
        if ident != threading.get_ident():
            frames = list(outwards(innermost))
            what = "the main thread" if ident == main else f"thread {names.get(ident, ident)}"
            found.append({"what": what, "stack": text(map(place, frames)), "resource": resource_in(frames)})
    return found


def holders(main: int) -> List[Dict[str, Any]]:
    """What an interpreter that is shutting down waits for: threads, or else an exit handler."""
    frames = sys._current_frames()
    alive = {thread.ident: thread for thread in threading.enumerate() if not thread.daemon and thread.ident != main}
    held = [(f"thread {thread.name}, which is not a daemon", frames.get(ident or 0)) for ident, thread in alive.items()]
    return [
        {"what": what, "stack": text(map(place, outwards(frame)))}
        for what, frame in held or [("an exit handler", frames.get(main))]
    ]


def identity(mapping: Dict[Any, Any], kind: Optional[str]) -> str:
    """What a dictionary calls itself, such as "Service web". `kind` stands in if it gives only a name."""
    metadata = mapping.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else mapping.get("name", mapping.get("id"))
    kind = mapping.get("kind") or mapping.get("type") or (kind if name else None)
    return " ".join(word for word in (kind, name) if isinstance(word, str))


def subject(message: str, frames: List[FrameType]) -> Optional[Dict[str, str]]:
    """The dictionary, among the failing frames' variables, that has a key which the message quotes."""
    quoted = re.findall(r"'([^'\s]+)'", message)
    variables = frames[0].f_locals.values() if frames else ()
    being_made = next((type(value).__name__ for value in variables if isinstance(value, pulumi.Resource)), None)
    found = [
        {"field": field, "variable": variable, "object": identity(value, being_made)}
        for frame in frames
        if author(frame.f_code.co_filename)
        for variable, value in list(frame.f_locals.items())
        if isinstance(value, dict) and not variable.startswith("__")
        for field in quoted
        if field in value
    ]
    return max(found, key=lambda one: len(one["object"].split()), default=None)
