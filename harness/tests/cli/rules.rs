//! The rules that hold in every run, waivers, and the upgrade step.

use crate::support::{Bench, Ran, assert_has};

/// One Thing with a secret, under a provider with these faults. `rest` has the steps.
fn run(bench: &Bench, faults: &str, rest: &str) -> Ran {
    bench.run(&format!(
        "version: 1
variables: {{value: one, version: 1.0.0, region: north, latency: 0s, password: {{fn::secret: not-a-real-password}}, faults: {faults}}}
providers:
  reference:
    builtin: reference
    version: ${{version}}
    config: {{faults: '${{faults}}', region: '${{region}}', latency: '${{latency}}'}}
resources:
  thing:
    type: reference:index:Thing
    properties: {{name: fixed, value: '${{value}}', password: '${{password}}'}}
{rest}"
    ))
}

const PERPETUAL: &str = "[{fault: perpetual-diff}]";

#[test]
fn a_diff_without_a_cause_is_perpetual_whichever_step_shows_it() {
    for step in ["up", "preview", "refresh"] {
        let bench = Bench::new();
        let found = run(&bench, PERPETUAL, &format!("steps: [up, {step}]")).exits(1).only("perpetual-diff");
        assert_eq!([&found["rule"], &found["path"]], ["perpetual-diff", "value"]);
    }
}

#[test]
fn a_diff_with_a_cause_is_not() {
    let bench = Bench::new();
    run(&bench, PERPETUAL, "steps: [up, up: {set: {value: two}}]").quiet();
    run(&bench, PERPETUAL, "steps: [up, up: {set: {latency: 1ms}}]").quiet();
    let drifted = run(&bench, "[{fault: drift}]", "steps: [up, refresh, up, up]").quiet().first();
    assert_eq!(drifted["methods"]["Update"]["calls"], 1);
}

#[test]
fn a_waiver_covers_only_what_it_names() {
    let bench = Bench::new();
    let waived = |keys| run(&bench, PERPETUAL, &format!("steps: [up, up]\nwaive: [{{rule: perpetual-diff, {keys}}}]"));
    let found = waived("reason: known, urn: thing, path: val*").exits(0).only("perpetual-diff");
    assert_eq!([&found["severity"], &found["waived"]], ["warning", "known"]);
    waived("reason: known, path: other").exits(1);
    assert_has(&waived("urn: thing").exits(2).stderr, "reason");
}

#[test]
fn a_secret_leaks_unless_it_is_a_common_word() {
    let (bench, fault) = (Bench::new(), "[{fault: leak-secret}]");
    let ran = run(&bench, fault, "steps: [up]").exits(1);
    assert_eq!(ran.only("secret-leak")["path"], "leaked");
    assert!(!ran.stdout.contains("not-a-real-password"));
    run(&bench, fault, "steps: [up: {set: {password: enabled}}]").quiet();
}

#[test]
fn the_id_of_another_resource_is_no_secret_in_a_message() {
    let with = |password: &str| {
        let other = "{type: reference:index:Thing, properties: {name: bucket4711abcd}}";
        let user = format!("{{type: reference:index:Thing, properties: {{password: {{fn::secret: '{password}'}}}}}}");
        let rest = format!("  other: {other}\n  user: {user}\nsteps: [up]");
        run(&Bench::new(), "[{fault: leak-secret, into: log, resource: user}]", &rest)
    };
    with("${other.id}").quiet();
    with("${other.id}:hunter2").exits(1).only("secret-leak");
}

#[test]
fn an_up_is_held_to_its_preview() {
    let bench = Bench::new();
    let found = run(&bench, "[{fault: wrong-preview}]", "steps: [preview, up]").exits(0).only("contract");
    assert_eq!([&found["rule"], &found["path"]], ["wrong-preview", "revision"]);
    run(&bench, "[]", "steps: [preview, up: {set: {value: two}}]").quiet();
}

#[test]
fn only_a_preview_takes_an_unknown() {
    let bench = Bench::new();
    let with_unknown = |step| run(&bench, "[]", &format!("steps: [{step}: {{set: {{value: {{fn::unknown: {{}}}}}}}}]"));
    with_unknown("preview").quiet();
    assert_has(&with_unknown("up").exits(1).only("error")["message"], "only a preview");
}

#[test]
fn an_upgrade_must_change_nothing() {
    let bench = Bench::new();
    let upgrade =
        |set| run(&bench, "[]", &format!("steps: [up, upgrade: {{set: {{version: 2.0.0, {set}}}}}, destroy]"));
    assert_eq!(upgrade("").quiet().first()["steps"][1]["changes"]["same"], 1);
    let found = upgrade("faults: [{fault: perpetual-diff}]").exits(1).only("contract");
    assert_eq!([&found["rule"], &found["path"]], ["upgrade-diff", "value"]);
    assert_has(&upgrade("region: south").exits(1).only("contract")["message"], "wants to replace");
    assert_has(&run(&bench, "[]", "steps: [up, upgrade]").exits(2).stderr, "needs a `set`");
}
