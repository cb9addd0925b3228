//! The verdict on a run.

use model::{Expectation, Finding, Severity, Verdict, result::RunResult, timeline::History};

use crate::{call_name, engine, findings, load};

/// A run's result: its figures, its findings and its verdict.
pub fn judge(history: &History) -> RunResult {
    let mut result = RunResult::unjudged(history);
    (result.findings, result.loads) = (findings(history), load::results(history));
    result.notes.extend(crate::program::notes(history));
    result.reason = why_inconclusive(history);
    result.notes.extend(engine::notes(history));
    let is_missing = |expectation: &&Expectation| {
        result.reason.is_none() && !result.findings.iter().any(|finding| expectation.is_met_by(finding))
    };
    result.missing = history.info.expect.iter().filter(is_missing).cloned().collect();
    decide(&mut result);
    result
}

fn why_inconclusive(history: &History) -> Option<String> {
    let oldest = history.open.values().next().map(|(_, call)| format!(", during {}", call_name(call)));
    let cut_short = || format!("the harness was ended before the run was{}", oldest.unwrap_or_default());
    let reason = history.inconclusive.clone().or(history.interrupted.then(|| "the run was interrupted".into()));
    reason.or_else(|| engine::inconclusive(history)).or((!history.ended).then(cut_short))
}

/// Sets the verdict from the findings.
pub fn decide(run: &mut RunResult) {
    let is_unexpected = |finding: &Finding| finding.severity == Severity::Error && !finding.expected;
    run.verdict = match (&run.reason, run.findings.iter().any(is_unexpected) || !run.missing.is_empty()) {
        (_, true) => Verdict::Fail,
        (Some(_), false) => Verdict::Inconclusive,
        (None, false) => Verdict::Pass,
    };
}
