//! What went wrong while the harness deleted what a failed step had made, unless that was the first fault again.

use model::{
    Finding, Kind,
    timeline::{Cause, Halt, History, Tally},
};

use crate::{calls, halt, identity, processes};

pub fn findings(history: &History, found: &[Finding]) -> Vec<Finding> {
    let has_failed = history.steps.last().is_some_and(|step| step.failed);
    let Some(started) = history.cleanup_started.filter(|_| has_failed && !history.interrupted) else {
        return Vec::new();
    };
    let refusals = history.failed().iter().filter(|failed| {
        history.is_for_cleanup(failed.first.start.process)
            && failed.first.end.error.as_ref().is_some_and(|error| error.cause != Cause::Lost)
    });
    let errors =
        refusals.filter_map(|failed| calls::failure(history, failed)).filter(|new| !is_known_error(new, found));

    let hang = history.halts.iter().find(|halt| halt.at > started);
    let is_judged = |halt: &&Halt| halt.stuck.process.is_some_and(|process| history.is_for_cleanup(process));
    let launched = history.processes.keys().filter(|process| history.is_for_cleanup(**process));
    let crashes = launched.filter_map(|process| processes::crash(history, *process, hang.map(|halt| halt.at)));
    let endings = crashes.chain(hang.filter(is_judged).map(|halt| halt::explain(history, halt)));
    // A provider that has hung or died once is likely to do so again, in whichever call comes next.
    let endings = endings.filter(|new| !found.iter().any(|old| is_ending(old) && old.process == new.process));

    let explained = errors.chain(endings).map(|mut finding| {
        finding.add_line("This happened while the harness was deleting what the failed run had made.");
        finding
    });
    explained.collect()
}

fn is_ending(finding: &Finding) -> bool {
    use Kind::*;
    matches!(finding.kind, Spin | Blocked | KeepAlive | Memory | Deadline | Crash) && crate::stops_a_step(finding)
}

/// In any method: a provider without credentials fails Delete as it failed Create.
fn is_known_error(new: &Finding, found: &[Finding]) -> bool {
    found.iter().filter(|old| old.process == new.process && crate::stops_a_step(old)).any(|old| {
        let mut tally = Tally::default();
        tally.add((), identity::cause(old), old.urn.as_deref(), || ());
        tally.add((), identity::cause(new), new.urn.as_deref(), || ()).count > 1
    })
}

#[cfg(test)]
mod tests {
    use model::{Method, Verdict};

    use super::*;
    use crate::invented::*;

    /// The run expects Create to be denied, and is cleaning up with a new launch of the provider.
    fn cleaning_up() -> (Invented, model::timeline::ProcessId) {
        let mut run = Invented::new();
        let aws = run.expect(Kind::Error, &["denied"]).provider("aws");
        let again = run.refuse(aws, Method::Create, "a", "denied").clean_up().provider("aws");
        (run, again)
    }

    #[test]
    fn a_delete_that_fails_for_a_new_reason_fails_the_run() {
        for (error, verdict) in [("denied", Verdict::Pass), ("bucket not empty", Verdict::Fail)] {
            let (mut run, aws) = cleaning_up();
            let result = run.refuse(aws, Method::Delete, "b", error).end_step(true).judge();
            assert_eq!((result.verdict, result.findings.len() > 1), (verdict, verdict == Verdict::Fail));
        }
    }

    #[test]
    fn a_hang_or_a_crash_after_an_error_is_a_second_finding() {
        let (mut run, aws) = cleaning_up();
        run.call(aws, Method::Delete, "b");
        assert_eq!(run.halt(&[(aws, BUSY)]).end_step(true).kinds(), [Kind::Error, Kind::Spin]);
        let (mut run, aws) = cleaning_up();
        assert_eq!(run.exit(aws, 2).end_step(true).kinds(), [Kind::Error, Kind::Crash]);
    }

    #[test]
    fn a_provider_that_hangs_again_is_one_finding() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        let again = run.halt(&[(aws, BUSY)]).clean_up().provider("aws");
        assert_eq!(run.halt(&[(again, BUSY)]).end_step(true).kinds(), [Kind::Spin]);
    }
}
