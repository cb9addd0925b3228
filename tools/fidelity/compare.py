"""Finds where two records of one case differ. docs/engine.md gives the reason for all that is left out."""

from __future__ import annotations

import collections
import itertools
import json
import re
from typing import Any, Iterator, NamedTuple

from provider import SECRET, SIGNATURE, UNKNOWN

Json = Any

REFERENCE = "5cf8f73096256a8f31e491e813e4eb8e"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These differ in every run, and must only be there on both sides.
VARYING = {
    *("engineAddress", "loaderTarget", "monitorEndpoint", "resourceStatusAddress"),
    *("rootDirectory", "programDirectory", "randomSeed", "resourceStatusToken"),
}
NOT_OFFERED = {"mapperTarget", "resolverTarget", "stackTraceHandle"}
OWN_PROVIDER = "pulumi:providers:pulumi::"
SETS = {"dependencies", "urns", "configSecretKeys"}
STATE = """custom inputs outputs parent provider dependencies propertyDependencies protect retainOnDelete deletedWith
replaceWith external pendingReplacement initErrors importID refreshBeforeUpdate ignoreChanges replaceOnChanges
replacementTrigger additionalSecretOutputs""".split()
DELETED = "deleted or forgot what the harness keeps"
RANDOM = "deleted in a random order"


class Difference(NamedTuple):
    step: int
    # Differences of one kind probably have one cause.
    kind: str
    subject: str
    pulumi: Json
    ours: Json


def with_named_ids(record: list[Json]) -> list[Json]:
    """Replaces each ID that an engine made up, such as a provider's, with its resource's name and step."""
    names = {UNKNOWN: UNKNOWN}
    for index, step in enumerate(record):
        for resource in step["resources"]:
            names.setdefault(resource.get("id"), f"id-of-{resource['urn'].split('::')[-1]}-{index}")
    return json.loads(UUID.sub(lambda found: names.get(found[0], "uuid"), json.dumps(record)))


def without_hashes(value: Json) -> Json:
    return json.loads(json.dumps(value), object_hook=lambda fields: {k: v for k, v in fields.items() if k != "hash"})


def normalized(value: Json, in_state: bool = False) -> Json:
    if isinstance(value, list):
        return [normalized(item, in_state) for item in value]
    if not isinstance(value, dict):
        return value
    # Pulumi's state holds secrets encrypted. Their values are compared when a later call carries them.
    if in_state and value.get(SIGNATURE) == SECRET:
        return "secret"
    if in_state and value.get(SIGNATURE) == REFERENCE:
        return ["reference", value["urn"], value.get("id")]
    if "replacementTrigger" in value:
        value = {**value, "replacementTrigger": without_hashes(value["replacementTrigger"])}
    return {
        key: "present" if key in VARYING else sorted(member) if key in SETS else normalized(member, in_state)
        for key, member in value.items()
        if key not in NOT_OFFERED
    }


def state(step: Json) -> dict[str, Json]:
    resources = {}
    for resource in step["resources"]:
        # Views are compared when a call carries them.
        if "viewOf" in resource or OWN_PROVIDER in resource["urn"]:
            continue
        kept = {key: resource.get(key) for key in STATE}
        kept["provider"] = None if OWN_PROVIDER in (kept["provider"] or "") else kept["provider"]
        kept["initErrors"] = bool(kept["initErrors"])
        kept["dependencies"] = list({*(kept["dependencies"] or [])})
        kept["propertyDependencies"] = {
            key: sorted({*urns}) for key, urns in (kept["propertyDependencies"] or {}).items() if urns
        }
        # Whether a failing program still exports its outputs is a race.
        kept["outputs"] = None if "pulumi:pulumi:Stack::" in resource["urn"] else kept["outputs"]
        name = f"{resource['urn']} {resource.get('id', '')}{' (to be deleted)' if resource.get('delete') else ''}"
        resources[name] = normalized({key: value for key, value in kept.items() if value}, in_state=True)
    return resources


