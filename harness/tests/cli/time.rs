//! Where the time went: the critical path, budgets for it, profiles and traces.

use std::collections::HashMap;

use serde_json::Value;

use crate::support::{Bench, EMULATED, assert_has};

const CHAIN: &str = r#"
version: 1
providers: {cloud: {builtin: echo}}
resources:
  logs: {type: "cloud:index:Bucket", count: 20}
  a: {type: "cloud:index:Record"}
  b: {type: "cloud:index:Record", options: {dependsOn: ["${a}"]}}
  c: {type: "cloud:index:Record", options: {dependsOn: ["${b}"]}}
answers: [{method: Create, urn: "*Record*", delay: 1100ms}]
steps: [up]
"#;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn a_chain_is_the_critical_path_in_the_summary_the_result_and_the_trace() {
    let bench = Bench::new();
    let ran = bench.run(CHAIN).quiet();
    assert_has(&ran.stdout, "3 Records in a row");
    let time = &ran.first()["time"];
    let slow = list(&time["critical_path"]).iter().filter(|one| one["provider_seconds"].as_f64() >= Some(1.1));
    assert_eq!(Vec::from_iter(slow.filter_map(|one| one["urn"].as_str()?.split("Record::").nth(1))), ["a", "b", "c"]);
    let creates =
        list(&time["calls"]).iter().find(|one| one["token"] == "cloud:index:Record" && one["method"] == "Create");
    assert_eq!(creates.unwrap()["count"], 3);
    assert_has(&bench.cli(&["report", "out", "--format", "html"]).exits(0).stdout, "3 × Create cloud:index:Record");

    let trace: Value =
        serde_json::from_str(&bench.cli(&["report", "out", "--format", "trace"]).exits(0).stdout).unwrap();
    let of_phase = |phase: &'static str| list(&trace["traceEvents"]).iter().filter(move |event| event["ph"] == phase);
    let tracks = of_phase("M").filter_map(|event| Some((event["pid"].as_u64()?, event["args"]["name"].as_str()?)));
    let tracks = HashMap::<_, _>::from_iter(tracks);
    let count = |phase, track, name: &str| {
        let is_on_track = |event: &&Value| tracks[&event["pid"].as_u64().unwrap()] == track;
        of_phase(phase).filter(is_on_track).filter(|event| event["name"] == name).count()
    };
    assert_eq!([count("X", "steps", "up"), count("X", "resources", "c"), count("X", "cloud", "Create")], [1, 1, 23]);
    assert!(count("C", "cloud", "CPU") > 0 && count("C", "cloud", "memory") > 0);
    // The format asks for whole microseconds, and that the slices of one thread do not overlap.
    let mut ends = HashMap::new();
    for slice in of_phase("X") {
        let [thread, start, length] = ["tid", "ts", "dur"].map(|field| slice[field].as_u64().unwrap());
        assert!(ends.insert(thread, start + length).is_none_or(|end| end <= start), "{slice}");
    }
}

#[test]
fn creates_that_overlap_are_not_said_to_be_in_a_row() {
    let ran = Bench::new().run(
        "{version: 1, providers: {cloud: {builtin: echo}}, resources: {a: {type: 'cloud:index:Record', count: 4}},
          answers: [{method: Create, delay: 3s}], steps: [up]}",
    );
    assert_has(&ran.quiet().stdout, " s: Create of the Record a-");
}

#[test]
fn readiness_a_steps_time_and_the_schemas_size_have_budgets() {
    let run = |budget: &str| {
        Bench::new().run(&format!(
            "{{version: 1, providers: {{reference: {{builtin: reference}}}}, resources: {{a: {{type: 'reference:index:Thing'}}}},
              answers: [{{method: Configure, delay: 300ms}}], steps: [up], budget: {budget}}}"
        ))
    };
    run("{ready: 2m, step: 2m, schema: 1MiB}").quiet();
    let over = run("{ready: 250ms, step: 250ms, schema: 100}").exits(1);
    assert_eq!(over.kinds(), ["budget"; 3]);
    for text in ["the time to be ready of reference is", "the time of step 1 (`up`) is", "the schema of reference is"] {
        assert_has(&over.stdout, text);
    }
}

#[test]
fn a_slower_launch_is_a_regression() {
    let bench = Bench::new();
    bench.write(
        "scenario.yaml",
        "{version: 1, variables: {wait: 0s}, providers: {a: {builtin: echo}}, resources: {one: {type: 'a:b:C'}},
          answers: [{method: Configure, delay: '${wait}'}], steps: [up]}",
    );
    let ran =
        bench.cli(&["run", "scenario.yaml", "--set", "wait=2s", "--against", "wait=0s", "--repeat", "5"]).exits(1);
    let regressions = Vec::from_iter(ran.stdout.lines().filter(|line| line.contains(" regression "))).join("\n");
    assert_has(&regressions, "time of step 1 (up)");
    assert_has(&regressions, "a time to be ready");
}

#[test]
fn a_profile_names_the_function_and_each_executable_is_measured() {
    let bench = Bench::new();
    bench.write_executable("busy.sh", format!("#!/bin/sh\n{:?} provider \"$@\"\ntrue\n", crate::support::BINARY));
    bench.write(
        "scenario.yaml",
        "{version: 1, providers: {reference: {command: [./busy.sh], config: {cpu: 300ms}}},
          resources: {a: {type: 'reference:index:Thing', count: 3}}, steps: [up]}",
    );
    let ran = bench.cli(&["run", "scenario.yaml", "--profile", "--out", "out"]).quiet();
    let provider = &ran.first()["processes"][0];
    if EMULATED || cfg!(not(target_os = "linux")) {
        return assert_has(&ran.stdout, "the profile of reference lacks");
    }
    let [shell, child] = list(&provider["children"]) else { panic!("{provider}") };
    assert_eq!(child["name"], "pulumi-stress");
    assert!(child["cpu_seconds"].as_f64() > Some(1.0) && shell["cpu_seconds"].as_f64() < Some(0.5), "{provider}");
    assert!(provider["hottest"][0]["share"].as_f64() > Some(0.3), "{provider}");
    assert!(ran.folder().join("profiles/step1-reference-pulumi-stress.pb.gz").exists());
    let page = bench.cli(&["report", "out", "--format", "html"]).exits(0).stdout;
    assert_has(&page, "CPU time of reference");
    assert_has(&page, "builtin::faults::hangs::burn");
}
