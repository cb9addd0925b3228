//! Load, growth and faults on the real Kubernetes provider, and on providers written with Pulumi's SDKs.

use std::process::Command;

use crate::{
    support::{BINARY, Bench, Ran, assert_has, repository},
    tools,
};

fn on_sdk(bench: &Bench, package: &str, env: &str, step: &str) -> Ran {
    let provider = tools::find(&format!("pulumi-resource-{package}"));
    bench.run(&format!(
        "version: 1
providers:
  {package}: {{command: [{provider:?}], env: {{{env}}}}}
resources:
  item: {{type: '{package}:index:Item', properties: {{value: a}}}}
steps: [{step}]"
    ))
}

/// Runs a shipped scenario through `command`, which ends in the binary.
fn shipped(bench: &Bench, mut command: Command, name: &str, calls: u32) -> Ran {
    tools::find("pulumi-resource-kubernetes");
    command.arg("run").arg(repository().join("scenarios/kubernetes").join(name)).env("PATH", tools::path());
    command.args(["--set", &format!("calls={calls}"), "--out"]).arg(bench.path("out"));
    bench.finish(command.output().unwrap())
}

#[test]
fn leaks_in_a_node_provider_are_found_and_a_healthy_one_is_quiet() {
    let step = "load: {method: Check, calls: 10000}";
    on_sdk(&Bench::new(), "memory", "", step).quiet();
    for (fault, told) in [("leak-memory", "memory: +"), ("leak-descriptor", "descriptors: +")] {
        let env = format!("MEMORY_FAULT: {fault}, MEMORY_FAULT_METHOD: Check");
        assert_has(&on_sdk(&Bench::new(), "memory", &env, step).exits(1).only("growth")["message"], told);
    }
}

#[test]
fn a_healthy_go_providers_goroutines_are_counted_and_saved_without_a_kill() {
    let bench = Bench::new();
    let ran = on_sdk(&bench, "gomemory", "", "load: {method: cycle, calls: 600}").quiet();
    let dump = ran.events().into_iter().find(|event| event["phase"] == "goroutines").unwrap();
    assert!(ran.folder().join(dump["file"].as_str().unwrap()).is_file());
    if cfg!(target_os = "linux") {
        assert!(ran.events().iter().all(|event| event["event"] != "process-killed"));
        assert_has(&ran.first()["loads"].to_string(), r#""measure":"goroutines""#);
    }
}

#[test]
fn a_go_provider_that_ignores_cancel_is_shown_where_it_waits() {
    let step = "fault: {kind: cancel, after: 1s, within: 1s}";
    let found = on_sdk(&Bench::new(), "gomemory", "MEMORY_FAULT: block", step).exits(1).only("cancel-ignored");
    assert_has(&found["message"], "lockTwice");
}

#[test]
fn a_lost_call_is_harmless_unless_its_handler_keeps_the_provider_alive() {
    on_sdk(&Bench::new(), "memory", "MEMORY_FAULT: block", "fault: drop, fault: disconnect").quiet();
    let ran = on_sdk(&Bench::new(), "gomemory", "MEMORY_FAULT: block", "fault: {kind: drop, after: 1s}");
    assert_has(&ran.exits(1).only("keep-alive")["message"], "lockTwice");
}

#[test]
fn sdk_providers_bear_a_lost_or_slow_engine() {
    for package in ["memory", "gomemory"] {
        on_sdk(&Bench::new(), package, "", "fault: no-engine, fault: slow-engine").quiet();
    }
}

#[test]
fn the_crd_load_reports_each_step() {
    let run = shipped(&Bench::new(), Command::new(BINARY), "crd-load.yaml", 30).quiet().first();
    assert_eq!(run["loads"][0]["stages"].as_array().unwrap().len(), 4);
    assert_eq!(run["methods"]["Check"]["calls"], 150);
}

#[test]
fn the_soak_names_the_line_that_leaks_in_each_delete() {
    let mut command = Command::new(repository().join("tools/cluster.sh"));
    command.args(["run", BINARY]);
    let found = shipped(&Bench::new(), command, "cluster/delete-soak.yaml", 600).exits(0).only("growth");
    assert_has(&found["site"], "await/informers/factory.go:");
    if cfg!(target_os = "linux") {
        assert_has(&found["message"], "goroutines: +");
    }
}
