use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::*;
use crate::support::{BINARY, Bench, Ran, assert_has};

/// Imports into `imported`, and gives the scenario's text.
fn import(bench: &Bench, log: &str, flags: &[&str]) -> String {
    bench.write("grpc.log", log);
    bench.cli(&[&["import", "grpc.log", "--out", "imported"], flags].concat()).exits(0);
    fs::read_to_string(bench.path("imported/scenario.yaml")).unwrap()
}

/// Runs a command with the reference provider on PATH. Calls are logged to `sent.log`.
fn with_provider(bench: &Bench, args: &[&str]) -> Ran {
    _ = symlink(BINARY, bench.path("pulumi-resource-reference"));
    _ = fs::remove_file(bench.path("sent.log"));
    let path = format!("{}:{}", bench.path("").display(), std::env::var("PATH").unwrap());
    let mut command = bench.command(&[args, &["--out", "out"]].concat());
    bench.finish(command.env("PATH", path).env("PULUMI_DEBUG_GRPC", "sent.log").output().unwrap())
}

/// The name and the request of each call of `method` that running the imported scenario makes.
fn sent(bench: &Bench, method: &str) -> Vec<(String, Value)> {
    with_provider(bench, &["run", "imported/scenario.yaml"]).quiet();
    let log = fs::read_to_string(bench.path("sent.log")).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let starts = entries
        .filter(|entry| entry["progress"] == "request_started" && entry["method"].as_str().unwrap().ends_with(method));
    starts
        .map(|entry| (entry["request"]["name"].as_str().unwrap_or_default().into(), entry["request"].clone()))
        .collect()
}

#[test]
fn sends_awkward_names_and_values_as_they_were_and_only_previews() {
    let value = json!({"${a}": "$${b} ${c", "fn::join": ["yes", "1.10", "null", 1.5, null, {}, []], "": "two\nlines"});
    for mut log in [Log::new(), Log::old()] {
        let bench = Bench::new();
        log.begin(false).create("a.b/${c}::d", json!({"value": value}), Value::Null).create(
            "index",
            json!({}),
            Value::Null,
        );
        import(&bench, &log.finish(false).text(), &[]);
        let checks = sent(&bench, "/Check");
        assert_eq!([&*checks[0].0, &checks[1].0], ["a.b/${c}::d", "index"]);
        assert_eq!(checks[0].1["news"], json!({"value": value}));
        assert!(sent(&bench, "/Create").iter().all(|(_, request)| request["preview"] == true));
    }
}

#[test]
fn takes_resources_through_the_recorded_operations_when_told_to_apply() {
    let (bench, mut log) = (Bench::new(), Log::new());
    let on_a = json!({"dependencies": [urn("a")], "propertyDependencies": {"value": {"urns": [urn("a")]}}});
    log.begin(false).create("a", json!({"value": 1}), Value::Null).create("gone", json!({}), Value::Null);
    log.create("b", json!({"value": "id-of-a"}), on_a.clone()).finish(false);
    log.begin(false).create("a", json!({"value": 2}), Value::Null).create("b", json!({"value": "id-of-a"}), on_a);
    log.call("Delete", json!({"urn": urn("gone")}), json!({})).finish(false);
    assert_has(&import(&bench, &log.text(), &["--apply"]), "value: ${a.id}");

    let (updates, deletes) = (sent(&bench, "/Update"), sent(&bench, "/Delete"));
    assert_eq!((updates.len(), &*updates[0].0, &updates[0].1["news"]["value"]), (1, "a", &json!(2)));
    assert_eq!((deletes.len(), &*deletes[0].0), (1, "gone"));
}

#[test]
fn imports_the_resource_that_hung_even_from_an_old_log() {
    let (bench, mut log) = (Bench::new(), Log::old());
    log.until_create();
    import(&bench, &log.text(), &[]);
    assert_eq!(Vec::from_iter(sent(&bench, "/Check").into_iter().map(|(name, _)| name)), ["fine", "stuck"]);
}

