//! Each public report, on the packages that it names. A scenario's `expect` holds what its finding must say.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::Value;

use crate::{
    programs,
    support::{Bench, assert_has, repository},
    tools,
};

/// Runs these scenarios of a report, and gives the runs of each. `kinds` is what they find, in order.
#[track_caller]
fn reproduce(report: &str, kinds: &[(&str, &[&str])]) -> BTreeMap<String, Vec<Value>> {
    reproduce_in(&repository().join("scenarios/reported").join(report), report, kinds)
}

#[track_caller]
fn reproduce_in(folder: &Path, report: &str, kinds: &[(&str, &[&str])]) -> BTreeMap<String, Vec<Value>> {
    let bench = Bench::new();
    let mut command = bench.command(&["run", "--out", "out"]);
    command.env("PATH", tools::path()).envs(programs::GO_SETTINGS);
    command.args(kinds.iter().map(|(scenario, _)| folder.join(format!("{scenario}.yaml"))));
    let mut result = bench.finish(command.output().unwrap()).exits(0).result();
    let mut runs = BTreeMap::<_, Vec<Value>>::new();
    for run in result["runs"].as_array_mut().unwrap().drain(..) {
        let name = run["scenario"].as_str().unwrap().strip_prefix(&format!("{report}-")).unwrap().to_owned();
        runs.entry(name).or_default().push(run);
    }
    let found = |runs: &[Value]| -> Vec<String> {
        let findings = runs.iter().flat_map(|run| run["findings"].as_array().unwrap());
        findings.map(|finding| finding["kind"].as_str().unwrap().to_owned()).collect()
    };
    kinds.iter().for_each(|(scenario, kinds)| assert_eq!(found(&runs[*scenario]), *kinds, "{scenario}"));
    runs
}

fn finding(run: &Value) -> &Value {
    &run["findings"][0]
}

#[test]
fn cert_manager_spins_in_the_pure_protobuf_encoder() {
    let runs = reproduce("cert-manager-spin", &[("reported", &["spin"]), ("native", &[]), ("today", &["spin"])]);
    let spin = finding(&runs["reported"][0]);
    assert_has(&spin["message"], "protobuf is the pure Python one");
    assert_has(&spin["message"], "deepest message: depth 40");
    assert_eq!(spin["site"], "__main__.py:7");
    assert_eq!([&runs["native"][0]["resources"], &runs["today"][0]["resources"]], [6, 6]);
}

#[test]
fn a_set_changes_size_through_answer_delays() {
    let runs = reproduce("set-changed-size", &[("reported", &["error"]), ("fixed", &[])]);
    assert_has(&finding(&runs["reported"][0])["message"], "\"harbour\"");
    assert_eq!(runs["fixed"][0]["resources"], 4);
}

#[test]
fn a_top_level_status_fails_from_a_manifest_and_from_a_chart() {
    let runs =
        reproduce("spark-status", &[("reported", &["error", "error"]), ("fixed", &["error"]), ("service", &["error"])]);
    // Only the chart asks for Helm's template, so the manifest gets a warning.
    assert_has(&finding(&runs["fixed"][0])["message"], "nothing used the canned response");
    assert!(runs["fixed"].iter().all(|run| run["verdict"] == "pass"));
    let sites: Vec<_> = runs["reported"].iter().map(|run| &finding(run)["site"]).collect();
    assert_eq!(sites, ["__main__.py:11", "__main__.py:9"]);
    assert!(runs["fixed"].iter().all(|run| run["resources"] == 1));
}

#[test]
fn the_eks_provider_leaks_promises_in_a_wait_cycle() {
    let kinds: [(_, &[_]); 3] = [("reported", &["promise-leak"]), ("workaround", &[]), ("today", &["promise-leak"])];
    let runs = reproduce("eks-provider", &kinds);
    assert_has(&finding(&runs["reported"][0])["message"], "2 resources never registered");
    assert_eq!(runs["workaround"][0]["resources"], 1);
}

