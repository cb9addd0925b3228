//! The calls that the engine makes for each kind of change, and their order.

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

const LIFE_CYCLE: [&str; 8] = ["Check", "Diff", "Create", "Read", "Update", "Delete", "Invoke", "Construct"];

/// The calls to providers in one step, as "Method name", in the order of their starts.
pub fn calls(ran: &Ran, step: usize, methods: &[&str]) -> Vec<String> {
    let events = ran.events();
    let events = events.split(|event| event["event"] == "step-started").nth(step + 1).unwrap();
    let started = events.iter().filter(|event| event["event"] == "call-started" && event["direction"] == "to");
    let named = |event: &Value| {
        let name = event["urn"].as_str().and_then(|urn| urn.rsplit("::").next()).unwrap_or_default();
        format!("{} {name}", event["method"].as_str().unwrap()).trim_end().to_owned()
    };
    started
        .filter(|event| methods.is_empty() || methods.iter().any(|method| event["method"] == *method))
        .map(named)
        .collect()
}

fn changes(ran: &Ran) -> Value {
    ran.first()["steps"].as_array().unwrap().iter().map(|step| step["changes"].clone()).collect()
}

/// A scenario on the reference provider with this `config`, and a variable `v` that starts at 1.
pub fn run(config: &str, rest: &str) -> Ran {
    Bench::new().run(&format!(
        "version: 1\nvariables: {{v: 1}}\nproviders: {{reference: {{builtin: reference, config: {config}}}}}\n{rest}"
    ))
}

/// One resource `a`, brought up with `v` at 1 and then at 2.
fn changed(resource: &str) -> Ran {
    run(
        "{}",
        &format!(
            "resources:\n  a: {{type: reference:index:Thing, {resource}}}\nsteps: [up, up: {{set: {{v: 2}}}}, destroy]"
        ),
    )
    .quiet()
}

#[test]
fn the_default_steps_preview_create_keep_and_delete() {
    let ran = run("{}", "resources: {a: {type: 'reference:index:Thing'}}").quiet();
    let preview = [
        "Handshake",
        "GetPluginInfo",
        "CheckConfig2 default",
        "CheckConfig default",
        "Configure default",
        "GetSchema",
        "Check a",
        "Create a",
        "Cancel",
    ];
    assert_eq!(calls(&ran, 0, &[]), preview);
    assert_eq!(calls(&ran, 1, &LIFE_CYCLE), ["Check a", "Create a"]);
    assert_eq!(calls(&ran, 2, &["DiffConfig", "Check", "Diff", "Update"]), ["DiffConfig default", "Check a", "Diff a"]);
    assert_eq!(calls(&ran, 3, &[]), ["Handshake", "GetPluginInfo", "Configure default", "Delete a", "Cancel"]);
    assert_eq!(changes(&ran), json!([{"create": 1}, {"create": 1}, {"same": 1}, {"delete": 1}]));
    assert_eq!((&ran.first()["resources"], &ran.first()["left_behind"]), (&json!(1), &Value::Null));
}

#[test]
fn a_provider_without_handshake_is_taken_at_its_answer_to_configure() {
    let scenario = r#"
version: 1
providers: {reference: {builtin: reference, env: {REFERENCE_FAULTS: '[{"fault": "no-handshake"}]'}}}
resources: {a: {type: "reference:index:Thing", properties: {value: {fn::secret: hush-hush}}}}
"#;
    let ran = Bench::new().run(scenario).quiet();
    assert_eq!(ran.first()["methods"]["Handshake"]["errors"], 0);
    assert_eq!(ran.first()["methods"]["Create"]["calls"], 2);
}

#[test]
fn a_changed_input_updates_unless_it_is_ignored() {
    assert_eq!(calls(&changed("properties: {value: '${v}'}"), 1, &LIFE_CYCLE), ["Check a", "Diff a", "Update a"]);
    let ignored = changed("properties: {value: {n: '${v}'}}, options: {ignoreChanges: [value.n]}");
    assert_eq!(calls(&ignored, 1, &LIFE_CYCLE), ["Check a", "Diff a"]);
}

