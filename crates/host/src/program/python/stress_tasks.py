"""Remembers where each asyncio task comes from, so that a wait or a failure can be traced to the user's line.

The SDK is not patched: its own stack traces and source positions stay as they are.
"""

import asyncio
import collections
import os
import sys
import time
import traceback
import weakref
from types import FrameType, TracebackType
from typing import Any, Deque, Dict, List, NamedTuple, Optional, Tuple

import pulumi
from stress_stacks import SDK, Place, author, place, resource_in, subject, suspended, text

SDK_RUNTIME = os.path.join(SDK, "runtime") + os.sep
REGISTERING = ("register_resource", "read_resource")
# Whatever is further out than this belongs to the event loop, not to the running task.
RUN_HANDLE = asyncio.Handle._run.__code__
CONSTRUCTORS = ("__init__", "_internal_init")
# A program declares and prepares all its resources before it sends the first. So many tasks for each count as progress.
TASKS_PER_RESOURCE = 200
MOST_CAUSES = 8
MOST_FAILURES = 1000
MOST_READY = 20
TRIES_FOR_A_PAUSE = 10
SECONDS_FOR_WAITS = 1.0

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


class Cause(NamedTuple):
    """Where a chain of awaits ends."""

    why: str
    on: Optional[Registration]
    stack: str


NOWHERE = Origin((), None)


class Tasks:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
        self.registering: Optional[Tuple[FrameType, Registration]] = None
        self.failures: Dict[int, Tuple[BaseException, Optional[TracebackType], Origin]] = {}
        self.allowance = self.progress = 0
        loop.set_task_factory(self.create)

    def create(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        task = asyncio.Task(coroutine, loop=loop, **options)
        origin = self.origins[task] = self.origin_here(loop)
        task.add_done_callback(self.note_failure)
        registration = origin.registration
        if registration and not registration.task and getattr(coroutine, "__name__", "") == "rpc_wrapper":
            registration.task = task
            registration.outputs = dict(getattr(registration.resource, "__dict__", {}))
            self.allowance += TASKS_PER_RESOURCE
        self.progress = min(self.progress + 1, self.allowance)
        return task

    def note_failure(self, task: Any) -> None:
        """Keeps an exception's first traceback, which asyncio loses when several tasks await the same failure."""
        error = task._exception
        if error is not None and len(self.failures) < MOST_FAILURES:
            self.failures.setdefault(id(error), (error, error.__traceback__, self.origins.get(task, NOWHERE)))

    def origin_here(self, loop: asyncio.AbstractEventLoop) -> Origin:
        """The nearest line of a library and of the user; what the stack lacks comes from the running task."""
        places: Tuple[Place, ...] = ()
        registration = own_class = None
        frame: Optional[FrameType] = sys._getframe(2)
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
        inherited = self.origins.get(running, NOWHERE) if running else NOWHERE
        if not places and not registration:
            return inherited
        return Origin(places + inherited.places[-1:], registration)

    def known(self) -> List[Tuple[Any, Origin]]:
        while True:
            try:
                return list(self.origins.items())
            except RuntimeError:  # The loop's thread made a task meanwhile.
                continue

    def waits(self) -> Dict[str, List[Dict[str, Any]]]:
        """The unfinished registrations, and the other pending tasks, each with what it waits for."""
        give_up = time.monotonic() + SECONDS_FOR_WAITS
        pending = [(task, origin) for task, origin in self.known() if not task.done()]
        unfinished = {own: places for task, (places, own) in pending if own and own.task is task and not has_urn(own)}
        index = {registration: at for at, registration in enumerate(unfinished)}
        owners = {
            future: (registration, name)
            for registration in unfinished
            for name, output in registration.outputs.items()
            if isinstance(output, pulumi.Output)
            for future in vars(output).values()
            if isinstance(future, asyncio.Future)
        }

        def causes(task: Any) -> List[Cause]:
            return self.causes(task, owners) if time.monotonic() < give_up else []

        resources = [
            {
                **registration.label,
                "stack": text(places),
                "waits": [
                    {"why": why, "on": index[on] if on else None, "stack": stack}
                    for why, on, stack in causes(registration.task)
                ],
            }
            for registration, places in unfinished.items()
        ]
        tasks = [
            {"what": why, "resource": on.label if on else None, "stack": self.stack(task) if on else stack}
            for task, origin in pending
            if origin.registration not in unfinished
            for why, on, stack in causes(task)[:1]
        ]
        ready = [task for task, _ in pending if task._fut_waiter is None][:MOST_READY]
        stacks = [paused_at(task._coro) for task in ready if time.monotonic() < give_up]
        return {"resources": resources, "tasks": tasks, "ready": [{"what": "ready", "stack": one} for one in stacks]}

    def causes(self, task: Any, owners: Dict[Any, Tuple[Registration, str]]) -> List[Cause]:
        found: List[Cause] = []
        seen = set()
        queue: Deque[Tuple[Any, Any]] = collections.deque([(task._fut_waiter, task)])
        while queue and len(found) < MOST_CAUSES:
            future, waiter = queue.popleft()
            if future is None or future.done() or future in seen:
                continue
            seen.add(future)
            if future in owners:
                registration, name = owners[future]
                found.append(Cause(f"the output `{name}` of", registration, ""))
            elif isinstance(future, asyncio.Task):
                queue.append((getattr(future, "_fut_waiter", None), future))
            elif hasattr(future, "_children"):  # From `gather`.
                queue.extend((child, waiter) for child in future._children)
            else:
                found.append(Cause(describe(future, suspended(waiter._coro)), None, self.stack(waiter)))
        return found

    def stack(self, task: Any) -> str:
        return text([*map(place, suspended(task._coro)), *self.origins.get(task, NOWHERE).places])

    def failure(self, error: BaseException) -> Dict[str, Any]:
        """An exception that ended the program. If a task raised it, the stack goes on where that task was made."""
        _, first, origin = self.failures.get(id(error), (error, error.__traceback__, NOWHERE))
        raised = list(traceback.walk_tb(first))[::-1]
        frames = [frame for frame, _ in raised]
        places = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in raised]
        summary = "".join(traceback.format_exception_only(type(error), error)).strip()
        if isinstance(error, SyntaxError):
            summary = f"{type(error).__name__}: {error.msg}"
            places.insert(0, (error.filename or "", error.lineno or 0, "<module>"))
        return {
            "summary": summary,
            "stack": text([*places, *origin.places]),
            "resource": resource_in(frames) or (origin.registration.label if origin.registration else None),
            "subject": subject(summary, frames),
        }