#[test]
fn depending_on_an_ancestor_blocks() {
    let runs = reproduce("depends-on-ancestor", &[("reported", &["blocked"]), ("fixed", &[])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "__main__.py:8");
}

#[test]
fn waiting_for_a_slow_output_spins() {
    let runs = reproduce("slow-output-wait", &[("reported", &["spin"]), ("fixed", &[])]);
    assert_has(&finding(&runs["reported"][0])["message"], "a timer of 10 s (__main__.py:13)");
}

#[test]
fn a_deep_property_fails_to_decode() {
    let runs = reproduce("deep-property", &[("reported", &["error"]), ("fixed", &[])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "__main__.py:14");
}

#[test]
fn a_late_transform_keeps_node_alive() {
    let runs = reproduce("late-transform", &[("reported", &["keep-alive"]), ("fixed", &[])]);
    assert_eq!(runs["fixed"][0]["resources"], 1);
}

#[test]
fn a_synchronous_invoke_makes_independent_resources_run_in_turn() {
    let runs = reproduce("sync-invoke", &[("reported", &["serial"]), ("fixed", &[])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "__main__.py:7");
}

#[test]
fn a_hang_after_a_failed_transform_is_a_second_finding() {
    reproduce("throwing-transform", &[("reported", &["error", "blocked"]), ("fixed", &["error"])]);
}

#[test]
fn a_failed_apply_leads_the_hang_that_it_causes() {
    let runs = reproduce("failed-apply-chain", &[("reported", &["blocked"]), ("fixed", &["error"])]);
    let blocked = finding(&runs["reported"][0]);
    assert_eq!(blocked["site"], "__main__.py:9");
    assert_has(&blocked["message"], r#""retries" (__main__.py:11) waits for an output that failed with an exception"#);
}

#[test]
fn an_error_that_the_sdk_never_logs_is_named() {
    let runs = reproduce("error-lost-behind-log", &[("reported", &["error"]), ("fixed", &["error"])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "index.js:4");
}

#[test]
fn an_overflow_in_the_sdk_is_traced_to_the_output() {
    let runs = reproduce("circular-output", &[("reported", &["error"]), ("fixed", &["error"])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "index.js:9");
}

#[test]
fn a_spin_in_the_error_printer_names_the_error() {
    let runs = reproduce("error-printer-spins", &[("reported", &["spin"]), ("fixed", &["error"])]);
    assert_has(&finding(&runs["reported"][0])["message"], "node:internal/util/inspect");
}

#[test]
fn a_program_runs_out_of_heap_at_its_limit() {
    let runs = reproduce("heap-limit", &[("reported", &["crash"]), ("fixed", &[])]);
    let message = finding(&runs["reported"][0])["message"].as_str().unwrap();
    assert!(message.contains("\nFATAL ERROR: ") && !message.contains("v8::internal"), "{message}");
}

#[test]
fn a_go_resource_that_waits_for_itself_is_named() {
    let module = programs::go_module();
    for file in ["main.go", "reported.yaml", "fixed.yaml"] {
        let contents = fs::read(repository().join("scenarios/reported/go-remote-parent").join(file)).unwrap();
        module.write(&format!("app/{file}"), contents);
    }
    let runs = reproduce_in(&module.path("app"), "go-remote-parent", &[("reported", &["blocked"]), ("fixed", &[])]);
    let blocked = finding(&runs["reported"][0]);
    assert_eq!(blocked["site"], "main.go:26");
    assert_has(&blocked["message"], "depends on the component cluster and so on its child \"pool\"");
}

#[test]
fn a_stopped_event_loop_is_named() {
    reproduce("stopped-loop", &[("reported", &["error", "blocked"])]);
}

#[test]
fn a_full_thread_pool_is_named() {
    let runs = reproduce("full-thread-pool", &[("reported", &["blocked"]), ("fixed", &[])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "__main__.py:7");
}

#[test]
fn an_endless_loop_over_an_output_is_traced_to_its_line() {
    let runs = reproduce("output-iteration", &[("reported", &["spin"]), ("fixed", &["error"])]);
    assert_eq!(finding(&runs["reported"][0])["site"], "__main__.py:6");
}
