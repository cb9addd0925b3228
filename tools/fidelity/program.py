"""Serves the Python program, as the Automation API serves an inline one. program.js is its twin.

The program is whatever program.json in the current folder describes. It waits for each resource before it registers
the next, so that both engines see one order, and logs what the engine tells it.
"""

from __future__ import annotations

import asyncio
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import pulumi
from pulumi.automation._server import LanguageServer
from pulumi.runtime.proto import language_pb2_grpc

Json = Any


def log(method: str, **request: Json) -> None:
    with open("log", "a") as file:
        file.write(
            json.dumps({"method": method, "request": request}, default=lambda value: type(value).__name__) + "\n"
        )


def snake_case(name: str) -> str:
    return re.sub("[A-Z]+", lambda capitals: "_" + capitals[0].lower(), name)


def hook(name: str) -> Any:
    def run(args: Any) -> Any:
        log("hook", hook=name, **{**vars(args), "errors": len(getattr(args, "errors", []))})
        if name in ("fail", "ignored"):
            time.sleep(0.4 if name == "fail" else 0)
            raise RuntimeError("planned failure")
        return len(args.errors) < 2 if name == "retry" else False

    if name in ("retry", "give-up"):
        return pulumi.ErrorHook(name, run)
    options = pulumi.ResourceHookOptions(on_dry_run=name == "preview", ignore_errors=name == "ignored")
    return pulumi.ResourceHook(name, run, options)


def transform(kind: str, owner: str) -> Any:
    def run(args: pulumi.ResourceTransformArgs) -> Any:
        if args.type_.startswith("pulumi:"):
            return None
        options, props = args.opts, dict(args.props)
        seen = {key: getattr(options, key) for key in ("protect", "retain_on_delete", "ignore_changes", "version")}
        log("transform", name=args.name, owner=owner, provider=options.provider is not None, **seen)
        if kind == "tag":
            props["tag"] = props.get("tag", "") + owner
        if kind == "retain":
            options.retain_on_delete = True
        if kind == "ignore":
            options.ignore_changes = ["v"]
        return None if kind == "nothing" else pulumi.ResourceTransformResult(props, options)

    return run


def migration(spec: Json) -> Any:
    """It gives the resources in `moves` other URNs, and with `marks` adds an input to all."""

    def run(args: pulumi.StateMigrationArgs) -> Any:
        fields = ("urn", "type", "custom", "id", "parent", "inputs", "outputs", "protect", "retainOnDelete")
        log("migration", of=args.urn, state=[{key: old.get(key) for key in fields} for old in args.old_state])
        moves, state = spec.get("moves", {}), []
        for old in args.old_state:
            is_marked = spec.get("marks") and not old["type"].startswith("pulumi:")
            marked = {"inputs": {**old.get("inputs", {}), "migrated": True}} if is_marked else {}
            state.append({**old, **moves.get(old["urn"], {}), **marked})
        successors = {old["urn"]: moves[old["urn"]]["urn"] for old in args.old_state if old["urn"] in moves}
        return pulumi.StateMigrationResult(new_state=state, successors=successors) if spec else None

    return run


