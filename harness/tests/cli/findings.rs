//! Each finding, and a healthy twin of it that stays quiet.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

/// Three things, one at a time, on a reference provider with these faults.
fn scenario(faults: &str, rest: &str) -> String {
    format!(
        "version: 1
providers: {{reference: {{builtin: reference, config: {{faults: [{faults}]}}}}}}
resources:
  a: {{type: reference:index:Thing, count: 3, properties: {{value: {{inner: {{text: some-text}}}}, password: {{fn::secret: open-sesame}}}}}}
parallel: 1
steps: [up, destroy]
{rest}"
    )
}

fn run(faults: &str, rest: &str) -> Ran {
    Bench::new().run(&scenario(faults, rest))
}

/// As [`run`], but each thing waits for the one before, so that no Check overlaps another's Create.
fn run_in_turn(faults: &str, rest: &str) -> Ran {
    let later =
        "  a-1: {<<: *a, options: {dependsOn: '${a-0}'}}\n  a-2: {<<: *a, options: {dependsOn: '${a-1}'}}\nparallel";
    let scenario = scenario(faults, rest).replace("  a: {", "  a-0: &a {").replace("count: 3, ", "");
    Bench::new().run(&scenario.replace("parallel", later))
}

/// The one finding of a run that must fail, which must name the provider, the method and the resource.
#[track_caller]
fn caught(ran: Ran, kind: &str, method: &str, name: &str) -> (Ran, Value) {
    let ran = ran.exits(1);
    let finding = ran.only(kind);
    assert_eq!((&finding["process"], &finding["method"]), (&json!("reference"), &json!(method)), "{finding}");
    assert_has(&finding["urn"], &format!("::{name}"));
    assert_eq!((&finding["severity"], &ran.first()["verdict"]), (&json!("error"), &json!("fail")));
    (ran, finding)
}

#[test]
fn spin_names_the_call_and_what_last_completed_and_saves_the_request_without_its_secret() {
    let ran = run_in_turn("{fault: spin, resource: a-2}", "limits: {spin: 2s}");
    let (ran, finding) = caught(ran, "spin", "Create", "a-2");
    assert_has(&finding["message"], "last completed: Check of urn:pulumi:stress::scenario::reference:index:Thing::a-2");
    let files = finding["evidence"].as_array().unwrap().iter().map(|file| file.as_str().unwrap());
    let request = fs::read_to_string(
        ran.folder().join(files.into_iter().find(|file| file.ends_with("Create-request.json")).unwrap()),
    )
    .unwrap();
    assert!(request.contains("some-text") && !request.contains("open-sesame"), "{request}");
    assert_eq!(ran.first()["steps"][1]["changes"], json!({"delete": 2}));
    assert_eq!(ran.first()["left_behind"], json!([{"urn": finding["urn"], "id": null}]));
}

#[test]
fn a_spinner_is_found_while_another_provider_keeps_the_run_moving() {
    let ran = Bench::new().run(
        "
version: 1
providers:
  reference: {builtin: reference, config: {faults: [{fault: background-spin}]}}
  other: {builtin: reference, config: {latency: 100ms}}
resources:
  a: {type: reference:index:Thing}
  b: {type: other:index:Thing, count: 3000}
steps: [up]
limits: {spin: 2s}",
    );
    let finding = ran.exits(1).only("spin");
    assert_eq!((&finding["process"], &finding["method"]), (&json!("reference"), &Value::Null));
}

#[test]
fn a_busy_provider_that_keeps_completing_calls_is_no_spinner() {
    let scenario = scenario("{fault: busy, for: 50ms}", "limits: {spin: 3s}").replace("count: 3", "count: 80");
    Bench::new().run(&scenario).quiet();
}

#[test]
fn blocked_says_that_waiting_may_be_healthy() {
    let (_, finding) = caught(run("{fault: block, resource: a-1}", "limits: {stall: 3s}"), "blocked", "Create", "a-1");
    assert_has(&finding["message"], "raise `limits.stall`");
}

#[test]
fn a_quiet_wait_that_is_longer_than_the_spin_limit_is_healthy() {
    run("{fault: slow, for: 3s, resource: a-1}", "limits: {spin: 1500ms}").quiet();
}

#[test]
fn deadline_is_for_a_run_that_still_progresses() {
    let scenario = scenario("{fault: slow, for: 100ms}", "limits: {deadline: 2s}").replace("count: 3", "count: 1000");
    let bench = Bench::new();
    let ran = bench.run(&scenario).exits(1);
    assert_has(&ran.only("deadline")["message"], "in the step `up`");
    let left = ran.first()["left_behind"].as_array().cloned().unwrap_or_default();
    assert!(left.iter().all(|left| left["id"].is_null()), "{left:?}");
}