#[test]
fn a_replacement_checks_twice_and_creates_first_unless_somebody_asks_otherwise() {
    let order = |resource| calls(&changed(resource), 1, &LIFE_CYCLE);
    let create_first = ["Check a", "Diff a", "Check a", "Create a", "Delete a"];
    let delete_first = ["Check a", "Diff a", "Check a", "Delete a", "Create a"];
    assert_eq!(order("properties: {key: 'k${v}'}"), create_first);
    assert_eq!(order("properties: {key: 'k${v}', deleteBeforeReplace: true}"), delete_first);
    assert_eq!(order("properties: {key: 'k${v}'}, options: {deleteBeforeReplace: true}"), delete_first);
    assert_eq!(
        order("properties: {key: 'k${v}', deleteBeforeReplace: true}, options: {deleteBeforeReplace: false}"),
        create_first
    );
}

#[test]
fn deleting_first_takes_along_only_the_dependents_that_would_be_replaced() {
    let ran = run(
        "{}",
        "
parallel: 1
resources:
  root: {type: reference:index:Thing, properties: {key: 'k${v}'}, options: {deleteBeforeReplace: true}}
  bound: {type: reference:index:Thing, properties: {key: '${root.uid}'}}
  loose: {type: reference:index:Thing, properties: {value: '${bound.uid}'}}
steps: [up, preview: {set: {v: 2}}, up, destroy]",
    )
    .quiet();
    assert_eq!(calls(&ran, 1, &["Delete"]), [""; 0]);
    let planned = [
        "Check root",
        "Diff root",
        "Check root",
        "Diff bound",
        "Diff loose",
        "Delete bound",
        "Delete root",
        "Create root",
    ];
    let followed = ["Check bound", "Create bound", "Check loose", "Diff loose", "Update loose"];
    assert_eq!(calls(&ran, 2, &LIFE_CYCLE), [&planned[..], &followed].concat());
    assert_eq!(changes(&ran)[1], json!({"replace": 2, "update": 1}));
    assert_eq!(changes(&ran)[1], changes(&ran)[2]);
}

#[test]
fn resources_are_created_after_what_they_need_and_deleted_before_it() {
    let ran = run(
        "{}",
        "
resources:
  child: {type: reference:index:Thing, options: {parent: '${user}'}}
  user: {type: reference:index:Thing, properties: {value: '${later.uid}'}}
  later: {type: reference:index:Thing, options: {dependsOn: ['${first}']}}
  first: {type: reference:index:Thing}",
    )
    .quiet();
    assert_eq!(calls(&ran, 1, &["Create"]), ["Create first", "Create later", "Create user", "Create child"]);
    assert_eq!(calls(&ran, 3, &["Delete"]), ["Delete child", "Delete user", "Delete later", "Delete first"]);
}

#[test]
fn what_a_later_step_no_longer_declares_is_deleted() {
    let ran = run(
        "{}",
        "resources: {a: {type: 'reference:index:Thing', count: '${v}'}}\nsteps: [up: {set: {v: 3}}, up: {set: {v: 1}}]",
    )
    .quiet();
    assert_eq!(changes(&ran), json!([{"create": 3}, {"delete": 2, "same": 1}]));
    assert_has(&ran.first()["left_behind"][0]["urn"], "::a-0");
    assert_eq!(ran.first()["resources"], 3);
}

