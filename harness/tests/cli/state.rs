//! Runs that start from a `pulumi stack export`.

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

const PREFIX: &str = "urn:pulumi:prod::web.site::";
const SECRET: [&str; 2] = ["4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"];

fn urn(name: &str) -> String {
    format!("{PREFIX}reference:index:Thing::{name}")
}

/// A resource of the reference provider, with `more` keys.
fn thing(name: &str, more: Value) -> Value {
    let mut thing = json!({
        "urn": urn(name),
        "custom": true,
        "id": format!("id-of-{name}"),
        "inputs": {"name": name, "key": "old"},
        "outputs": {"name": name, "key": "old", "uid": "u", "revision": 1},
        "parent": format!("{PREFIX}pulumi:pulumi:Stack::web.site-prod"),
        "provider": format!("{PREFIX}pulumi:providers:reference::default::provider-id"),
    });
    thing.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    thing
}

/// A folder with `state.json`, and the reference provider as the plugin `real`, which does not count as built in.
fn bench(things: &[Value], pending: Value) -> Bench {
    let bench = Bench::new();
    let mut resources = vec![
        json!({"urn": format!("{PREFIX}pulumi:pulumi:Stack::web.site-prod"), "custom": false}),
        json!({"urn": format!("{PREFIX}pulumi:providers:reference::default"), "custom": true, "id": "provider-id"}),
    ];
    resources.extend_from_slice(things);
    let deployment =
        json!({"secrets_providers": {"type": "service"}, "resources": resources, "pending_operations": pending});
    bench.write("state.json", json!({"version": 3, "deployment": deployment}).to_string());
    bench.plugin("real", "");
    bench
}

fn run(bench: &Bench, provider: &str, rest: &str, flags: &[&str]) -> Ran {
    bench.write("s.yaml", format!("version: 1\nstate: state.json\nproviders: {{reference: {provider}}}\n{rest}"));
    bench.cli(&[&["run", "s.yaml", "--out", "out"], flags].concat())
}

const BUILT_IN: &str = "{builtin: reference}";
const REAL: &str = "{command: ./real}";

/// The names of the resources that got this call, in order.
pub fn called(ran: &Ran, method: &str) -> Vec<String> {
    let calls = ran.events().into_iter().filter(|event| event["event"] == "call-started" && event["method"] == method);
    calls.map(|call| call["urn"].as_str().unwrap().rsplit("::").next().unwrap().to_owned()).collect()
}

#[test]
fn the_default_is_one_preview_against_the_saved_resources() {
    let bench = bench(&[thing("same", json!({})), thing("changed", json!({})), thing("dropped", json!({}))], json!([]));
    let resources = "resources:
  same: {type: 'reference:index:Thing', properties: {key: old}}
  changed: {type: 'reference:index:Thing', properties: {key: old, value: new}}
  added: {type: 'reference:index:Thing'}";
    let ran = run(&bench, REAL, resources, &[]).quiet();
    let result = ran.first();
    assert_eq!(result["steps"].as_array().unwrap().len(), 1);
    assert_eq!(result["steps"][0]["changes"], json!({"same": 1, "update": 1, "create": 1, "delete": 1}));
    assert!(ran.events().iter().any(|event| event["urn"] == urn("added")));
    assert_eq!(called(&ran, "Delete"), [""; 0]);
    assert!(result["left_behind"].as_array().is_none_or(Vec::is_empty));
}

#[test]
fn a_state_alone_registers_its_own_resources_so_an_upgrade_can_be_judged() {
    let replaced = thing("a", json!({"id": "older", "delete": true}));
    let bench = bench(&[replaced, thing("a", json!({})), thing("b", json!({"dependencies": [urn("a")]}))], json!(null));
    let ran = run(&bench, REAL, "", &[]).quiet();
    assert_eq!(called(&ran, "Diff"), ["a", "b"]);
    assert_eq!(ran.first()["steps"][0]["changes"], json!({"same": 2, "delete": 1}));

    let faulty = "{builtin: reference, config: {faults: '${faults}'}}";
    let steps = "variables: {faults: []}\nsteps: [upgrade: {set: {faults: [{fault: perpetual-diff}]}}]";
    assert_eq!(run(&bench, faulty, steps, &[]).exits(1).only("contract")["rule"], "upgrade-diff");
}

#[test]
fn a_step_that_could_change_real_resources_needs_permission() {
    let bench = bench(&[thing("a", json!({}))], json!([]));
    for step in
        ["up", "destroy", "conform", "{load: {method: Create, calls: 1}}", "{fault: {kind: drop, method: Delete}}"]
    {
        let ran = run(&bench, REAL, &format!("steps: [preview, {step}]"), &[]).exits(2);
        assert_has(&ran.stderr, "--allow-changes");
    }
    // Nor does it help to leave the provider out, or to make another one built in.
    bench.write("other.yaml", "{version: 1, state: state.json, providers: {b: {builtin: echo}}, steps: [destroy]}");
    assert_has(&bench.cli(&["run", "other.yaml"]).exits(2).stderr, "--allow-changes");
    bench.cli(&["validate", "other.yaml"]).exits(0);
    // It is said before any other scenario has run.
    bench.write("first.yaml", "{version: 1, resources: {none: {type: 'a:b:C', count: 0}}}");
    let ran = bench.cli(&["run", "first.yaml", "other.yaml", "--out", "never"]).exits(2);
    assert_eq!((&*ran.stdout, bench.path("never").exists()), ("", false));

    assert_eq!(called(&run(&bench, REAL, "steps: [refresh]", &[]).quiet(), "Read"), ["a"]);
    assert_eq!(called(&run(&bench, REAL, "steps: [destroy]", &["--allow-changes"]).quiet(), "Delete"), ["a"]);
    assert_eq!(called(&run(&bench, BUILT_IN, "steps: [destroy]", &[]).quiet(), "Delete"), ["a"]);
}

