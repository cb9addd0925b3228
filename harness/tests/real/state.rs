//! Runs that start from states that the real Pulumi CLI wrote.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    cli::Project,
    support::{BINARY, Bench, assert_has},
    tools,
};

const RESOURCES: &str = "
resources:
  vault:
    type: reference:index:Thing
    properties: {password: {'fn::secret': canary-password}, value: {'fn::secret': {list: [1, 'canary é']}}}
  app: {type: 'reference:index:Thing', properties: {value: '${vault.uid}'}}
";

#[test]
fn the_clis_secrets_are_read_encrypted_or_plain_and_else_get_stand_ins() {
    let (project, pulumi) = (Project::new(), tools::find("pulumi"));
    project.program(RESOURCES);
    project.run(&pulumi, &["up", "--yes", "--skip-preview"]).exits(0);
    project.run(&pulumi, &["stack", "export", "--file", "encrypted.json"]).exits(0);
    project.run(&pulumi, &["stack", "export", "--show-secrets", "--file", "plain.json"]).exits(0);
    assert!(!fs::read_to_string(project.0.path("encrypted.json")).unwrap().contains("canary"));
    project.0.write("s.yaml", format!("version: 1\nvariables: {{file: ''}}\nstate: ${{file}}\n{RESOURCES}"));
    let preview = |file: &str, passphrase: &str| {
        let mut command = project.command(Path::new(BINARY));
        command.args(["run", "s.yaml", "--out", "out", "--set", &format!("file={file}")]);
        let ran = project.0.finish(command.env("PULUMI_CONFIG_PASSPHRASE", passphrase).output().unwrap()).quiet();
        assert!(!format!("{}{:?}", ran.stdout, ran.events()).contains("canary"));
        (ran.first()["steps"][0]["changes"].take(), ran.stdout)
    };

    // No change means that each secret was read as the very value that the program gives.
    for file in ["encrypted.json", "state/.pulumi/stacks/shop/stress.json"] {
        assert_eq!(preview(file, "not-a-real-passphrase").0, json!({"same": 2}));
    }
    assert_eq!(preview("plain.json", "wrong").0, json!({"same": 2}));
    let (changes, shown) = preview("encrypted.json", "wrong");
    assert!(changes["update"].is_u64(), "{changes}");
    assert_has(&shown, "PULUMI_CONFIG_PASSPHRASE is not the stack's");
}

/// Its Diff never ends for an output that only an earlier release made.
const PROVIDER: &str = r#"const { main } = require("@pulumi/pulumi/provider");
function migrate(outputs) {
    while (outputs.legacy) {}
}
main({
    version: "2.0.0",
    async create(urn, inputs) { return { id: "new", outs: inputs }; },
    async diff(id, urn, olds, news) { migrate(olds); return { changes: olds.size !== news.size }; },
    async delete() {},
}, process.argv.slice(2));
"#;

#[test]
fn a_diff_that_spins_only_on_old_outputs_is_found_from_the_state() {
    let bench = Bench::new();
    let sdk_provider = tools::find("pulumi-resource-memory").canonicalize().unwrap();
    std::os::unix::fs::symlink(sdk_provider.with_file_name("node_modules"), bench.path("node_modules")).unwrap();
    bench.write("provider.js", PROVIDER);
    let urn = |rest: &str| format!("urn:pulumi:live::boxes::{rest}");
    let (root, provider) = (urn("pulumi:pulumi:Stack::boxes-live"), urn("pulumi:providers:mine::default"));
    let resources = json!([
        {"urn": root, "custom": false},
        {"urn": provider, "custom": true, "id": "p"},
        {
            "urn": urn("mine:index:Box::database"), "custom": true, "id": "database", "parent": root,
            "provider": format!("{provider}::p"), "inputs": {"size": 1}, "outputs": {"size": 1, "legacy": true},
        },
    ]);
    bench.write("state.json", json!({"version": 3, "deployment": {"resources": resources}}).to_string());
    let scenario = "version: 1
providers: {mine: {command: [node, provider.js]}}
resources: {database: {type: 'mine:index:Box', properties: {size: 1}}}
limits: {spin: 2s}";

    bench.run(scenario).quiet();
    let found = bench.run(&format!("{scenario}\nstate: state.json")).exits(1).only("spin");
    assert_eq!([&found["method"], &found["urn"]], ["Diff", &urn("mine:index:Box::database")]);
    assert_has(&found["site"], "provider.js:");
    assert_has(&found["message"], "migrate");
}

#[test]
fn the_same_spin_is_found_from_the_imported_log_and_the_imported_export_of_the_real_cli() {
    let (project, pulumi) = (Project::new(), tools::find("pulumi"));
    let bench = &project.0;
    let sdk_provider = tools::find("pulumi-resource-memory").canonicalize().unwrap();
    std::os::unix::fs::symlink(sdk_provider.with_file_name("node_modules"), bench.path("node_modules")).unwrap();
    let schema =
        json!({"name": "mine", "resources": {"mine:index:Box": {"inputProperties": {"size": {"type": "number"}}}}});
    let provider = PROVIDER.replace("main({", &format!("main({{ schema: {:?},", schema.to_string()));
    let (script, node) = (bench.path("provider.js"), tools::find("node"));
    bench.write_executable("bin/pulumi-resource-mine", format!("#!/bin/sh\nexec {node:?} {script:?} \"$@\"\n"));
    project.program("resources: {database: {type: 'mine:index:Box', properties: {size: 1}}}");
    bench.write("provider.js", provider.replace("outs: inputs", "outs: { ...inputs, legacy: true }"));
    project.run(&pulumi, &["up", "--yes", "--skip-preview"]).exits(0);
    project.run(&pulumi, &["stack", "export", "--file", "export.json"]).exits(0);

    bench.write("provider.js", provider);
    let stress = |line: &str| project.run(Path::new(BINARY), &Vec::from_iter(line.split(' ')));
    let found = stress("watch --stall 8s --kill --keep-log --out out -- pulumi up --yes").exits(1).only("spin");
    assert_eq!(found["method"], "Diff");
    for (file, folder) in [("out/grpc.log", "from-log"), ("export.json", "from-export")] {
        stress(&format!("import {file} --anonymize --out {folder}")).exits(0);
        let found = stress(&format!("run {folder}/scenario.yaml --limit spin=2s --out out")).exits(1).only("spin");
        assert_eq!([&found["process"], &found["method"]], ["mine", "Diff"]);
        assert_has(&found["message"], "migrate");
    }
}