#[test]
fn says_when_the_previews_leave_out_the_call_that_hung_or_failed() {
    let printed = |log: &Log, flags: &[&str]| {
        let bench = Bench::new();
        bench.write("grpc.log", log.text());
        bench.cli(&[&["import", "grpc.log"], flags].concat()).exits(0).stdout
    };
    let mut log = Log::new();
    let create = log.until_create();
    assert_has(&printed(&log, &[]), "Create of stuck never returned during `up`. The previews do not make that call");
    assert!(!printed(&log, &["--apply"]).contains("note:"));
    log.end("Create", &create, json!({"id": "1"})).finish(false);
    assert!(!printed(&log, &[]).contains("note:"));
    log.call("GetRequiredPackages", json!({}), json!({})).call(
        "Delete",
        json!({"urn": urn("fine")}),
        "Unknown: no".into(),
    );
    assert_has(&printed(&log, &[]), "Delete of fine failed during `destroy`");

    let mut log = Log::old();
    log.until_create();
    assert_has(&printed(&log, &[]), "the call after Check of stuck may have hung during `up`");

    let mut log = Log::new();
    log.begin(false).start("Check", &json!({"urn": urn("a"), "news": {"value": 1}}));
    assert!(!printed(&log, &[]).contains("note:"));
}

#[test]
fn an_input_that_is_a_secret_output_stays_a_reference_to_it() {
    let (bench, mut log) = (Bench::new(), Log::new());
    let on_vault = json!({"dependencies": [urn("vault")], "propertyDependencies": {"value": {"urns": [urn("vault")]}}});
    log.begin(false).create("vault", json!({"password": secret("canary-pass")}), Value::Null);
    log.create("app", json!({"value": secret("canary-pass")}), on_vault).finish(false);
    let scenario = import(&bench, &log.text(), &[]);
    assert_has(&scenario, "fn::secret: ${vault.password}");
    let checks = sent(&bench, "/Check");
    assert_eq!(checks[1].1["news"]["value"], checks[0].1["news"]["password"]);
    assert!(!scenario.contains("canary") && !scenario.contains("dependsOn"), "{scenario}");
}

#[test]
fn a_parameterized_package_is_made_again_as_it_was_and_keeps_its_settings() {
    let value = json!({"value": {"name": "shapes", "version": "2.0.0", "value": "eyJ1cmwiOiJhIn0="}});
    for request in [value, json!({"args": {"args": ["shapes", "2.0.0", "${a}"]}})] {
        let (bench, mut log) = (Bench::new(), Log::new());
        log.begin(true).call("Parameterize", request.clone(), json!({"name": "shapes", "version": "2.0.0"}));
        log.call("Configure", json!({"args": {"latency": "1ms"}}), json!({}));
        log.call(
            "Check",
            json!({"urn": "urn:pulumi:dev::shop::shapes:index:Thing::a", "news": {"value": 1}}),
            json!({}),
        );
        assert_has(&import(&bench, &log.finish(true).text(), &["--keep-config"]), "plugin: reference");
        assert_eq!(sent(&bench, "/Parameterize")[0].1, request);
        assert_eq!(sent(&bench, "/Configure")[0].1["args"]["latency"], "1ms");
    }
}

/// An operation that gets as far as Diff of `old`, whose outputs have a key that nothing makes any more.
fn until_diff(log: &mut Log) -> Value {
    let (inputs, outputs) =
        (json!({"value": 1}), json!({"value": 1, "legacy": [true], "password": secret("canary-old")}));
    log.begin(false).check("old", &json!({"value": 2}), Value::Null);
    let diff = json!({"urn": urn("old"), "id": "old-id", "oldInputs": inputs, "olds": outputs, "news": {"value": 2}});
    log.start("Diff", &diff);
    diff
}

