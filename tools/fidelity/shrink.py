"""Makes a case smaller for as long as it shows the same kind of difference."""

from __future__ import annotations

import copy
from typing import Any, Callable, Iterator

from generate import completed

Json = Any


def changed(case: Json, change: Callable[[Json], Any]) -> Json:
    case = copy.deepcopy(case)
    change(case)
    return completed(case)


def without_resource(case: Json, key: str) -> None:
    case["styles"].pop(key, None)
    for step in case["steps"]:
        step["resources"] = [resource for resource in step["resources"] if resource["key"] != key]
        step["faults"].pop(key, None)


def without_member(case: Json, key: str, part: str, name: str) -> None:
    for step in case["steps"]:
        for resource in step["resources"]:
            if resource["key"] == key:
                resource[part].pop(name, None)


def removals(case: Json) -> Iterator[Callable[[Json], Any]]:
    """The largest first."""
    resources = [resource for step in case["steps"] for resource in step["resources"]]
    for key in sorted({resource["key"] for resource in resources}, reverse=True):
        yield lambda case, key=key: without_resource(case, key)
    for index in reversed(range(len(case["steps"]) - 1)):
        yield lambda case, index=index: case["steps"].pop(index)
    for part in ("styles", "provider", "transforms"):
        yield lambda case, part=part: case[part].clear()
    yield lambda case: [step["faults"].clear() for step in case["steps"]]
    for part in ("options", "inputs"):
        for key, name in sorted({(resource["key"], name) for resource in resources for name in resource[part]}):
            yield lambda case, member=(key, part, name): without_member(case, *member)


def shrink(case: Json, differs: Callable[[Json], bool]) -> Json:
    """One pass, since each attempt takes the real CLI a few seconds."""
    for removal in removals(case):
        smaller = changed(case, removal)
        if smaller != case and differs(smaller):
            case = smaller
    return case