#[test]
fn a_crash_is_one_finding_with_the_last_output() {
    let (_, finding) = caught(
        run_in_turn("{fault: crash, resource: a-1, message: out of cheese, code: 7}", ""),
        "crash",
        "Create",
        "a-1",
    );
    assert_has(&finding["message"], "exited with code 7 during Create");
    assert_has(&finding["message"], "out of cheese");
    let (_, finding) =
        caught(run("{fault: crash, method: Delete, resource: a-1, signal: SIGKILL}", ""), "crash", "Delete", "a-1");
    assert_has(&finding["message"], "died of SIGKILL");
}

#[test]
fn a_crash_with_several_calls_in_flight_is_blamed_on_one_only_if_its_stack_tells() {
    let stack = "panic: no\n\ngoroutine 1 [running]:\nexample.com/rpc._ResourceProvider_Create_Handler()\n\trpc.go:1\n";
    for (last_words, told) in [(stack, "during Create\n"), ("no", "during Invoke or Create\n")] {
        // The Invoke is sent first, and is never answered.
        let faults = json!([{"fault": "block", "method": "Invoke"}, {"fault": "crash", "message": last_words}]);
        let ran = Bench::new().run(&format!(
            "version: 1
providers: {{reference: {{builtin: reference, config: {{faults: {faults}}}}}}}
variables: {{said: {{fn::invoke: {{function: 'reference:index:echo'}}}}}}
resources: {{a: {{type: 'reference:index:Thing'}}}}
steps: [up]"
        ));
        assert_has(&ran.exits(1).only("crash")["message"], told);
    }
}

#[test]
fn an_error_has_the_providers_words_with_secrets_masked() {
    let ran = run("{fault: error, resource: a-0, message: 'quota for open-sesame is used up'}", "");
    let (ran, finding) = caught(ran, "error", "Create", "a-0");
    assert_has(&finding["message"], "quota for [secret] is used up");
    for file in [ran.out.join("result.json"), ran.folder().join("events.jsonl")] {
        assert!(!fs::read_to_string(file).unwrap().contains("open-sesame"));
    }
}

#[test]
fn a_check_failure_names_the_property() {
    let ran = Bench::new().run(&scenario("", "").replace("value:", "replicas:"));
    assert_eq!(caught(ran, "error", "Check", "a-0").1["path"], "replicas");
}

#[test]
fn answers_that_the_engine_rejects_break_the_contract() {
    caught(run("{fault: no-id}", ""), "contract", "Create", "a-0");
    assert_eq!(caught(run("{fault: unknown-output}", ""), "contract", "Create", "a-0").1["path"], "uid");
}

#[test]
fn keep_alive_is_a_provider_that_outstays_sigint() {
    let ran = run("{fault: keep-alive}", "limits: {exit: 1s}");
    assert_eq!(ran.exits(1).only("keep-alive")["process"], "reference");
}

#[test]
fn an_orphan_is_found_even_in_a_session_of_its_own() {
    let ran = run("{fault: orphan, session: true, resource: a-0}", "limits: {exit: 3s}");
    assert_has(&ran.exits(1).only("orphan")["message"], "sleep");
}

#[test]
fn a_message_over_a_limit_names_the_property() {
    let (_, finding) = caught(
        run("{fault: large-answer, bytes: 2MiB, resource: a-1}", "limits: {message_bytes: 1MiB}"),
        "message-size",
        "Create",
        "a-1",
    );
    assert_eq!(finding["path"], "padding");
    let (_, finding) = caught(run("", "limits: {depth: 2}"), "depth", "Check", "a-0");
    assert_eq!(finding["path"], "value.inner");
}

#[test]
fn a_healthy_provider_is_quiet_right_up_to_its_limits() {
    run("", "limits: {depth: 3, message_bytes: 2KiB}").quiet();
}

#[test]
fn an_expected_finding_passes_but_its_absence_or_another_text_fails() {
    let fault = "{fault: error, message: out of cheese}";
    let ran = run(fault, "expect: [{kind: error, text: cheese}]");
    assert_eq!(ran.exits(0).only("error")["expected"], true);
    let ran = run(fault, "expect: [{kind: error, text: wine}]");
    assert_eq!(ran.exits(1).only("error")["expected"], false);
    assert_has(&run("", "expect: [spin]").exits(1).stdout, "expected, but not found: spin");
}
