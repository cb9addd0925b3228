//! The resource monitor, as the real SDKs use it.

use std::fs;

use crate::{
    programs::{NODE, PYTHON, Sdk},
    support::Bench,
};

const SCENARIO: &str = "
name: tour
variables: {revision: 1}
config:
  revision: ${revision}
  journal: ${dir}/journal
  shape: {sides: 3}
  token: {fn::secret: hunter2hunter2}
providers:
  reference:
    builtin: reference
    config:
      existing: {found: {value: already there}}
      faults: [{fault: partial-failure, resource: flaky, times: 1}]
  echo:
    builtin: echo
    invokes: {'echo:index:Service/ping': {said: pong}}
steps:
  - up
  - up: {set: {revision: 2}}
  - preview: {set: {revision: 3}}
  - destroy
";

/// What either update sees.
const ALWAYS: [&str; 10] = [
    r#"config [3,"tour",false]"#,
    "secret [true,14]",
    r#"transforms "plain own parent stack""#,
    r#"invoke {"added":"yes","asked":"this"}"#,
    r#"get-resource "original""#,
    r#"read "already there""#,
    "construct 2",
    r#"call {"said":"pong"}"#,
    r#"provider "western""#,
    r#"package "boxed""#,
];

fn tour(sdk: &Sdk, source: &str) {
    let bench = Bench::new();
    let ran = sdk.run_in(&bench, source, SCENARIO).exits(0);
    // The failure that the error hook made good.
    assert_eq!(ran.only("error")["severity"], "warning");
    let journal = fs::read_to_string(bench.path("journal")).unwrap();
    let of = |revision: &str| journal.lines().filter_map(|line| line.strip_prefix(revision)).collect::<Vec<_>>();
    let id = of("1 ").into_iter().find(|line| line.starts_with("alias ")).unwrap();
    let hooks = [
        ("1 ", &[r#"before-create "hooked""#, r#"before-create "doomed""#, r#"on-error "create""#][..]),
        ("2 ", &[r#"after-update "hooked""#, r#"after-delete "doomed""#]),
    ];
    for (revision, hooks) in hooks {
        let (mut seen, mut expected) = (of(revision), [&ALWAYS[..], hooks, &[id]].concat());
        seen.sort();
        expected.sort();
        assert_eq!(seen, expected, "revision {revision}");
    }
    // The destroy runs the program again, for its delete hooks.
    let (preview, destroy) = journal.split_once(r#"3 config [3,"tour",false]"#).expect(&journal);
    assert!(preview.contains(r#"3 config [3,"tour",true]"#), "{journal}");
    assert!(!preview.contains("3 after-"), "hooks ran in a preview:\n{journal}");
    assert!(destroy.contains(r#"3 after-delete "hooked""#), "{journal}");
    assert!(!fs::read_to_string(ran.folder().join("events.jsonl")).unwrap().contains("hunter2"));
}

#[test]
fn python_can_use_every_feature() {
    tour(&PYTHON, include_str!("fixtures/monitor/program.py"));
}

#[test]
fn node_can_use_every_feature() {
    tour(&NODE, include_str!("fixtures/monitor/program.js"));
}
