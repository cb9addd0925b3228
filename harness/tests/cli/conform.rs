//! `init` and `conform`, on the reference provider and each of its broken promises.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

fn conform(bench: &Bench, faults: Value, flags: &[&str]) -> Ran {
    let faults = format!("faults={faults}");
    bench.cli(&[&["conform", "--provider", "reference", "--out", "out", "--config", &faults], flags].concat())
}

/// The finding of a provider with one fault, which must break `rule` and no other.
#[track_caller]
fn broken(fault: Value, rule: &str, code: i32) -> Value {
    let bench = Bench::new();
    let ran = conform(&bench, json!([fault]), &["--type", "Thing"]).exits(code);
    let findings = ran.first()["findings"].take();
    assert!(findings.as_array().unwrap().iter().all(|found| found["rule"] == rule), "{}", ran.stdout);
    assert_has(&ran.stdout, &format!("rule: {rule}"));
    assert_eq!(findings[0]["severity"], if code == 0 { "warning" } else { "error" });
    findings[0].clone()
}

fn notes(ran: &Ran) -> String {
    ran.first()["notes"].to_string()
}

#[test]
fn a_healthy_provider_is_tested_in_full_with_one_launch() {
    let bench = Bench::new();
    let run = conform(&bench, json!([]), &[]).quiet().first();
    assert_eq!(run["notes"], Value::Null);
    assert_eq!(run["processes"][0]["launches"], 1);
    for method in ["Check", "Diff", "Create", "Read", "Update", "Delete", "Construct"] {
        assert!(run["methods"][method]["calls"].as_u64() > Some(0), "{method}");
    }
}

#[test]
fn what_the_engine_enforces_is_an_error() {
    assert_eq!(broken(json!({"fault": "no-id"}), "missing-id", 1)["kind"], "contract");
    assert_eq!(broken(json!({"fault": "unknown-output"}), "unknown-output", 1)["path"], "uid");
    broken(json!({"fault": "broken-import"}), "import-without-inputs", 1);
}

#[test]
fn a_perpetual_diff_names_its_property() {
    let found = broken(json!({"fault": "perpetual-diff"}), "perpetual-diff", 1);
    assert_eq!([&found["kind"], &found["path"]], ["perpetual-diff", "value"]);
    assert_has(&broken(json!({"fault": "drift", "times": 1}), "perpetual-diff", 1)["message"], "in a refresh");
}

#[test]
fn a_planted_secret_is_found_in_every_outlet_and_never_shown() {
    for outlet in ["answer", "error", "log", "output"] {
        let found = broken(json!({"fault": "leak-secret", "into": outlet}), "secret-leak", 1);
        assert_has(&found["message"], &outlet.replace("answer", "responded to"));
        assert!(!found.to_string().contains("canary"), "{found}");
    }
}

#[test]
fn a_crash_on_a_bad_input_is_one_finding_that_names_the_input() {
    let found = broken(json!({"fault": "crash-on-ill-typed"}), "bad-input-crash", 1);
    assert_eq!(found["kind"], "crash");
    assert_has(&found["message"], &format!("for `{}`", found["path"].as_str().unwrap()));
}

#[test]
fn the_other_promises_are_warnings() {
    assert_eq!(broken(json!({"fault": "unstable-check"}), "unstable-check", 0)["path"], "nonce");
    assert_eq!(broken(json!({"fault": "wrong-preview"}), "wrong-preview", 0)["path"], "revision");
    assert_eq!(broken(json!({"fault": "lossy-import"}), "lossy-import", 0)["path"], "value");
    assert_eq!(broken(json!({"fault": "fail-on-unknown"}), "unknown-refused", 0)["method"], "Check");
    broken(json!({"fault": "still-there"}), "still-there", 0);
    broken(json!({"fault": "vanish"}), "vanished", 0);
}