def sequences(step: Json) -> dict[str, list[Json]]:
    """Groups a step's events, so that Pulumi guarantees their order within each group.

    While the program runs, all is in one order. Before that there are refreshes, and after it deletes, which overlap.
    """
    groups: dict[str, list[Json]] = collections.defaultdict(list)
    phase = "before the program"
    for event in step["events"]:
        method, request = event["method"], event["request"]
        if method in ("begin", "end"):
            phase = "program" if method == "begin" else "after the program"
        elif method in ("start", "Handshake") or (method in ("Configure", "Parameterize") and phase != "program"):
            groups[f"{method}, in any order"].append(normalized(event))
        elif method != "Deleted":
            subject = phase if phase == "program" else f"{phase}: {request.get('urn')} {request.get('id', '')}"
            groups[subject].append(normalized(event))
    for subject, events in groups.items():
        if subject.endswith("in any order"):
            events.sort(key=lambda event: json.dumps(event, sort_keys=True))
    # When a step fails, it is a race whether the program still gets its last result.
    while step["failed"] and groups["program"] and groups["program"][-1]["method"] == "result":
        groups["program"].pop()
    return groups


def fields(pulumi: Json, ours: Json, path: str) -> Iterator[tuple[str, Json, Json]]:
    if isinstance(pulumi, dict) and isinstance(ours, dict) and path.count(".") < 2:
        for key in sorted({*pulumi, *ours}):
            yield from fields(pulumi.get(key), ours.get(key), f"{path}.{key}")
    elif pulumi != ours:
        yield path, pulumi, ours


def label(event: Json) -> str:
    request = event["request"]
    return f"{event['method']} {request.get('name') or request.get('key') or request.get('tok') or ''}".strip()


def call_differences(index: int, pulumi: Json, ours: Json) -> Iterator[Difference]:
    groups = sequences(pulumi), sequences(ours)
    for subject in sorted(
        {*groups[0], *groups[1]}, key=lambda subject: ("before" not in subject, subject != "program")
    ):
        expected, seen = groups[0][subject], groups[1][subject]
        for at in range(max(len(expected), len(seen))):
            pair = [
                events[at] if at < len(events) else {"method": "nothing", "request": {}} for events in (expected, seen)
            ]
            if label(pair[0]) != label(pair[1]):
                kind = f"{pair[0]['method']}, not {pair[1]['method']}"
                yield Difference(index, kind, subject, *[", ".join(map(label, events)) for events in (expected, seen)])
                break
            for path, *values in fields(pair[0], pair[1], pair[0]["method"]):
                yield Difference(index, path.replace(".request", ""), f"{subject}: {label(pair[0])}", *values)


def needs_of(resource: Json) -> list[str]:
    by_input = sum(filter(None, resource.get("propertyDependencies", {}).values()), [])
    options = [resource.get("parent"), resource.get("deletedWith"), *resource.get("replaceWith", [])]
    return options + resource.get("dependencies", []) + by_input


def order_differences(index: int, before: list[Json], pulumi: Json, ours: Json) -> Iterator[Difference]:
    """A Delete must have ended before that of anything its resource needed begins."""

    def waited(step: Json, first: Json, second: Json) -> bool | None:
        marks = [(event["method"], event["request"].get("urn"), event["request"].get("id")) for event in step["events"]]
        ended, began = ("Deleted", first["urn"], first.get("id")), ("Delete", second["urn"], second.get("id"))
        return marks.index(ended) < marks.index(began) if ended in marks and began in marks else None

    for resource in before:
        for need in (other for other in before if other["urn"] in needs_of(resource)):
            if waited(pulumi, resource, need) and waited(ours, resource, need) is False:
                yield Difference(index, "order of deletes", resource["urn"], f"before {need['urn']}", "not before it")


def without_protection_errors(step: Json) -> Json:
    """Pulumi fails over a protected resource, after running its hooks. The harness keeps it, and gives a note."""
    errors = re.findall(r"error: (?:Preview failed: )?(.*)", step["output"])
    protected = {urn for error in errors for urn in re.findall(r'^resource "(.*)" cannot be deleted', error)}
    if not protected:
        return step
    others = [
        error for error in errors if not re.match(r"resource .* cannot be deleted|(update|preview) failed", error)
    ]
    end = max((at for at, event in enumerate(step["events"]) if event["method"] == "end"), default=0)
    later = [
        event
        for event in step["events"][end:]
        if event["request"].get("urn") not in protected or not is_delete_hook(event)
    ]
    return {**step, "failed": bool(others), "events": step["events"][:end] + later}


