"""Takes a case through the real CLI or through the harness, and gives the record of each step.

Starting an SDK costs more than a whole step, so the provider and both programs are servers that last. The engines
start small scripts in their place.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from provider import Provider
from pulumi.runtime.proto import language_pb2, language_pb2_grpc, provider_pb2_grpc

Json = Any
HERE = Path(__file__).resolve().parent
PARALLEL = 16
TIMEOUT_SECONDS = 60
BROKEN = re.compile("encountered a fatal error|panic:|integrity|failed to verify snapshot")
TOKEN = "hidden-token"

PLUGIN = """#!/bin/sh
event='{{"method":"start","request":{{"config":%s,"mapped":"%s"}}}}'
printf "$event\\n" "${{PULUMI_CONFIG:-null}}" "$MOCK_TARGET" >> '{log}'
echo {port}
exec sleep {timeout}
"""
PROGRAM = """#!/usr/bin/env bash
exec 3<> /dev/tcp/127.0.0.1/{port}
echo "$PULUMI_MONITOR $PULUMI_DRY_RUN" >&3
read -r code <&3
exit "$code"
"""


class Engines:
    def __init__(self, folder: Path, harness: str, cache: Path) -> None:
        self.folder, self.harness, self.cache, self.log = folder, harness, cache, folder / "log"
        self.provider = Provider(self.log)
        self.server = grpc.server(ThreadPoolExecutor(2 * PARALLEL))
        provider_pb2_grpc.add_ResourceProviderServicer_to_server(self.provider, self.server)
        plugin = PLUGIN.format(log=self.log, port=self.server.add_insecure_port("127.0.0.1:0"), timeout=TIMEOUT_SECONDS)
        self.server.start()
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.serve_harness, daemon=True).start()
        self.write("bin/pulumi-resource-mock", plugin).chmod(0o755)
        self.write("bin/program", PROGRAM.format(port=self.listener.getsockname()[1])).chmod(0o755)
        self.write("Pulumi.yaml", "name: fidelity\nruntime: {name: go, options: {binary: bin/program}}\n")
        self.programs: dict[str, tuple[subprocess.Popen[str], str]] = {}
        # None of the user's environment, so that no account can be reached.
        self.environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "MOCK_SOURCE": "mapped",
            "PULUMI_BACKEND_URL": f"file://{folder / 'backend'}",
            "PULUMI_CONFIG_PASSPHRASE": "not-a-real-passphrase",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
            "GOGC": "400",
        }
        self.settings = ""
        sources = [(HERE / name).read_text() for name in ("provider.py", "program.py", "program.js")]
        self.recorder = json.dumps([self.run("pulumi", "version").stdout, sources])

    def __enter__(self) -> Engines:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_programs()
        self.server.stop(0).wait()

    def stop_programs(self) -> None:
        while self.programs:
            process, _ = self.programs.popitem()[1]
            process.kill()
            process.wait()

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )

    def program(self, step: int) -> str:
        """Gets the program of a step ready, and gives its server's address."""
        case = self.provider.case
        self.write("program.json", json.dumps({**case["steps"][step], "transforms": case["transforms"]}))
        if case["sdk"] not in self.programs or self.programs[case["sdk"]][0].poll() is not None:
            command = ["node", HERE / "program.js"] if case["sdk"] == "node" else [sys.executable, HERE / "program.py"]
            with (self.folder / "programs.log").open("a") as errors:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
                process = subprocess.Popen(command, cwd=self.folder, text=True, **pipes)
            port = process.stdout.readline().strip()
            assert port, (self.folder / "programs.log").read_text()
            self.programs[case["sdk"]] = process, f"127.0.0.1:{port}"
        return self.programs[case["sdk"]][1]

    def begin(self, case: Json) -> None:
        self.provider.begin(case)
        self.log.write_text("")
        self.program(0)

    def record(self, output: list[str]) -> list[Json]:
        steps, events = [], []
        for line in map(json.loads, self.log.read_text().splitlines()):
            if "failed" in line:
                steps.append({**line, "events": events, "output": output[min(len(steps), len(output) - 1)]})
                events = []
            else:
                events.append(line)
        return steps

    def pulumi(self, case: Json, again: bool = False) -> list[Json]:
        """The record ends early if the CLI crashes, hangs, or corrupts its own state."""
        file = self.cache / hashlib.sha256((self.recorder + json.dumps(case, sort_keys=True)).encode()).hexdigest()
        if again or not file.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            shutil.move(self.write("record", json.dumps(self.run_pulumi(case))), file)
        return list(itertools.takewhile(lambda step: not BROKEN.search(step["output"]), json.loads(file.read_text())))

    def run_pulumi(self, case: Json) -> list[Json]:
        self.new_stack()
        self.begin(case)
        state: list[Json] = []
        output = []
        for index, step in enumerate(case["steps"]):
            settings = "".join(f'  mock:{key}: "{value}"\n' for key, value in step["config"].items())
            self.write("Pulumi.stress.yaml", self.settings + settings)
            command = ["pulumi", step["operation"], "--stack=stress", f"--parallel={PARALLEL}", "--non-interactive"]
            command += [] if step["operation"] == "preview" else ["--yes", "--skip-preview"]
            command += [f"--client={self.program(index)}", "--exec-kind=auto.inline"]
            hooks = {point for resource in state for point in resource.get("resourceHooks", {})}
            if step["operation"] == "destroy" and hooks & {"BeforeDelete", "AfterDelete"}:
                command.append("--run-program")
            try:
                ran = self.run(*command)
            except subprocess.TimeoutExpired:
                self.stop_programs()
                break
            output.append(ran.stdout)
            if BROKEN.search(ran.stdout):
                break
            checkpoint = json.loads((self.folder / "backend/.pulumi/stacks/fidelity/stress.json").read_text())
            state = checkpoint["checkpoint"].get("latest", {}).get("resources", [])
            with self.log.open("a") as log:
                log.write(json.dumps({"failed": ran.returncode != 0, "resources": state}) + "\n")
        return self.record(output)

    def new_stack(self) -> None:
        backend, empty = self.folder / "backend", self.folder / "empty"
        if not self.settings:
            backend.mkdir()
            for command in (["stack", "init", "stress"], ["config", "set", "--secret", "mock:token", TOKEN]):
                ran = self.run("pulumi", *command)
                assert ran.returncode == 0, ran.stdout
            self.settings = (self.folder / "Pulumi.stress.yaml").read_text()
            shutil.copytree(backend, empty)
        shutil.rmtree(backend)
        shutil.copytree(empty, backend)

    def ours(self, case: Json) -> list[Json]:
        self.begin(case)
        (self.folder / "Pulumi.stress.yaml").unlink(missing_ok=True)
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        scenario = {
            "version": 1,
            "program": {"dir": "."},
            "parallel": PARALLEL,
            "limits": {"stall": "20s"},
            "variables": case["steps"][0]["config"],
            "config": {"mock:region": "${region}", "mock:zone": "${zone}", "mock:token": {"fn::secret": TOKEN}},
            "providers": {"mock": {"env": {"MOCK_SOURCE": "mapped"}}},
            "steps": [{step["operation"]: {"set": step["config"]}} for step in case["steps"]],
        }
        self.write("scenario.json", json.dumps(scenario))
        self.environment["PULUMI_STRESS_STATE_LOG"] = str(self.log)
        return self.record([self.run(self.harness, "run", "scenario.json", "--out", "out").stdout])

    def serve_harness(self) -> None:
        while True:
            threading.Thread(target=self.run_program, args=[self.listener.accept()[0]], daemon=True).start()

    def run_program(self, connection: socket.socket) -> None:
        """Does for the harness what the CLI does with `--client`."""
        with connection, contextlib.suppress(OSError):
            monitor, dry_run = connection.makefile().readline().split()
            request = language_pb2.RunRequest(
                project="fidelity",
                stack="stress",
                organization="organization",
                args=[monitor],
                monitor_address=monitor,
                dryRun=dry_run == "true",
                parallel=PARALLEL,
            )
            with grpc.insecure_channel(self.program(self.provider.step())) as channel:
                try:
                    error = language_pb2_grpc.LanguageRuntimeStub(channel).Run(request, TIMEOUT_SECONDS).error
                except grpc.RpcError as failure:
                    error = str(failure)
            connection.sendall(b"1\n" if error else b"0\n")
