//! `compare`, `run --baseline` and `run --against`.

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

/// A run with only the fields that every result has.
pub fn invented(scenario: &str, cpu: f64) -> Value {
    let sizes = json!({"max": 10_000, "total": 1_000_000});
    json!({
        "scenario": scenario, "variables": {}, "seed": 1, "target": "x86_64-unknown-linux-gnu", "emulated": false,
        "verdict": "pass", "resources": 100, "findings": [],
        "methods": {"Create": {"calls": 100, "errors": 0, "max_depth": 5, "request_bytes": sizes,
            "response_bytes": sizes, "latency_ms": {"p50": 0.4, "p99": 9.0, "max": 31.0}}},
        "processes": [{"name": "mine", "role": "provider", "cpu_seconds": cpu, "peak_rss_bytes": 160_000_000}],
    })
}

pub fn finding(kind: &str, message: &str) -> Value {
    json!({"kind": kind, "severity": "error", "expected": false, "process": "mine", "method": null, "urn": null,
        "path": null, "message": message})
}

pub fn save(bench: &Bench, folder: &str, runs: &[Value]) {
    bench.write(&format!("{folder}/result.json"), json!({"format": 1, "runs": runs}).to_string());
}

/// Five runs that scatter by a few percent around `cpu`.
fn five(cpu: f64) -> Vec<Value> {
    [0.97, 1.02, 1.0, 0.98, 1.04].map(|noise| invented("things", cpu * noise)).into()
}

fn changed(mut runs: Vec<Value>, change: impl Fn(&mut Value)) -> Vec<Value> {
    runs.iter_mut().for_each(change);
    runs
}

fn compare(base: &[Value], new: &[Value], flags: &[&str]) -> Ran {
    let bench = Bench::new();
    save(&bench, "base", base);
    save(&bench, "new", new);
    bench.cli(&[&["compare", "base", "new", "--out", "out"], flags].concat())
}

fn outcome(ran: &Ran) -> Value {
    ran.result()["comparisons"][0]["outcome"].take()
}

const SCENARIO: &str = "
version: 1
name: things
variables: {bytes: 100, cpu: 0ms}
providers: {reference: {builtin: reference, config: {cpu: '${cpu}'}}}
resources:
  things:
    type: reference:index:Thing
    count: 4
    properties: {value: {fn::generate: {shape: string, bytes: '${bytes}'}}}
steps: [up]
";

#[test]
fn more_cpu_is_a_regression_on_each_new_run_with_its_interval() {
    let ran = compare(&five(1.0), &five(1.5), &[]).exits(1);
    let found = ran.only("regression");
    assert_eq!(found["process"], "mine");
    assert_has(&found["message"], "mine CPU rose from 1 s to 1.5 s (+50%; 95% confidence interval +44% to +56%)");
    assert!(ran.result()["runs"].as_array().unwrap().iter().all(|run| run["verdict"] == "fail"));
    assert_eq!(outcome(&compare(&five(1.0), &five(1.5), &["--min-effect", "80%"]).quiet()), "unchanged");
}

#[test]
fn the_same_cost_a_lower_one_and_a_tiny_one_pass() {
    assert_eq!(outcome(&compare(&five(1.0), &five(1.03), &[]).quiet()), "unchanged");
    assert_eq!(outcome(&compare(&five(1.0), &five(0.5), &[]).quiet()), "improvement");
    assert_eq!(outcome(&compare(&five(0.002), &five(0.008), &[]).quiet()), "unchanged");
}

#[test]
fn runs_that_cannot_tell_are_inconclusive_and_fail_nothing() {
    let scattered = [0.6, 2.4, 1.0, 1.9, 0.9].map(|cpu| invented("things", cpu));
    assert_eq!(outcome(&compare(&five(1.0), &scattered, &[]).quiet()), "inconclusive");
    for cpu in [1.0, 3.0] {
        let ran = compare(&[invented("things", 1.0)], &[invented("things", cpu)], &[]).quiet();
        assert_eq!(outcome(&ran), "inconclusive");
        assert_has(&ran.stdout, "--repeat 5");
    }
}

#[test]
fn counts_and_depths_are_exact_and_sizes_have_a_tolerance() {
    let with = |pointer: &str, value: u64, flags: &[&str]| {
        let new = changed(vec![invented("things", 1.0)], |run| *run.pointer_mut(pointer).unwrap() = value.into());
        compare(&[invented("things", 1.0)], &new, flags)
    };
    assert_has(&with("/methods/Create/calls", 101, &[]).exits(1).only("regression")["message"], "Create calls rose");
    assert_eq!(with("/methods/Create/max_depth", 6, &[]).exits(1).only("regression")["method"], "Create");
    with("/methods/Create/response_bytes/max", 10_150, &[]).quiet();
    with("/methods/Create/response_bytes/max", 10_300, &[]).exits(1).only("regression");
    with("/methods/Create/response_bytes/max", 10_300, &["--tolerance", "5"]).quiet();
}

#[test]
fn a_timed_load_that_makes_more_calls_is_judged_by_the_cost_of_each() {
    let loaded = |calls: u64, cpu: f64| {
        changed(five(cpu), |run| {
            run["methods"]["Create"]["calls"] = calls.into();
            run["loads"] = json!([{"step": 0, "stages": [], "growth": []}]);
        })
    };
    compare(&loaded(100, 1.0), &loaded(150, 1.5), &[]).quiet();
    let slower = compare(&loaded(150, 1.0), &loaded(100, 1.0), &[]).exits(1);
    assert_has(&slower.only("regression")["message"], "mine CPU per 1,000 calls rose");
}

