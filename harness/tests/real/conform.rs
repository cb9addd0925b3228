//! `init`, `conform` and `fuzz` on real providers.

use std::process::Command;

use serde_json::Value;

use crate::{
    support::{BINARY, Bench, Ran, assert_has, repository},
    tools,
};

const RENDERING: [&str; 2] = ["--config", "renderYamlToDirectory=${tmp}/rendered"];
/// The local API server has no controller to remove a finalizer.
const ON_CLUSTER: [&str; 7] = [
    "--inherit-env",
    "KUBECONFIG",
    "--allow-changes",
    "--config",
    "context=pulumi-stress",
    "--input",
    "metadata={annotations: {pulumi.com/deletionPropagationPolicy: background}}",
];

/// Runs `command`, which ends in the binary, into `out`.
fn finish(bench: &Bench, mut command: Command, args: &[&[&str]]) -> Ran {
    tools::find("pulumi-resource-kubernetes");
    command.args(args.concat()).args(["--out", "out"]).current_dir(bench.path(""));
    bench.finish(command.env("PATH", tools::path()).env("XDG_STATE_HOME", bench.path("state")).output().unwrap())
}

fn cli(bench: &Bench, args: &[&[&str]]) -> Ran {
    finish(bench, Command::new(BINARY), args)
}

fn with_cluster(bench: &Bench, args: &[&[&str]]) -> Ran {
    let mut command = Command::new(repository().join("tools/cluster.sh"));
    command.args(["run", BINARY]);
    finish(bench, command, args)
}

#[test]
fn a_provider_on_the_node_sdk_breaks_no_rule() {
    tools::find("pulumi-resource-memory");
    let bench = Bench::new();
    assert_eq!(cli(&bench, &[&["conform", "--provider", "memory"]]).quiet().first()["notes"], Value::Null);
    cli(&bench, &[&["fuzz", "--provider", "memory", "--cases", "70", "--time", "10m"]]).quiet();
}

#[test]
fn init_makes_a_runnable_scenario_of_the_kubernetes_schema() {
    let bench = Bench::new();
    let types = ["--type", "kubernetes:apps/v1:Deployment", "--type", "CustomResourceDefinition", "--type", "Secret"];
    cli(&bench, &[&["init", "--provider", "kubernetes"], &RENDERING, &types]).exits(0);
    assert!(cli(&bench, &[&["run", "out/scenario.yaml"]]).quiet().first()["resources"].as_u64() >= Some(3));
}

#[test]
fn fuzz_finds_a_panic_without_a_cluster_and_shrinks_it() {
    let bench = Bench::new();
    let ran = cli(&bench, &[&["fuzz", "--provider", "kubernetes", "--cases", "500", "--time", "20m"]]);
    assert_has(&ran.exits(1).only("crash")["message"], "panic: ");
    assert!(std::fs::read_to_string(bench.path("out/scenario.yaml")).unwrap().lines().count() < 30);
}

#[test]
fn the_faults_that_were_found_are_still_there() {
    let folder = repository().join("scenarios/kubernetes/faults");
    cli(&Bench::new(), &[&["run", folder.to_str().unwrap()]]).exits(0);
}

#[test]
fn on_an_api_server_conform_goes_through_a_whole_life_and_finds_only_the_panic() {
    let bench = Bench::new();
    let ran =
        with_cluster(&bench, &[&["conform", "--provider", "kubernetes", "--type", "ConfigMap"], &ON_CLUSTER]).exits(1);
    assert_eq!(ran.only("crash")["rule"], "bad-input-crash");
    assert!(!ran.stdout.contains("not tested") && !ran.stdout.contains("left behind"), "{}", ran.stdout);
}

#[test]
fn on_an_api_server_fuzz_makes_real_objects_and_raises_no_false_alarm() {
    let (bench, fuzz) = (Bench::new(), ["fuzz", "--provider", "kubernetes", "--type", "ConfigMap"]);
    let ran = with_cluster(&bench, &[&fuzz, &["--cases", "30", "--time", "20m", "--confirm"], &ON_CLUSTER]);
    let result = ran.result();
    let (search, faults) = result["runs"].as_array().unwrap().split_last().unwrap();
    // The provider does repeat a secret that the server refuses.
    let mut found = faults.iter().flat_map(|run| run["findings"].as_array().unwrap());
    let is_of_our_inputs = |finding: &Value| finding["kind"] == "contract" && finding["process"].is_null();
    assert!(found.all(|finding| finding["kind"] == "secret-leak" || is_of_our_inputs(finding)), "{}", ran.stdout);
    let notes = search["notes"].to_string();
    assert_eq!(notes.matches("the Pulumi CLI shows the fault too").count(), faults.len(), "{}", ran.stdout);
    assert_eq!(search["verdict"], "pass", "{}", ran.stdout);
    assert!(search["methods"]["Delete"]["calls"].as_u64() > Some(0), "{}", ran.stdout);
    assert_eq!(search["left_behind"], Value::Null);
}

#[test]
fn on_an_api_server_the_provider_still_logs_a_refused_secret() {
    let scenario = repository().join("scenarios/kubernetes/cluster/secret-in-log.yaml");
    with_cluster(&Bench::new(), &[&["run", scenario.to_str().unwrap()]]).exits(0);
}