#[test]
fn creates_overlap_up_to_parallel_and_checks_never_do() {
    // Each Create is held for so long that only a full pool can stop the next from starting.
    let ran = run(
        "{}",
        "
parallel: 3
resources: {a: {type: 'reference:index:Thing', count: 6}}
answers: [{method: Create, withhold: true}]
limits: {stall: 2s}
steps: [preview]
expect: [blocked]",
    )
    .exits(0);
    assert_eq!(calls(&ran, 0, &["Create"]).len(), 3);
    let mut checks_in_flight = Vec::new();
    for event in ran.events() {
        if event["event"] == "call-started" && event["method"] == "Check" {
            assert_eq!(checks_in_flight, [Value::Null; 0]);
            checks_in_flight.push(event["call"].clone());
        } else if event["event"] == "call-ended" {
            checks_in_flight.retain(|call| *call != event["call"]);
        }
    }
}

#[test]
fn refresh_reads_then_diffs_and_the_next_up_mends_what_it_found() {
    let faults = "{faults: [{fault: drift, resource: a}, {fault: vanish, resource: b}]}";
    let ran = run(
        faults,
        "
parallel: 1
resources:
  a: {type: reference:index:Thing, properties: {value: mine}}
  b: {type: reference:index:Thing}
  c: {type: reference:index:Thing}
steps: [up, refresh, up, destroy]",
    )
    .quiet();
    assert_eq!(calls(&ran, 1, &LIFE_CYCLE), ["Read a", "Diff a", "Read b", "Read c", "Diff c"]);
    assert_eq!(changes(&ran)[1], json!({"drifted": 1, "gone": 1, "same": 1}));
    assert_eq!(changes(&ran)[2], json!({"create": 1, "same": 1, "update": 1}));
}

#[test]
fn an_import_reads_once_and_updates_what_differs() {
    let resource = |id| {
        format!(
            "resources: {{a: {{type: 'reference:index:Thing', properties: {{value: mine}}, options: {{import: {id}}}}}}}\nsteps: [up, up]"
        )
    };
    let ran = run("{existing: {found: {value: theirs}}}", &resource("found")).quiet();
    assert_eq!(calls(&ran, 0, &LIFE_CYCLE), ["Read a", "Check a", "Diff a", "Update a"]);
    assert_eq!(calls(&ran, 1, &LIFE_CYCLE), ["Check a", "Diff a"]);
    assert_has(&run("{}", &resource("absent")).exits(1).only("error")["message"], "cannot import \"absent\"");
}

#[test]
fn an_explicit_provider_is_a_process_of_its_own_and_replacing_it_replaces_its_resources() {
    let ran = run(
        "{}",
        "
resources:
  own: {type: pulumi:providers:reference, properties: {region: 'r${v}'}}
  a: {type: reference:index:Thing, options: {provider: '${own}'}}
steps: [up, up: {set: {v: 2}}, destroy]",
    )
    .quiet();
    assert_eq!(calls(&ran, 0, &["Configure"]), ["Configure own"]);
    // Once for the provider itself, and once to ask whether it can take over the resource.
    assert_eq!(calls(&ran, 1, &["DiffConfig"]), ["DiffConfig own"; 2]);
    assert_eq!(
        calls(&ran, 1, &["Configure", "Diff", "Create", "Delete"]),
        ["Configure own", "Create a", "Configure own", "Delete a"]
    );
    assert_eq!(ran.first()["resources"], 1);
}

#[test]
fn a_provider_whose_configuration_a_preview_does_not_know_is_never_called() {
    let ran = run(
        "{}",
        "
resources:
  site: {type: reference:index:Thing}
  own: {type: pulumi:providers:reference, properties: {region: '${site.uid}'}}
  a: {type: reference:index:Thing, options: {provider: '${own}'}}",
    )
    .quiet();
    let methods = ["Configure", "Check", "Create"];
    assert_eq!(calls(&ran, 0, &methods), ["Configure default", "Check site", "Create site"]);
    assert_eq!(calls(&ran, 1, &methods)[3..], ["Configure own", "Check a", "Create a"]);
    assert_eq!(changes(&ran)[0], json!({"create": 2}));
}

