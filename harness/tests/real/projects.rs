//! `run PROJECT` on the real SDKs, providers that are source code, and the real YAML language host.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    cli::Project,
    support::{BINARY, Bench, Ran, assert_has, repository},
    tools,
};

const PYTHON: &str = "pulumi==3.272.0, pulumi-kubernetes==4.34.2";
const NODE: &str = "'@pulumi/pulumi@3.279.0', '@pulumi/eks@4.3.0', '@pulumi/kubernetes@4.34.2'";
const TYPESCRIPT: &str = "'@pulumi/pulumi@3.279.0', typescript@5.9.3, ts-node@10.9.2, '@types/node@20.19.0'";

/// Installs packages as a scenario does, and gives the virtualenv or the `node_modules`, to stand for a project's own.
fn installed(runtime: &str, packages: &str, python: &str) -> PathBuf {
    let bench = Bench::new();
    bench.write("__main__.py", "import os, sys\nopen(os.environ['TO'], 'w').write(sys.prefix)");
    bench.write("index.js", "require('fs').writeFileSync(process.env.TO, process.env.NODE_PATH)");
    let program = format!("runtime: {runtime}, packages: [{packages}], env: {{TO: '${{dir}}/place'}}, {python}");
    bench.run(&format!("version: 1\nsteps: [preview]\nprogram: {{{program}}}")).quiet();
    fs::read_to_string(bench.path("place")).unwrap().into()
}

fn run(bench: &Bench, args: &[&str]) -> Ran {
    let mut command = bench.command(&[&["run"], args, &["--limit", "exit=1m", "--out", "out"]].concat());
    command.env_remove("VIRTUAL_ENV").env("PATH", tools::path());
    bench
        .finish(command.env("CGO_ENABLED", "0").env("GOFLAGS", "-trimpath -gcflags=all=-dwarf=false").output().unwrap())
}

#[test]
fn a_python_project_in_a_uv_workspace_gets_its_environment_its_configuration_and_believable_outputs() {
    let bench = Bench::new();
    bench.write("uv.lock", "");
    bench.write("infra/Pulumi.yaml", "name: shop\nruntime: python");
    bench.write("infra/Pulumi.prod.yaml", "config: {'shop:db': {size: 3, token: {secure: 'v1:AA:BB'}}}");
    let program = "
import ipaddress, os, shutil, sys, pulumi
from pulumi_kubernetes.core.v1 import Service
config = pulumi.Config()
db = config.require_object('db')
assert (pulumi.get_stack(), db['size'], db['token'][:9]) == ('prod', 3, 'stand-in-'), db
assert os.environ['VIRTUAL_ENV'] == sys.prefix and shutil.which('python').startswith(sys.prefix)
service = Service(config.require('name'), metadata={'labels': {'a': 'b'}})
def check(values):
    ipaddress.ip_address(values[0])
    open('seen', 'a').write(values[1]['name'][:4] + values[1]['labels']['a'])
pulumi.export('done', pulumi.Output.all(service.status.load_balancer.ingress[0].ip, service.metadata).apply(check))
";
    bench.write("infra/__main__.py", program);
    assert_has(&run(&bench, &["infra"]).exits(3).stdout, "run `uv sync`");

    symlink(installed("python", PYTHON, ""), bench.path(".venv")).unwrap();
    let ran = run(&bench, &["infra"]).exits(3);
    assert_eq!(ran.kinds(), [""; 0]);
    assert_has(&ran.first()["reason"], "--config shop:name=VALUE");

    let ran = run(&bench, &["infra", "--config", "name=web"]).quiet();
    assert_eq!(fs::read_to_string(bench.path("infra/seen")).unwrap(), "web-b", "once: a preview does not know them");
    assert_eq!(ran.first()["faked"], json!(["kubernetes:core/v1:Service"]));

    bench.write("pyproject.toml", "dependencies = [\n  \"pulumi-kubernetes>=4\",\n  \"pulumi-nowhere>=1\",\n]");
    assert_has(&run(&bench, &["infra"]).exits(3).stdout, "needs pulumi-nowhere, which is not installed");

    bench.write("pyproject.toml", "name = \"shop\"\ndependencies = [\n  \"nowhere[all]>=1\",\n]");
    run(&bench, &["infra", "--config", "name=web"]).quiet();
    bench.write("infra/__main__.py", "import nowhere");
    assert_has(
        &run(&bench, &["infra"]).exits(3).first()["reason"],
        "needs nowhere, which is not installed: run `uv sync`",
    );
}

