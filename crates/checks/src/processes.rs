//! Processes that died, failed or left descendants.

use indexmap::IndexSet;
use model::{
    Finding, Kind, Role, Severity,
    timeline::{Cause, History, ProcessExit, ProcessRecord},
    units,
};

use super::{call_name, grouped, program};

/// "exited with code 2", "died of SIGSEGV".
pub fn ending(exit: &ProcessExit) -> String {
    match (&exit.signal, exit.code) {
        (Some(signal), _) => format!("died of {signal}"),
        (None, Some(code)) => format!("exited with code {code}"),
        (None, None) => "exited".into(),
    }
}

pub fn crashes(history: &History) -> Vec<Finding> {
    let crashed = history.processes.iter().filter(|(_, process)| process.has_crashed());
    grouped(crashed.filter_map(|(id, process)| {
        let (at, exit) = process.exit.as_ref().filter(|(at, _)| history.judged_until.is_none_or(|end| *at <= end))?;
        let lost = history.failed.iter().filter(|call| {
            call.start.process == *id && call.end.error.as_ref().is_some_and(|error| error.cause == Cause::Lost)
        });
        let mut lost: Vec<_> = lost.filter(|call| call.started <= *at).collect();
        // Unless its stack tells, whatever killed it was most likely sent before the rest.
        let died_in = process.evidence.iter().find_map(|evidence| evidence.method);
        lost.sort_by_key(|call| (Some(call.start.method) != died_in, call.start.call));
        let methods: IndexSet<_> = lost.iter().map(|call| call.start.method.name()).collect();
        let place = match (lost.first(), process.ready) {
            (Some(call), _) if died_in == Some(call.start.method) => format!("during {}", call.start.method),
            (Some(_), _) => format!("during {}", Vec::from_iter(methods).join(" or ")),
            (None, None) => "before it served".into(),
            (None, Some(_)) => "with no call in flight".into(),
        };
        let mut finding = Finding::new(Kind::Crash, format!("{} {} {place}", process.name, ending(exit))).of(process);
        if let Some(call) = lost.first() {
            finding = finding.during(&call.start);
        }
        finding.add_list("in flight", lost.iter().map(|call| call_name(&call.start)));
        if let Some((ended, call)) = &process.last_answered {
            finding.add_line(format!(
                "last completed: {}, {} earlier",
                call_name(call),
                units::time(at.saturating_sub(*ended))
            ));
        }
        Some(finding.with_evidence(process))
    }))
}

/// A program's own failures, unless something in `found` made it fail.
pub fn programs(history: &History, found: &[Finding]) -> Vec<Finding> {
    let stops_the_step = |finding: &Finding| {
        finding.severity == Severity::Error && matches!(finding.kind, Kind::Crash | Kind::Error | Kind::Contract)
    };
    if found.iter().any(stops_the_step) || history.inconclusive.is_some() {
        return Vec::new();
    }
    let ended_by_itself = |process: &ProcessRecord| {
        process.killed.is_none()
            && process.exit.as_ref().is_some_and(|(at, _)| history.judged_until.is_none_or(|end| *at <= end))
    };
    let ended =
        history.processes.iter().filter(|(_, process)| process.role == Role::Program && ended_by_itself(process));
    grouped(ended.flat_map(|(id, _)| program::findings(history, *id)))
}

/// One finding for each name, since every step's launch leaves its own.
pub fn orphans(history: &History) -> Vec<Finding> {
    grouped(history.processes.values().filter(|process| !process.orphans.is_empty()).map(|process| {
        let count = units::counted(process.orphans.len() as u64, "descendant");
        let mut finding =
            Finding::new(Kind::Orphan, format!("{} exited and left {count} running", process.name)).of(process);
        finding.add_list(
            "killed by the harness",
            process.orphans.iter().map(|(pid, command)| format!("{command} (pid {pid})")),
        );
        finding
    }))
}
