//! Programs that failed.

use model::{
    Finding, Kind,
    text::{clipped, printable},
    timeline::{Evidence, FAILURE, History, LEAK, ProcessId, ProcessRecord},
};

use super::processes::ending;

const LINES_OF_AN_ERROR: usize = 8;
const LINE_CHARS: usize = 400;
/// What Go's SDK puts before a program's own error.
const GO_PREFIXES: [&str; 3] = ["an unhandled error occurred:", "program failed:", "1 error occurred:\n\t*"];

/// For a program that has exited by itself. As in Pulumi, a logged error fails it whatever its exit code.
pub fn findings(history: &History, process: ProcessId) -> Vec<Finding> {
    let process = &history.processes[&process];
    let Some((_, exit)) = &process.exit else { return Vec::new() };
    if exit.code == Some(0) && process.logged_errors.is_empty() {
        return Vec::new();
    }
    let titled = |title| process.evidence.iter().find(|evidence| evidence.title == title);
    let died = |kind| Finding::new(kind, format!("the program {}", ending(exit))).with_evidence(process);
    // A panic, which Go's runtime ends with this code.
    let has_panicked =
        exit.code == Some(2) && process.evidence.iter().flat_map(|e| e.lines.first()).any(|line| is_go_death(line));
    let finding = match (titled(LEAK), titled(FAILURE), process.logged_errors.first()) {
        _ if exit.signal.is_some() || has_panicked => died(Kind::Crash),
        (Some(leak), ..) => told_by(Kind::PromiseLeak, leak, process),
        (_, Some(failure), _) => told_by(Kind::Error, failure, process),
        (_, _, Some(logged)) => Finding::new(Kind::Error, from_log(logged)),
        _ => died(Kind::Error),
    };
    vec![finding.of(process)]
}

fn is_go_death(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

/// The probe's account is the whole message. The program's output would only say it again, so it stays in its file.
fn told_by(kind: Kind, account: &Evidence, process: &ProcessRecord) -> Finding {
    let evidence = process.evidence.iter().filter_map(|evidence| evidence.file.clone()).collect();
    Finding::new(kind, account.lines.join("\n")).with_site(account.site.clone()).with_files(evidence)
}

fn from_log(logged: &str) -> String {
    let logged = printable(logged);
    let own = GO_PREFIXES.iter().fold(logged.trim(), |text, prefix| text.trim_start_matches(prefix).trim_start());
    let lines: Vec<_> = own.lines().take(LINES_OF_AN_ERROR).map(|line| clipped(line, LINE_CHARS)).collect();
    format!("the program failed: {}", lines.join("\n"))
}
