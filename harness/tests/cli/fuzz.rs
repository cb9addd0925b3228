//! `fuzz`, on the reference provider.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

/// Bounded by cases, so that a busy machine gets as far as an idle one.
fn fuzz(bench: &Bench, faults: Value, flags: &[&str]) -> Ran {
    let faults = format!("faults={faults}");
    let always = ["fuzz", "--provider", "reference", "--out", "out", "--time", "10m", "--config", &faults];
    bench.cli(&[&always, flags].concat())
}

fn shrunk(bench: &Bench) -> Value {
    serde_yaml_ng::from_str(&fs::read_to_string(bench.path("out/scenario.yaml")).unwrap()).unwrap()
}

#[test]
fn a_healthy_provider_passes_and_one_seed_gives_one_search() {
    let search = |seed| {
        let run = fuzz(&Bench::new(), json!([]), &["--cases", "80", "--seed", seed]).quiet().first();
        assert_eq!((&run["resources"], &run["left_behind"]), (&json!(80), &Value::Null));
        ["Check", "Create", "Update", "Read", "Delete"].map(|method| run["methods"][method]["calls"].as_u64().unwrap())
    };
    let first = search("1");
    assert_eq!(first, search("1"));
    assert_ne!(first, search("2"));
}

#[test]
fn a_crash_is_shrunk_to_one_input_in_a_scenario_that_repeats_it() {
    let bench = Bench::new();
    fuzz(&bench, json!([{"fault": "crash", "method": "Check", "when": "ports"}]), &["--cases", "500"])
        .exits(1)
        .only("crash");
    let scenario = shrunk(&bench);
    assert_eq!(scenario["steps"], json!(["preview"]));
    assert_eq!(scenario["resources"].as_object().unwrap().len(), 1);
    assert_eq!(Vec::from_iter(scenario["resources"]["case-0"]["properties"].as_object().unwrap().keys()), ["ports"]);
    assert_has(&fs::read_to_string(bench.path("out/crash-1-project/Pulumi.yaml")).unwrap(), "ports");
    assert_has(&fs::read_to_string(bench.path("out/crash-1-project/commands.sh")).unwrap(), "pulumi preview");
    bench.cli(&["run", "out/scenario.yaml", "--out", "out"]).exits(1).only("crash");
}

#[test]
fn a_fault_that_takes_a_sequence_keeps_only_the_steps_that_it_needs() {
    let bench = Bench::new();
    let found = fuzz(&bench, json!([{"fault": "crash", "method": "Read"}]), &["--cases", "500"]).exits(1).only("crash");
    assert_eq!(found["method"], "Read");
    assert_eq!(shrunk(&bench)["steps"], json!(["up", "refresh", "destroy"]));
}

#[test]
fn going_on_restarts_the_provider_and_lists_each_fault_once() {
    let bench = Bench::new();
    let faults = json!([{"fault": "crash-on-ill-typed"}, {"fault": "crash", "preview": true, "when": "tier"}]);
    let ran = fuzz(&bench, faults, &["--cases", "60", "--keep-going", "--inherit-env", "SOME_TOKEN"]).exits(1);
    let runs = ran.result()["runs"].take();
    let mut methods: Vec<_> =
        runs.as_array().unwrap().iter().filter_map(|run| run["findings"][0]["method"].as_str()).collect();
    methods.sort();
    assert_eq!(methods, ["Check", "Create"]);
    assert!(bench.path("out/crash-2.yaml").exists());
    assert_has(&ran.stdout, " times; to repeat it");
}

#[test]
fn with_the_users_environment_only_previews_are_sent() {
    let ran =
        fuzz(&Bench::new(), json!([{"fault": "crash"}]), &["--cases", "80", "--inherit-env", "SOME_TOKEN"]).quiet();
    assert_eq!(ran.first()["methods"]["Delete"], Value::Null);
}

#[test]
fn a_provider_that_refuses_everything_was_not_tested() {
    let ran = fuzz(&Bench::new(), json!([{"fault": "error", "method": "Check", "message": "no"}]), &["--cases", "20"]);
    assert_has(&ran.exits(3).first()["reason"], "nothing was tested");
}

#[test]
fn the_time_ends_a_search_without_a_limit_on_cases() {
    let ran = Bench::new().cli(&["fuzz", "--provider", "reference", "--time", "1s"]);
    // On a crowded machine, the time may be up before the first case.
    assert!(matches!(ran.code, Some(0 | 3)), "{}", ran.stdout);
    assert_has(&ran.stdout, "no findings");
}

#[test]
fn a_component_counts_once_and_its_children_not_at_all() {
    let run = fuzz(&Bench::new(), json!([]), &["--type", "Group", "--cases", "20"]).quiet().first();
    assert_eq!((&run["resources"], &run["types"]["reference:index:Group"]), (&json!(20), &json!("tested")));
}

#[test]
fn a_type_that_outlasts_the_default_timeout_is_slow_and_not_blocked() {
    for resource in ["thing-bare*", "case-0"] {
        let slow = json!([{"fault": "ignore-cancel", "for": "8s", "resource": resource}]);
        let flags = ["--type", "Thing", "--cases", "300", "--limit", "stall=1s"];
        let run = fuzz(&Bench::new(), slow, &flags).exits(0).first();
        assert_has(&run["notes"].to_string(), "too slow for more than previews: reference:index:Thing");
    }
}

#[test]
fn a_call_that_outlasts_the_users_timeout_is_blocked() {
    let block = json!([{"fault": "block", "resource": "case-*"}]);
    let flags = ["--type", "Thing", "--cases", "300", "--timeout", "1s", "--limit", "stall=1s"];
    assert_eq!(fuzz(&Bench::new(), block, &flags).exits(1).only("blocked")["method"], "Create");
}

#[test]
fn the_project_of_a_leak_in_a_preview_exports_that_output() {
    let (bench, leak) = (Bench::new(), json!([{"fault": "leak-secret", "preview": true, "when": "password"}]));
    fuzz(&bench, leak, &["--type", "Thing", "--cases", "50"]).exits(1).only("secret-leak");
    assert_has(&fs::read_to_string(bench.path("out/secret-leak-1-project/Pulumi.yaml")).unwrap(), "${case-0.leaked}");
}
