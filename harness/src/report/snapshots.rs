//! The summary of each kind of finding, from invented histories. `UPDATE_EXPECT=1` rewrites the files in `snapshots`.

use std::{collections::BTreeSet, time::Duration};

use checks::{invented::*, scaling::Overall};
use model::{
    Growth, Kind, Method, Observation,
    result::{Change, Outcome, RunResult, Series, Sweep, Unit},
    timeline::{self, *},
};
use serde_json::{Value, from_value, json};
use stacks::{Dump, Frame, Group, Language, Stack};

use super::summary;

/// A run in which the provider `aws` has checked the bucket `logs`.
fn start() -> (Invented, ProcessId) {
    let mut run = Invented::new();
    (run.history.info.scenario, run.history.info.seed) = ("site".into(), 1);
    let aws = run.provider("aws");
    let check = run.start_call(aws, Direction::To, Method::Check, "logs", Size { bytes: 85, depth: 2, shape: None });
    run.respond(check);
    (run, aws)
}

fn with_stack(run: &mut Invented, process: ProcessId, state: &str, function: &str) {
    let frame = |function: &str, line| Frame::go(&format!("example.com/aws/s3.{function}"), "s3/bucket.go", line);
    let stack = Stack(vec![frame(function, 88), frame("createBucket", 41)]);
    let dump = Dump::new(Language::Go, [Group::goroutine(1, state, stack, None)]);
    let reading = json!({"process": process, "pid": 7, "language": "go", "dump": dump, "was_signalled": false,
        "is_of_running": state == "running", "file": "evidence/stacks.txt"});
    run.record(EventKind::Stacks(from_value(reading).unwrap()));
}

/// The provider is stopped in Create.
fn stuck(run: &mut Invented, aws: ProcessId, usage: Usage, state: &str, function: &str) {
    run.call(aws, Method::Create, "logs");
    with_stack(run.halt(&[(aws, usage)]), aws, state, function);
}

fn with_probe(run: &mut Invented, what: &str, process: ProcessId, report: Value) {
    run.record(EventKind::Program(from_value(json!({"what": what, "process": process, "report": report})).unwrap()));
}

/// A resource that a program has declared, and that waits for another.
fn unregistered(name: &str, line: u32, index: usize) -> Value {
    json!({"resource": {"name": name, "type": "aws:s3:Bucket"}, "waits": [{"on": {"kind": "resource", "index": index}}],
        "stack": [{"author": "user", "function": "<module>", "file": "index.js", "line": line}]})
}

fn break_rule(run: &mut Invented, process: ProcessId, method: Method, path: Option<&str>, violation: Violation) {
    let (method, urn, path) = (Some(method), urn_of("logs"), path.map(Into::into));
    run.record(EventKind::RuleBroken(Box::new(RuleBreak { process, method, urn, path, violation })));
}

fn send(run: &mut Invented, aws: ProcessId, bytes: u64, depth: u32) {
    let shape = Shape { heaviest_path: "policy".into(), deepest_path: "rules[0].filter".into(), parts: Vec::new() };
    let size = Size { bytes, depth, shape: Some(Box::new(shape)) };
    let call = run.start_call(aws, Direction::To, Method::Create, "logs", size);
    run.respond(call);
}

fn leak_under_load(run: &mut Invented, process: ProcessId) {
    let point = |calls| Point { calls, cpu_us: calls * 100, rss_bytes: 100 * MIB + calls * 20_000, ..Point::default() };
    let points = (0..=10_000).step_by(200).map(point).collect();
    let series = vec![timeline::Series { process, points, before_refusal: Vec::new() }];
    let mut timings = Timings { calls: 10_000, ..Timings::default() };
    timings.latency.record(200);
    let methods = [(Method::Check, timings)].into();
    let stage = StageRecord { concurrency: [8.0; 2], wall_us: 10 * SECOND, methods, series, ..StageRecord::default() };
    run.record(EventKind::Load(LoadEvent::Started { on_the_clock: false }));
    run.record(EventKind::Load(LoadEvent::Stage(Box::new(stage))));
}

