"""Makes a case from a seed: a program, edits to it, operations, and how the provider responds.

A case is JSON. Each resource has a one-letter `key`, which stays the same when it is renamed. In inputs, an object
with the key "$" stands for a value that JSON cannot spell, such as a secret or another resource's output.
"""

from __future__ import annotations

import copy
import random
from typing import Any, Callable

Json = Any

KINDS = {
    "custom": 60,
    "component": 12,
    "provider": 10,
    "remote": 6,
    "read": 4,
    "stash": 2,
    "invoke": 4,
    "call": 3,
    "exists": 1,
    "get": 1,
}
TYPES = {
    "component": "local:index:Group",
    "provider": "pulumi:providers:mock",
    "remote": "mock:index:Remote",
    "stash": "pulumi:index:Stash",
}
RESOURCES = ("custom", "component", "provider", "remote", "read", "stash")
WITH_OUTPUT = ("custom", "remote", "read", "stash", "invoke", "call", "exists", "get")
PARENTS = ("custom", "component", "remote")
PATHS = ["v", "k", "m", "m.a", "m.list[0]", "m.list[*]", "m.*", '["m"]["b"]', "*", "absent.inner"]
HOOK_POINTS = ["beforeCreate", "afterCreate", "beforeUpdate", "afterUpdate", "beforeDelete", "afterDelete"]
TRANSFORMS = ["tag", "tag", "retain", "ignore", "nothing"]

