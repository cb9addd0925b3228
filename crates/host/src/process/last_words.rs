//! What matters in the last output of a process: a panic, a traceback, or just its last lines.

use model::{
    Method,
    text::{clipped, printable},
    timeline::{EventKind, Evidence},
};
use stacks::{Excerpt, traces};

use super::{Process, Stream};

const LINES_SHOWN: usize = 6;
const LINE_CHARS: usize = 300;

/// Records why a process died, as far as it said.
pub fn record(process: &Process) {
    let mut method = None;
    let explain = |errors: &str| {
        let Some((excerpt, culprit)) = traces::go(errors) else { return traces::latest(errors) };
        method = culprit.method().map(Method::named);
        Some(excerpt)
    };
    if let Some(evidence) = evidence(process, explain) {
        process.0.recorder.record(EventKind::Evidence(Evidence { method, ..evidence }));
    }
}

/// The last lines of a process that is still alive, so that any trace in them was not fatal.
pub fn last_output(process: &Process) -> Option<Evidence> {
    evidence(process, |_| None)
}

impl Process {
    /// Records the panic among the `errors` of its child `executable`, or else their last lines.
    pub fn record_last_words_of(&self, executable: &str, errors: &str) {
        let errors = printable(&self.0.recorder.mask(errors)).to_string();
        let (lines, site) = traces::go(&errors).map_or_else(|| (last_lines(&errors), None), |(excerpt, _)| excerpt);
        if !lines.is_empty() {
            self.0.recorder.record(EventKind::Evidence(Evidence {
                process: self.id(),
                title: format!("last output of {executable}"),
                lines: lines.iter().map(|line| clipped(line, LINE_CHARS)).collect(),
                site,
                method: None,
                request: None,
                file: self.0.recorder.save_evidence(&format!("{executable}-output.txt"), &errors),
            }));
        }
    }

    /// One that Node's SDK has printed, and that the process outlived.
    pub fn uncaught_exception(&self) -> Option<Evidence> {
        const REPORT: &str = "error: [runtime] ";
        let was_told_to_stop = self.0.interrupted.load(std::sync::atomic::Ordering::Relaxed);
        (was_told_to_stop && self.0.output.lock().last_errors().contains(REPORT)).then_some(())?;
        evidence(self, |errors| traces::latest(errors.rsplit_once(REPORT)?.1))
    }
}

fn evidence(process: &Process, explain: impl FnOnce(&str) -> Option<Excerpt>) -> Option<Evidence> {
    let recorder = &process.0.recorder;
    let output = process.0.output.lock();
    let texts = [output.tail(Stream::Out), output.last_errors()];
    drop(output);
    // Masking comes before anything that could cut a secret in two.
    let [out, errors] = texts.map(|text| recorder.mask(&text));
    let is_just_a_port = out.trim().parse::<u16>().is_ok();
    let telling = if errors.trim().is_empty() && !is_just_a_port { &out } else { &errors };
    let telling = printable(telling);
    let (lines, site) = explain(&telling).unwrap_or_else(|| (last_lines(&telling), None));
    if lines.is_empty() {
        return None;
    }
    let whole = format!("--- stdout ---\n{}\n--- stderr ---\n{}", printable(out.trim_end()), printable(&errors));
    Some(Evidence {
        process: process.id(),
        title: "last output".into(),
        lines: lines.iter().map(|line| clipped(line, LINE_CHARS)).collect(),
        site,
        method: None,
        request: None,
        file: recorder.save_evidence(&format!("{}-output.txt", process.0.name), &whole),
    })
}

fn last_lines(text: &str) -> Vec<String> {
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(LINES_SHOWN);
    lines.map(str::to_owned).collect::<Vec<_>>().into_iter().rev().collect()
}