#[test]
fn a_component_registers_its_children_even_with_one_worker_and_they_outlive_its_dependents() {
    let ran = run(
        "{}",
        "
parallel: 1
resources:
  group: {type: reference:index:Group, properties: {size: 2}}
  after: {type: reference:index:Thing, properties: {value: '${group.size}'}}",
    )
    .quiet();
    assert_eq!(ran.first()["resources"], 3);
    assert_eq!(calls(&ran, 1, &["Construct", "Create"]).first().unwrap(), "Construct group");
    assert_eq!(calls(&ran, 3, &["Delete"]).first().unwrap(), "Delete after");
}

#[test]
fn an_invoke_waits_until_its_arguments_are_known() {
    let ran = run(
        "{}",
        "
resources:
  a: {type: reference:index:Thing}
  b:
    type: reference:index:Thing
    properties:
      replicas: {fn::invoke: {function: 'reference:index:echo', arguments: {n: 7, after: '${a.uid}'}, return: n}}",
    )
    .quiet();
    assert_eq!(calls(&ran, 0, &["Invoke"]), [""; 0]);
    assert_eq!(calls(&ran, 1, &["Invoke", "Create"]), ["Create a", "Invoke reference:index:echo", "Create b"]);
}

#[test]
fn a_custom_timeout_reaches_the_provider() {
    let ran = run(
        "{faults: [{fault: slow, for: 1h}]}",
        "resources: {a: {type: 'reference:index:Thing', options: {customTimeouts: {create: 1s}}}}",
    );
    assert_eq!(ran.exits(1).only("error")["method"], "Create");
}

#[test]
fn after_a_failure_what_was_made_is_deleted_even_if_only_half_but_never_what_was_imported() {
    let ran = run(
        "{existing: {found: {}}, faults: [{fault: partial-failure, resource: half}]}",
        "
resources:
  adopted: {type: reference:index:Thing, options: {import: found}}
  whole: {type: reference:index:Thing, options: {dependsOn: ['${adopted}']}}
  half: {type: reference:index:Thing, options: {dependsOn: ['${whole}']}}
  never: {type: reference:index:Thing, options: {dependsOn: ['${half}']}}
steps: [up, up]",
    )
    .exits(1);
    assert_has(&ran.only("error")["urn"], "::half");
    assert_eq!(calls(&ran, 0, &["Create"]), ["Create whole", "Create half"]);
    assert_eq!(calls(&ran, 1, &LIFE_CYCLE), ["Delete half", "Delete whole"]);
    assert_eq!(ran.first()["left_behind"], Value::Null);
}

#[test]
fn what_cannot_be_deleted_is_listed_and_the_rest_still_goes() {
    let ran = run(
        "{faults: [{fault: error, method: Delete, resource: a-1}]}",
        "parallel: 1\nresources: {a: {type: 'reference:index:Thing', count: 3}}",
    )
    .exits(1);
    assert_eq!(ran.only("error")["method"], "Delete");
    let left = ran.first()["left_behind"].take();
    assert_eq!(left.as_array().unwrap().len(), 1);
    assert_has(&left[0]["urn"], "::a-1");
    assert_has(&ran.stdout, "left behind: 1 resource");
}

#[test]
fn depth_2000_and_a_100_mib_message_pass() {
    let ran = Bench::new().run("
version: 1
providers: {any: {builtin: echo}}
resources:
  deep: {type: any:index:Thing, properties: {hidden: {fn::secret: hush-hush}, value: {fn::generate: {shape: nested, depth: 2000}}}}
  large: {type: any:index:Thing, properties: {value: {fn::generate: {shape: string, bytes: 100MiB}}}}
limits: {spin: 2m, stall: 2m, deadline: 10m}
steps: [preview]").quiet();
    let create = ran.first()["methods"]["Create"].take();
    assert!(create["max_depth"].as_u64().unwrap() >= 2000);
    assert!(create["response_bytes"]["max"].as_u64().unwrap() > 100 << 20);
}