# The first of each is the usual one. provider.py says what they do.
STYLES = {
    "Check": ["echo", "defaults", "drop", "reveal", "empty"],
    "Diff": ["keys", "detailed", "unflagged", "unknown", "unknown-replaces", "bare", "none-replaces", "always"],
    "Create": ["echo", "secret", "reveal", "empty", "refresh-first"],
    "Read": ["echo", "no-inputs", "reveal", "refresh-first"],
    "Update": ["echo", "merge", "reveal", "empty", "refresh-first"],
}
FAULTS = {
    "Check": ["error", "failures"],
    "Diff": ["error"],
    "Create": ["error", "error-once", "partial", "partial", "partial-once", "no-id"],
    "Update": ["error", "error-once", "partial", "partial", "partial-once"],
    "Delete": ["error", "error-once"],
}
READ_FAULTS = ["gone", "gone", "drift", "drift", "new-id", "id-only", "partial", "error"]
OPTIONS = {
    "custom": "dependsOn dependsOn protect retainOnDelete deletedWith replaceWith deleteBeforeReplace "
    "deleteBeforeReplace ignoreChanges replaceOnChanges additionalSecretOutputs customTimeouts import provider "
    "provider version pluginDownloadURL replacementTrigger hideDiffs hooks hooks transforms transformations package",
    "component": "dependsOn protect retainOnDelete deletedWith providers providers hooks transforms transformations "
    "ignoreChanges replacementTrigger replaceOnChanges",
    "remote": "dependsOn protect retainOnDelete deletedWith replaceWith providers provider hooks transforms version "
    "ignoreChanges replaceOnChanges customTimeouts replacementTrigger additionalSecretOutputs",
    "provider": "dependsOn deleteBeforeReplace ignoreChanges replaceOnChanges version pluginDownloadURL envVarMappings "
    "additionalSecretOutputs replacementTrigger hooks",
    "read": "dependsOn provider version additionalSecretOutputs",
    "stash": "dependsOn replaceOnChanges replacementTrigger",
    "invoke": "dependsOn provider version",
    "exists": "provider version",
}


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.keys = iter("abcdefghijklmnopqrstuvwxyz")
        self.resources: list[Json] = []
        self.config = {"region": "north", "zone": "1"}
        self.styles: dict[str, Json] = {}
        self.renames = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, choices: list[Json]) -> Json:
        return self.random.choice(choices) if choices else None

    def earlier(self, resource: Json, kinds: tuple[str, ...]) -> Json:
        """The key of a resource that is registered before this one."""
        before = self.resources[: self.resources.index(resource)]
        return self.pick([other["key"] for other in before if other["kind"] in kinds])

    def text(self) -> str:
        return self.pick(["red", "green", "blue", "grey"])

    def value(self, resource: Json) -> Json:
        source = self.earlier(resource, WITH_OUTPUT)
        if source and self.chance(0.5):
            return {"$": "out", "of": source}
        makers: list[Callable[[], Json]] = [
            lambda: {"$": "secret", "value": "hidden-" + self.text()},
            lambda: {"$": "asset", "text": self.text()},
            lambda: {"$": "archive", "text": self.text()},
            lambda: {"$": "reference", "of": self.earlier(resource, PARENTS)},
            lambda: {"$": "id", "of": self.earlier(resource, ("custom",))},
            lambda: {"$": "v", "of": self.earlier(resource, ("custom",))},
            lambda: [self.text(), self.value(resource)],
            lambda: self.random.randrange(3),
        ]
        return self.pick(makers)() if self.chance(0.4) else self.text()

    def nested(self, resource: Json) -> Json:
        nested = {"a": self.value(resource), "list": [self.text() for _ in range(self.random.randrange(3))]}
        if self.chance(0.5):
            nested["b"] = self.text()
        return {"$": "secret", "value": nested} if self.chance(0.1) else nested

    def set_input(self, resource: Json, name: str) -> None:
        inputs, kind = resource["inputs"], resource["kind"]
        if kind == "provider":
            source = self.earlier(resource, ("custom",)) if self.chance(0.3) else None
            plain = {"$": "secret", "value": "hidden-" + self.text()} if self.chance(0.2) else self.text()
            inputs["region" if name == "k" else "zone"] = {"$": "out", "of": source} if source else plain
        elif kind in ("custom", "component", "remote"):
            inputs[name] = self.nested(resource) if name == "m" else self.value(resource)
        else:
            inputs["v"] = self.value(resource)

    def hooks(self) -> Json:
        names = ["log"] * 6 + ["preview"] * 3 + ["ignored", "fail"]
        hooks = {point: [self.pick(names)] for point in self.random.sample(HOOK_POINTS, self.random.randint(1, 3))}
        return {**hooks, "onError": [self.pick(["retry", "retry", "give-up"])]} if self.chance(0.5) else hooks

    def set_option(self, resource: Json) -> None:
        name = self.pick(OPTIONS.get(resource["kind"], "").split())
        paths = ["region", "zone", "*"] if resource["kind"] == "provider" else PATHS
        makers: dict[str, Callable[[], Json]] = {
            "dependsOn": lambda: [self.earlier(resource, RESOURCES)],
            "protect": lambda: self.chance(0.7),
            "retainOnDelete": lambda: self.chance(0.7),
            "deletedWith": lambda: self.earlier(resource, PARENTS),
            "replaceWith": lambda: [self.earlier(resource, ("custom",))],
            "deleteBeforeReplace": lambda: self.chance(0.8),
            "ignoreChanges": lambda: self.random.sample(paths, self.random.randint(1, 2)),
            "replaceOnChanges": lambda: self.random.sample(paths, self.random.randint(1, 2)),
            "additionalSecretOutputs": lambda: [self.pick(["out", "v", "zone", "id"])],
            "customTimeouts": lambda: {
                step: self.pick(["90s", "1h5m", "1.5m"])
                for step in self.random.sample(["create", "update", "delete", "read"], 2)
            },
            "import": lambda: self.pick(["found-1", "found-2"]),
            "provider": lambda: self.earlier(resource, ("provider",)),
            "providers": lambda: [self.earlier(resource, ("provider",))],
            "version": lambda: self.pick(["1.0.0", "1.2.0-alpha.1+b7"]),
            "pluginDownloadURL": lambda: "file:///mock/",
            "envVarMappings": lambda: {"MOCK_SOURCE": "MOCK_TARGET"},
            "replacementTrigger": lambda: self.value(resource) if self.chance(0.4) else self.text(),
            "hideDiffs": lambda: ["v"],
            "hooks": self.hooks,
            "transforms": lambda: [self.pick(TRANSFORMS)],
            "transformations": lambda: True,
            "package": lambda: self.pick(["sub", "sub", "extension"]),
        }
        if name:
            resource["options"][name] = makers[name]()
        # What is imported has no `k`, and would have to be replaced.
        if name == "import" and self.chance(0.8):
            resource["inputs"].pop("k", None)

    def add(self) -> None:
        kind = self.random.choices(list(KINDS), list(KINDS.values()))[0]
        key = next(self.keys)
        resource = {"key": key, "name": key, "kind": kind, "inputs": {}, "options": {}}
        self.resources.append(resource)
        if kind in ("call", "get"):
            target = self.earlier(resource, ("remote",) if kind == "call" else ("custom",))
            resource.update({"of": target} if target else {"kind": "custom"})
            kind = resource["kind"]
        resource["type"] = TYPES.get(kind, "mock:index:Thing")
        if kind in ("read", "exists"):
            source = self.earlier(resource, ("custom",)) if self.chance(0.4) else None
            resource["id"] = {"$": "id", "of": source} if source else "found-1"
        for name, probability in [("v", 0.9), ("k", 0.6), ("m", 0.35)]:
            if self.chance(probability) or (name == "v" and kind == "stash"):
                self.set_input(resource, name)
        parent = self.earlier(resource, PARENTS)
        if parent and self.chance(0.45) and kind not in ("call", "get"):
            resource["options"]["parent"] = parent
            resource["prefixed"] = self.chance(0.4)
        for _ in range(self.pick([0, 0, 1, 1, 2, 3])):
            self.set_option(resource)
        style = {method: self.pick(forms) for method, forms in STYLES.items() if self.chance(0.3)}
        self.styles[key] = {**style, "deleteFirst": self.chance(0.3)}

    def move(self, resource: Json) -> None:
        """Changes a resource's URN, and mostly gives it an alias."""
        options, before = resource["options"], urn(self.resources, resource)
        what = self.pick(["name", "name", "type", "parent"])
        if what == "type" and resource["kind"] in ("custom", "component"):
            alias = {"type": resource["type"]}
            resource["type"] += "X"
        elif what == "parent":
            parent = next((other for other in self.resources if other["key"] == options.get("parent")), None)
            alias = {"parent": parent and urn(self.resources, parent), "name": before.split("::")[-1]}
            options["parent"] = self.earlier(resource, PARENTS) if self.chance(0.7) else None
        else:
            self.renames += 1
            alias = {"name": before.split("::")[-1]}
            resource["name"] = f"{resource['key']}{self.renames}"
        if self.chance(0.85) and resource["kind"] != "read":
            options["aliases"] = options.get("aliases", []) + [{"urn": before} if self.chance(0.3) else alias]

    def edit(self) -> None:
        resource = self.pick(self.resources)
        what = self.pick("v v k k k k m drop option option unset add remove move move config kind".split())
        if resource is None or what == "add":
            self.add()
        elif what in ("v", "k", "m"):
            self.set_input(resource, what)
        elif what == "drop" and resource["kind"] != "stash":
            resource["inputs"].pop(self.pick(sorted(resource["inputs"])), None)
        elif what == "option":
            self.set_option(resource)
        elif what == "unset":
            resource["options"].pop(self.pick(sorted(resource["options"])), None)
        elif what == "remove":
            self.resources.remove(resource)
        elif what == "move" and resource["kind"] in RESOURCES:
            self.move(resource)
        elif what == "config":
            self.config[self.pick(["region", "zone"])] = self.text()
        elif what == "kind" and resource["kind"] in ("custom", "read"):
            resource["kind"] = "read" if resource["kind"] == "custom" else "custom"
            resource["id"] = self.pick(["found-1", f"{resource['key']}-1"])
            resource["options"] = {"import": resource["id"]} if self.chance(0.3) and resource["kind"] != "read" else {}
        self.resources = pruned(self.resources)

    def faults(self, operation: str) -> Json:
        faults: Json = {}
        for resource in self.resources:
            key, kind = resource["key"], resource["kind"]
            reads = kind in ("read", "exists") or "import" in resource["options"]
            if self.chance(0.35 if operation == "refresh" else 0.12 * reads):
                faults[key] = {"Read": self.pick(READ_FAULTS)}
            elif self.chance(0.45 if "onError" in resource["options"].get("hooks", {}) else 0.05):
                own = {"provider": ["CheckConfig", "Configure"], "remote": ["Construct"], "invoke": ["Invoke"]}
                methods = own.get(kind, ["Check", "Diff", "Create", "Create", "Update", "Update", "Delete"])
                method = "Delete" if operation == "destroy" else self.pick(methods)
                faults[key] = {method: self.pick(FAULTS.get(method, ["error"]))}
        return faults

    def step(self, operation: str) -> Json:
        self.resources = pruned(self.resources)
        resources, config = copy.deepcopy((self.resources, self.config))
        return {"operation": operation, "resources": resources, "config": config, "faults": self.faults(operation)}

    def case(self) -> Json:
        for _ in range(self.random.randint(2, 6)):
            self.add()
        steps = [self.step("preview")] if self.chance(0.25) else []
        steps.append(self.step("up"))
        for _ in range(self.pick([1, 2, 2, 3])):
            operation = self.pick(["up"] * 6 + ["preview", "preview", "refresh", "refresh"])
            for _ in range(0 if operation == "refresh" else self.pick([0, 1, 2, 2, 3, 4])):
                self.edit()
            steps.append(self.step(operation))
        steps.append(self.step("destroy"))
        has_components = any(resource["kind"] == "remote" for step in steps for resource in step["resources"])
        flags = "handshake references outputs outputsInInvoke outputsInCall preview checkConfig".split()
        provider = {flag: self.chance(0.7) for flag in flags}
        provider["secrets"] = has_components or self.chance(0.7)
        provider["diffConfig"] = self.pick(["keys", "keys", "keys", "unknown", "unimplemented", "delete-first", "none"])
        return {
            "sdk": self.pick(["python", "node"]),
            "provider": provider,
            "styles": self.styles,
            "transforms": [self.pick(TRANSFORMS + ["invoke"] * 2)] if self.chance(0.15) else [],
            "steps": steps,
        }


