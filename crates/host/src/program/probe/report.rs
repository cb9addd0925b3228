//! Reads a probe's files: masks them, parses their stacks, and saves the whole of them as evidence.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Write,
};

use model::{
    Kind,
    text::printable,
    timeline::{EventKind, ProbeReport, ProcessId, ProgramEvent, Thread},
};
use recorder::Recorder;
use serde_json::{Value, json};
use stacks::{Sources, Stack, parse, tally};

use super::folder::Folder;
use crate::program::{fingerprint, go};

/// Under these keys a probe writes a stack as text, or a list of such.
const STACK_KEYS: [&str; 5] = ["stack", "declared", "died_at", "ready_tasks", "ready_outputs"];

#[derive(Clone)]
pub struct Reader {
    pub process: ProcessId,
    pub recorder: Recorder,
    pub sources: Sources,
}

impl Reader {
    pub fn record(&self, event: ProgramEvent) {
        self.recorder.record(EventKind::Program(event));
    }

    pub fn record_facts(&self, folder: &Folder) {
        if let Ok(facts) = serde_json::from_str::<BTreeMap<String, String>>(&folder.text("facts.json")) {
            folder.take("facts.json");
            self.recorder.record(fingerprint(self.process, facts));
        }
    }

    /// The response to a question. None if there is neither a snapshot nor a sample.
    pub fn snapshot(&self, folder: &Folder, kind: Kind, was_signalled: bool) -> Option<ProbeReport> {
        let samples = samples(&folder.text("samples.txt"), &self.sources);
        let mut whole = String::new();
        let report = self.read(folder, "snapshot.json", &mut whole);
        let has_snapshot = report.is_some();
        _ = (folder.take("snapshot.json"), folder.take("samples.txt"));

        // The signal that takes a sample may also end the call that held Python up. The snapshot is then of what came next.
        let held_up = samples
            .last()
            .filter(|stack| kind != Kind::Spin && (report.is_none() || was_signalled && stack.caller().is_some()));
        let mut report = match held_up {
            Some(stack) => {
                whole = stack.to_string();
                let thread = Thread { stack: abridged(stack), is_synchronous: true, ..Thread::default() };
                ProbeReport { threads: vec![thread], ..ProbeReport::default() }
            }
            None => report.or_else(|| (!samples.is_empty()).then(ProbeReport::default))?,
        };
        if !has_snapshot {
            report.raised = self.read(folder, "raised.json", &mut whole).unwrap_or_default().raised;
        }
        folder.take("raised.json");
        if kind == Kind::Spin {
            for (stack, count) in tally(&samples) {
                _ = writeln!(whole, "{count} of {} samples:\n{stack}", samples.len());
            }
            report.samples = tally(samples.iter().map(abridged));
        }
        report.file = self.save(&whole);
        Some(report)
    }

    pub fn ending(&self, folder: &Folder) -> ProbeReport {
        let mut whole = String::new();
        let mut report = self.read(folder, "exit.json", &mut whole).unwrap_or_default();
        let crash = self.sources.stack(&folder.text("crash.txt"));
        if !crash.0.is_empty() {
            whole += &crash.to_string();
            report.died_at = abridged(&crash);
        }
        report.file = self.save(&whole);
        report
    }

    pub fn save(&self, text: &str) -> Option<String> {
        (!text.is_empty()).then(|| self.recorder.save_evidence("program-probe.txt", &printable(text))).flatten()
    }

    /// Also adds the report, with whole stacks, to `whole`.
    fn read(&self, folder: &Folder, name: &str, whole: &mut String) -> Option<ProbeReport> {
        // Masking comes before anything that could cut a secret in two.
        let mut tree: Value = serde_json::from_str(&folder.text(name)).ok()?;
        self.recorder.mask_tree(&mut tree);
        let mut parser = Parser { sources: &self.sources, known: HashMap::new(), text: whole };
        parser.convert("", &mut tree, 0);
        let mut report: ProbeReport = serde_json::from_value(tree).ok()?;
        for exception in report.raised.iter_mut().chain(&mut report.failure) {
            exception.summary = super::logged::with_short_paths(&exception.summary, &self.sources);
        }
        Some(report)
    }
}

