use serde_json::{Value, json};

use super::*;
use crate::support::{Bench, Ran, assert_has};

fn diagnose(log: &str, flags: &[&str]) -> (Ran, Bench) {
    let bench = Bench::new();
    bench.write("grpc.log", log);
    (bench.cli(&[&["diagnose", "grpc.log", "--out", "out"], flags].concat()), bench)
}

#[test]
fn a_healthy_log_of_either_generation_is_quiet_and_shows_its_operations() {
    for mut log in [Log::new(), Log::old()] {
        log.begin(true).check("a", &json!({}), Value::Null);
        log.finish(true)
            .begin(false)
            .create("a", json!({}), Value::Null)
            .create("b", json!({}), Value::Null)
            .finish(false);
        log.call("GetRequiredPackages", json!({}), json!({})).call("Delete", json!({"urn": urn("a")}), json!({}));
        let (ran, _bench) = diagnose(&log.text(), &[]);
        let ran = ran.quiet();
        let run = ran.first();
        let steps: Vec<_> = run["steps"].as_array().unwrap().iter().map(|step| step["name"].clone()).collect();
        assert_eq!((steps, &run["resources"]), (["preview", "up", "destroy"].map(Value::from).to_vec(), &json!(2)));
        let create = &run["methods"]["Create"];
        assert_eq!((&create["calls"], &run["methods"]["Handshake"]["errors"]), (&json!(2), &json!(0)));
        if log.is_old {
            assert_eq!(create["latency_ms"], Value::Null);
            assert_has(&ran.stdout, "cannot tell which calls never returned");
        } else {
            assert!((create["latency_ms"]["max"].as_f64().unwrap() - 1000.0).abs() < 10.0, "{create}");
            assert_has(&ran.stdout, "slowest calls");
        }
    }
}

#[test]
fn the_messages_of_a_list_are_no_calls_but_its_error_is_one() {
    let list = |ending: &[Value]| {
        let mut log = Log::new();
        log.begin(true);
        let messages = [json!({"request": {"token": THING}}), json!({"response": {"result": {"id": "a"}}})];
        for mut entry in [&messages, ending].concat() {
            entry["method"] = "/pulumirpc.ResourceProvider/List".into();
            entry["metadata"] = json!({"kind": "resource", "mode": "client", "name": "reference"});
            log.entries.push(entry);
        }
        diagnose(&log.finish(true).text(), &[]).0
    };
    assert_eq!(list(&[]).quiet().first()["methods"]["List"], Value::Null);
    let found = list(&[json!({"errors": ["rpc error: code = Unknown desc = no access"]})]).exits(1).only("error");
    assert_eq!([&found["process"], &found["method"]], ["reference", "List"]);
}

#[test]
fn a_log_of_many_operations_has_a_short_table_and_a_whole_result() {
    let mut log = Log::new();
    for _ in 0..100 {
        log.begin(true).finish(true);
    }
    let ran = diagnose(&log.text(), &[]).0.quiet();
    assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("  preview")).count(), 40);
    assert_has(&ran.stdout, "60 more in result.json, of which 0 stopped");
    assert_eq!(ran.first()["steps"].as_array().unwrap().len(), 100);
}

#[test]
fn names_the_call_that_never_returned_also_when_another_operation_follows() {
    let mut log = Log::new();
    log.until_create();
    let hung = log.text();
    let retried = log.begin(false).create("stuck", json!({}), Value::Null).finish(false).text();
    for text in [format!("{hung}{{\"method\":\"/pulumirpc.Reso"), hung, retried] {
        let (ran, _bench) = diagnose(&text, &[]);
        let found = ran.exits(1).only("blocked");
        assert_eq!(
            [&found["process"], &found["method"], &found["urn"]],
            [&json!("reference"), &json!("Create"), &json!(urn("stuck"))]
        );
    }
}

