//! Pulumi YAML's resource options in a scenario.

use serde_json::json;

use crate::{
    engine::{calls, run},
    support::{Bench, Ran, assert_has},
};

const WRITES: [&str; 3] = ["Create", "Update", "Delete"];

/// Brings the resources up with `v` at 1 and then at 2, and destroys them. `THING` stands for their type.
fn changed(resources: &str) -> Ran {
    let resources = resources.replace("THING", "type: reference:index:Thing");
    run("{}", &format!("resources:{resources}\nsteps: [up, up: {{set: {{v: 2}}}}, destroy]"))
}

#[test]
fn children_inherit_protect_and_retain_on_delete_unless_they_say_otherwise() {
    for option in ["protect", "retainOnDelete"] {
        let ran = changed(&format!(
            "
  a: {{THING, options: {{{option}: true}}}}
  heir: {{THING, options: {{parent: '${{a}}'}}}}
  free: {{THING, options: {{parent: '${{a}}', {option}: false}}}}"
        ));
        assert_eq!(calls(&ran.quiet(), 2, &WRITES), ["Delete free"], "{option}");
    }
}

#[test]
fn a_protected_dependent_stops_a_replacement_that_deletes_first() {
    let ran = changed(
        "
  a: {THING, properties: {key: 'k${v}'}, options: {deleteBeforeReplace: true}}
  b: {THING, properties: {key: '${a.uid}'}, options: {protect: true}}",
    );
    let ran = ran.exits(1);
    assert_has(&ran.only("error")["message"], "Thing::b, which is protected");
    assert!(!ran.events().iter().any(|event| event["method"] == "Delete"));
}

#[test]
fn three_options_replace_what_the_provider_would_keep() {
    let ran = changed(
        "
  a: {THING, properties: {value: '${v}'}, options: {replaceOnChanges: [value]}}
  b: {THING, options: {replaceWith: '${a}'}}
  c: {THING, options: {replacementTrigger: '${v}', dependsOn: '${b}'}}",
    );
    let replaced = ["Create a", "Create b", "Create c", "Delete c", "Delete b", "Delete a"];
    assert_eq!(calls(&ran.quiet(), 1, &WRITES), replaced);
}

#[test]
fn an_alias_keeps_a_renamed_resource_and_deleted_with_saves_a_delete() {
    let ran = changed(
        "
  a: {THING, name: 'a${v}', properties: {name: a}, options: {aliases: [{name: a1}]}}
  b: {THING, options: {deletedWith: '${a}'}}",
    );
    let ran = ran.quiet();
    assert_eq!((calls(&ran, 1, &WRITES), calls(&ran, 2, &WRITES)), (vec![], vec!["Delete a2".to_owned()]));
}

#[test]
fn providers_are_handed_down_and_a_version_names_a_default_one() {
    let ran = changed(
        "
  own: {type: pulumi:providers:reference}
  group: {type: reference:index:Group, properties: {size: 1}, options: {providers: ['${own}']}}
  a: {THING, options: {version: 1.2.3, dependsOn: '${group}'}}",
    );
    assert_eq!(calls(&ran.quiet(), 0, &["Configure"]), ["Configure own", "Configure default_1_2_3"]);
}

#[test]
fn an_option_without_effect_gives_a_note() {
    let ran = changed("\n  a: {THING, options: {hideDiffs: [value], ignoreChanges: ['a[']}}").quiet();
    let note = |option| format!("the option {option} has no effect in the harness");
    assert_eq!(ran.first()["notes"], json!([note("hideDiffs"), note("ignoreChanges: a[")]));
}

#[test]
fn a_misspelt_alias_is_named_with_its_place() {
    let bench = Bench::new();
    bench.write(
        "scenario.yaml",
        "version: 1\nresources:\n  a:\n    type: a:index:B\n    options: {aliases: [{nam: b}]}",
    );
    let ran = bench.cli(&["validate", "scenario.yaml"]).exits(2);
    assert_has(&ran.stderr, "but found `nam`");
    assert_has(&ran.stderr, "scenario.yaml:5");
}