#[test]
fn a_clean_up_spares_the_saved_resources_and_their_replacements() {
    let bench = bench(&[thing("kept", json!({})), thing("replaced", json!({}))], json!([]));
    let provider = "{builtin: reference, config: {faults: [{fault: error, resource: last}]}}";
    let rest = "resources:
  kept: {type: 'reference:index:Thing', properties: {key: old}}
  replaced: {type: 'reference:index:Thing', properties: {key: new}}
  added: {type: 'reference:index:Thing'}
  last: {type: 'reference:index:Thing', options: {dependsOn: ['${replaced}', '${added}']}}
steps: [up]";
    let ran = run(&bench, provider, rest, &[]).exits(1);
    assert_eq!(called(&ran, "Delete"), ["added"]);
    assert_eq!(ran.first()["left_behind"][0]["urn"], urn("replaced"));
}

#[test]
fn a_load_changes_only_copies_of_saved_resources() {
    let bench = bench(&[thing("a", json!({}))], json!([]));
    let ran = run(&bench, BUILT_IN, "steps: [load: {method: Update, calls: 3, concurrency: 1}]", &[]).quiet();
    let log = serde_json::to_string(&ran.events()).unwrap();
    assert!(log.contains("::a-load-1"), "{log}");
    assert_eq!(called(&ran, "Delete"), ["a-load-1"]);
}

#[test]
fn destroy_keeps_what_the_state_protects_or_retains() {
    let things = [
        thing("network", json!({})),
        thing("database", json!({"protect": true, "propertyDependencies": {"key": [urn("network")]}})),
        thing("table", json!({"deletedWith": urn("database")})),
        thing("backup", json!({"retainOnDelete": true})),
        thing("looked-up", json!({"external": true})),
        thing("app", json!({"dependencies": [urn("database")]})),
    ];
    let ran = run(&bench(&things, json!([])), BUILT_IN, "steps: [destroy, destroy]", &[]).quiet();
    assert_eq!(called(&ran, "Delete"), ["app"]);
    assert_has(&ran.stdout, "protected resources were not deleted, nor 1 resource that they need");
}

#[test]
fn secrets_are_masked_and_what_is_made_up_or_unfinished_is_noted() {
    let [signature, secret] = SECRET;
    let plain = json!({"password": {signature: secret, "plaintext": "\"canary-in-the-state\""}});
    let sealed = json!({"password": {signature: secret, "ciphertext": "AAAB"}});
    let things = [thing("a", json!({"inputs": plain, "outputs": plain})), thing("b", json!({"inputs": sealed}))];
    let bench = bench(&things, json!([{"type": "creating", "resource": {"urn": urn("c")}}]));
    let leaking =
        "{builtin: reference, config: {faults: [{fault: error, method: Diff, message: canary-in-the-state}]}}";
    let ran = run(&bench, leaking, "", &[]).exits(1);
    assert_has(&ran.stdout, "stand-ins replace 1 encrypted secret");
    assert_has(&ran.stdout, &format!("creating {}", urn("c")));
    assert!(!format!("{}{:?}{}", ran.stdout, ran.events(), ran.result()).contains("canary"), "{}", ran.stdout);

    let refused = run(&bench, REAL, "steps: [up]", &["--allow-changes"]).exits(2);
    assert_has(&refused.stderr, "could not be decrypted");
}

#[test]
fn a_tainted_resource_and_one_whose_trigger_has_changed_are_replaced_without_a_diff() {
    let trigger = json!({"replacementTrigger": "monday"});
    let things = [thing("tainted", json!({"taint": true})), thing("due", trigger.clone()), thing("same", trigger)];
    let resources = "resources:
  tainted: {type: 'reference:index:Thing', properties: {key: old}}
  due: {type: 'reference:index:Thing', properties: {key: old}, options: {replacementTrigger: tuesday}}
  same: {type: 'reference:index:Thing', properties: {key: old}, options: {replacementTrigger: monday}}";
    let ran = run(&bench(&things, json!([])), REAL, resources, &[]).quiet();
    assert_eq!(ran.first()["steps"][0]["changes"], json!({"same": 1, "replace": 2}));
    assert_eq!(called(&ran, "Diff"), ["same"]);
    assert_eq!(called(&ran, "Check").iter().filter(|name| *name == "tainted").count(), 1);
}

#[test]
fn a_preview_of_a_state_alone_needs_none_of_its_hooks() {
    let hooks = json!({"delete": true, "id": "older", "resourceHooks": {"BeforeDelete": ["drain"]}});
    let bench = bench(&[thing("a", hooks), thing("a", json!({}))], json!([]));
    assert_has(&run(&bench, REAL, "", &[]).quiet().stdout, "the hook drain was skipped");
    assert_eq!(called(&run(&bench, BUILT_IN, "steps: [up]", &[]).exits(1), "Delete"), [""; 0]);
}

#[test]
fn a_file_that_is_no_export_is_a_mistake_at_its_key() {
    let bench = Bench::new();
    assert_has(&run(&bench, BUILT_IN, "", &[]).exits(2).stderr, "cannot read state.json");
    bench.write("state.json", "name: a-project\n");
    let ran = run(&bench, BUILT_IN, "", &[]).exits(2);
    assert_has(&ran.stderr, "s.yaml:2:8");
    assert_has(&ran.stderr, "pulumi stack export");
}
