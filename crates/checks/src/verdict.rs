//! The verdict on a run.

use model::{Expectation, Finding, Severity, Verdict, result::RunResult, timeline::History, units};

use crate::{call_name, engine, findings, fuzz, load, program, wording};

/// A run's result: its figures, its findings and its verdict.
pub fn judge(history: &History) -> RunResult {
    let mut result = RunResult::unjudged(history);
    (result.findings, result.loads) = (findings(history), load::results(history));
    result.notes.extend(notes(history));
    result.reason = why_inconclusive(history);
    crate::stand_ins::amend(&mut result, history);
    for (type_token, (status, reason)) in crate::types::statuses(history) {
        result.type_reasons.extend(reason.map(|reason| (type_token.clone(), reason)));
        result.types.insert(type_token, status);
    }
    let is_missing = |expectation: &&Expectation| {
        result.reason.is_none() && !result.findings.iter().any(|finding| wording::meets(finding, expectation))
    };
    result.missing = history.info.expect.iter().filter(is_missing).cloned().collect();
    decided(result)
}

fn notes(history: &History) -> Vec<String> {
    let mut notes = fuzz::notes(history);
    notes.extend(program::notes(history));
    notes.extend(engine::notes(history));
    notes.extend(crate::inspection::notes(history));
    notes.extend(crate::profile::notes(history));
    notes.extend(crate::operations::notes(history));
    if !history.pauses.is_empty() {
        let span = units::time(history.pauses.iter().map(|(_, span)| span).sum());
        notes.push(format!("the harness was stopped, or the machine asleep, for {span}; that counts against no limit"));
    }
    if history.notes_dropped > 0 {
        notes.push(format!("{} could not be kept", units::counted(history.notes_dropped, "more note")));
    }
    notes
}

fn why_inconclusive(history: &History) -> Option<String> {
    let oldest = history.open.values().next().map(|(_, call)| format!(", during {}", call_name(call)));
    let cut_short = || format!("the harness was killed before the run ended{}", oldest.unwrap_or_default());
    let reason = history.inconclusive.clone().or_else(|| fuzz::why_inconclusive(history));
    let reason = reason.or_else(|| crate::inspection::why_inconclusive(history));
    let reason = reason.or(history.interrupted.then(|| "the run was interrupted".into()));
    reason.or_else(|| engine::inconclusive(history)).or((!history.ended).then(cut_short))
}

/// The run with the verdict that its findings, its missing findings and its `reason` lead to.
pub fn decided(mut run: RunResult) -> RunResult {
    crate::waivers::waive(&mut run.findings, &run.waivers);
    let is_unexpected = |finding: &Finding| finding.severity == Severity::Error && !finding.expected;
    run.verdict = match (&run.reason, run.findings.iter().any(is_unexpected) || !run.missing.is_empty()) {
        (_, true) => Verdict::Fail,
        (Some(_), false) => Verdict::Inconclusive,
        (None, false) => Verdict::Pass,
    };
    run
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use model::{Kind, Method, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    #[test]
    fn a_missing_finding_fails_a_run_that_ended_and_not_one_that_was_cut_short() {
        let mut run = Invented::new();
        let aws = run.expect(Kind::Spin, &[]).provider("aws");
        run.call(aws, Method::Create, "a");
        let cut_short = judge(&run.history);
        assert_eq!((cut_short.verdict, cut_short.missing.len()), (Verdict::Inconclusive, 0));
        assert!(cut_short.reason.unwrap().contains("during Create"));
        assert_eq!(run.end_step(false).judge().verdict, Verdict::Fail);
    }

    #[test]
    fn a_pause_and_notes_that_found_no_room_are_noted() {
        let mut run = Invented::new();
        (0..203).for_each(|number| _ = run.record(EventKind::Note { text: number.to_string() }));
        let result = run.record(EventKind::Paused { span: 12 * SECOND }).end_step(false).judge();
        assert!(result.notes[200].contains("stopped, or the machine asleep, for 12 s"));
        assert_eq!((&*result.notes[201], result.verdict), ("3 more notes could not be kept", Verdict::Pass));
    }
}
