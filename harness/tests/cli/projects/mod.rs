//! `run PROJECT`, on Pulumi YAML projects, which need no interpreter.

mod config;
mod inputs;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

/// A bench with a Pulumi YAML project in `app`. `program` is all but its name and runtime.
fn project(program: &str) -> Bench {
    let bench = Bench::new();
    bench.write("app/Pulumi.yaml", format!("name: app\nruntime: yaml\n{program}"));
    bench
}

/// Runs with a gRPC log, which [`requests`] reads.
fn run_with(bench: &Bench, args: &[&str], env: &[(&str, &str)]) -> Ran {
    let _ = fs::remove_file(bench.path("grpc.log"));
    let mut command = bench.command(&[&["run"], args, &["--out", "out"]].concat());
    command.env_remove("PULUMI_CONFIG_PASSPHRASE").env("PULUMI_HOME", bench.path("home")).envs(env.iter().copied());
    bench.finish(command.env("PULUMI_DEBUG_GRPC", bench.path("grpc.log")).output().unwrap())
}

fn run(bench: &Bench, args: &[&str]) -> Ran {
    run_with(bench, args, &[])
}

fn requests(bench: &Bench, method: &str) -> Vec<Value> {
    let log = fs::read_to_string(bench.path("grpc.log")).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let wanted = entries
        .filter(|entry| entry["method"].as_str().unwrap().ends_with(method) && entry["progress"] != "request_started");
    wanted.map(|mut entry| entry["request"].take()).collect()
}

/// The inputs that the resource `name` was created with, in the preview and in the update.
fn inputs_of(bench: &Bench, name: &str) -> Vec<Value> {
    requests(bench, "/Create")
        .into_iter()
        .filter(|one| one["name"] == name)
        .map(|mut one| one["properties"].take())
        .collect()
}

const CLUSTER: &str = "
variables:
  zones: {fn::cloud:getAvailabilityZones: {}}
resources:
  cluster: {type: 'cloud:index:Cluster'}
  user:
    type: cloud:index:User
    properties: {ca: '${cluster.certificateAuthority.data}', zone: '${zones.names[1]}'}
";

#[test]
fn a_project_runs_on_made_up_values_that_follow_the_seed_and_says_so() {
    let bench = project(CLUSTER);
    let ran = run(&bench, &["app"]).quiet();
    let [preview, up] = &inputs_of(&bench, "user")[..] else { panic!("{}", ran.stdout) };
    assert_eq!(preview, &json!({"ca": pulumi_stress_proto::special::UNKNOWN, "zone": "us-east-1b"}));
    assert!(up["ca"].as_str().unwrap().starts_with("LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS"), "{up}");
    assert_eq!(ran.first()["faked"], json!(["cloud:getAvailabilityZones", "cloud:index:Cluster"]));
    assert_has(
        &ran.stdout,
        "echo replaced these providers, so none of their resources was really created or checked: cloud",
    );
    assert!(!ran.stdout.contains("left behind") && bench.cli(&["cleanup", "--list"]).stdout.starts_with("No run"));

    run(&bench, &["out/scenario.yaml"]).quiet();
    assert_eq!(&inputs_of(&bench, "user")[1], up, "the saved scenario does the same");
    run(&bench, &["app/Pulumi.yaml", "--seed", "2"]).quiet();
    assert_ne!(inputs_of(&bench, "user")[1]["ca"], up["ca"]);
}

#[test]
fn what_is_canned_comes_before_the_state_and_that_before_a_log() {
    let bench = project(
        "
variables: {region: {fn::invoke: {function: 'cloud:index:getRegion', return: name}}}
resources:
  net: {type: 'cloud:index:Net', get: {id: net-1}}
  disk: {type: 'cloud:index:Disk'}
  user:
    type: cloud:index:User
    properties: {a: '${net.a}', b: '${net.b}', size: '${disk.size}', region: '${region}'}
",
    );
    let urn = |rest: &str| format!("urn:pulumi:prod::app::cloud:index:{rest}");
    let net = json!({"urn": urn("Net::net"), "custom": true, "external": true, "id": "net-1", "outputs": {"a": "state", "b": "state"}});
    bench.write("state.json", json!({"version": 3, "deployment": {"resources": [net]}}).to_string());
    let call = |method: &str, request: Value, response: Value| {
        json!({"method": format!("/pulumirpc.ResourceProvider/{method}"), "request": request, "response": response})
            .to_string()
    };
    let log = [
        call("Read", json!({"urn": urn("Net::net")}), json!({"properties": {"a": "log", "b": "log"}})),
        call("Create", json!({"urn": urn("Disk::disk")}), json!({"properties": {"size": 40}})),
        call("Create", json!({"urn": urn("Disk::disk"), "preview": true}), json!({"properties": {}})),
        call("Invoke", json!({"tok": "cloud:index:getRegion"}), json!({"return": {"name": "mars-1"}})),
    ];
    bench.write("real.log", log.join("\n") + "\n");
    run(&bench, &["app", "--state", "state.json", "--log", "real.log"]).quiet();
    assert_eq!(inputs_of(&bench, "user")[1], json!({"a": "state", "b": "state", "size": 40, "region": "mars-1"}));
    assert_has(&requests(&bench, "/Create")[0]["urn"], "urn:pulumi:prod::app::");

    let saved = fs::read_to_string(bench.path("out/scenario.yaml")).unwrap();
    bench.write(
        "s.yaml",
        saved.replace("builtin: echo", "builtin: echo\n    outputs: {'cloud:index:Net': {a: canned}}"),
    );
    run(&bench, &["s.yaml"]).quiet();
    assert_eq!(
        (&inputs_of(&bench, "user")[1]["a"], &inputs_of(&bench, "user")[1]["b"]),
        (&json!("canned"), &json!("state"))
    );
}