/// Turns the stacks of a report into frames, and writes the report out as an outline.
struct Parser<'a> {
    sources: &'a Sources,
    /// Thousands of resources may come from one line.
    known: HashMap<String, (String, Value)>,
    text: &'a mut String,
}

impl Parser<'_> {
    fn convert(&mut self, key: &str, value: &mut Value, depth: usize) {
        let indent = "  ".repeat(depth.saturating_sub(1));
        match value {
            Value::String(text) if STACK_KEYS.contains(&key) => {
                let (whole, frames) = self.known.entry(std::mem::take(text)).or_insert_with_key(|text| {
                    let stack = go::stack(text, self.sources).unwrap_or_else(|| self.sources.stack(text));
                    (stack.to_string(), json!(abridged(&stack)))
                });
                if !whole.is_empty() {
                    _ = writeln!(self.text, "{indent}{key}:");
                    whole.lines().for_each(|line| _ = writeln!(self.text, "{indent}  {}", line.trim_start()));
                }
                *value = frames.clone();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.convert(key, item, depth)),
            Value::Object(members) => {
                if depth > 0 {
                    _ = writeln!(self.text, "{indent}{key}:");
                }
                members.iter_mut().for_each(|(key, member)| self.convert(key, member, depth + 1));
            }
            Value::Null => {}
            plain => _ = writeln!(self.text, "{indent}{key}: {}", model::text::plain(plain)),
        }
    }
}

/// The innermost frame of each file.
pub fn abridged(stack: &Stack) -> Stack {
    let mut seen = HashSet::new();
    Stack(stack.0.iter().filter(|frame| seen.insert(&frame.file)).cloned().collect())
}

/// The stacks in a probe's `samples.txt`. The probe's own thread is left out, and so are those that wait.
fn samples(text: &str, sources: &Sources) -> Vec<Stack> {
    let lists_all_threads = text.contains("Current thread 0x");
    let is_the_probes = |sample: &&str| {
        sample
            .lines()
            .filter_map(parse::python::frame)
            .next_back()
            .is_some_and(|it| it.file.ends_with("/stress_probe.py"))
    };
    let samples = text.split(parse::python::BEFORE_STACK).filter(|sample| !is_the_probes(sample));
    let stacks = samples.map(|sample| sources.stack(sample));
    stacks
        .filter(|stack| stack.0.first().is_some_and(|top| !(lists_all_threads && parse::python::is_idle(top))))
        .collect()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn sources() -> Sources {
        Sources { program: "/app".into(), launcher: Some("/scratch/probe-1".into()) }
    }

    #[test]
    fn waiting_threads_are_left_out_of_a_dump_of_all_threads() {
        let dump = r#"Thread 0x1 (most recent call first):
  File "/app/__main__.py", line 4 in churn
  File "/usr/lib/python3.9/threading.py", line 9 in run

Current thread 0x2 (most recent call first):
  File "/usr/lib/python3.9/selectors.py", line 7 in select
"#;
        let tops: Vec<_> = samples(&dump.repeat(3), &sources()).iter().map(|stack| stack.0[0].to_string()).collect();
        assert_eq!(tops, ["__main__.py:4 in churn"; 3]);
    }

    #[test]
    fn the_event_has_a_frame_for_each_file_and_the_evidence_has_all() {
        let stack = "    at inner (/app/a.js:1:1)\n    at outer (/app/a.js:2:1)\n    at main (/app/b.js:3:1)";
        let mut tree = json!({"raised": [{"summary": "Error: no", "stack": stack}]});
        let mut text = String::new();
        Parser { sources: &sources(), known: HashMap::new(), text: &mut text }.convert("", &mut tree, 0);
        let report: ProbeReport = serde_json::from_value(tree).unwrap();
        assert_eq!(Vec::from_iter(report.raised[0].stack.0.iter().map(|frame| frame.line)), [1, 3]);
        assert!(text.starts_with("raised:\n") && text.contains("\n    a.js:2 in outer\n"), "{text}");
    }
}