#[test]
fn a_project_runs_without_its_chart_its_other_stack_and_its_built_code_and_says_so() {
    let bench = Bench::new();
    bench.write("Pulumi.yaml", "name: blog\nruntime: python");
    let program = "
import pulumi
from pulumi_kubernetes.helm.v3 import Chart, ChartOpts
subnet = pulumi.StackReference('acme/net/prod').require_output('subnet_ids')[1]
service = Chart('blog', ChartOpts('wordpress')).get_resource('v1/Service', 'blog-wordpress', 'web')
pulumi.export('second', service.status.load_balancer.ingress[1].hostname)
pulumi.export('team', service.spec.selector['team'])
code = pulumi.AssetArchive({'.': pulumi.FileArchive('dist/app')})
pulumi.CustomResource('cloud:index:Function', 'api', {'code': code})
pulumi.Output.concat(subnet, ' ', service.status.load_balancer.ingress[0].ip).apply(lambda text: open('seen', 'w').write(text))
";
    bench.write("__main__.py", program);
    symlink(installed("python", PYTHON, ""), bench.path(".venv")).unwrap();
    let result = run(&bench, &["."]).exits(0).first();
    let seen = fs::read_to_string(bench.path("seen")).unwrap();
    assert!(seen.starts_with("subnet-") && seen.contains(" 192.0.2."), "{seen}");
    assert_eq!(result["findings"].as_array().unwrap().len(), 1);
    assert_has(&result["findings"][0]["message"], "`pulumi up` would fail: dist/app");
    ["kubernetes:helm:template", "StackReference"]
        .iter()
        .for_each(|token| assert_has(&result["faked"].to_string(), token));
}

