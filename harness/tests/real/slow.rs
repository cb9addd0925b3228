//! Slow programs on the real SDKs: where their time went, and at which line.

use crate::{
    programs::{NODE, PYTHON},
    support::{Bench, assert_has},
};

#[test]
fn a_chain_is_named_with_its_line_and_is_no_finding() {
    let source = r#"
const pulumi = require("@pulumi/pulumi");
const make = (type, name, opts) => new pulumi.CustomResource(type, name, { value: name }, opts);
for (let i = 0; i < 30; i++) make("test:index:Bucket", `bucket-${i}`);
let previous;
for (let i = 0; i < 60; i++) {
    previous = make("test:index:Record", `record-${i}`, { dependsOn: previous ? [previous] : [] });
}"#;
    let ran = NODE.run_in(&Bench::new(), source, "answers: [{method: Create, urn: 'record-*', delay: 150ms}]").quiet();
    assert_has(
        &ran.stdout,
        "60 Records in a row, declared at index.js:6; each Create waits for the resource before it",
    );
}

#[test]
fn a_lookup_that_is_repeated_is_counted() {
    let source = r#"
const pulumi = require("@pulumi/pulumi");
module.exports = async () => {
    await pulumi.runtime.invoke("test:index:getCallerIdentity", { account: "other" });
    for (let i = 0; i < 50; i++) {
        const who = await pulumi.runtime.invoke("test:index:getCallerIdentity", { account: "me" });
        new pulumi.CustomResource("test:index:Bucket", `bucket-${i}`, { owner: who.account });
    }
};"#;
    let ran = NODE.run_in(&Bench::new(), source, "answers: [{method: Invoke, delay: 150ms}]").quiet();
    assert_has(&ran.stdout, "calls of test:index:getCallerIdentity in a row");
    assert_has(&ran.stdout, "50 calls had the same arguments");
}

#[test]
fn resources_that_are_declared_in_each_others_apply_are_not_serial() {
    let source = r#"
import pulumi

def declare(number):
    cluster = pulumi.CustomResource("test:index:Cluster", f"cluster-{number}", {})
    if number < 4:
        cluster.id.apply(lambda _: declare(number + 1))

declare(1)"#;
    let ran = PYTHON.run_in(&Bench::new(), source, "answers: [{method: Create, delay: 1500ms}]").quiet();
    assert_has(&ran.stdout, "4 Clusters in a row");
}

#[test]
fn a_provider_that_holds_a_lock_or_blocks_its_thread_during_create_is_serial() {
    let bench = Bench::new();
    let sdk = crate::tools::folder().join("packages/pulumi-resource-memory/node_modules/@pulumi/pulumi");
    let run = |wait: &str| {
        let create = format!("async (_urn, inputs) => {{ {wait}; return {{ id: 'x', outs: inputs }}; }}");
        bench.write(
            "p.js",
            format!("require({sdk:?}).provider.main({{ version: '1.0.0', create: {create} }}, process.argv.slice(2));"),
        );
        bench.run("{version: 1, providers: {p: {command: [node, p.js]}}, resources: {a: {type: 'p:index:A', count: 16}}, steps: [up]}")
    };
    let locked = "await (global.lock = Promise.resolve(global.lock).then(() => new Promise((resolve) => setTimeout(resolve, 600))))";
    for wait in [locked, "require('child_process').execSync('sleep 0.6')"] {
        assert_has(&run(wait).exits(0).only("serial")["message"], "p serves one Create of p:index:A at a time");
    }
    run("await new Promise((resolve) => setTimeout(resolve, 2000))").quiet();
}
