"""The provider of both engines. It logs each request, and responds as the case says.

One server stands for every provider process: each connection is an instance of its own.
"""

from __future__ import annotations

import collections
import hashlib
import json
import time
from pathlib import Path
from typing import Any, NoReturn

import grpc
from google.protobuf import any_pb2, empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import (
    plugin_pb2,
    provider_pb2_grpc,
    resource_pb2,
    resource_pb2_grpc,
    resource_status_pb2,
    resource_status_pb2_grpc,
    status_pb2,
)
from pulumi.runtime.proto import provider_pb2 as pb
from pulumi.runtime.proto.codegen import loader_pb2

Json = Any
SIGNATURE = "4dabf18193072939515e22adb298388d"
SECRET = "1b47061264138c4ac30d75fd1eb44270"
BYTE_STRING = "803fd3297a5875dc03ca845dda5d2a98"
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
# Whether the other deletes of a wave start before one fails is a race, unless the failure is slow.
FAILING_DELETE_SECONDS = 0.4


def bag(fields: Json) -> struct_pb2.Struct:
    return json_format.ParseDict(fields, struct_pb2.Struct())


def revealed(value: Json) -> Json:
    if isinstance(value, dict):
        if value.get(SIGNATURE) == SECRET:
            return revealed(value["value"])
        return {key: revealed(member) for key, member in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


def changed_paths(old: Json, new: Json, path: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict) and SIGNATURE not in {**old, **new}:
        keys = sorted({*old, *new})
        return [
            found for key in keys for found in changed_paths(old.get(key), new.get(key), f"{path}.{key}".strip("."))
        ]
    return [] if old == new else [path]


class Call:
    """One request, with what the case says about its resource."""

    def __init__(self, provider: Provider, method: str, message: Any, context: grpc.ServicerContext) -> None:
        self.context, self.request = context, json_format.MessageToDict(message)
        name = self.request.get("name") or self.request.get("args", {}).get("key", "")
        self.key = name.split("-")[-1].rstrip("0123456789")
        self.styles = provider.case["styles"].get(self.key, {})
        self.style = self.styles.get(method)
        step = provider.step()
        self.fault = provider.case["steps"][step]["faults"].get(self.key, {}).get(method, "")
        provider.counts[step, method, self.key] += 1
        if self.fault.endswith("-once"):
            self.fault = self.fault[: -len("-once")] if provider.counts[step, method, self.key] == 1 else ""
        provider.write(method, self.request, provider.instances.get(context.peer()))
        if self.fault == "error":
            time.sleep(FAILING_DELETE_SECONDS if method == "Delete" else 0)
            context.abort(grpc.StatusCode.UNKNOWN, "planned failure")

    def outputs(self, inputs: Json, identifier: str) -> Json:
        digest = hashlib.sha256(json.dumps(revealed(inputs.get("v")), sort_keys=True).encode()).hexdigest()[:4]
        out: Json = UNKNOWN if self.request.get("preview") else f"{identifier}/{digest}"
        if self.style == "secret":
            out = {SIGNATURE: SECRET, "value": out}
        if self.style == "bytes":
            out = {SIGNATURE: BYTE_STRING, "value": "/w=="}
        return {**(revealed(inputs) if self.style == "reveal" else inputs), "out": out}

    def publish_view(self, operation: str, outputs: Json = None) -> None:
        """A resource with `views` has one part, which it reports on."""
        if self.styles.get("views"):
            part = {"type": "mock:index:Part", "name": f"part-of-{self.key}"}
            old = next(iter(self.request.get("oldViews", [])), None)
            new = outputs and {**part, "inputs": {"part": 1}, "outputs": outputs}
            steps = {
                "token": self.request["resourceStatusToken"],
                "steps": [{**part, "op": operation, "old": old, "new": new}],
            }
            with grpc.insecure_channel(self.request["resourceStatusAddress"]) as channel:
                request = json_format.ParseDict(steps, resource_status_pb2.PublishViewStepsRequest())
                resource_status_pb2_grpc.ResourceStatusStub(channel).PublishViewSteps(request)

    def fail_partly(self, identifier: str, outputs: Json, inputs: Json = None) -> NoReturn:
        detail = any_pb2.Any()
        failure = pb.ErrorResourceInitFailed(id=identifier, properties=bag(outputs), reasons=["not ready"])
        if inputs is not None:
            failure.inputs.CopyFrom(bag(inputs))
        detail.Pack(failure)
        status = status_pb2.Status(code=2, message="not ready", details=[detail])
        self.context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        self.context.abort(grpc.StatusCode.UNKNOWN, "not ready")
        raise AssertionError("abort raises")


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, log: Path) -> None:
        self.log, self.loader = log, ""
        self.begin({})

    def begin(self, case: Json) -> None:
        self.case = case
        self.counts: collections.Counter[Any] = collections.Counter()
        self.instances: dict[str, Json] = {}

    def step(self) -> int:
        """Each engine ends a step by adding its state to the log."""
        return min(self.log.read_bytes().count(b'{"failed":'), len(self.case["steps"]) - 1)

    def write(self, method: str, request: Json, instance: Json = None) -> None:
        with self.log.open("a") as log:
            log.write(json.dumps({"method": method, "request": request, "provider": instance}) + "\n")

    def has(self, flag: str) -> bool:
        return self.case["provider"].get(flag, True)

    def Handshake(self, request: Any, context: grpc.ServicerContext) -> Any:
        self.instances.pop(context.peer(), None)
        Call(self, "Handshake", request, context)
        self.loader = request.loader_target
        self.counts[self.step(), "handshakes"] += 1
        if self.case["provider"].get("unavailableOnce") and self.counts[self.step(), "handshakes"] == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")
        if not self.has("handshake"):
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no Handshake")
        return pb.ProviderHandshakeResponse(
            accept_secrets=self.has("secrets"),
            accept_resources=self.has("references"),
            accept_outputs=self.has("outputs"),
            accepts_outputs_in_invoke=self.has("outputsInInvoke"),
            accepts_outputs_in_call=self.has("outputsInCall"),
        )

    def GetPluginInfo(self, request: Any, context: grpc.ServicerContext) -> Any:
        return plugin_pb2.PluginInfo(version="9.0.0")

    def GetSchema(self, request: Any, context: grpc.ServicerContext) -> Any:
        Call(self, "GetSchema", request, context)
        return pb.GetSchemaResponse(schema=json.dumps({"name": "mock", "version": "9.0.0"}))

    def Cancel(self, request: Any, context: grpc.ServicerContext) -> Any:
        return empty_pb2.Empty()

    def Parameterize(self, request: Any, context: grpc.ServicerContext) -> Any:
        Call(self, "Parameterize", request, context)
        return pb.ParameterizeResponse(name=request.value.name, version=request.value.version)

    def CheckConfig(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "CheckConfig", request, context)
        if not self.has("checkConfig"):
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no CheckConfig")
        inputs = call.request["news"]
        if call.styles.get("Check") == "defaults":
            inputs = {"retries": 3, **{key: inputs[key] for key in inputs if key != "version"}}
        return pb.CheckResponse(inputs=bag(inputs))

    def DiffConfig(self, request: Any, context: grpc.ServicerContext) -> Any:
        call, style = Call(self, "DiffConfig", request, context), self.case["provider"].get("diffConfig", "keys")
        if style == "unimplemented":
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no DiffConfig")
        if style in ("unknown", "none"):
            return pb.DiffResponse(changes="DIFF_NONE" if style == "none" else "DIFF_UNKNOWN")
        keys = changed_paths(call.request["oldInputs"], call.request["news"])
        return pb.DiffResponse(
            changes="DIFF_SOME" if keys else "DIFF_NONE",
            diffs=keys,
            replaces=[key for key in keys if key == "region"],
            deleteBeforeReplace=style == "delete-first",
        )

    def Configure(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Configure", request, context)
        self.instances[context.peer()] = [request.name, request.id, revealed(call.request["args"])]
        return pb.ConfigureResponse(
            acceptSecrets=self.has("secrets"),
            acceptResources=self.has("references"),
            acceptOutputs=self.has("outputs"),
            supportsPreview=self.has("preview"),
        )

    def Check(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Check", request, context)
        inputs = dict(call.request["news"])
        if call.fault == "failures":
            return pb.CheckResponse(failures=[pb.CheckFailure(property="v", reason="planned failure")])
        if call.style == "empty":
            return pb.CheckResponse()
        if call.style == "defaults":
            inputs["auto"] = call.request["olds"].get("auto", f"made-in-step-{self.step()}")
        if call.style == "drop":
            inputs.pop("m", None)
        return pb.CheckResponse(inputs=bag(revealed(inputs) if call.style == "reveal" else inputs))

    def Diff(self, request: Any, context: grpc.ServicerContext) -> Any:
        """A change of `k` needs a replacement."""
        call = Call(self, "Diff", request, context)
        paths = changed_paths(revealed(call.request["oldInputs"]), revealed(call.request["news"]))
        keys = sorted({path.split(".")[0] for path in paths})
        replaces = [key for key in keys if key == "k"]
        response = pb.DiffResponse(
            changes="DIFF_SOME" if paths or call.style == "always" else "DIFF_NONE",
            deleteBeforeReplace=call.styles.get("deleteFirst", False),
        )
        if call.style in ("detailed", "unflagged"):
            response.hasDetailedDiff = call.style == "detailed"
            for path in paths:
                kind = "UPDATE_REPLACE" if path.startswith("k") else "UPDATE"
                response.detailedDiff[path].CopyFrom(pb.PropertyDiff(kind=kind, inputDiff=True))
        elif call.style in ("unknown", "unknown-replaces", "none-replaces"):
            response.changes = response.DIFF_NONE if call.style == "none-replaces" else response.DIFF_UNKNOWN
            response.replaces.extend(replaces if call.style != "unknown" else [])
        elif call.style != "bare":
            response.diffs.extend(keys)
            response.replaces.extend(replaces)
        return response

    def Create(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Create", request, context)
        self.counts[call.key] += not request.preview
        identifier = "" if request.preview or call.fault == "no-id" else f"{call.key}-{self.counts[call.key]}"
        outputs = call.outputs(call.request["properties"], identifier)
        if call.fault == "partial":
            call.fail_partly(identifier, outputs)
        call.publish_view("CREATE", outputs)
        return pb.CreateResponse(
            id=identifier,
            properties=None if call.style == "empty" else bag(outputs),
            refresh_before_update=call.style == "refresh-first",
        )

    def Read(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Read", request, context)
        if call.fault in ("gone", "id-only"):
            return pb.ReadResponse(id=request.id if call.fault == "id-only" else "")
        identifier = request.id + ("-moved" if call.fault == "new-id" else "")
        inputs = call.request.get("inputs", {"v": "red"})
        outputs = {"out": request.id, **inputs, **call.request["properties"]}
        if call.fault == "drift":
            inputs, outputs = {**inputs, "v": "drifted"}, {**outputs, "v": "drifted"}
        if call.style == "reveal":
            inputs, outputs = revealed(inputs), revealed(outputs)
        if call.fault == "partial":
            call.fail_partly(identifier, outputs, inputs)
        call.publish_view("UPDATE", {**outputs, "read": True})
        return pb.ReadResponse(
            id=identifier,
            properties=bag(outputs),
            inputs=None if call.style == "no-inputs" else bag(inputs),
            refresh_before_update=call.style == "refresh-first",
        )

    def Update(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Update", request, context)
        outputs = call.outputs(call.request["news"], request.id)
        if call.style == "merge":
            outputs = {**call.request["olds"], **outputs, "previous": call.request["oldInputs"].get("v", "none")}
        if call.fault == "partial":
            call.fail_partly(request.id, outputs)
        call.publish_view("UPDATE", outputs)
        return pb.UpdateResponse(
            properties=None if call.style == "empty" else bag(outputs),
            refresh_before_update=call.style == "refresh-first",
        )

    def Delete(self, request: Any, context: grpc.ServicerContext) -> Any:
        Call(self, "Delete", request, context).publish_view("DELETE")
        # Long enough for a Delete that ought to wait for this one to be seen not to.
        time.sleep(0.01)
        self.write("Deleted", {"urn": request.urn, "id": request.id})
        return empty_pb2.Empty()

    def Invoke(self, request: Any, context: grpc.ServicerContext) -> Any:
        call = Call(self, "Invoke", request, context)
        out = "invoked"
        if call.style == "load-schema":
            with grpc.insecure_channel(self.loader) as channel:
                asked = loader_pb2.GetSchemaRequest(package="mock").SerializeToString()
                loaded = loader_pb2.GetSchemaResponse.FromString(
                    channel.unary_unary("/codegen.Loader/GetSchema")(asked)
                )
            out = json.loads(loaded.schema)["name"]
        return pb.InvokeResponse(**{"return": bag({"out": out, "v": call.request["args"].get("v")})})

    def Call(self, request: Any, context: grpc.ServicerContext) -> Any:
        Call(self, "Call", request, context)
        return pb.CallResponse(**{"return": bag({"out": "called"})})

    def Construct(self, request: Any, context: grpc.ServicerContext) -> Any:
        """Registers the component with the options that it was given, and one child."""
        call = Call(self, "Construct", request, context)
        accepts = {"acceptSecrets": True, "acceptResources": True, "supportsPartialValues": True, "aliasSpecs": True}
        passed = (
            "type name parent protect providers dependencies aliases deletedWith retainOnDelete replaceWith".split()
        )
        component = {key: call.request[key] for key in passed if key in call.request}
        component.update(accepts, hooks=call.request.get("resourceHooks"))
        with grpc.insecure_channel(request.monitorEndpoint) as channel:
            monitor = resource_pb2_grpc.ResourceMonitorStub(channel)

            def register(fields: Json) -> Any:
                return monitor.RegisterResource(json_format.ParseDict(fields, resource_pb2.RegisterResourceRequest()))

            try:
                urn = register(component).urn
                child = {"type": "mock:index:Thing", "name": f"{request.name}-kid", "parent": urn, "custom": True}
                dependencies = call.request.get("inputDependencies")
                made = register(
                    {**child, **accepts, "object": call.request["inputs"], "propertyDependencies": dependencies}
                )
                state = bag({"out": json_format.MessageToDict(made.object).get("out", UNKNOWN)})
                monitor.RegisterResourceOutputs(resource_pb2.RegisterResourceOutputsRequest(urn=urn, outputs=state))
            except grpc.RpcError:
                context.abort(grpc.StatusCode.UNKNOWN, "a registration failed")
        return pb.ConstructResponse(urn=urn, state=state, stateDependencies={"out": {"urns": [made.urn]}})
