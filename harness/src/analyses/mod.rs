//! What is worked out from several runs, or from a log: how a cost grows, where a fault began, how little it takes, and
//! what changed since a baseline.

pub mod bisect;
pub mod compare;
pub mod fuzz;
pub mod import;
pub mod provider_schema;
pub mod shrink;
pub mod sweep;

use model::{Finding, Kind, Severity, result::RunResult};

/// How alike two headlines of an error must be to be the same error. Names and values in them may differ.
const SAME_WORDING: f64 = 0.75;

/// Whether `other` is the fault that `sought` is: of one kind, in one method, at one line.
fn is_same_fault(sought: &Finding, other: &Finding) -> bool {
    let wording = |finding: &Finding| {
        let headline = model::text::clipped(finding.message.lines().next().unwrap_or_default(), 300);
        headline
            .split(' ')
            .filter(|word| !word.contains("urn:pulumi:"))
            .collect::<String>()
            .replace(char::is_numeric, "")
    };
    // A spinner is sampled now at one line and now at another, so only these have a line or a wording to go by.
    let is_exact = matches!(sought.kind, Kind::Crash | Kind::Error | Kind::Contract);
    // The same file may be in another folder, once the program has been copied.
    let site = |finding: &Finding| finding.site.as_ref().and_then(|site| site.rsplit('/').next()).map(str::to_owned);
    (sought.kind, &sought.process, &sought.method) == (other.kind, &other.process, &other.method)
        && (other.expected || !sought.expected)
        && (!is_exact
            || site(sought) == site(other)
                && strsim::normalized_levenshtein(&wording(sought), &wording(other)) >= SAME_WORDING)
}

/// The finding to go after: one that the scenario expects or, if it expects none, the first that fails the run.
fn main_finding(run: &RunResult) -> Option<&Finding> {
    let unexpected =
        || run.findings.iter().find(|finding| finding.severity == Severity::Error && run.missing.is_empty());
    run.findings.iter().find(|finding| finding.expected).or_else(unexpected)
}

/// In a search, some runs are meant to lack the finding.
fn forgive_missing(run: &mut RunResult) {
    run.missing.clear();
    checks::decide(run);
}
