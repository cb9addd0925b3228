//! The point of what a process printed last: a panic, a traceback, or just its last lines.

use super::{
    Process, Stream,
    frames::{self, Frame},
    goroutines::{Dump, Excerpt, Group},
    output::GO_DEATHS,
};
use crate::{
    text::{clipped, printable},
    timeline::{Evidence, What},
};

const LINES_SHOWN: usize = 6;
const FRAMES_SHOWN: usize = 3;
const LINE_CHARS: usize = 300;
const TRACEBACK: &str = "Traceback (most recent call last):";
pub const PYTHON_LIBRARIES: [&str; 2] = ["/lib/python", "<frozen "];

/// Records why a process died, as far as it said.
pub fn record(process: &Process) {
    let mut method = None;
    let explain = |errors: &str| {
        let Some((excerpt, culprit)) = go(errors) else { return latest_trace(errors) };
        method = culprit.method().map(str::to_owned);
        Some(excerpt)
    };
    if let Some(evidence) = evidence(process, explain) {
        process.0.recorder.record(What::Evidence(Evidence { method, ..evidence }));
    }
}

/// The last lines of a process that is still alive, so that any trace in them was not fatal.
pub fn last_output(process: &Process) -> Option<Evidence> {
    evidence(process, |_| None)
}

impl Process {
    /// One that Node's SDK has printed, and that the process outlived.
    pub fn uncaught_exception(&self) -> Option<Evidence> {
        const REPORT: &str = "error: [runtime] ";
        let was_told_to_stop = self.0.interrupted.load(std::sync::atomic::Ordering::Relaxed);
        (was_told_to_stop && self.0.output.lock().last_errors().contains(REPORT)).then_some(())?;
        evidence(self, |errors| latest_trace(errors.rsplit_once(REPORT)?.1))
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
        file: recorder.save_evidence(&format!("{}-output.txt", process.0.name), &whole),
    })
}

fn last_lines(text: &str) -> Vec<String> {
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(LINES_SHOWN);
    lines.map(str::to_owned).collect::<Vec<_>>().into_iter().rev().collect()
}

fn go(text: &str) -> Option<(Excerpt, Group)> {
    let starts = GO_DEATHS.iter().flat_map(|words| text.match_indices(words)).map(|(start, _)| start);
    let death = &text[starts.filter(|start| *start == 0 || text[..*start].ends_with('\n')).max()?..];
    let message = death.lines().take_while(|line| !line.is_empty() && !line.starts_with("goroutine "));
    let mut lines: Vec<_> = message.take(FRAMES_SHOWN).map(str::to_owned).collect();
    let culprit = Dump::first(death)?;
    lines.extend(culprit.telling_frames().into_iter().map(|frame| format!("  {frame}")));
    Some(((lines, culprit.site().map(|frame| frame.place.clone())), culprit))
}

/// Of the traces in other languages, the one that begins last.
fn latest_trace(text: &str) -> Option<Excerpt> {
    let lines: Vec<_> = text.lines().collect();
    (0..lines.len())
        .rev()
        .find_map(|at| rust(&lines[at..]).or_else(|| python(&lines[at..])).or_else(|| node(&lines, at)))
}

/// The exception and its place, if `text` begins with a Python traceback. Of a chain, the last.
pub fn python_exception(text: &str) -> Option<(String, Option<String>)> {
    let lines: Vec<_> = text.starts_with(TRACEBACK).then(|| text.lines().collect())?;
    let (shown, site) = (0..lines.len()).rev().find_map(|at| python(&lines[at..]))?;
    Some((shown.into_iter().next()?, site))
}

fn rust(lines: &[&str]) -> Option<Excerpt> {
    let (_, place) = lines[0].strip_prefix("thread '")?.split_once(" panicked at ")?;
    let is_message = |line: &&&str| !line.starts_with("note: ") && !line.starts_with("stack backtrace:");
    let shown = lines.iter().take_while(is_message).take(1 + FRAMES_SHOWN).map(|line| line.to_string());
    Some((shown.collect(), without_column(place.trim_end_matches(':'))))
}

fn python(lines: &[&str]) -> Option<Excerpt> {
    let rest = (lines[0] == TRACEBACK).then(|| &lines[1..])?;
    let depth = rest.iter().position(|line| !line.starts_with(' '))?;
    let frames = rest[..depth].iter().rev().filter_map(|line| frames::python(line));
    Some(trace(rest[depth], frames.collect(), &PYTHON_LIBRARIES))
}

/// Recognises the first frame of a stack, at `at`.
fn node(lines: &[&str], at: usize) -> Option<Excerpt> {
    let is_frame = |line: &str| line.starts_with("    at ");
    (is_frame(lines[at]) && at > 0 && !is_frame(lines[at - 1])).then_some(())?;
    // The message may have several lines, of which the first names the error.
    let message = lines[..at].iter().rev().take(LINES_SHOWN).find(|line| line.contains("Error"));
    let frames = lines[at..].iter().take_while(|line| is_frame(line)).filter_map(|line| frames::node(line));
    Some(trace(message.unwrap_or(&lines[at - 1]), frames.collect(), &["node:", "/node_modules/"]))
}

fn trace(message: &str, frames: Vec<Frame>, libraries: &[&str]) -> Excerpt {
    let (shown, site) = innermost(frames, libraries);
    ([message.to_owned()].into_iter().chain(shown.iter().map(|line| format!("  {line}"))).collect(), site)
}

/// The first few frames, without those in `libraries` if there are others.
pub fn innermost(mut frames: Vec<Frame>, libraries: &[&str]) -> Excerpt {
    let is_own = |frame: &Frame| !libraries.iter().any(|library| frame.file.contains(library));
    if frames.iter().any(is_own) {
        frames.retain(is_own);
    }
    let place = |frame: &Frame| format!("{}:{}", frame.file, frame.line);
    let shown = frames.iter().take(FRAMES_SHOWN).map(|frame| format!("{} at {}", frame.function, place(frame)));
    (shown.collect(), frames.first().map(place))
}

fn without_column(place: &str) -> Option<String> {
    let (line, column) = place.rsplit_once(':')?;
    column.parse::<u32>().ok().map(|_| line.to_owned())
}
