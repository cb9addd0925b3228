//! A step or a watched command that failed, although no other check has found why. It must not pass.

use model::{
    Finding, Kind, Rule, Severity,
    timeline::{Direction, ENGINE, History, StepRecord},
};

use crate::call_name;

/// Whether a finding is a reason for a step not to finish.
pub fn stops_a_step(finding: &Finding) -> bool {
    use Kind::*;
    let can_stop = match finding.kind {
        Spin | Blocked | Deadline | Memory | KeepAlive | Crash | Error | PromiseLeak | CancelIgnored => true,
        Contract => finding.rule.is_none_or(Rule::is_enforced),
        _ => false,
    };
    can_stop && (finding.severity == Severity::Error || finding.waived.is_some())
}

pub fn findings(history: &History, found: &[Finding]) -> Option<Finding> {
    // A response that is too large stops a step. One that only passes the scenario's limit does not.
    let is_too_large = |finding: &Finding| finding.kind == Kind::MessageSize && finding.cause.is_some();
    if found.iter().any(|finding| stops_a_step(finding) || is_too_large(finding)) {
        return None;
    }
    let is_cut_short = history.inconclusive.is_some() || history.interrupted;
    // A log may show an operation that its user cancelled, which is only a warning.
    let is_unexplained = |step: &&StepRecord| step.failed && !is_cut_short && history.cli.faults.is_empty();
    history.steps.iter().find(is_unexplained).map(|step| failed_step(history, step)).or_else(|| failed_command(history))
}

fn failed_step(history: &History, step: &StepRecord) -> Finding {
    let calls = history.failed().iter().map(|failed| &failed.first);
    let refused = calls.filter(|call| call.start.direction == Direction::From && call.ended >= step.started);
    let lines =
        refused.filter_map(|call| Some(format!("{}: {}", call_name(&call.start), call.end.error.as_ref()?.message)));
    let lines = Vec::from_iter(lines);
    let cause = if lines.is_empty() { ", and no call or process shows why" } else { "" };
    let mut finding = Finding::new(Kind::Error, format!("the step `{}` failed{cause}", step.name));
    finding.add_list("calls that the engine failed", lines.into_iter());
    finding
}

fn failed_command(history: &History) -> Option<Finding> {
    let finding = match history.cli.failure.as_ref()? {
        (_, Some(signal)) => Finding::new(Kind::Crash, format!("the command died of {signal}")),
        (code, None) => Finding::new(Kind::Error, format!("the command exited with code {}", code.unwrap_or(-1))),
    };
    Some(finding.with_process(Some(ENGINE.into())))
}

#[cfg(test)]
mod tests {
    use model::{
        Method, Verdict,
        timeline::{Cause, CliEvent, EventKind},
    };

    use crate::invented::*;

    #[test]
    fn a_step_that_fails_for_no_recorded_reason_fails_the_run_whatever_warnings_it_has() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        let result =
            run.refuse(aws, Method::Invoke, "a", "caught").end_step(false).step("destroy").end_step(true).judge();
        assert_says(&result.findings[0], "the step `destroy` failed");
        assert_eq!(result.verdict, Verdict::Fail);
    }

    #[test]
    fn it_lists_the_calls_that_the_engine_failed() {
        let mut run = Invented::new();
        let program = run.program();
        let call = run.request(program, Method::RegisterResource, "twice");
        run.fail(call, Cause::Refused, "duplicate URN").end_step(true);
        assert_says(&only(run.findings()), "::twice: duplicate URN");
    }

    #[test]
    fn an_interrupted_step_is_no_finding() {
        let result = Invented::new().record(EventKind::Interrupted).end_step(true).judge();
        assert_eq!((result.findings.len(), result.verdict), (0, Verdict::Inconclusive));
    }

    #[test]
    fn a_command_that_fails_is_a_finding_only_if_nothing_else_explains_it() {
        let failed = || EventKind::Cli(CliEvent::CommandFailed { code: Some(7), signal: None });
        assert_says(&only(Invented::new().record(failed()).findings()), "the command exited with code 7");
        let mut run = Invented::new();
        let aws = run.provider("aws");
        run.refuse(aws, Method::Create, "a", "denied").end_step(true).record(failed());
        assert_says(&only(run.findings()), "denied");
    }
}