#[test]
fn the_saved_scenario_repeats_the_finding_without_the_configurations_secret() {
    let bench = Bench::new();
    conform(&bench, json!([{"fault": "no-id"}]), &["--config", "token=my-real-token"]).exits(1);
    assert!(!fs::read_to_string(bench.path("out/scenario.yaml")).unwrap().contains("my-real-token"));
    assert_has(&bench.cli(&["run", "out/scenario.yaml", "--out", "again"]).exits(1).stdout, "rule: missing-id");
}

#[test]
fn a_waiver_makes_a_warning_with_its_reason() {
    let bench = Bench::new();
    let ran = conform(&bench, json!([{"fault": "crash-on-ill-typed"}]), &["--waive", "bad-input-crash=being fixed"]);
    assert_eq!(ran.exits(0).only("crash")["waived"], "being fixed");
    assert_has(&conform(&bench, json!([]), &["--waive", "crashes=x"]).exits(2).stderr, "perpetual-diff");
}

#[test]
fn refusals_are_no_fault_but_say_what_was_not_tested() {
    let bench = Bench::new();
    let refusing = |method| conform(&bench, json!([{"fault": "error", "method": method}]), &["--type", "Thing"]);
    assert_has(&notes(&refusing("Read").quiet()), "not tested: refresh, import");
    assert_has(&notes(&refusing("Create").quiet()), "not tested: the rules that need a created resource");
    assert_has(&refusing("Check").exits(3).first()["reason"], "nothing was tested");
    assert_eq!(refusing("Delete").exits(1).only("error")["method"], "Delete");
}

#[test]
fn with_the_users_environment_changes_take_a_second_flag() {
    let bench = Bench::new();
    // Only a real Create crashes.
    let faults = json!([{"fault": "crash"}]);
    let ran = conform(&bench, faults.clone(), &["--inherit-env", "SOME_TOKEN"]).quiet();
    assert_has(&ran.stdout, "--allow-changes");
    assert!(ran.first()["methods"]["Create"]["calls"].as_u64() > Some(0));
    conform(&bench, faults, &["--inherit-env", "SOME_TOKEN", "--allow-changes"]).exits(1).only("crash");
}

#[test]
fn a_missing_provider_is_inconclusive_and_a_misspelt_type_is_bad_input() {
    let bench = Bench::new();
    let absent = bench.cli(&["conform", "--provider", "absent", "--out", "out"]).exits(3).stdout;
    ["is missing", "add its command after `--`"].iter().for_each(|text| assert_has(&absent, text));
    assert_has(&conform(&bench, json!([]), &["--type", "Thnig"]).exits(2).stderr, "did you mean Thing?");
}

#[test]
fn init_writes_a_commented_scenario_that_runs_and_never_overwrites_it() {
    let bench = Bench::new();
    let init = || bench.cli(&["init", "--provider", "reference", "--type", "*", "--out", "stress"]).exits(0);
    init();
    assert_has(&fs::read_to_string(bench.path("stress/scenario.yaml")).unwrap(), "# A resource that holds");
    let run = bench.cli(&["run", "stress/scenario.yaml", "--out", "out"]).quiet().first();
    assert!(run["methods"]["Update"]["calls"].as_u64() > Some(0));
    assert_has(&init().stdout, "scenario-2.yaml");
}

#[test]
fn a_parameterized_provider_is_tested_under_the_name_that_it_takes() {
    let bench = Bench::new();
    bench.cli(&["init", "--provider", "reference", "--parameter", "zoo", "--out", "stress"]).exits(0);
    assert_has(&fs::read_to_string(bench.path("stress/scenario.yaml")).unwrap(), "zoo:index:Thing");
    bench.cli(&["run", "stress/scenario.yaml", "--out", "out"]).quiet();
    conform(&bench, json!([]), &["--parameter", "zoo"]).quiet();
}

