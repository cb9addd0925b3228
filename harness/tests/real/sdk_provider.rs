//! Hangs and crashes of providers written with Pulumi's own SDKs: `memory` on Node's, and `gomemory` on Go's.

use serde_json::Value;

use crate::{
    support::{Bench, Ran, assert_has},
    tools,
};

fn run(bench: &Bench, package: &str, fault: &str, limits: &str) -> Ran {
    let provider = tools::find(&format!("pulumi-resource-{package}"));
    bench.run(&format!(
        "version: 1
variables: {{revision: 1}}
providers:
  {package}:
    command: [{provider:?}]
    env: {{MEMORY_FAULT: '{fault}'}}
resources:
  item:
    type: {package}:index:Item
    properties:
      value: r${{revision}}
      password: {{fn::secret: not-a-real-password}}
steps: [up, up: {{set: {{revision: 2}}}}, destroy]
limits: {{{limits}}}"
    ))
}

/// The run's only finding, which must be of `kind` and about the resource's Create.
#[track_caller]
fn finding(package: &str, fault: &str, limits: &str, kind: &str) -> Value {
    let found = run(&Bench::new(), package, fault, limits).exits(1).only(kind);
    assert_eq!([&found["process"], &found["method"]], [package, "Create"]);
    assert_has(&found["urn"], "::item");
    found
}

#[test]
fn healthy_sdk_providers_are_quiet() {
    for package in ["memory", "gomemory"] {
        let methods = run(&Bench::new(), package, "", "").quiet().first()["methods"].take();
        assert_eq!(["Create", "Update", "Delete"].map(|method| &methods[method]["calls"]), [1, 1, 1]);
    }
}

#[test]
fn a_node_providers_spin_names_the_function() {
    let found = finding("memory", "spin", "spin: 2s", "spin");
    assert_has(&found["message"], "spinForever");
    assert_has(&found["site"], "index.js:");
}

#[test]
fn a_node_provider_that_never_settles_is_blocked() {
    finding("memory", "block", "stall: 3s", "blocked");
}

#[test]
fn a_node_provider_that_exits_is_a_crash_with_its_last_words() {
    assert_has(&finding("memory", "crash", "", "crash")["message"], "asked to crash");
}

#[test]
fn an_exception_that_a_node_provider_outlives_is_a_warning() {
    let found = run(&Bench::new(), "memory", "uncaught", "").exits(0).only("error");
    assert_has(&found["message"], "Error: nobody catches this");
    assert_has(&found["message"], "throwLater");
}

#[test]
fn a_go_providers_spin_names_the_function() {
    assert_has(&finding("gomemory", "spin", "spin: 2s", "spin")["message"], "spinForever");
}

#[test]
fn a_go_providers_deadlock_names_the_function() {
    assert_has(&finding("gomemory", "block", "stall: 3s", "blocked")["message"], "lockTwice");
}

#[test]
fn a_go_providers_panic_names_the_cause_and_the_function() {
    let found = finding("gomemory", "crash", "", "crash");
    assert_has(&found["message"], "assignment to entry in nil map");
    assert_has(&found["message"], "writeToNilMap");
}