class Program:
    def __init__(self, step: Json) -> None:
        self.step = step
        self.made: dict[str, Any] = {}
        self.outs: dict[str, Any] = {}
        for kind in step["transforms"]:
            if kind == "invoke":
                pulumi.runtime.register_invoke_transform(
                    lambda args: pulumi.InvokeTransformResult({**args.args, "added": True}, args.opts)
                )
            else:
                pulumi.runtime.register_resource_transform(transform(kind, "stack"))
        self.hooks = {name: hook(name) for name in step["hooks"]}

    def value(self, tree: Json) -> Any:
        if isinstance(tree, list):
            return [self.value(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        kind = tree.get("$")
        if kind == "secret":
            return pulumi.Output.secret(self.value(tree["value"]))
        if kind in ("asset", "archive"):
            asset = pulumi.StringAsset(tree["text"])
            return asset if kind == "asset" else pulumi.AssetArchive({"file": asset})
        if kind == "out":
            return self.outs[tree["of"]]
        if kind:
            return self.made[tree["of"]] if kind == "reference" else getattr(self.made[tree["of"]], kind)
        return {key: self.value(member) for key, member in tree.items()}

    def option(self, name: str, given: Json, owner: str) -> Any:
        if name in ("parent", "provider", "deletedWith"):
            return self.made[given]
        if name in ("dependsOn", "replaceWith", "providers"):
            return [self.made[key] for key in given]
        if name == "aliases":
            specs = [{key.replace("type", "type_"): alias[key] for key in alias} for alias in given]
            return [spec.get("urn") or pulumi.Alias(**spec) for spec in specs]
        if name == "customTimeouts":
            return pulumi.CustomTimeouts(**given)
        if name == "hooks":
            bound = {snake_case(point): [self.hooks[each] for each in names] for point, names in given.items()}
            return pulumi.ResourceHookBinding(**bound)
        if name == "transforms":
            return [transform(kind, owner) for kind in given]
        if name == "stateMigrations":
            return [migration(spec) for spec in given]
        if name == "transformations":
            return [self.transformation]
        return self.value(given)

    @staticmethod
    def transformation(args: pulumi.ResourceTransformationArgs) -> Any:
        if args.type_.startswith("pulumi:"):
            return None
        return pulumi.ResourceTransformationResult({**args.props, "changed": True}, args.opts)

    async def register(self, spec: Json) -> None:
        key, kind, name, token = spec["key"], spec["kind"], spec["fullName"], spec["token"]
        given, inputs = dict(spec["options"]), self.value(spec["inputs"])
        package, reference = given.pop("package", None), None
        if package:
            registering = pulumi.runtime.register_package(
                "mock", "1.0.0", "", package, "2.0.0", "cA==", package != "sub"
            )
            reference = asyncio.ensure_future(registering)
        named = {snake_case(each).replace("import", "import_"): self.option(each, given[each], key) for each in given}
        options, props = pulumi.ResourceOptions(**named), {"v": None, "out": None, **inputs}
        resource: Any = None
        if kind == "invoke":
            result = pulumi.runtime.invoke_output(
                "mock:index:echo", {**inputs, "key": key}, pulumi.InvokeOutputOptions(**named)
            )
            out = result.apply(lambda result: (result or {}).get("out"))
        elif kind == "call":
            receiver = self.made[spec["of"]]
            result = pulumi.runtime.call("mock:index:Remote/ping", {**inputs, "__self__": receiver}, receiver)
            out = result.apply(lambda result: (result or {}).get("out"))
        elif kind == "exists":
            out = pulumi.runtime.exists_resource(None, token, self.value(spec["id"]), inputs, options)
        elif kind == "provider":
            resource = pulumi.ProviderResource("mock", name, inputs, options)
            out = resource.urn
        elif kind == "component":
            resource = pulumi.ComponentResource(token, name, inputs, options)
            out = resource.urn
        elif kind == "stash":
            resource = pulumi.Stash(name, input=inputs.get("v", "plain"), opts=options)
            out = resource.output
        elif kind == "remote":
            resource = pulumi.ComponentResource(token, name, props, options, remote=True)
            out = resource.out
        else:
            options.id = self.value(spec["id"]) if kind == "read" else None
            options.urn = await self.made[spec["of"]].urn.future() if kind == "get" else None
            resource = pulumi.CustomResource(token, name, props, options, package_ref=reference)
            out = resource.out
        self.made[key], self.outs[key] = resource, out
        urn = resource and await resource.urn.future()
        log("result", key=key, of=urn, out=await out.future(), known=await out.is_known(), secret=await out.is_secret())

    async def run(self) -> bool:
        log("begin")
        for registered in self.hooks.values():
            await registered._registered
        for spec in self.step["resources"]:
            await self.register(spec)
        log("end")
        for spec in self.step["resources"]:
            if spec["kind"] == "component":
                self.made[spec["key"]].register_outputs({"v": self.value(spec["inputs"].get("v", "plain"))})
        return True


def program() -> None:
    with open("program.json") as file:
        pulumi.export("done", pulumi.Output.from_input(Program(json.load(file)).run()))


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(32))
    language_pb2_grpc.add_LanguageRuntimeServicer_to_server(LanguageServer(program), server)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    sys.stdin.read()