#[test]
fn old_inputs_and_outputs_become_a_state_whether_or_not_the_log_made_the_resource() {
    for is_made_in_the_log in [false, true] {
        let (bench, mut log) = (Bench::new(), Log::new());
        if is_made_in_the_log {
            log.begin(false).create("old", json!({"value": 1}), Value::Null).create("other", json!({}), Value::Null);
            log.finish(false);
        }
        until_diff(&mut log);
        assert_has(&import(&bench, &log.text(), &[]), "state: state.json");
        let diffs = sent(&bench, "/Diff");
        let (_, diff) = diffs.iter().find(|(name, _)| name == "old").unwrap();
        assert_eq!([&diff["id"], &diff["olds"]["legacy"]], [&json!("old-id"), &json!([true])]);
        assert_eq!([&diff["oldInputs"]["value"], &diff["news"]["value"]], [1, 2]);
        assert_eq!(diff["olds"]["password"], secret("redacted0000"));
        assert_eq!(diffs.len(), 1 + usize::from(is_made_in_the_log));
        assert!(sent(&bench, "/Create").is_empty() && !everything_in(&bench.path("imported")).contains("canary"));
    }
}

#[test]
fn recorded_steps_change_the_old_resources_only_for_a_fault_and_when_allowed() {
    let (bench, mut log) = (Bench::new(), Log::new());
    let diff = until_diff(&mut log);
    log.end("Diff", &diff, json!({"changes": "DIFF_SOME"})).start("Update", &diff);
    import(&bench, &log.text(), &["--apply"]);
    let run = ["run", "imported/scenario.yaml", "--allow-changes"];
    assert_has(&with_provider(&bench, &run[..2]).exits(2).stderr, "--allow-changes");
    assert_eq!(with_provider(&bench, &run).exits(0).first()["methods"]["Update"]["calls"], 1);

    let bench = Bench::new();
    log.end("Update", &diff, json!({})).end(
        "RegisterResource",
        &json!({"type": THING, "name": "old", "parent": STACK, "custom": true}),
        json!({}),
    );
    import(&bench, &log.finish(false).text(), &["--apply"]);
    assert_eq!((sent(&bench, "/Create").len(), bench.path("imported/state.json").exists()), (1, false));
}

#[test]
fn a_stack_export_is_copied_without_its_secrets_and_previewed() {
    use pulumi_stress_proto::special::{SECRET, SIGNATURE, reference};
    let provider = "urn:pulumi:dev::shop::pulumi:providers:reference::default";
    let password = json!({SIGNATURE: SECRET, "plaintext": "\"canary-pass\""});
    let thing = |name: &str, inputs: Value, dependencies: &[String]| {
        json!({
            "urn": urn(name), "custom": true, "id": format!("id-{name}"), "type": THING, "parent": STACK, "protect": true,
            "provider": format!("{provider}::p-1"), "inputs": inputs, "outputs": inputs, "dependencies": dependencies,
        })
    };
    let resources = json!([
        {"urn": STACK, "custom": false, "outputs": {"url": "acme.example/canary-pass"}},
        {"urn": provider, "custom": true, "id": "p-1", "inputs": {"token": "canary-token"}},
        thing("acme-db", json!({"name": "db", "password": password}), &[]),
        thing("acme-app", json!({"name": "app", "value": reference(&urn("acme-db"), Some("id-acme-db"))}), &[urn("acme-db")]),
    ]);
    let export = format!("{:#}", json!({"version": 3, "deployment": {"resources": resources}}));
    for (flags, has_names) in [(&[][..], true), (&["--anonymize"], false)] {
        let bench = Bench::new();
        assert_has(&import(&bench, &export, flags), "the configuration of reference is redacted: token");
        let written = everything_in(&bench.path("imported"));
        assert!(!written.contains("canary") && written.contains("\"protect\": true"), "{written}");
        assert_eq!(["acme", "shop"].map(|word| written.contains(word)), [has_names; 2]);
        let ran = with_provider(&bench, &["run", "imported/scenario.yaml"]).quiet();
        assert_eq!(ran.first()["steps"][0]["changes"], json!({"same": 2}));
        assert_has(&bench.cli(&["diagnose", "grpc.log"]).exits(2).stderr, "is a stack export, not a gRPC log");
    }
}