#[test]
fn each_type_is_tested_refused_or_skipped_with_a_reason() {
    let bench = Bench::new();
    let ran = bench.run(
        "{version: 1, steps: [conform: {}], providers: {
            one: {builtin: reference, parameters: [one]},
            two: {builtin: reference, parameters: [two], config: {faults: [{fault: error, method: Create, message: full}]}},
            three: {builtin: reference, parameters: [three]}},
          resources: {
            a: {type: 'one:index:Thing'},
            b: {type: 'two:index:Thing'},
            c: {type: 'three:index:Thing', properties: {value: '${b.id}'}}}}",
    );
    let run = ran.first();
    let types = ["one", "two", "three"].map(|package| &run["types"][format!("{package}:index:Thing")]);
    assert_eq!(types, ["tested", "refused", "skipped"]);
    assert_has(&run["type_reasons"]["two:index:Thing"], "full");
    assert_has(&notes(&ran), "not tested: c (three:index:Thing): it needs b");
}

#[test]
fn a_strict_run_fails_on_a_preview_that_refuses_an_unknown() {
    conform(&Bench::new(), json!([{"fault": "fail-on-unknown"}]), &["--type", "Thing", "--strict"]).exits(1);
}

#[test]
fn inputs_that_crash_the_provider_get_a_scenario_of_their_own_and_the_rest_is_tested() {
    let bench = Bench::new();
    let ran = conform(&bench, json!([{"fault": "crash", "when": "ports"}]), &["--type", "Thing"]).exits(1);
    let runs = ran.result()["runs"].take();
    assert_eq!([&runs[0]["verdict"], &runs[0]["types"]["reference:index:Thing"]], ["pass", "tested"]);
    assert_eq!(runs[1]["findings"][0]["kind"], "crash");
    assert_has(&bench.cli(&["run", "out/fault-thing-full.yaml", "--out", "again"]).exits(1).stdout, "crash: reference");
}

#[test]
fn inputs_that_block_the_provider_do_not_end_the_test_of_the_others() {
    let flags = ["--type", "Thing", "--limit", "stall=4s", "--timeout", "1s"];
    let ran = conform(&Bench::new(), json!([{"fault": "block", "when": "ports"}]), &flags).exits(1);
    let runs = ran.result()["runs"].take();
    assert_eq!([&runs[0]["verdict"], &runs[0]["types"]["reference:index:Thing"]], ["pass", "tested"]);
    assert_eq!(runs[1]["findings"][0]["kind"], "blocked");
}

#[test]
fn a_type_that_crashes_the_provider_in_a_refresh_does_not_end_the_test_of_the_others() {
    let bench = Bench::new();
    let fault = json!([{"fault": "crash", "method": "Read", "resource": "thing*"}]);
    let ran = conform(&bench, fault, &[]).exits(1);
    let runs = ran.result()["runs"].take();
    assert_eq!(runs.as_array().unwrap().len(), 2, "{}", ran.stdout);
    assert_eq!([&runs[0]["verdict"], &runs[0]["types"]["reference:index:Group"]], ["pass", "tested"]);
    assert_eq!([&runs[1]["findings"][0]["kind"], &runs[1]["findings"][0]["method"]], ["crash", "Read"]);
    assert_eq!([&runs[0]["seed"], &runs[1]["seed"]], [2, 3]);
    bench.cli(&["run", "out/scenario.yaml", "--out", "again"]).exits(0);
}

#[test]
fn where_refusals_are_allowed_a_refused_read_does_not_fail_a_refresh() {
    let bench = Bench::new();
    let scenario = json!({
        "version": 1,
        "allow_refusals": true,
        "providers": {"reference": {"builtin": "reference", "config": {"faults": [{"fault": "error", "method": "Read"}]}}},
        "resources": {"thing": {"type": "reference:index:Thing"}},
        "steps": ["up", "refresh", "destroy"],
    });
    fs::write(bench.path("refresh.yaml"), scenario.to_string()).unwrap();
    assert_has(&notes(&bench.cli(&["run", "refresh.yaml", "--out", "out"]).quiet()), "Read of thing");
}

#[test]
fn the_read_after_a_delete_may_take_as_long_as_the_delete() {
    // The first two Reads are a refresh and an import.
    let fault = json!([{"fault": "slow", "method": "Read", "resource": "thing-bare", "after": 2, "for": "6s"}]);
    conform(&Bench::new(), fault, &["--type", "Thing", "--limit", "stall=4s", "--timeout", "1m"]).quiet();
}
