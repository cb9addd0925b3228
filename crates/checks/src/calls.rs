//! Calls that failed.

use model::{
    Finding, Kind, Method, Rule, Severity,
    timeline::{Cause, CompletedCall, Direction, History},
};
use stacks::traces;

use super::grouped;

pub fn failures(history: &History) -> Vec<Finding> {
    let ours = || history.failed.iter().filter(|call| call.start.direction == Direction::To);
    let is_outer = |call: &CompletedCall| call.start.method.waits_for_other_calls();
    let has_inner_cause = crate::rules::recorded(history).any(|fault| fault.rule.is_none_or(Rule::is_enforced))
        || ours().any(|call| !is_outer(call));
    grouped(ours().filter(|call| !(is_outer(call) && has_inner_cause)).filter_map(|call| failure(history, call)))
}

fn has_failed_before(history: &History, call: &CompletedCall) -> bool {
    history.failed.iter().any(|other| other.start.process == call.start.process && other.ended < call.ended)
}

fn failure(history: &History, call: &CompletedCall) -> Option<Finding> {
    let (process, error) = (history.processes.get(&call.start.process)?, call.end.error.as_ref()?);
    let (name, method) = (&process.name, call.start.method);
    let (kind, problem) = match error.cause {
        // The death is the finding, or it was our doing.
        Cause::Lost if process.has_crashed() || process.killed.is_some_and(|at| at <= call.ended) => return None,
        Cause::Lost if history.loads.iter().any(|load| load.stages.is_empty()) && process.exited_cleanly() => {
            return None;
        }
        Cause::Lost if method == Method::Cancel => return None,
        Cause::Garbled if method == Method::Cancel && has_failed_before(history, call) => return None,
        Cause::Lost => (Kind::Error, format!("{name} did not answer {method}")),
        Cause::Garbled => (Kind::Error, format!("{name} broke the protocol in {method}")),
        Cause::TooLarge => (Kind::MessageSize, format!("{name} answered {method} with too much")),
        _ => (Kind::Error, format!("{name} failed {method} ({})", error.code)),
    };
    let finding = match traces::python_exception(&error.message) {
        // A traceback ends with its point.
        Some((exception, site)) => {
            Finding::new(kind, format!("{problem}: {exception}\n{}", error.message)).with_site(site)
        }
        None => Finding::new(kind, format!("{problem}: {}", error.message)),
    };
    let mut finding = finding.of(process).during(&call.start);
    let request = format!("{method} request");
    finding.evidence.extend(
        process
            .evidence
            .iter()
            .filter(|evidence| evidence.title == request)
            .filter_map(|evidence| evidence.file.clone()),
    );
    // A program may catch a function's error, and a hook may try again.
    if history.step_at(call.ended).is_some_and(|step| step.ended.is_some() && !step.failed) {
        finding.severity = Severity::Warning;
    }
    Some(finding)
}