/// A run whose only finding is of this kind. None for a kind that it does not know.
fn showing(kind: Kind) -> Option<RunResult> {
    let (mut run, aws) = start();
    let limits = &mut run.history.info.limits;
    match kind {
        Kind::Spin => stuck(&mut run, aws, BUSY, "running", "mergeTags"),
        Kind::Blocked => stuck(&mut run, aws, IDLE, "chan receive", "waitUntilReady"),
        Kind::Memory => {
            limits.memory_bytes = Some(300 * MIB);
            stuck(&mut run, aws, Usage { bytes_per_second: 100 * MIB, ..IDLE }, "running", "listObjects");
        }
        Kind::Deadline => {
            limits.deadline = Duration::from_secs(20);
            run.call(aws, Method::Create, "logs");
            run.halt(&[(aws, IDLE)]);
        }
        Kind::KeepAlive => _ = run.record(EventKind::ProcessFinished { process: aws }).halt(&[(aws, IDLE)]),
        Kind::Crash => {
            let call = run.call(aws, Method::Create, "logs");
            run.evidence(aws, "panic: assignment to entry in nil map", |it| {
                it.site = Some("example.com/aws@v1.2.0/s3/bucket.go:88".into())
            });
            run.exit(aws, 2).fail(call, Cause::Lost, "reset");
        }
        Kind::Error => _ = run.refuse(aws, Method::Create, "logs", "the bucket's name is taken"),
        Kind::PromiseLeak => {
            let program = run.program();
            let resources = [unregistered("east", 6, 1), unregistered("west", 7, 0)];
            with_probe(&mut run, "ending", program, json!({"has_leaked": true, "resources": resources}));
            run.exit(program, 1);
        }
        Kind::Orphan => _ = run.record(EventKind::Orphan { process: aws, pid: 4242, command: "helm serve".into() }),
        Kind::Growth => leak_under_load(&mut run, aws),
        Kind::MessageSize => {
            limits.message_bytes = 4 * MIB;
            send(&mut run, aws, 5 * MIB, 2);
        }
        Kind::Depth => {
            limits.depth = Some(33);
            send(&mut run, aws, 900, 38);
        }
        Kind::Contract => break_rule(&mut run, aws, Method::Create, None, Violation::MissingId),
        Kind::PerpetualDiff => {
            let change = Violation::UnaskedChange { occasion: Occasion::Repeat, replaces: false, changed: Vec::new() };
            break_rule(&mut run, aws, Method::Diff, Some("tags"), change);
        }
        Kind::SecretLeak => {
            let leak = Violation::SecretInResponse { input: "password".into() };
            break_rule(&mut run, aws, Method::Create, Some("url"), leak);
        }
        Kind::CancelIgnored => {
            run.record(EventKind::Engine(EngineEvent::CancelUnanswered { process: aws, waited_us: 5 * SECOND }));
        }
        Kind::Budget => {
            run.history.info.budget.cpu = Some(Duration::from_secs(1));
            run.wait(2, &[(aws, BUSY)]);
        }
        Kind::Serial => {
            for call in Vec::from_iter((0..8).map(|name| run.call(aws, Method::Create, &format!("logs-{name}")))) {
                run.wait(1, &[(aws, IDLE)]).respond(call);
            }
        }
        Kind::Scaling => {
            let (growth, at_most) = (Growth::Quadratic, None);
            let series: Series = from_value(json!({"process": "aws", "growth": growth, "evidence": "it fits best",
                "points": [], "functions": ["s3.mergeTags at s3/bucket.go:88: from 2 ms to 4 s"]}))
            .unwrap();
            let sweep = Sweep { variable: "tags".into(), series: vec![series], stopped_at: None };
            let run = run.end_step(false).judge();
            return Some(checks::scaling::judge(run, &sweep, Overall { growth, at_most }, Growth::Linear, &[]));
        }
        Kind::Regression => {
            let (metric, process, outcome) = ("CPU".into(), Some("aws".into()), Outcome::Regression);
            let interval = Some((1.21, 1.29));
            let change =
                Change { metric, process, method: None, unit: Unit::Seconds, base: 4.0, new: 5.0, interval, outcome };
            return Some(checks::regression::judge(run.end_step(false).judge(), &[change], &[]));
        }
        _ => return None,
    }
    let has_failed = run.findings().iter().any(checks::stops_a_step);
    Some(run.end_step(has_failed).judge())
}

#[track_caller]
fn assert_snapshot(name: &str, run: &RunResult) {
    let text = summary::render(run, "out".as_ref());
    expect_test::expect_file![format!("snapshots/{name}.txt")].assert_eq(&console::strip_ansi_codes(&text));
}

#[test]
fn the_summary_of_each_kind_of_finding() {
    let schema = schemars::schema_for!(Kind);
    let kinds: BTreeSet<Kind> = from_value(schema.get("enum").unwrap().clone()).unwrap();
    for kind in kinds {
        let run = showing(kind).unwrap_or_else(|| panic!("{kind} has no snapshot"));
        assert_eq!(Vec::from_iter(run.findings.iter().map(|found| found.kind)), [kind]);
        assert_snapshot(&kind.to_string(), &run);
    }
}

#[test]
fn the_summary_of_each_other_verdict() {
    assert_snapshot("pass", &start().0.end_step(false).judge());
    assert_snapshot("not-reproduced", &start().0.expect(Kind::Spin, &["mergeTags"]).end_step(false).judge());
    let missing = EventKind::Inconclusive { reason: "the provider gcp is missing".into() };
    assert_snapshot("inconclusive", &start().0.record(missing).end_step(true).judge());

    let (mut run, aws) = start();
    stuck(run.expect(Kind::Spin, &[]), aws, BUSY, "running", "mergeTags");
    assert_snapshot("reproduced", &run.end_step(true).judge());
}

#[test]
fn the_summary_of_a_watched_command_has_no_seed() {
    let (mut run, aws) = start();
    (run.history.info.scenario, run.history.info.observed) = ("pulumi up".into(), Some(Observation::Watch));
    run.call(aws, Method::Create, "logs");
    let stuck = run.wait_until_stuck(&[(aws, BUSY)]);
    run.record(EventKind::Cli(CliEvent::Stalled { stuck, pids: vec![7], logs_starts: true, stacks: Vec::new() }));
    with_stack(&mut run, aws, "running", "mergeTags");
    run.record(EventKind::Note { text: format!("slowest calls\n  10 s: Create of {}", urn_of("logs")) });
    assert_snapshot("watch", &run.end_step(true).judge());
}