#[test]
fn timings_are_not_compared_across_targets_machines_or_emulation_but_the_rest_is() {
    for (field, value, why) in [
        ("target", json!("aarch64-unknown-linux-gnu"), "the targets differ"),
        ("emulated", json!(true), "emulated"),
        ("machine", json!({"cpu": "another", "cores": 64}), "the machines differ"),
    ] {
        let slow = changed(five(9.0), |run| run[field] = value.clone());
        assert_has(&compare(&five(1.0), &slow, &[]).quiet().stdout, why);
        let deeper = changed(slow, |run| run["methods"]["Create"]["max_depth"] = 9.into());
        assert_has(&compare(&five(1.0), &deeper, &[]).exits(1).only("regression")["message"], "depth");
    }
}

#[test]
fn each_cell_meets_its_own_baseline_even_if_the_version_moved_on() {
    let side = |version: &str, cpu_of_large: f64| {
        let cell =
            |maps: u64, cpu| changed(five(cpu), |run| run["variables"] = json!({"maps": maps, "version": version}));
        [cell(10, 1.0), cell(1000, cpu_of_large)].concat()
    };
    let ran = compare(&side("1.0", 5.0), &side("1.1", 8.0), &[]).exits(1);
    let comparisons = &ran.result()["comparisons"];
    assert_eq!([&comparisons[0]["outcome"], &comparisons[1]["outcome"]], ["unchanged", "regression"]);
    assert_has(&ran.stdout, "version was 1.0, and is 1.1");
}

#[test]
fn a_run_that_only_the_baseline_has_is_inconclusive_and_a_new_one_is_not() {
    let mut gone = invented("gone", 1.0);
    gone["findings"] = json!([finding("orphan", "a child stayed")]);
    let both = [invented("kept", 1.0), gone];
    let ran = compare(&both, &both[..1], &[]).exits(3);
    assert_has(&ran.stdout, "VANISHED gone");
    assert_has(&ran.stdout, "vanished finding: orphan: a child stayed");
    assert_has(&compare(&both[..1], &both, &[]).exits(0).stdout, "NEW gone");
}

#[test]
fn lists_new_and_fixed_findings_and_does_not_weigh_a_run_that_was_cut_short() {
    let stuck = changed(five(10.0), |run| {
        (run["findings"], run["verdict"]) = (json!([finding("spin", "mine spins")]), "fail".into());
    });
    let ran = compare(&five(1.0), &stuck, &[]).exits(1);
    ran.only("spin");
    assert_has(&ran.stdout, "new finding: spin: mine spins");
    assert_has(&compare(&stuck, &five(1.0), &[]).quiet().stdout, "fixed finding: spin: mine spins");
}

#[test]
fn bad_folders_are_named_and_a_baseline_is_never_overwritten() {
    let bench = Bench::new();
    save(&bench, "base", &five(1.0));
    bench.write("newer/result.json", r#"{"format": 99}"#);
    bench.write("empty/notes.txt", "");
    bench.write("scenario.yaml", SCENARIO);
    for (args, complaint) in [
        (&["compare", "base", "nowhere"][..], "nowhere"),
        (&["compare", "empty", "base"], "no result.json"),
        (&["compare", "newer", "base"], "upgrade"),
        (&["compare", "base", "base", "--out", "./base"], "overwrite the baseline"),
        (&["compare", "base", "base", "--min-effect", "lots"], "percentage"),
        (&["run", "scenario.yaml", "--baseline", "base", "--out", "base"], "overwrite the baseline"),
        (&["run", "scenario.yaml", "--baseline", "nowhere"], "run once without one, and with --out nowhere"),
        (&["run", "scenario.yaml", "--against", "colour=red"], "colour"),
    ] {
        assert_has(&bench.cli(args).exits(2).stderr, complaint);
    }
    assert!(!bench.path("pulumi-stress-results").exists());
}

#[test]
fn a_run_is_judged_against_a_saved_baseline() {
    let bench = Bench::new();
    bench.write("scenario.yaml", SCENARIO);
    bench.cli(&["run", "scenario.yaml", "--out", "base"]).exits(0);
    let run = |flags: &[&str]| bench.cli(&[&["run", "scenario.yaml", "--baseline", "base"], flags].concat());
    run(&["--out", "out", "--seed", "7"]).quiet();
    let larger = run(&["--out", "out", "--set", "bytes=5000"]).exits(1);
    assert_has(&larger.stdout, "Create largest request");
    assert!(larger.kinds().iter().all(|kind| kind == "regression"));

    // Another baseline takes the place of the first, and the events come along.
    run(&["--out", "large", "--set", "bytes=5000"]).exits(1);
    let again = bench.cli(&["compare", "large", "large", "--out", "out"]).quiet();
    assert_eq!(again.events()[0]["event"], "run-started");
}

#[test]
fn two_versions_take_turns_in_one_job() {
    let bench = Bench::new();
    bench.write("scenario.yaml", SCENARIO);
    let flags = ["--set", "cpu=100ms", "--against", "cpu=10ms", "--repeat", "4", "--out", "out"];
    let ran = bench.cli(&[&["run", "scenario.yaml"][..], &flags].concat()).exits(1);
    assert_has(&ran.first()["findings"].to_string(), "reference CPU rose");
    let verdicts = ran.stdout.lines().filter(|line| line.contains("PASS things"));
    let order: String = verdicts.map(|line| if line.starts_with("baseline") { 'A' } else { 'B' }).collect();
    assert_eq!(order.matches('A').count(), 4);
    assert!(order.contains("BAAB") || order.contains("ABAB"), "{order}");
    bench.cli(&["compare", "out/baseline", "out", "--out", "again"]).exits(1);
}
