use serde_json::{Value, json};

use super::*;
use crate::invented::{Invented, only};

/// Frames such as "wait.py:5 poll", each a user's unless its file is in a folder.
fn stack(frames: &[&str]) -> Value {
    let frame = |text: &&str| {
        let (place, function) = text.split_once(' ').unwrap_or((text, "<module>"));
        let (file, line) = place.split_once(':').unwrap();
        let author = match file.split_once('/') {
            None => "user",
            Some(("pulumi", _)) => "sdk",
            Some(("lib", _)) => "library",
            Some(_) => "runtime",
        };
        json!({"author": author, "function": function, "file": file, "line": line.parse::<u32>().unwrap()})
    };
    frames.iter().map(frame).collect()
}

fn report(report: Value) -> ProbeReport {
    serde_json::from_value(report).unwrap()
}

#[test]
fn a_task_that_keeps_the_loop_turning_is_named_although_no_sample_has_it() {
    let sample = stack(&["asyncio/base_events.py:9 run_forever"]);
    let spin =
        spin::explain(&report(json!({"samples": [[sample, 3]], "ready_tasks": [stack(&["wait.py:5 poll"])]})), false);
    assert_eq!(spin.lines.last().unwrap().trim(), "wait.py:5 in poll");
    assert_eq!(spin.site.unwrap(), "wait.py:5");
}

#[test]
fn the_calling_files_are_named_even_when_one_function_takes_most_samples() {
    let spin =
        spin::explain(&report(json!({"samples": [[stack(&["items.py:2 allocate", "encode.py:8 size"]), 3]]})), false);
    assert_eq!(spin.lines[1], "  100% items.py:2 in allocate");
    assert!(spin.lines[2].contains("encode.py 100%"), "{:?}", spin.lines);
}

#[test]
fn a_failure_leads_with_its_message_and_the_users_line() {
    let failure = json!({"summary": "RangeError: too many", "stack": stack(&["lib/index.js:3 check", "index.js:8"])});
    assert_eq!(
        exceptions::failed(&serde_json::from_value(failure).unwrap()).lines,
        ["the program failed: RangeError: too many (index.js:8)", "raised at lib/index.js:3 in check"]
    );
}

#[test]
fn the_earliest_exception_comes_before_the_symptom_and_takes_the_blame() {
    let overflow =
        json!({"summary": "Overflow", "stack": stack(&["pulumi/output.js:1"]), "declared": stack(&["a.js:9"])});
    let later = json!({"summary": "Error: later", "stack": stack(&["b.js:2"])});
    let raised = report(json!({"raised": [overflow, later, later]})).raised;
    let symptom = Finding::new(Kind::Blocked, "program is blocked").with_site(Some("victim.js:1".into()));
    let finding = exceptions::lead(symptom, &raised);
    let expected = [
        "the program already raised Overflow at a.js:9",
        "while resolving the output declared at a.js:9",
        "raised at pulumi/output.js:1",
        "also raised:",
        "  Error: later at b.js:2",
        "program is blocked",
    ];
    assert_eq!((finding.message, finding.site.unwrap()), (expected.join("\n"), "a.js:9".into()));
}

#[test]
fn an_ending_that_an_older_log_stored_as_text_still_gives_its_finding() {
    for (title, kind) in [("exception", Kind::Error), ("leaked promises", Kind::PromiseLeak)] {
        let mut run = Invented::new();
        let program = run.program();
        let found =
            only(run.evidence(program, "as it was worded", |it| it.title = title.into()).exit(program, 1).findings());
        assert_eq!((found.kind, &*found.message), (kind, "as it was worded"));
    }
}