def is_delete_hook(event: Json) -> bool:
    return event["method"] == "hook" and event["request"].get("new_inputs", event["request"].get("newInputs")) is None


def deletes_a_need_of_the_protected(before: list[Json], step: Json) -> bool:
    """As the harness sees it, for which a dependency on a component is also one on its contents."""
    needed = {*re.findall(r'resource "(.*)" cannot be deleted', step["output"])}
    depended_on = set()
    for resource in reversed(step["resources"]):
        if resource["urn"] in needed:
            needed.update(needs_of(resource))
            depended_on.update(needs_of({**resource, "parent": None}))
    wholes = {resource["urn"] for resource in before if resource["urn"] in depended_on and not resource.get("custom")}
    for resource in before:
        if resource.get("parent") in wholes:
            wholes.add(resource["urn"])
    left = {resource["urn"] for resource in step["resources"]}
    deleted = {event["request"]["urn"] for event in step["events"] if event["method"] == "Delete"}
    return bool(needed & deleted or wholes & deleted or wholes - left)


def forgets_what_a_read_replaced(before: list[Json], step: Json) -> bool:
    external = {resource["urn"]: resource["id"] for resource in step["resources"] if resource.get("external")}
    is_cut_short = step["failed"] and not any(event["method"] == "Delete" for event in step["events"])
    return is_cut_short and any(
        external.get(resource["urn"], resource.get("id")) != resource.get("id") and not resource.get("external")
        for resource in before
    )


def deletes_in_random_order(before: list[Json], step: Json) -> bool:
    """Ahead of a replacement, Pulumi takes the resources that are deleted or replaced with it from a Go map."""
    events = itertools.takewhile(lambda event: event["method"] != "end", step["events"])
    deleted = {event["request"]["urn"] for event in events if event["method"] == "Delete" or is_delete_hook(event)}
    tied = collections.defaultdict(set)
    for resource in before:
        for leader in filter(None, [resource.get("deletedWith"), *resource.get("replaceWith", [])]):
            tied[leader].add(resource["urn"])
    has_program = any(event["method"] == "begin" for event in step["events"])
    # The order shows in two calls, or in how far the step got before one failed.
    return has_program and any(len(urns) > 1 and len(urns & deleted) + step["failed"] > 1 for urns in tied.values())


def first_incomparable(pulumi: list[Json]) -> tuple[int, str | None]:
    """The step from which the two engines cannot be compared, and what the CLI did in it."""
    for index, step in enumerate(pulumi):
        before = pulumi[index - 1]["resources"] if index else []
        if deletes_a_need_of_the_protected(before, step) or forgets_what_a_read_replaced(before, step):
            return index, DELETED
        if deletes_in_random_order(before, step):
            return index, RANDOM
    return len(pulumi), None


def differences(pulumi: list[Json], ours: list[Json]) -> list[Difference]:
    """Those of the first step that has any, since the later ones follow from them."""
    pulumi, ours = with_named_ids(pulumi[: first_incomparable(pulumi)[0]]), with_named_ids(ours)
    for index, expected in enumerate(map(without_protection_errors, pulumi)):
        if index == len(ours):
            return [Difference(index, "the run ended", "", "went on", "did not")]
        seen = ours[index]
        found = list(call_differences(index, expected, seen))
        found += order_differences(index, pulumi[index - 1]["resources"] if index else [], expected, seen)
        if expected["failed"] != seen["failed"]:
            found.append(Difference(index, "outcome", "failed", expected["failed"], seen["failed"]))
        states = state(expected), state(seen)
        for name in sorted({*states[0], *states[1]}):
            for path, *values in fields(states[0].get(name), states[1].get(name), "state"):
                found.append(Difference(index, ".".join(path.split(".")[:2]), name, *values))
        if found:
            return found
    return []