#[test]
fn an_es_module_in_a_workspace_gets_an_empty_component_and_its_dynamic_provider_does_not_run() {
    let bench = Bench::new();
    bench.write("yarn.lock", "");
    bench.write("package.json", r#"{"workspaces": ["infra"]}"#);
    bench.write("infra/Pulumi.yaml", "name: shop\nruntime: nodejs");
    bench.write("infra/package.json", r#"{"type": "module", "main": "index.js"}"#);
    let program = "
import fs from 'fs';
import pulumi from '@pulumi/pulumi';
import '@pulumi/aws';
import eks from '@pulumi/eks';
new pulumi.dynamic.Resource({create: async () => { throw new Error('it ran'); }}, 'mine', {});
const cluster = new eks.Cluster('main');
export const done = cluster.eksCluster.certificateAuthority.data.apply(data => fs.appendFileSync('seen', atob(data)));
";
    bench.write("infra/index.js", program);
    assert_has(&run(&bench, &["infra"]).exits(3).stdout, "run `yarn install`");

    symlink(installed("nodejs", NODE, ""), bench.path("node_modules")).unwrap();
    assert_has(
        &run(&bench, &["infra"]).quiet().stdout,
        "empty ones, without their real children: main (eks:index:Cluster)",
    );
    assert_has(&fs::read_to_string(bench.path("infra/seen")).unwrap(), "BEGIN CERTIFICATE");
    assert_has(&run(&bench, &["infra", "--real", "dynamic"]).exits(1).stdout, "it ran");
}

#[test]
fn a_reported_program_as_a_plain_project_gives_the_same_finding() {
    let bench = Bench::new();
    bench.write("Pulumi.yaml", "name: reported\nruntime: {name: python, options: {virtualenv: env}}");
    fs::copy(repository().join("scenarios/reported/depends-on-ancestor/__main__.py"), bench.path("__main__.py"))
        .unwrap();
    let packages = "pulumi==3.66.0, grpcio==1.51.3, protobuf==4.25.9";
    symlink(installed("python", packages, "python: '3.11'"), bench.path("env")).unwrap();
    let finding = run(&bench, &[".", "--limit", "stall=3s", "--limit", "spin=10s"]).exits(1).only("blocked");
    ["wait cycle", "east", "west"].iter().for_each(|text| assert_has(&finding["message"], text));
}

/// Runs one resource of the provider in the folder `plugin`.
fn run_plugin(bench: &Bench, runtime: &str, packages: &str, resource: &str) -> Ran {
    // The TypeScript SDK compiles the component again to work out its schema.
    let spin = if runtime == "python" { "3s" } else { "2m" };
    bench.write("plugin/PulumiPlugin.yaml", format!("runtime: {runtime}"));
    let provider = format!("providers: {{webapp: {{dir: plugin, packages: [{packages}]}}}}");
    bench.write(
        "s.yaml",
        format!(
            "version: 1\nsteps: [up]\nlimits: {{start: 4m, spin: {spin}}}\n{provider}\nresources: {{a: {resource}}}"
        ),
    );
    run(bench, &["s.yaml"])
}

#[test]
fn a_typescript_component_starts_from_its_folder() {
    let bench = Bench::new();
    bench.write("plugin/package.json", r#"{"name": "webapp", "main": "index.ts"}"#);
    bench.write("plugin/tsconfig.json", r#"{"compilerOptions": {"strict": true, "skipLibCheck": true, "target": "es2020", "moduleResolution": "node"}, "files": ["index.ts"]}"#);
    let source = "import * as pulumi from '@pulumi/pulumi';
export interface SiteArgs { host: pulumi.Input<string> }
export class Site extends pulumi.ComponentResource {
    constructor(name: string, args: SiteArgs, opts?: pulumi.ComponentResourceOptions) {
        super('webapp:index:Site', name, args, opts);
        this.registerOutputs({});
    }
}";
    bench.write("plugin/index.ts", source);
    let ran = run_plugin(&bench, "nodejs", TYPESCRIPT, "{type: 'webapp:index:Site', properties: {host: a}}").quiet();
    assert_eq!(ran.first()["methods"]["Construct"]["calls"], 1);
}

#[test]
fn a_python_provider_from_source_spins_at_its_own_line() {
    let bench = Bench::new();
    let source = "import sys, pulumi.provider
class Mine(pulumi.provider.Provider):
    def construct(self, **_):
        while True: pass
pulumi.provider.main(Mine('1.0.0', '{\"resources\": {\"webapp:index:Site\": {\"isComponent\": true}}}'), sys.argv[1:])";
    bench.write("plugin/__main__.py", source);
    let finding = run_plugin(&bench, "python", PYTHON, "{type: 'webapp:index:Site'}").exits(1).only("spin");
    assert_eq!(finding["process"], "webapp");
    assert_has(&finding["site"], "__main__.py:4");
}

#[test]
fn a_go_provider_is_built_from_its_folder() {
    let bench = Bench::new();
    bench.write("plugin/go.mod", "module webapp\n");
    let serve = format!("syscall.Exec({BINARY:?}, []string{{\"webapp\", \"provider\", os.Args[1]}}, os.Environ())");
    bench.write("plugin/main.go", format!("package main\nimport (\"os\"; \"syscall\")\nfunc main() {{ {serve} }}\n"));
    assert_eq!(run_plugin(&bench, "go", "", "{type: 'webapp:index:Site'}").quiet().first()["resources"], 1);
}

const YAML_PROGRAM: &str = r#"
config:
  size: {type: integer, default: 2}
  label: {type: string}
variables:
  echoed: {fn::invoke: {function: "reference:index:echo", arguments: {value: "${label}-${pulumi.stack}"}, return: value}}
  parts: {fn::split: ["-", "${echoed}"]}
resources:
  mine: {type: "pulumi:providers:reference", defaultProvider: true}
  first:
    type: reference:Thing
    properties:
      name: first
      replicas: ${size}
      value:
        json: {fn::toJSON: {b: "<${pulumi.project}>", a: [1.5, true]}}
        second: {fn::select: [1, "${parts}"]}
        text: {Fn::FromBase64: {fn::toBase64: {fn::join: ["+", [x, "${label}"]]}}}
  second: {type: "reference:Thing", properties: {name: second, value: "${first.revision} $${not}"}}
outputs:
  uid: ${second.uid}
"#;

/// The URN and the inputs of each Create in a gRPC log.
fn creates(log: PathBuf) -> Vec<(Value, Value)> {
    let log = fs::read_to_string(log).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let creates = entries
        .filter(|entry| entry["method"].as_str().unwrap().ends_with("/Create") && entry.get("response").is_some());
    let real = creates.filter(|entry| entry["request"]["preview"] != true);
    real.map(|entry| (entry["request"]["urn"].clone(), entry["request"]["properties"].clone())).collect()
}

#[test]
fn a_yaml_project_creates_the_same_under_the_cli_under_its_language_host_and_by_itself() {
    let project = Project::new();
    project.program(YAML_PROGRAM);
    let pulumi = tools::find("pulumi");
    project.run(&pulumi, &["config", "set", "label", "blue"]).exits(0);
    let logged = |program: &std::path::Path, args: &[&str], log: &str| {
        let mut command = project.command(program);
        command.args(args).env("PULUMI_DEBUG_GRPC", project.0.path(log)).env("PULUMI_DEBUG_COMMANDS", "true");
        project.0.finish(command.output().unwrap()).exits(0);
        creates(project.0.path(log))
    };
    let real = logged(&pulumi, &["up", "--yes", "--skip-preview", "--event-log", "events.log"], "cli.log");
    assert_eq!(real.len(), 2);
    assert_eq!(logged(BINARY.as_ref(), &["run", "Pulumi.yaml", "--real", "all"], "own.log"), real);
    project.0.write("hosted.yaml", "version: 1\nsteps: [up]\nprogram: {stack: stress, language_host: true}");
    assert_eq!(logged(BINARY.as_ref(), &["run", "hosted.yaml"], "hosted.log"), real);

    let ran = project.run(BINARY.as_ref(), &["diagnose", "events.log", "--out", "out"]).quiet();
    assert_eq!(ran.first()["methods"]["Create"]["calls"], 2);
    project.program("resources: {a: {type: 'reference:Thing', properties: {value: '${nothing}'}}}");
    let failed = project.run(BINARY.as_ref(), &["run", "hosted.yaml", "--out", "out"]).exits(1);
    assert_has(&failed.stdout, "nothing");
}

#[test]
fn a_jvm_under_a_language_host_shows_the_line_that_it_spins_on() {
    let (bench, java) = (Bench::new(), which::which("java").expect("java is missing: install a JDK"));
    tools::find("pulumi-language-yaml");
    let source = "class App {\n  static volatile long turns;\n  public static void main(String[] args) { while (true) turns++; }\n}";
    let compiled = std::process::Command::new("javac").arg(bench.write("App.java", source)).status().unwrap();
    assert!(compiled.success());
    bench.write(
        "Pulumi.yaml",
        format!("name: app\nruntime: {{name: yaml, options: {{compiler: '{} App'}}}}", java.display()),
    );
    bench.write("hosted.yaml", "version: 1\nsteps: [preview]\nprogram: {language_host: true}");
    let finding = run(&bench, &["hosted.yaml", "--limit", "start=4s", "--limit", "spin=2s"]).exits(1).only("spin");
    assert_eq!(finding["site"], "App.java:3", "{finding}");
}
