//! Programs that failed or are stuck, explained by what their probes saw.

mod cycle;
mod exceptions;
mod leak;
pub mod overstay;
mod spin;
#[cfg(test)]
mod tests;
mod waits;

use model::{
    Finding, Kind, Micros,
    text::{clipped, printable},
    timeline::{History, ProbeReport, ProcessId, ProcessRecord},
    units,
};
use stacks::Author;

use super::processes::ending;

const LINES_OF_AN_ERROR: usize = 8;
const LINE_CHARS: usize = 400;
/// What Go's SDK puts before a program's own error.
const GO_PREFIXES: [&str; 3] = ["an unhandled error occurred:", "program failed:", "1 error occurred:\n\t*"];

const PURE_PROTOBUF: &str = "The program uses the pure Python protobuf, whose time to encode a message doubles with each \
    level of nesting. Install a protobuf that has a native wheel for this platform, and leave \
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION unset.";

const HEAP_LIMIT: &str = "Node's --max-old-space-size sets the limit. Under `pulumi`, the SDK's debugger session may \
    let a program go past it, or crash it there with another message.";

/// Lines for a message, and the line of code to blame.
#[derive(Default)]
struct Explanation {
    lines: Vec<String>,
    site: Option<String>,
}

impl Explanation {
    /// The first site wins.
    fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::default(), |all, part| Self {
            lines: [all.lines, part.lines].concat(),
            site: all.site.or(part.site),
        })
    }

    fn titled(self, title: &str) -> Self {
        let indented = self.lines.iter().map(|line| format!("  {line}"));
        let lines = self.lines.first().map(|_| format!("{title}:")).into_iter().chain(indented).collect();
        Self { lines, ..self }
    }

    fn text(&self) -> String {
        Vec::from_iter(self.lines.iter().map(|line| clipped(&printable(line), LINE_CHARS))).join("\n")
    }

    fn into_finding(self, kind: Kind) -> Finding {
        Finding::new(kind, self.text()).with_site(self.site)
    }

    fn add_to(self, finding: &mut Finding) {
        if !self.lines.is_empty() {
            finding.add_line(self.text());
        }
        finding.site = finding.site.take().or(self.site);
    }
}

/// The first `most` of `lines`, and how many more there are.
fn listed(lines: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(most).collect();
    shown.extend(Some(lines.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")));
    shown
}

/// For a program that has exited by itself. As in Pulumi, a logged error fails it whatever its exit code.
pub fn findings(history: &History, process: ProcessId) -> Vec<Finding> {
    let process = &history.processes[&process];
    let Some((_, exit)) = &process.exit else { return Vec::new() };
    if exit.code == Some(0) && process.logged_errors.is_empty() {
        return Vec::new();
    }
    let nothing = ProbeReport::default();
    let report = process.program.ending.as_deref().unwrap_or(&nothing);
    let bare = |kind| Finding::new(kind, format!("the program {}", ending(exit)));
    // The program's output would only repeat these, so it stays in its file.
    let with_files =
        |finding: Finding| finding.with_files(process.evidence.iter().filter_map(|it| it.file.clone()).collect());
    // A panic, which Go's runtime ends with this code.
    let has_panicked =
        exit.code == Some(2) && process.evidence.iter().flat_map(|e| e.lines.first()).any(|line| is_go_death(line));

    let mut finding = if let Some(fatal) = &report.fatal_line {
        with_files(aborted(report, fatal).into_finding(Kind::Crash))
    } else if exit.signal.is_some() || has_panicked {
        let mut finding = bare(Kind::Crash);
        died_at(report).titled("stack").add_to(&mut finding);
        finding.with_evidence(process)
    } else if let Some((kind, worded)) = &process.program.worded_ending {
        with_files(Finding::new(*kind, worded.lines.join("\n")).with_site(worded.site.clone()))
    } else if report.has_leaked {
        let raised: Vec<_> = report.failure.iter().chain(&report.raised).cloned().collect();
        exceptions::lead(with_files(leak::explain(report).into_finding(Kind::PromiseLeak)), &raised)
    } else if let Some(failure) = &report.failure {
        with_files(
            Explanation::joined([exceptions::failed(failure), exceptions::others(&report.raised)])
                .into_finding(Kind::Error),
        )
    } else if let Some(logged) = process.logged_errors.first() {
        Finding::new(Kind::Error, format!("the program failed: {}", own_text(logged)))
    } else if report.raised.is_empty() {
        bare(Kind::Error).with_evidence(process)
    } else {
        exceptions::lead(with_files(bare(Kind::Error)), &report.raised)
    };
    finding.evidence.splice(..0, report.file.clone());
    vec![finding.of(process)]
}

/// Adds what the probe saw of a process that was found stuck at `at`. An exception that was raised before comes first.
pub fn explain_stuck(mut finding: Finding, process: &ProcessRecord, at: Micros) -> Finding {
    if let Some(failed) = process.program.step_failed.filter(|failed| *failed <= at) {
        finding
            .add_line(format!("its step failed {} earlier, and it should then have exited", units::time(at - failed)));
    }
    let Some((_, report)) = process.program.snapshots.iter().find(|(taken, _)| *taken >= at) else { return finding };
    let explanation = match finding.kind {
        Kind::Spin => spin::explain(report, has_pure_protobuf(process)),
        Kind::Memory => spin::running(report),
        Kind::KeepAlive => waits::holders(report).titled("kept alive by"),
        _ => waits::explain(report).titled("waiting"),
    };
    explanation.add_to(&mut finding);
    if let (Some(logged), []) = (process.logged_errors.first(), &report.raised[..]) {
        finding.add_line(format!("it had logged an error: {}", own_text(logged)));
    }
    finding.evidence.extend(report.file.clone());
    exceptions::lead(finding, &report.raised)
}

/// What the reader should know of the programs, which is no fault.
pub fn notes(history: &History) -> Option<String> {
    // Older logs have the note itself.
    let is_noted = history.is_from_first_release();
    (history.processes.values().any(has_pure_protobuf) && !is_noted).then(|| PURE_PROTOBUF.into())
}

fn has_pure_protobuf(process: &ProcessRecord) -> bool {
    process.facts.get("protobuf").is_some_and(|protobuf| protobuf.contains("pure"))
}

fn is_go_death(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

/// For a Node program that V8 has ended.
fn aborted(report: &ProbeReport, fatal: &str) -> Explanation {
    let at = report.died_at.aside();
    let lines = if fatal.contains("heap out of memory") {
        vec![format!("the program ran out of heap{at}"), fatal.into(), HEAP_LIMIT.into()]
    } else {
        vec![format!("the program was aborted by V8{at}"), fatal.into()]
    };
    Explanation { lines, site: report.died_at.site() }
}

/// The innermost frame, and the user's.
fn died_at(report: &ProbeReport) -> Explanation {
    let stack = &report.died_at;
    let mut frames: Vec<_> = stack.0.first().into_iter().chain(stack.nearest(Author::User)).collect();
    frames.dedup();
    Explanation { lines: frames.iter().map(ToString::to_string).collect(), site: stack.site() }
}

fn own_text(logged: &str) -> String {
    let logged = printable(logged);
    let own = GO_PREFIXES.iter().fold(logged.trim(), |text, prefix| text.trim_start_matches(prefix).trim_start());
    Vec::from_iter(own.lines().take(LINES_OF_AN_ERROR).map(|line| clipped(line, LINE_CHARS))).join("\n")
}