def add_migration(before: list[Json], after: list[Json], chance: random.Random) -> None:
    """Gives one resource state migrations, which mostly do for its descendants what their aliases would."""

    def family(root: str) -> list[Json]:
        members = [resource for resource in after if resource["key"] == root]
        for resource in after:
            members += [resource] if resource["options"].get("parent") in [one["key"] for one in members] else []
        return members

    def moves(root: str) -> Json:
        found = {}
        for resource in family(root):
            old = next((urn(before, other) for other in before if other["key"] == resource["key"]), None)
            if old not in (None, urn(after, resource)):
                parent = next((one for one in after if one["key"] == resource["options"].get("parent")), None)
                found[old] = {"urn": urn(after, resource), "type": type_token(resource)}
                found[old].update({"parent": urn(after, parent)} if resource["key"] != root else {})
        return found

    roots = [resource for resource in after if resource["kind"] in PARENTS]
    if roots:
        root = chance.choice([resource for resource in roots if moves(resource["key"])] or roots)
        forms = [{"moves": moves(root["key"])}, {"marks": True}, {}]
        root["options"]["stateMigrations"] = [forms[0], *chance.sample(forms[1:], chance.randrange(2))]
        chance.shuffle(root["options"]["stateMigrations"])


def generate(seed: int) -> Json:
    case = Generator(seed).case()
    chance = random.Random(f"state migrations of {seed}")
    if chance.random() < 0.12:
        for before, after in zip(case["steps"], case["steps"][1:]):
            add_migration(before["resources"], after["resources"], chance)
    return completed(case)


