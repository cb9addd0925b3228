//! The search, against an invented provider whose refusals are worded as those of real ones.

use pulumi_stress_proto::{Bag, special};
use scenario::{Outcome, TrialResult};

use super::*;

fn package() -> Package {
    let text = json!({"type": "string"});
    let attributes = json!({"type": "array", "items": {"$ref": "#/types/c:index:Attribute"}});
    let schema = json!({
        "name": "c",
        "types": {
            "c:index:Action": {"properties": {"reply": {"$ref": "#/types/c:index:Reply"}}},
            "c:index:Reply": {"properties": {"status": text}},
            "c:index:Attribute": {"properties": {"name": text, "kind": text}, "required": ["name", "kind"]}},
        "resources": {
            "c:index:Key": {
                "inputProperties": {"algorithm": text, "bits": {"type": "number"}, "name": text, "namePrefix": text, "tags": {"type": "object"}},
                "requiredInputs": ["algorithm", "bits"],
                "properties": {"privateKeyPem": text},
            },
            "c:index:Certificate": {
                "inputProperties": {"privateKeyPem": text, "serial": text, "dnsName": text, "subject": text},
                "requiredInputs": ["privateKeyPem", "serial"],
            },
            "c:index:Table": {"inputProperties": {"attributes": attributes, "colour": text, "hashKey": text}},
            "c:index:Api": {"properties": {"apiId": text, "arn": text, "rootResourceId": text, "tenantId": text}},
            "c:index:Disk": {"inputProperties": {"zone": text, "label": text}, "requiredInputs": ["zone", "label"]},
            "c:index:Function": {"inputProperties": {"handler": text, "runtime": text}},
            "c:index:Listener": {"inputProperties": {"action": {"$ref": "#/types/c:index:Action"}}, "requiredInputs": ["action"]},
            "c:index:Monitor": {"inputProperties": {"apiId": text}, "requiredInputs": ["apiId"]},
            "c:index:Probe": {"inputProperties": {"target": text}, "requiredInputs": ["target"]},
            "c:index:Route": {
                "inputProperties": {"apiId": text, "parentId": text, "tenantId": text},
                "requiredInputs": ["apiId", "parentId", "tenantId"],
            },
            "c:index:Licence": {"inputProperties": {"code": text}, "requiredInputs": ["code"]},
            "c:index:Seat": {"inputProperties": {"licenceId": text}, "requiredInputs": ["licenceId"]},
        },
    });
    Package::parse(&schema.to_string()).unwrap()
}

