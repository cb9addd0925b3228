"""Follows each pending task's chain of awaits to where it ends."""

import asyncio
import collections
import concurrent.futures
import os
import time
from types import FrameType
from typing import Any, Deque, Dict, List, Set, Tuple

import pulumi
from stress_origins import SDK_RUNTIME, Origins, Registration
from stress_stacks import place, suspended, text

MOST_SOURCES = 8
MOST_READY = 20
TRIES_FOR_A_PAUSE = 10
SECONDS_FOR_WAITS = 1.0

Wait = Dict[str, Any]


class Waits:
    def __init__(self, origins: Origins, abandoned: Set[Any]) -> None:
        """Nothing will resolve the futures in `abandoned`."""
        self.origins, self.abandoned = origins, abandoned
        self.give_up = time.monotonic() + SECONDS_FOR_WAITS
        self.pending = origins.pending()
        self.unregistered = {
            own: (task, places)
            for task, (places, own) in self.pending
            if own and own.task and own.task() is task and not has_urn(own)
        }
        self.outputs = {
            future: {"kind": "resource", "index": index, "output": name}
            for index, registration in enumerate(self.unregistered)
            for name, output in registration.outputs.items()
            for future in futures_of(output)
        }

    def describe(self) -> Dict[str, List[Any]]:
        """The unfinished registrations, and the other pending tasks, each with what it waits for."""
        resources = [
            {"resource": registration.label, "stack": text(places), "waits": self.sources(task)}
            for registration, (task, places) in self.unregistered.items()
        ]
        tasks = [
            {"stack": self.stack(task), **wait}
            for task, origin in self.pending
            if origin.registration not in self.unregistered
            for wait in self.sources(task)[:1]
        ]
        ready = [task for task, _ in self.pending if task._fut_waiter is None][:MOST_READY]
        stacks = [paused_at(task._coro) for task in ready if time.monotonic() < self.give_up]
        return {"resources": resources, "tasks": tasks, "ready_tasks": stacks}

    def sources(self, task: Any) -> List[Wait]:
        found: List[Wait] = []
        seen = set()
        queue: Deque[Tuple[Any, Any]] = collections.deque([(task._fut_waiter, task)])
        while queue and len(found) < MOST_SOURCES and time.monotonic() < self.give_up:
            future, waiter = queue.popleft()
            if future is None or future.done() or future in seen:
                continue
            seen.add(future)
            if future in self.outputs:
                found.append({"on": self.outputs[future]})
            elif isinstance(future, asyncio.Task):
                queue.append((getattr(future, "_fut_waiter", None), future))
            elif hasattr(future, "_children"):  # From `gather`.
                queue.extend((child, waiter) for child in future._children)
            else:
                on = {"kind": "failed"} if future in self.abandoned else source(future, suspended(waiter._coro))
                found.append({"on": on, "stack": self.stack(waiter)})
        return found

    def stack(self, task: Any) -> str:
        return text([*map(place, suspended(task._coro)), *self.origins.of(task).places])


def paused_at(coroutine: Any) -> str:
    """Empty if it will not pause: while a coroutine runs, it does not tell which others it has entered."""
    for _ in range(TRIES_FOR_A_PAUSE):
        if not getattr(coroutine, "cr_running", False):
            return text(map(place, suspended(coroutine)))
        time.sleep(0.001)
    return ""


def futures_of(output: Any) -> List[Any]:
    parts = vars(output).values() if isinstance(output, pulumi.Output) else ()
    return [part for part in parts if isinstance(part, asyncio.Future)]


def has_urn(registration: Registration) -> bool:
    """The engine has responded, although a blocked event loop may keep the task from ending."""
    futures = futures_of(registration.outputs.get("urn"))
    return bool(futures) and all(future.done() for future in futures)


def is_queued(future: Any) -> bool:
    """Whether the call behind a future from `run_in_executor` has not got a thread yet."""
    callbacks = [entry[0] if isinstance(entry, tuple) else entry for entry in future._callbacks]
    captured = [cell.cell_contents for callback in callbacks for cell in getattr(callback, "__closure__", None) or ()]
    calls = [value for value in captured if type(value) is concurrent.futures.Future]
    return any(not call.running() and not call.done() for call in calls)


def source(future: Any, frames: List[FrameType]) -> Dict[str, Any]:
    """What a plain future stands for, by the frame that awaits it."""
    if not frames:
        return {"kind": "future"}
    code, local = frames[0].f_code, frames[0].f_locals
    if os.path.dirname(code.co_filename) == os.path.dirname(asyncio.__file__):
        if code.co_name == "sleep":
            return {"kind": "timer", "seconds": str(local.get("delay"))}
        if "self" in local:
            return {"kind": "primitive", "name": f"asyncio.{type(local['self']).__name__}.{code.co_name}"}
        return {"kind": "tasks"}
    if "_chain_future" in repr(future._callbacks):  # From `run_in_executor`.
        if is_queued(future):
            return {"kind": "pool", "threads": getattr(future._loop._default_executor, "_max_workers", None)}
        return {"kind": "response" if code.co_filename.startswith(SDK_RUNTIME) else "thread"}
    return {"kind": "future"}
