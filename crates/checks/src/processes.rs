//! Processes that died, failed or left descendants.

use std::{cmp::Reverse, collections::BTreeSet};

use indexmap::IndexSet;
use model::{
    Finding, Kind, Micros, Role,
    timeline::{Cause, History, ProcessExit, ProcessId, ProcessRecord},
    units,
};

use super::{
    call_name,
    culprit::{self, Ended},
    program, stops_a_step,
};

/// "exited with code 2", "died of SIGSEGV".
pub fn ending(exit: &ProcessExit) -> String {
    match (&exit.signal, exit.code) {
        (Some(signal), _) => format!("died of {signal}"),
        (None, Some(code)) => format!("exited with code {code}"),
        (None, None) => "exited".into(),
    }
}

pub fn crashes(history: &History) -> Vec<Finding> {
    history.processes.keys().filter_map(|id| crash(history, *id, history.judged_until)).collect()
}

/// None unless the process has crashed, and no later than `until`.
pub fn crash(history: &History, id: ProcessId, until: Option<Micros>) -> Option<Finding> {
    let process = history.processes.get(&id).filter(|process| process.has_crashed())?;
    let (at, exit) = process.exit.as_ref().filter(|(at, _)| until.is_none_or(|end| *at <= end))?;
    let lost = history.failed().iter().map(|failed| &failed.first).filter(|call| {
        call.start.process == id && call.end.error.as_ref().is_some_and(|error| error.cause == Cause::Lost)
    });
    let mut lost: Vec<_> = lost.filter(|call| call.started <= *at).collect();
    // Unless its stack tells, whatever killed it was most likely sent before the rest.
    let died_in = process.evidence.iter().find_map(|evidence| evidence.method);
    let fit = culprit::fit(process);
    lost.sort_by_cached_key(|call| {
        (Reverse(fit(Ended { method: call.start.method, urn: call.start.urn.as_deref() })), call.start.call)
    });
    let methods: IndexSet<_> = lost.iter().map(|call| call.start.method.name()).collect();
    let place = match (lost.first(), process.ready) {
        (Some(call), _) if died_in == Some(call.start.method) => format!("during {}", call.start.method),
        (Some(_), _) => format!("during {}", Vec::from_iter(methods).join(" or ")),
        (None, None) => "before it was ready for calls".into(),
        (None, Some(_)) => "with no call in flight".into(),
    };
    let mut finding = Finding::new(Kind::Crash, format!("{} {} {place}", process.name, ending(exit))).of(process);
    if let Some(call) = lost.first() {
        finding = finding.during(&call.start);
    }
    finding.add_list("in flight", lost.iter().map(|call| call_name(&call.start)));
    if let Some((ended, call)) = &process.last_response {
        finding.add_line(format!(
            "last completed: {}, {} earlier",
            call_name(call),
            units::time(at.saturating_sub(*ended))
        ));
    }
    let last_output = process.evidence.iter().flat_map(|evidence| evidence.lines.first());
    let cause = last_output.fold(ending(exit), |cause, line| cause + "\n" + line);
    Some(finding.with_evidence(process).with_cause(cause))
}

/// A program's own failures, unless something in `found` made it fail.
pub fn programs(history: &History, found: &[Finding]) -> Vec<Finding> {
    let stops_the_step =
        |finding: &Finding| stops_a_step(finding) && matches!(finding.kind, Kind::Crash | Kind::Error | Kind::Contract);
    if found.iter().any(stops_the_step) || history.inconclusive.is_some() {
        return Vec::new();
    }
    let ended_by_itself = |process: &ProcessRecord| {
        process.killed.is_none()
            && process.exit.as_ref().is_some_and(|(at, _)| history.judged_until.is_none_or(|end| *at <= end))
    };
    let ended =
        history.processes.iter().filter(|(_, process)| process.role == Role::Program && ended_by_itself(process));
    ended.flat_map(|(id, _)| program::findings(history, *id)).collect()
}

/// Every step's launch leaves its own, and those that leave the same programs are merged.
pub fn orphans(history: &History) -> Vec<Finding> {
    let finding = |process: &ProcessRecord| {
        let at_least = if process.has_more_orphans() { "at least " } else { "" };
        let count = units::counted(process.orphans.len() as u64, "descendant");
        let mut finding =
            Finding::new(Kind::Orphan, format!("{} exited and left {at_least}{count} running", process.name));
        finding.add_list(
            "killed by the harness",
            process.orphans.iter().map(|(pid, command)| format!("{command} (pid {pid})")),
        );
        let programs = BTreeSet::from_iter(process.orphans.iter().filter_map(|(_, command)| command.split(' ').next()));
        finding.of(process).with_cause(Vec::from_iter(programs).join(" "))
    };
    history.processes.values().filter(|process| !process.orphans.is_empty()).map(finding).collect()
}

#[cfg(test)]
mod tests {
    use model::{Method, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    #[test]
    fn a_crash_is_one_finding_for_its_lost_calls_and_for_the_program_that_failed_of_it() {
        let mut run = Invented::new();
        let (program, aws) = (run.program(), run.provider("aws"));
        let calls = ["a", "b"].map(|name| run.call(aws, Method::Create, name));
        run.exit(aws, 2).fail(calls[1], Cause::Lost, "reset").fail(calls[0], Cause::Lost, "reset");
        let found = only(run.exit(program, 1).end_step(true).findings());
        assert_says(&found, "aws exited with code 2 during Create");
        assert_says(&found, &format!("Create of {}\n  Create of {}", urn_of("a"), urn_of("b")));
    }

    #[test]
    fn launches_that_crash_are_merged_only_if_they_say_the_same() {
        let mut run = Invented::new();
        for panic in ["panic: nil map", "panic: index out of range", "panic: nil map"] {
            let aws = run.provider("aws");
            run.evidence(aws, panic, |_| {}).exit(aws, 2);
        }
        assert_eq!(Vec::from_iter(run.findings().iter().map(|finding| finding.count)), [Some(2), None]);
    }

    #[test]
    fn a_provider_that_exits_when_it_is_told_to_has_not_crashed() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        assert_eq!(run.record(EventKind::ProcessFinished { process: aws }).exit(aws, 1).kinds(), []);
    }

    #[test]
    fn orphans_are_merged_by_their_program() {
        let mut run = Invented::new();
        for (pid, command) in [(7, "helm serve --port 1"), (8, "helm serve --port 2"), (9, "sleep 600")] {
            let process = run.provider("aws");
            run.record(EventKind::Orphan { process, pid, command: command.into() });
        }
        assert_eq!(Vec::from_iter(run.findings().iter().map(|finding| finding.count)), [Some(2), None]);
    }
}