def paused_at(coroutine: Any) -> str:
    """Empty if it will not pause: while a coroutine runs, it does not tell which others it has entered."""
    for _ in range(TRIES_FOR_A_PAUSE):
        if not getattr(coroutine, "cr_running", False):
            return text(map(place, suspended(coroutine)))
        time.sleep(0.001)
    return ""


def constructs(frame: FrameType, resource: Any) -> bool:
    code = frame.f_code
    return code.co_name == "__init__" and code.co_argcount > 0 and frame.f_locals.get(code.co_varnames[0]) is resource


def has_urn(registration: Registration) -> bool:
    """The engine has answered, although a blocked event loop may keep the task from ending."""
    urn = registration.outputs.get("urn")
    parts = vars(urn).values() if isinstance(urn, pulumi.Output) else ()
    futures = [part for part in parts if isinstance(part, asyncio.Future)]
    return bool(futures) and all(future.done() for future in futures)


def describe(future: Any, frames: List[FrameType]) -> str:
    """What a plain future stands for, by the frame that awaits it."""
    if not frames:
        return "a future"
    code, local = frames[0].f_code, frames[0].f_locals
    if os.path.dirname(code.co_filename) == os.path.dirname(asyncio.__file__):
        if code.co_name == "sleep":
            return f"a timer of {local.get('delay')} s"
        return f"asyncio.{type(local['self']).__name__}.{code.co_name}" if "self" in local else "other tasks"
    if "_chain_future" in repr(future._callbacks):  # From `run_in_executor`.
        return "the engine's answer" if code.co_filename.startswith(SDK_RUNTIME) else "a call in another thread"
    return "a future that nothing has resolved"
