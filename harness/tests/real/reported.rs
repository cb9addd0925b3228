//! Each public report, on the packages that it names. A scenario's `expect` holds what its finding must say.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Bench, assert_has, repository};

/// Runs these scenarios of a report, and gives the runs of each. `kinds` is what they find, in order.
#[track_caller]
fn reproduce(report: &str, kinds: &[(&str, &[&str])]) -> BTreeMap<String, Vec<Value>> {
    let (bench, folder) = (Bench::new(), repository().join("scenarios/reported").join(report));
    let mut command = bench.command(&["run", "--out", "out"]);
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
    assert_has(&spin["message"], "protobuf is the pure one");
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
    let runs = reproduce("spark-status", &[("reported", &["error", "error"]), ("fixed", &[]), ("service", &["error"])]);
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