fn confidential() -> Log {
    let mut log = Log::old();
    let config = json!({"region": "moon-1", "apiToken": "canary-token"});
    log.begin(false).call("Configure", json!({"args": config}), json!({}));
    let value = json!(["pg://u:canary-pass@acme.example", "Y2FuYXJ5LXBhc3M=", "Bearer canary-token", "canary-config"]);
    log.create("acme-db", json!({"value": value, "tags": {"acme": "Acme 42"}}), Value::Null);
    log.create("vault", json!({"password": secret("canary-pass")}), Value::Null);
    log.end("Run", &json!({"config": {"shop:key": "canary-config"}, "configSecretKeys": ["shop:key"]}), json!({}));
    log
}

#[test]
fn redacts_secrets_wherever_they_reappear_and_configuration_unless_asked() {
    for (flags, has_region) in [(&[][..], false), (&["--keep-config"], true)] {
        let bench = Bench::new();
        assert_has(&import(&bench, &confidential().text(), flags), "pg://u:[secret]@acme.example");
        let written = everything_in(&bench.path("imported"));
        assert!(!written.contains("canary") && !written.contains("Y2FuYXJ5"), "{written}");
        assert_eq!(written.contains("moon-1"), has_region);
        assert!(pulumi_stress_proto::special::is_secret(&sent(&bench, "/Check")[1].1["news"]["password"]));
    }
}

#[test]
fn the_unmarked_data_of_a_kubernetes_secret_gets_stand_ins_that_are_valid_base64() {
    let (bench, mut log) = (Bench::new(), Log::new());
    let object = json!({"apiVersion": "v1", "kind": "Secret", "data": {"pin": "MTIz"}});
    log.begin(true).check("a", &json!({"value": object}), Value::Null);
    assert_has(&import(&bench, &log.text(), &[]), "pin: redacted0000");
}

#[test]
fn anonymizes_free_text_and_keeps_its_length() {
    let bench = Bench::new();
    import(&bench, &confidential().text(), &["--anonymize"]);
    let written = everything_in(&bench.path("imported")).to_lowercase();
    assert!(["acme", "shop", "vault", "canary"].iter().all(|word| !written.contains(word)), "{written}");
    let (name, request) = sent(&bench, "/Check").remove(0);
    let (key, tag) = request["news"]["tags"].as_object().unwrap().iter().next().unwrap();
    assert_eq!((name.len(), key.len(), tag.as_str().unwrap().len()), (7, 4, 7));
}

#[test]
fn does_not_overwrite_an_edited_scenario() {
    let bench = Bench::new();
    let edited = import(&bench, &confidential().text(), &[]) + "parallel: 1\n";
    let path = bench.write("imported/scenario.yaml", &edited);
    assert_has(&bench.cli(&["import", "grpc.log", "--out", "imported"]).exits(2).stderr, "would be overwritten");
    assert_eq!(fs::read_to_string(path).unwrap(), edited);
}

#[test]
fn replay_ignores_generated_names_and_reports_a_changed_answer_by_path() {
    let bench = Bench::new();
    let scenario = "version: 1\nresources: {a: {type: 'reference:index:Thing', count: 2, properties: {value: {fn::secret: hunter22}}}}";
    bench.write("scenario.yaml", scenario);
    with_provider(&bench, &["run", "scenario.yaml", "--seed", "77"]).quiet();
    let imported = import(&bench, &fs::read_to_string(bench.path("sent.log")).unwrap(), &[]);
    let replay = ["replay", "imported/scenario.yaml"];
    assert_has(&with_provider(&bench, &replay).quiet().stdout, "compared 4 responses");

    let changed = "  reference:\n    config: {faults: [{fault: wrong-preview}]}\n";
    bench.write("imported/scenario.yaml", imported.replace("  reference:\n", changed));
    let found = with_provider(&bench, &replay).exits(1).only("regression");
    assert_eq!([&found["method"], &found["path"]], ["Create", "revision"]);
    with_provider(&bench, &[&replay[..], &["--ignore", "rev*"]].concat()).quiet();
}