fn refusal(token: &str, inputs: &Value) -> Option<String> {
    let text = |key: &str| special::revealed(&inputs[key]).as_str().unwrap_or_default();
    let attribute = |key: &str| inputs["attributes"][0][key].as_str().unwrap_or_default();
    let bridged = |path: &str, text: &str| format!("{text}. Examine values at 'x.{path}'.\n");
    Some(match &token[8..] {
        "Key" if !["RSA", "EC"].contains(&text("algorithm")) || inputs["bits"].as_f64() < Some(2048.0) => {
            bridged("algorithm", r#"value must be one of: ["RSA" "EC"]"#)
                + &bridged("bits", "expected bits to be at least (2048), got 1")
        }
        "Key" if !text("name").is_empty() && !text("namePrefix").is_empty() => {
            bridged("name", r#""name": conflicts with name_prefix"#)
        }
        "Certificate" if text("privateKeyPem") != "a real key" => "Failed to parse private key PEM".into(),
        "Certificate" if !text("serial").starts_with("sn-") => r"serial: must match the pattern ^sn-\d{4}$".into(),
        "Certificate" if text("dnsName").is_empty() && text("subject").is_empty() => {
            "at least one of `dns_name,subject` must be specified".into()
        }
        "Table" if attribute("name").is_empty() => "500 Internal Server Error".into(),
        "Table" if attribute("kind") != "S" => {
            bridged("attributes", &format!("expected kind to be one of [S N], got {}", attribute("kind")))
        }
        "Table" if attribute("name") != text("hashKey") => format!("Unused attributes: [{:?}]", attribute("name")),
        "Licence" if text("code") != "open sesame" => "denied".into(),
        "Seat" if !text("licenceId").starts_with("licence") => "no such licence".into(),
        "Disk" if text("zone") != "north-1a" => "denied".into(),
        "Disk" if !text("label").starts_with("disk-") => bridged("label", "invalid value (must begin with disk-)"),
        "Function" if text("handler").is_empty() || text("runtime").is_empty() => {
            "handler and runtime must be set".into()
        }
        "Listener" if inputs["action"].get("reply").is_none() => "missing required field, Input.Action".into(),
        "Monitor" if text("apiId") != "arn:api" => bridged("apiId", "is an invalid ARN"),
        "Probe" if text("target") != "arn:api" => format!("API {} not found", text("target")),
        "Route" if [text("apiId"), text("parentId"), text("tenantId")] != ["api-1", "root-1", "tenant-1"] => {
            "denied".into()
        }
        _ => return None,
    })
}

fn learner(types: &[&str], may_add_types: bool, examples: Examples) -> Learner {
    let types = types.iter().map(|name| format!("c:index:{name}")).collect();
    let (package, time) = (Arc::new(package()), Duration::MAX);
    Learner::new(Request {
        package,
        types,
        may_add_types,
        examples,
        options: json!({}),
        inputs: json!({}),
        settings: json!({"region": "north-1"}),
        seed: 1,
        time,
        least_timeout: Duration::ZERO,
    })
}

fn respond(learner: &mut Learner, resource: &scenario::Resource) {
    let outputs = Bag::from_value(&json!({
        "privateKeyPem": "a real key", "apiId": "api-1", "arn": "arn:api", "rootResourceId": "root-1", "tenantId": "tenant-1",
    }));
    let id = if resource.type_token.ends_with("Api") { "missing ID" } else { &resource.name };
    let outcome = Outcome { urn: resource.name.as_str().into(), id: Some(id.into()), outputs, partial: false };
    let refusal = refusal(&resource.type_token, &resource.inputs.decode().unwrap().into());
    learner.hear(&resource.name, refusal.map_or(TrialResult::Accepted(outcome), TrialResult::Refused));
}

fn learnt(types: &[&str], may_add_types: bool, examples: Examples) -> Samples {
    let mut learner = learner(types, may_add_types, examples);
    while let Some(resource) = learner.next(Path::new("/tmp")) {
        respond(&mut learner, &resource);
    }
    learner.samples()
}

fn accepted(samples: &Samples) -> Vec<&str> {
    samples.0.iter().filter(|(_, sample)| sample.is_accepted).map(|(name, _)| name.as_str()).collect()
}

#[test]
fn refusals_repair_the_required_inputs_and_thin_out_the_optional_ones() {
    let samples = learnt(&["Key"], true, Examples::default());
    assert_eq!(accepted(&samples), ["key", "key-bare", "key-full"]);
    assert_eq!(samples.0["key-bare"].inputs, json!({"algorithm": "RSA", "bits": 2048}));
    let full = &samples.0["key-full"].inputs;
    assert!(full.get("name").is_none() && full.get("namePrefix").is_some() && full.get("tags").is_some(), "{full}");
}

#[test]
fn another_types_output_is_used_only_where_that_type_may_be_made() {
    let samples = learnt(&["Certificate"], true, Examples::default());
    assert_eq!(samples.0["certificate-bare"].inputs["privateKeyPem"], "${key-bare.privateKeyPem}");
    assert_eq!(accepted(&samples)[..2], ["key-for-typical", "certificate"]);
    let alone = learnt(&["Certificate"], false, Examples::default());
    assert_eq!((accepted(&alone), alone.0.len()), (vec![], 1));
}

#[test]
fn a_refusal_that_names_nothing_is_met_with_guesses() {
    let table = &learnt(&["Table"], true, Examples::default()).0["table-bare"];
    assert!(table.is_accepted && table.inputs["hashKey"] == table.inputs["attributes"][0]["name"], "{table:?}");
}

#[test]
fn an_input_gets_the_output_that_its_name_its_neighbours_or_a_refusal_point_to() {
    for (name, inputs) in [
        ("Monitor", json!({"apiId": "${api-bare.arn}"})),
        ("Probe", json!({"target": "${api-bare.arn}"})),
        (
            "Route",
            json!({"apiId": "${api-bare.apiId}", "parentId": "${api-bare.rootResourceId}", "tenantId": "${api-bare.tenantId}"}),
        ),
    ] {
        let sample = &learnt(&[name], true, Examples::default()).0[&format!("{}-bare", name.to_lowercase())];
        assert_eq!((sample.is_accepted, &sample.inputs), (true, &inputs));
    }
}

#[test]
fn a_zone_follows_from_the_region_and_a_block_is_not_left_empty_and_inputs_are_added_together() {
    let samples = learnt(&["Disk", "Listener", "Function"], true, Examples::default());
    assert!(
        ["disk-bare", "listener-bare", "function-bare"].iter().all(|name| samples.0[*name].is_accepted),
        "{samples:?}"
    );
}

#[test]
fn a_type_that_is_set_aside_takes_those_that_need_it_along_unless_nothing_would_be_left() {
    let learnt = |types| Learnt {
        samples: learnt(types, true, Examples::default()),
        fatal: Vec::new(),
        left_out: Vec::new(),
        run: RunResult::unjudged(&Default::default()),
    };
    let (mut two, key) = (learnt(&["Certificate", "Table"]), ["c:index:Key".into()]);
    assert!(two.set_aside(model::Kind::Crash, &key));
    assert!(two.samples.0.values().all(|sample| sample.token == "c:index:Table"));
    assert!(two.fatal[0].0.values().all(|sample| sample.token == key[0]));
    let reasons = Vec::from_iter(two.left_out.iter().map(|left| &left.reason[..10]));
    assert_eq!(reasons, ["it crashes", "it needs a"]);
    assert!(!learnt(&["Certificate"]).set_aside(model::Kind::Crash, &key));
}

#[test]
fn an_example_supplies_what_no_refusal_tells_but_not_its_secrets_or_names() {
    assert_eq!(accepted(&learnt(&["Seat"], true, Examples::default())), [""; 0]);
    let folder = tempfile::tempdir().unwrap();
    let program = "resources: {a: {type: 'c:Licence', properties: {code: open sesame}}}";
    let news = json!({"algorithm": "EC", "bits": 4096, "name": "production", "tags": {"pin": special::secret("hidden".into())}});
    let call = json!({"method": "/pulumirpc.ResourceProvider/Check", "request": {"urn": "urn:pulumi:s::p::c:index:Key::k", "news": news}, "response": {}});
    std::fs::write(folder.path().join("Pulumi.yaml"), program).unwrap();
    std::fs::write(folder.path().join("grpc.jsonl"), format!("{call}\n")).unwrap();
    let samples = learnt(&["Seat", "Key"], true, Examples::read(&[folder.path().into()]).unwrap());
    assert!(accepted(&samples).contains(&"seat-bare"));
    let key = samples.0["key-bare"].inputs.to_string();
    assert!(key.contains("4096") && !key.contains("production") && !key.contains("hidden"), "{key}");
}

/// Every trial that is ready is sent at once. One with `attributes` ends them all, and `suspects` says what is known.
fn learner_after_crashes(types: &[&str], suspects: fn(&str) -> Vec<&str>) -> Learner {
    let mut learner = learner(types, true, Examples::default());
    loop {
        let in_flight = Vec::from_iter(std::iter::from_fn(|| learner.next(Path::new("/tmp"))));
        match in_flight.iter().find(|resource| resource.inputs.get("attributes").is_some()) {
            Some(fatal) => assert!(learner.resume_after(model::Kind::Crash, &suspects(&fatal.name))),
            None if in_flight.is_empty() => return learner,
            None => in_flight.iter().for_each(|resource| respond(&mut learner, resource)),
        }
    }
}

#[test]
fn of_the_samples_in_flight_only_the_one_that_crashes_the_provider_is_given_up() {
    let types = ["Certificate", "Table", "Licence"];
    let (halved, named) = (learner_after_crashes(&types, |_| vec![]), learner_after_crashes(&types, |name| vec![name]));
    assert!(named.faults == 1 && halved.faults > 1, "{} and {}", named.faults, halved.faults);
    for learner in [halved, named] {
        assert_eq!(Vec::from_iter(learner.fatal().iter().flat_map(|samples| samples.0.keys())), ["table-bare"]);
        assert!(accepted(&learner.samples()).contains(&"certificate-bare"));
        let [LeftOut { token, reason, .. }] = &learner.left_out()[..] else { panic!("{:?}", learner.left_out()) };
        assert_eq!([token, reason], ["c:index:Table", "it crashes the provider"]);
    }
}

#[test]
fn a_type_whose_search_ran_out_of_time_is_skipped_and_not_tested_with_the_others() {
    let mut learner = learner(&["Licence"], true, Examples::default());
    learner.request.time = Duration::ZERO;
    while let Some(resource) = learner.next(Path::new("/tmp")) {
        respond(&mut learner, &resource);
    }
    assert!(learner.samples().0.is_empty());
    let [LeftOut { status, reason, .. }] = &learner.left_out()[..] else { panic!("{:?}", learner.left_out()) };
    assert!(*status == TypeStatus::Skipped && reason.ends_with("raise --time"), "{reason}");
}