def name(resources: list[Json], resource: Json) -> str:
    """A `prefixed` child is named after its parent, which makes it follow the parent's aliases."""
    parent = next((other for other in resources if other["key"] == resource["options"].get("parent")), None)
    return f"{name(resources, parent)}-{resource['name']}" if parent and resource.get("prefixed") else resource["name"]


def type_token(resource: Json) -> str:
    return resource["type"].replace("mock", resource["options"].get("package", "mock"))


def urn(resources: list[Json], resource: Json) -> str:
    parent = next((other for other in resources if other["key"] == resource["options"].get("parent")), None)
    types = urn(resources, parent).split("::")[2] + "$" if parent else ""
    return f"urn:pulumi:stress::fidelity::{types}{type_token(resource)}::{name(resources, resource)}"


def pruned(resources: list[Json]) -> list[Json]:
    """Without references to resources that are not there."""
    known: set[str] = set()

    def value(tree: Json) -> Json:
        if isinstance(tree, dict):
            return "plain" if "of" in tree and tree["of"] not in known else {key: value(tree[key]) for key in tree}
        return [value(item) for item in tree] if isinstance(tree, list) else tree

    kept = []
    for resource in resources:
        if "of" in resource and resource["of"] not in known:
            continue
        options = value(resource["options"])
        for option in ("parent", "provider", "deletedWith"):
            if options.get(option) not in known:
                options.pop(option, None)
        for option in ("dependsOn", "replaceWith", "providers"):
            keys = [key for key in options.pop(option, []) if key in known]
            options.update({option: keys} if keys else {})
        if options.get("package") == "sub":
            options.pop("provider", None)
        extra = {"id": value(resource["id"])} if "id" in resource else {}
        kept.append({**resource, "inputs": value(resource["inputs"]), "options": options, **extra})
        known.add(resource["key"])
    return kept


def completed(case: Json) -> Json:
    """With all that the programs need, so that a case that was shrunk or written by hand can leave it out."""
    case = {"sdk": "python", "provider": {}, "styles": {}, "transforms": [], **copy.deepcopy(case)}
    hooks: set[str] = set()
    for step in case["steps"]:
        resources = []
        for given in step.get("resources", []):
            kind = given.get("kind", "custom")
            defaults = {"name": given["key"], "type": TYPES.get(kind, "mock:index:Thing"), "inputs": {}, "options": {}}
            resources.append({**defaults, "kind": kind, **given})
        step["resources"] = resources = pruned(resources)
        for resource in resources:
            resource.update(fullName=name(resources, resource), token=type_token(resource))
            hooks.update(hook for names in resource["options"].get("hooks", {}).values() for hook in names)
        # A program must go on registering the hooks of resources that it no longer has.
        step["hooks"] = [] if step.get("forgetsHooks") else sorted(hooks)
        step.setdefault("config", {"region": "north", "zone": "1"})
        step.setdefault("faults", {})
    return case
