//! Operations in a gRPC log that did not finish, or that failed without a failed call.

use model::{
    Finding, Kind, Method, Micros, Severity,
    timeline::{Direction, ENGINE, History, OperationFault, PROGRAM, UnfinishedCall},
    units,
};

use crate::call_name;

/// A call that was interrupted sooner than this had no time to hang.
const HUNG: Micros = 1_000_000;
const BUSY_OR_IDLE: &str = "A log cannot tell a spin from a wait. `pulumi-stress watch -- pulumi …` can.";

pub fn findings(history: &History) -> Vec<Finding> {
    history.cli.faults.iter().filter_map(|fault| finding(history, fault)).collect()
}

pub fn notes(history: &History) -> Vec<String> {
    let Some(damaged) = history.cli.event_log else { return Vec::new() };
    let limits = "an event log has times only to the second, and no sizes; it does not show Check, Diff or Invoke";
    let damaged = damaged
        .map(|(first, count)| format!("{} could not be read, from line {first}", units::counted(count as u64, "line")));
    [limits.to_owned()].into_iter().chain(damaged).collect()
}

fn finding(history: &History, fault: &OperationFault) -> Option<Finding> {
    let of_program = |kind, message: String| Finding::new(kind, message).with_process(Some(PROGRAM.into()));
    Some(match fault {
        OperationFault::CallsUnfinished(calls) => unfinished_calls(history, calls)?,
        OperationFault::ProgramUnfinished => {
            let message = format!("the program never finished, although no call was in flight\n{BUSY_OR_IDLE}");
            of_program(Kind::Blocked, message).with_method(Method::Run)
        }
        OperationFault::ProgramFailed { error } => {
            let error = error.as_deref().unwrap_or("it reported the cause to the CLI, and that is not logged");
            of_program(Kind::Error, format!("the program failed: {error}"))
        }
        OperationFault::ResourcesUnfinished(urns) => {
            let message = "the log ends in the middle of a resource's operation; the call after its last logged one may have hung";
            let mut finding = Finding::new(Kind::Blocked, message).with_urn(urns.first().cloned());
            finding.add_list("unfinished", urns.iter().cloned());
            finding.with_severity(Severity::Warning)
        }
        OperationFault::ErrorLogged(error) => Finding::new(Kind::Error, format!("the operation failed: {error}")),
        OperationFault::NoEnd => {
            let message = "the operation never ended, although no resource's operation was in flight\n\
                           The program may have hung, or a provider in a call that an event log does not show, such as \
                           Check, Diff or Invoke. A PULUMI_DEBUG_GRPC log shows those.";
            Finding::new(Kind::Blocked, message)
        }
        OperationFault::InputsRejected { call, failures } => {
            let provider = history.name_of(call.process);
            let path = Some(failures.first()?.0.clone()).filter(|path| !path.is_empty());
            let mut finding = Finding::new(Kind::Error, format!("{provider} rejected the inputs in {}", call.method));
            finding.add_list("failures", failures.iter().map(|(_, reason)| reason.clone()));
            finding.with_process(Some(provider.into())).with_path(path).during(call)
        }
    })
}

/// One finding for all of an operation's calls. It blames the one that the others wait for.
fn unfinished_calls(history: &History, calls: &[UnfinishedCall]) -> Option<Finding> {
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_by_key(|call| (call.start.direction == Direction::From, call.start.method.waits_for_other_calls()));
    let UnfinishedCall { start, waited, interrupted } = calls.first()?;
    let name = if start.direction == Direction::To { history.name_of(start.process) } else { ENGINE };
    let headline = if *interrupted {
        format!("{name} had not responded to {} when the operation was interrupted", start.method)
    } else {
        format!("{name} never responded to {}", start.method)
    };
    let finding = Finding::new(Kind::Blocked, &headline).with_cause(headline);
    let mut finding = finding.with_process(Some(name.into())).during(start);
    if *interrupted && waited.is_some_and(|waited| waited < HUNG) {
        finding.severity = Severity::Warning;
    }
    let line = |call: &&UnfinishedCall| match call.waited.filter(|waited| *waited > 0) {
        Some(waited) => format!("{}, for at least {}", call_name(&call.start), units::time(waited)),
        None => call_name(&call.start),
    };
    finding.add_list("in flight", calls.iter().map(line));
    finding.add_line(BUSY_OR_IDLE);
    Some(finding)
}

#[cfg(test)]
mod tests {
    use model::timeline::{CliEvent, EventKind};

    use super::*;
    use crate::invented::*;

    fn fail(run: &mut Invented, fault: OperationFault) -> Vec<Finding> {
        run.record(EventKind::Cli(CliEvent::Operation { fault })).end_step(true).findings()
    }

    #[test]
    fn the_innermost_unfinished_call_is_blamed_and_a_prompt_interrupt_is_only_a_warning() {
        for (waited, severity) in [(3 * SECOND, Severity::Error), (SECOND / 2, Severity::Warning)] {
            let mut run = Invented::new();
            let (program, aws) = (run.program(), run.provider("aws"));
            run.request(program, Method::RegisterResource, "a");
            run.call(aws, Method::Construct, "a");
            run.call(aws, Method::Create, "b");
            let open = run.history.open.values().map(|(_, start)| start.clone());
            let calls = open.map(|start| UnfinishedCall { start, waited: Some(waited), interrupted: true }).collect();
            let found = only(fail(&mut run, OperationFault::CallsUnfinished(calls)));
            assert_says(&found, "aws had not responded to Create when");
            assert_eq!((found.severity, found.urn), (severity, Some(urn_of("b"))));
        }
    }

    #[test]
    fn programs_that_fail_differently_in_two_operations_are_two_findings() {
        let mut run = Invented::new();
        fail(&mut run, OperationFault::ProgramFailed { error: Some("KeyError".into()) });
        let found = fail(run.step("up"), OperationFault::ProgramFailed { error: None });
        assert_says(&found[0], "the program failed: KeyError");
        assert_says(&found[1], "that is not logged");
    }
}
