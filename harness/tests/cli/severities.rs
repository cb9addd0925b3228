//! `waive` by kind, `--strict`, and the warning for an input that the schema lacks.

use crate::support::{Bench, assert_has};

#[test]
fn a_waived_orphan_is_a_warning_and_is_not_waited_for() {
    let bench = Bench::new();
    bench.plugin("plugin", "(trap '' INT; exec sleep 600) > /dev/null 2>&1 &");
    let scenario = "{version: 1, providers: {acme: {command: ./plugin}}, resources: {a: {type: 'acme:index:Thing'}},
        steps: [preview], limits: {exit: 1h}}";
    bench.write("s.yaml", scenario);
    let ran = bench.cli(&["run", "s.yaml", "--out", "out", "--strict", "--waive", "orphan=it is known"]);
    assert_eq!(ran.exits(0).only("orphan")["waived"], "it is known");
}

#[test]
fn a_misspelt_input_is_a_warning_that_fails_a_strict_run() {
    let bench = Bench::new();
    let scenario = "{version: 1, providers: {reference: {builtin: reference}}, steps: [preview],
        resources: {a: {type: 'reference:index:Thing', count: 3, properties: {valeu: 1}}}}";
    assert_has(&bench.run(scenario).exits(0).only("contract")["message"], "no input `valeu`; did you mean `value`?");
    bench.cli(&["run", "scenario.yaml", "--strict", "--out", "strict"]).exits(1);
}

#[test]
fn a_waiver_needs_a_rule_or_a_kind() {
    let ran = Bench::new().run("{version: 1, resources: {a: {type: 'a:b:C'}}, waive: [{reason: x}]}");
    assert_has(&ran.exits(2).stderr, "a waiver without a `kind` needs `rule`");
}