#[test]
fn a_failure_gets_yaml_to_paste_which_mends_it() {
    let bench = project(
        "
resources:
  db: {type: 'cloud:index:Db'}
  user: {type: 'cloud:index:User', properties: {port: {fn::select: [3, {fn::split: [':', '${db.address}']}]}}}
",
    );
    let ran = run(&bench, &["app"]).exits(1);
    let notes = ran.first()["notes"].take();
    let advice =
        notes.as_array().unwrap().iter().find_map(|note| note.as_str()?.split_once("correct it:\n")).unwrap().1;
    let (before, value) = advice.split_once("\"address\": ").unwrap();
    assert_has(value, ".example.com");
    let pasted = format!("  version: 1\n  steps: [up]\n  program: {{dir: app}}\n{before}\"address\": \"a:b:c:5432\"");
    bench.write("s.yaml", pasted);
    run(&bench, &["s.yaml"]).quiet();
    assert_eq!(inputs_of(&bench, "user"), [json!({"port": "5432"})]);
}

#[test]
fn a_canned_response_that_nothing_used_gets_a_warning_that_says_where_it_belongs() {
    let bench = project(CLUSTER);
    let canned = "{builtin: echo, invokes: {'cloud:index:Cluster': {a: 1}, 'cloud:x:getAvailabilityZones': {}}}";
    bench.write("s.yaml", format!("version: 1\nsteps: [up]\nprogram: {{dir: app}}\nproviders: {{cloud: {canned}}}"));
    let ran = run(&bench, &["s.yaml"]).exits(0);
    assert_eq!(ran.first()["findings"][1]["severity"], "warning");
    assert_has(&ran.stdout, "it belongs under `outputs`");
    assert_has(&ran.stdout, "did you mean cloud:getAvailabilityZones?");
}

#[test]
fn the_installed_provider_gives_its_schema_and_nothing_else() {
    let bench = project(
        "
resources:
  group: {type: 'reference:Group'}
  thing: {type: 'reference:Thing'}
  user: {type: 'other:index:User', properties: {revision: '${thing.revision}'}}
",
    );
    bench.plugin("bin/pulumi-resource-reference", "echo started >> \"$0.starts\"");
    let path = format!("{}:/usr/bin:/bin", bench.path("bin").display());
    run_with(&bench, &["app"], &[("PATH", &path)]).quiet();
    assert!(!bench.path("bin/pulumi-resource-reference.starts").exists(), "no real provider runs unasked");
    let ran = run_with(&bench, &["app", "--schemas"], &[("PATH", &path)]).quiet();
    assert_eq!(fs::read_to_string(bench.path("bin/pulumi-resource-reference.starts")).unwrap(), "started\n");
    assert!(inputs_of(&bench, "user")[1]["revision"].is_number());
    assert_has(&ran.stdout, "empty ones, without their real children: group (reference:index:Group)");
}

#[test]
fn a_real_provider_comes_from_the_projects_plugins_and_what_it_made_is_destroyed() {
    let bench = project(
        "plugins: {providers: [{name: reference, path: ../bin}]}
variables: {echoed: {'fn::reference:echo': {value: 1}}}
resources: {a: {type: 'reference:Thing'}}",
    );
    bench.plugin("bin/pulumi-resource-reference", "");
    let ran = run(&bench, &["app", "--real", "reference"]).quiet();
    assert_eq!((requests(&bench, "/Delete").len(), ran.first().get("faked")), (1, None));
    assert_eq!(requests(&bench, "/Invoke")[0]["tok"], "reference:index:echo", "a short token is expanded");
}