#[test]
fn a_call_that_hung_until_it_was_interrupted_is_blocked_and_no_error() {
    for error in ["Canceled: context canceled", "Unknown: the operation was cancelled"] {
        let mut log = Log::new();
        let create = log.until_create();
        log.call("Cancel", json!({}), json!({})).end("Create", &create, error.into());
        let (ran, _bench) = diagnose(&log.text(), &[]);
        assert_has(&ran.exits(1).only("blocked")["message"], &format!("Create of {}, for at least 3 s", urn("stuck")));
    }
}

#[test]
fn an_old_log_that_just_stops_names_the_unfinished_resource_and_admits_doubt() {
    let mut log = Log::old();
    log.until_create();
    let (ran, _bench) = diagnose(&log.text(), &[]);
    assert_eq!(ran.exits(3).only("blocked")["urn"], urn("stuck"));
}

#[test]
fn tells_an_error_from_a_crash_and_from_too_large_an_answer() {
    let cases = [
        ("Unknown: quota exceeded", "error"),
        ("Unavailable: error reading from server: EOF", "crash"),
        ("ResourceExhausted: grpc: received message larger than max (9 vs. 4)", "message-size"),
    ];
    for (error, kind) in cases {
        let mut log = Log::new();
        let create = log.until_create();
        log.end("Create", &create, error.into()).end("Run", &json!({"dryRun": false}), json!({"bail": true}));
        let (ran, _bench) = diagnose(&log.text(), &[]);
        assert_eq!(ran.exits(1).only(kind)["urn"], urn("stuck"));
    }
}

#[test]
fn masks_a_secret_that_is_marked_only_after_an_error_quoted_it() {
    let mut log = Log::old();
    log.begin(false).call("Check", json!({"urn": urn("db")}), "Unknown: hunter2-canary is too weak".into());
    log.call("RegisterResource", json!({"object": {"password": secret("hunter2-canary")}}), json!({}));
    let (ran, _bench) = diagnose(&log.text(), &[]);
    assert_has(&ran.stdout, "[secret] is too weak");
    assert!(!everything_in(&ran.out).contains("hunter2"));
}

#[test]
fn measures_deep_and_large_messages_against_the_limits() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(900), "}".repeat(900));
    let mut log = Log::new();
    log.begin(false).create("big", json!({"spec": "DEEP", "blob": "x".repeat(300_000)}), Value::Null).finish(false);
    let (ran, _bench) =
        diagnose(&log.text().replace("\"DEEP\"", &deep), &["--depth", "33", "--message-bytes", "256KiB"]);
    let ran = ran.exits(1);
    assert_eq!(ran.kinds(), ["message-size", "depth"]);
    assert_eq!(
        (&ran.first()["methods"]["Check"]["max_depth"], &ran.first()["findings"][0]["path"]),
        (&json!(901), &json!("blob"))
    );
}

#[test]
fn refuses_what_is_no_log_and_writes_nothing() {
    for (text, cause) in
        [("", "no entries"), ("Updating (dev)\n", "line 1: it is not JSON"), ("{\"a\":1}\n", "not a call")]
    {
        let (ran, _bench) = diagnose(text, &[]);
        let ran = ran.exits(2);
        assert_has(&ran.stderr, cause);
        assert!(!ran.out.exists());
    }
}

#[test]
fn reads_the_log_that_run_writes_and_finds_the_same_sizes() {
    let bench = Bench::new();
    let scenario = "version: 1\nproviders: {reference: {builtin: reference}}\n\
                    resources: {a: {type: 'reference:index:Thing', count: 2, properties: {value: [1, {b: text}]}}}";
    bench.write("scenario.yaml", scenario);
    let mut run = bench.command(&["run", "scenario.yaml", "--out", "out"]);
    let ran = bench.finish(run.env("PULUMI_DEBUG_GRPC", "grpc.log").output().unwrap()).quiet().first();
    let read = bench.cli(&["diagnose", "grpc.log", "--out", "out"]).quiet().first();
    for (method, measured) in ran["methods"].as_object().unwrap() {
        for key in ["calls", "errors", "max_depth", "request_bytes", "response_bytes"] {
            assert_eq!(read["methods"][method][key], measured[key], "{key} of {method}");
        }
    }
    assert_eq!(read["steps"].as_array().unwrap().len(), 4);
}
