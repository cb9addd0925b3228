"""Remembers where each asyncio task comes from, so that a wait or a failure can be traced to the user's line.

The SDK is not patched: its own stack traces and source positions stay as they are.
"""

import asyncio
import os
import sys
import weakref
from types import FrameType
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from stress_stacks import SDK, Place, author, place

SDK_RUNTIME = os.path.join(SDK, "runtime") + os.sep
REGISTERING = ("register_resource", "read_resource")
# Whatever is further out than this belongs to the event loop, not to the running task.
RUN_HANDLE = asyncio.Handle._run.__code__
CONSTRUCTORS = ("__init__", "_internal_init")
# A program declares and prepares all its resources before it sends the first. So many tasks for each count as progress.
TASKS_PER_RESOURCE = 200

current_task = getattr(asyncio, "current_task", None) or getattr(asyncio.Task, "current_task")  # noqa: B009


class Registration:
    """A resource that the SDK has begun to register."""

    def __init__(self, frame: FrameType) -> None:
        local = frame.f_locals
        self.resource = local.get("res")
        self.label = {"name": str(local.get("name")), "type": str(local.get("ty"))}
        self.task: Any = None
        self.outputs: Dict[str, Any] = {}


class Origin(NamedTuple):
    places: Tuple[Place, ...]
    registration: Optional[Registration]


NOWHERE = Origin((), None)


class Origins:
    def __init__(self) -> None:
        self.by_task: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
        self.registering: Optional[Tuple[FrameType, Registration]] = None
        self.allowance = self.progress = 0

    def of(self, task: Any) -> Origin:
        return self.by_task.get(task, NOWHERE)

    def add(self, task: Any, loop: asyncio.AbstractEventLoop, coroutine: Any) -> None:
        """For a task that the caller's caller is making."""
        origin = self.by_task[task] = self.here(loop)
        registration = origin.registration
        if registration and not registration.task and getattr(coroutine, "__name__", "") == "rpc_wrapper":
            registration.task = weakref.ref(task)
            registration.outputs = dict(getattr(registration.resource, "__dict__", {}))
            self.allowance += TASKS_PER_RESOURCE
        if self.progress < self.allowance:
            self.progress += 1

    def here(self, loop: asyncio.AbstractEventLoop) -> Origin:
        """The nearest line of a library and of the user; what the stack lacks comes from the running task."""
        places: Tuple[Place, ...] = ()
        registration = own_class = None
        frame: Optional[FrameType] = sys._getframe(3)
        while frame is not None and frame.f_code is not RUN_HANDLE:
            code = frame.f_code
            whose = author(code.co_filename)
            if whose == "user":
                if not (registration and constructs(frame, registration.resource)):
                    return Origin((*places, place(frame)), registration)
            elif whose and not places:
                # A resource's own class says nothing of who made it.
                own_class = own_class or (code.co_filename if registration and code.co_name in CONSTRUCTORS else None)
                places = () if code.co_filename == own_class else (place(frame),)
            elif code.co_name in REGISTERING and code.co_filename.startswith(SDK_RUNTIME):
                if self.registering is None or self.registering[0] is not frame:
                    self.registering = frame, Registration(frame)
                registration = self.registering[1]
            frame = frame.f_back
        running = current_task(loop)
        inherited = self.of(running) if running else NOWHERE
        if not places and not registration:
            return inherited
        return Origin(places + inherited.places[-1:], registration)

    def pending(self) -> List[Tuple[Any, Origin]]:
        # Unlike an iteration, this is one step, so the loop's thread cannot add a task in the middle of it.
        tasks = [reference() for reference in self.by_task.keyrefs()]
        return [(task, self.of(task)) for task in tasks if task and not task.done() and not task._loop.is_closed()]


def constructs(frame: FrameType, resource: Any) -> bool:
    code = frame.f_code
    return code.co_name == "__init__" and code.co_argcount > 0 and frame.f_locals.get(code.co_varnames[0]) is resource