#[test]
fn a_package_from_git_is_taken_from_where_pulumi_installs_it() {
    let bench = project(
        "packages: {reference: 'https://me:token@example.com/acme/all/things@v1.2.0', unused: example.com/acme/unused}
resources: {a: {type: 'reference:Thing'}}",
    );
    let ran = run(&bench, &["app", "--real", "reference"]).exits(3);
    assert_has(&ran.stderr, "comes from example.com/acme/all/things, and is not installed: run `pulumi install`");
    for (version, first) in [("1.2.0", ""), ("1.3.0", "exit 1")] {
        let folder = format!("home/plugins/resource-example.com_acme_all.git_things-v{version}/things");
        bench.write(&format!("{folder}/PulumiPlugin.yaml"), "runtime: go");
        bench.plugin(&format!("{folder}/pulumi-resource-reference"), first);
    }
    run(&bench, &["app", "--real", "reference"]).quiet();
    assert_eq!(requests(&bench, "/Delete").len(), 1);
}

#[test]
fn another_stacks_outputs_come_from_the_state_or_are_made_up_but_never_for_a_real_provider() {
    let bench = project(
        "
resources:
  net: {type: 'pulumi:pulumi:StackReference', properties: {name: acme/net/prod}}
  user: {type: 'cloud:index:User', properties: {vpc: '${net.outputs[\"vpcId\"]}', subnets: '${net.outputs.subnetIds}'}}
",
    );
    let ran = run(&bench, &["app"]).quiet();
    let made_up = inputs_of(&bench, "user").remove(1);
    assert!(made_up["vpc"].as_str().unwrap().starts_with("vpc-") && made_up["subnets"][1].is_string(), "{made_up}");
    assert_has(
        &ran.first()["notes"][0],
        "acme/net/prod was not read, and these outputs were made up: subnetIds, vpcId",
    );
    assert_eq!(ran.first()["faked"], json!(["pulumi:pulumi:StackReference"]));

    let urn = "urn:pulumi:dev::app::pulumi:pulumi:StackReference::net";
    let outputs = json!({"outputs": {"vpcId": "real", "subnetIds": []}});
    let read = json!({"urn": urn, "custom": true, "external": true, "id": "acme/net/prod", "outputs": outputs});
    bench.write("state.json", json!({"version": 3, "deployment": {"resources": [read]}}).to_string());
    run(&bench, &["app", "--state", "state.json"]).quiet();
    assert_eq!(inputs_of(&bench, "user")[1]["vpc"], "real");
    assert_has(&run(&bench, &["app", "--real", "cloud"]).exits(3).first()["reason"], "give its outputs");
}

#[test]
fn a_compiler_is_run_without_credentials_and_only_by_run() {
    let bench = Bench::new();
    let cache = bench.path("cache").display().to_string();
    let run = || {
        run_with(&bench, &["app", "--config", "size=2"], &[("PULUMI_STRESS_CACHE", &cache), ("AWS_PROFILE", "mine")])
    };
    bench.write("app/Pulumi.yaml", "name: app\nruntime: {name: yaml, options: {compiler: no-such-compiler export}}");
    assert_has(&run().exits(3).stderr, "needs `no-such-compiler`");
    bench.cli(&["validate", "app"]).exits(0);

    bench.write("app/Pulumi.yaml", "name: app\nruntime: {name: yaml, options: {compiler: ./print.sh 'a b'}}");
    bench.write("app/Pulumi.dev.yaml", "config: {token: {secure: 'v1:AA:BB'}}");
    bench.write("app/page.txt", "hello");
    let inputs = "{told: $1 $PULUMI_STACK$AWS_PROFILE, config: $PULUMI_CONFIG, page: {fn::readFile: page.txt}}";
    bench.write_executable(
        "app/print.sh",
        format!("#!/bin/sh\necho \"resources: {{a: {{type: 'c:d:E', properties: {inputs}}}}}\""),
    );
    run().quiet();
    assert_eq!(inputs_of(&bench, "a")[1], json!({"told": "a b dev", "config": {"app:size": "2"}, "page": "hello"}));
}

#[test]
fn pulumi_yamls_own_spellings_are_understood_and_a_mistake_is_shown_in_its_file() {
    let bench = project("");
    let program = |output: &str| {
        json!({
            "Resources": {
                "mine": {"Type": "pulumi:providers:cloud", "DefaultProvider": true},
                "index": {"Type": "cloud:index:Page", "Properties": {
                    "text": {"Fn::Join": ["/", ["${pulumi.project}", "${pulumi.stack}"]]},
                    "json": {"fn::toJSON": {"b": "<", "a": 1.5}},
                }},
            },
            "Outputs": {"url": output},
        })
    };
    bench.write("app/Main.json", format!("{:#}", program("${index.url}")));
    run(&bench, &["app", "--stack", "acme/app/prod"]).quiet();
    assert_eq!(inputs_of(&bench, "index")[1], json!({"text": "app/prod", "json": r#"{"a":1.5,"b":"\u003c"}"#}));
    assert!(requests(&bench, "/Configure").iter().all(|request| request["name"] == "mine"));

    bench.write("app/Main.json", format!("{:#}", program("${indx.url}")));
    let ran = run(&bench, &["app"]).exits(2);
    assert_has(&ran.stderr, "Main.json:");
    assert_has(&ran.stderr, "did you mean `index`?");
}
