"""The exceptions that the SDK or a task is holding, as against those that the program has dealt with."""

import asyncio
import gc
import re
import traceback
import weakref
from types import CodeType, FrameType
from typing import Any, Dict, Iterable, List, Optional, Set

import pulumi
from stress_origins import NOWHERE, Origin
from stress_stacks import SDK, author, awaited, resource_in, text

# Beyond this many, those that have been dealt with are forgotten.
MOST_KEPT = 1000
MOST_REPORTED = 20
# In `Output.recover`, the SDK catches an exception on the program's behalf.
RECOVER = getattr(vars(pulumi.Output).get("recover"), "__code__", None)
RECOVERING = {code for code in RECOVER.co_consts if isinstance(code, CodeType)} if RECOVER else set()


class Raised:
    def __init__(self, error: BaseException, origin: Origin) -> None:
        self.error = error
        # asyncio loses this when several tasks await the same failure.
        self.first_traceback = error.__traceback__
        self.origin = origin
        # The outermost frames of the tasks that it has ended.
        self.ended: Set[FrameType] = set()
        self.tasks: List[weakref.ref[Any]] = []
        self.is_uncaught = False

    def holder(self) -> Optional[str]:
        """None if the program has dealt with it."""
        # A traceback begins at the last frame that the exception has reached.
        last = self.error.__traceback__.tb_frame if self.error.__traceback__ else None
        if self.is_uncaught:
            return "nobody"
        if last and last not in self.ended and (author(last.f_code.co_filename) or last.f_code in RECOVERING):
            return None
        if any(frame.f_code.co_filename.startswith(SDK) for frame in [*self.ended, last] if frame):
            return "sdk"
        # asyncio clears this flag when somebody takes the task's result.
        return "task" if any(getattr(task(), "_log_traceback", False) for task in self.tasks) else None

    def describe(self) -> Dict[str, Any]:
        """If a task raised it, `declared` is where that task was made."""
        error, (declared, registration) = self.error, self.origin
        raised = list(traceback.walk_tb(self.first_traceback))[::-1]
        frames = [frame for frame, _ in raised]
        places = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in raised]
        summary = "".join(traceback.format_exception_only(type(error), error)).strip()
        if isinstance(error, SyntaxError):
            summary = f"{type(error).__name__}: {error.msg}"
            places.insert(0, (error.filename or "", error.lineno or 0, "<module>"))
        return {
            "summary": summary,
            "holder": self.holder(),
            "stack": text(places),
            "declared": text(declared),
            "resource": resource_in(frames) or (registration.label if registration else None),
            "field": field_named_in(summary, frames),
        }


class Exceptions:
    def __init__(self) -> None:
        self.by_id: Dict[int, Raised] = {}
        self.room = MOST_KEPT

    def get(self, error: BaseException, origin: Origin = NOWHERE) -> Raised:
        if id(error) not in self.by_id:
            if len(self.by_id) >= self.room:
                self.by_id = {key: raised for key, raised in list(self.by_id.items()) if raised.holder()}
                self.room = 2 * len(self.by_id) + MOST_KEPT
            self.by_id[id(error)] = Raised(error, origin)
        return self.by_id[id(error)]

    def note_task(self, task: Any, origin: Origin) -> None:
        error = task._exception
        raised = self.get(error, origin)
        raised.tasks.append(weakref.ref(task))
        # By now the exception may have gone further, if the SDK ran the task for a synchronous call.
        code = getattr(task._coro, "cr_code", None)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        raised.ended.update([frame for frame in frames if code in (None, frame.f_code)][:1])

    def note_uncaught(self, error: Optional[BaseException]) -> None:
        """For one that has ended a thread or a callback, or whose task is gone and was never awaited."""
        if isinstance(error, Exception) and (id(error) not in self.by_id or self.get(error).holder() != "sdk"):
            raised = self.get(error)
            # The SDK copies a failure into several futures, and leaves some of them unread.
            raised.is_uncaught = not any(frame.f_code.co_filename.startswith(SDK) for frame in raised.ended)

    def held(self, tasks: Iterable[Any]) -> List[Raised]:
        """The earliest first. The SDK's own `tasks` may keep one that has ended no task, to raise it later."""
        for task in tasks:
            for coroutine, frame in awaited(task._coro):
                if frame.f_code.co_filename.startswith(SDK):
                    for value in gc.get_referents(coroutine, frame):
                        if issubclass(type(value), Exception):
                            self.get(value)
        return [raised for raised in list(self.by_id.values()) if raised.holder()][:MOST_REPORTED]


def abandoned_futures(held: Iterable[Raised]) -> Set[Any]:
    """Those that a task had in hand, and had not resolved, when an exception ended it."""
    frames = [frame for raised in held for frame in list(raised.ended)]
    values = (value for frame in frames for value in list(frame.f_locals.values()))
    return {value for value in values if type(value) is asyncio.Future and not value.done()}


def identity(mapping: Dict[Any, Any], kind: Optional[str]) -> str:
    """What a dictionary calls itself, such as "Service web". `kind` stands in if it gives only a name."""
    metadata = mapping.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else mapping.get("name", mapping.get("id"))
    kind = mapping.get("kind") or mapping.get("type") or (kind if name else None)
    return " ".join(word for word in (kind, name) if isinstance(word, str))


def field_named_in(message: str, frames: List[FrameType]) -> Optional[Dict[str, str]]:
    """The dictionary, among the failing frames' variables, that has a key which the message quotes."""
    quoted = re.findall(r"'([^'\s]+)'", message)
    variables = frames[0].f_locals.values() if frames else ()
    being_made = next((type(value).__name__ for value in variables if isinstance(value, pulumi.Resource)), None)
    found = [
        {"key": key, "variable": variable, "object": identity(value, being_made)}
        for frame in frames
        if author(frame.f_code.co_filename)
        for variable, value in list(frame.f_locals.items())
        if isinstance(value, dict) and not variable.startswith("__")
        for key in quoted
        if key in value
    ]
    return max(found, key=lambda one: len(one["object"].split()), default=None)
