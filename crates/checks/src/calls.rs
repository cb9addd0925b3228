//! Calls that failed.

use model::{
    Finding, Kind, Method, Rule, Severity,
    timeline::{Cause, CompletedCall, Counted, Direction, History},
};
use stacks::traces;

use crate::identity::VARIOUS_CAUSES;

pub fn failures(history: &History) -> Vec<Finding> {
    let before_cleanup = history.failed().iter().filter(|failed| !history.is_for_cleanup(failed.first.start.process));
    let own = before_cleanup.filter(|failed| !is_consequence(history, &failed.first));
    own.filter_map(|failed| failure(history, failed)).collect()
}

/// Whether a call that waits for other calls has failed because one of those did.
fn is_consequence(history: &History, outer: &CompletedCall) -> bool {
    let is_cause = |Counted { first: inner, .. }: &Counted<CompletedCall>| {
        // A function's error stops nothing but its caller.
        let since = match inner.start.method {
            Method::Invoke => outer.started,
            _ => history.step_at(outer.ended).map_or(0, |step| step.started),
        };
        inner.start.direction == Direction::To
            && !inner.start.method.waits_for_other_calls()
            && (since..=outer.ended).contains(&inner.ended)
    };
    outer.start.method.waits_for_other_calls()
        && (crate::rules::recorded(history).any(|fault| fault.rule.is_none_or(Rule::is_enforced))
            || history.failed().iter().any(is_cause))
}

fn has_failed_before(history: &History, call: &CompletedCall) -> bool {
    let mut others = history.failed().iter().map(|failed| &failed.first);
    others.any(|other| other.start.process == call.start.process && other.ended < call.ended)
}

/// None if the call is not ours, or its failure is part of another finding.
pub fn failure(history: &History, failed: &Counted<CompletedCall>) -> Option<Finding> {
    let call = Some(&failed.first).filter(|call| call.start.direction == Direction::To)?;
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
        Cause::Lost => (Kind::Error, format!("{name} did not respond to {method}")),
        Cause::Garbled => (Kind::Error, format!("{name} broke the protocol in {method}")),
        Cause::TooLarge => {
            (Kind::MessageSize, format!("{name} responded to {method} with a message that is too large"))
        }
        _ => (Kind::Error, format!("{name} failed {method} ({})", error.code)),
    };
    let finding = match traces::python_exception(&error.message) {
        // The last line of a traceback is the exception.
        Some((exception, site)) => {
            Finding::new(kind, format!("{problem}: {exception}\n{}", error.message)).with_site(site)
        }
        None => Finding::new(kind, format!("{problem}: {}", error.message)),
    };
    let cause = match error.cause {
        _ if failed.is_overflow => VARIOUS_CAUSES.into(),
        // The text only gives the size.
        Cause::TooLarge => String::new(),
        _ => format!("{} {}", error.code, error.message),
    };
    let request = process.evidence.iter().filter(|evidence| evidence.request == Some(call.start.call));
    let files = request.filter_map(|evidence| evidence.file.clone()).collect();
    let mut finding = finding.of(process).during(&call.start).with_files(files).with_cause(cause);
    // A program may catch a function's error, and a hook may try again.
    if history.step_at(call.ended).is_some_and(|step| step.ended.is_some() && !step.failed) {
        finding.severity = Severity::Warning;
    }
    Some(finding.with_count(failed.count))
}

#[cfg(test)]
mod tests {
    use model::Verdict;

    use super::*;
    use crate::invented::*;

    #[test]
    fn two_errors_in_one_method_are_two_findings_and_expecting_one_does_not_excuse_the_other() {
        let mut run = Invented::new();
        let aws = run.expect(Kind::Error, &["quota"]).provider("aws");
        run.refuse(aws, Method::Create, "a", "quota exceeded").refuse(aws, Method::Create, "b", "nil pointer");
        let result = run.refuse(aws, Method::Create, "c", "quota exceeded").end_step(true).judge();
        let found = Vec::from_iter(result.findings.iter().map(|finding| (finding.expected, finding.count)));
        assert_eq!((found, result.verdict), (vec![(true, Some(2)), (false, None)], Verdict::Fail));
    }

    #[test]
    fn expecting_one_resource_to_fail_does_not_excuse_another_with_the_same_error() {
        let mut run = Invented::new();
        let aws = run.expect(Kind::Error, &["::logs"]).provider("aws");
        run.refuse(aws, Method::Create, "web", "denied").refuse(aws, Method::Create, "logs", "denied");
        let result = run.end_step(true).judge();
        assert_eq!((result.findings.len(), result.missing.len(), result.verdict), (2, 0, Verdict::Fail));
    }

    #[test]
    fn thousands_of_caught_errors_are_all_counted_and_hide_no_later_one() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        (0..3_000).for_each(|number| _ = run.refuse(aws, Method::Invoke, "lookup", &format!("no image {number}")));
        run.end_step(false).step("destroy").refuse(aws, Method::Delete, "a", "delete broke").end_step(true);
        let [error, warnings @ ..] = &run.findings()[..] else { panic!() };
        assert_says(error, "aws failed Delete (Unknown): delete broke");
        assert!(warnings.iter().all(|finding| finding.severity == Severity::Warning));
        assert_eq!(warnings.iter().map(|finding| finding.count.unwrap_or(1)).sum::<u64>(), 3_000);
        assert_says(warnings.last().unwrap(), "and 1,999 more, with too many different causes to list");
    }

    #[test]
    fn construct_is_reported_only_if_no_call_that_it_waited_for_has_failed() {
        let methods = |inner_fails: bool| {
            let mut run = Invented::new();
            let aws = run.provider("aws");
            let outer = run.refuse(aws, Method::Invoke, "earlier", "caught").call(aws, Method::Construct, "group");
            if inner_fails {
                run.refuse(aws, Method::Create, "child", "denied");
            }
            let found = run.fail(outer, Cause::Refused, "no").end_step(true).findings();
            Vec::from_iter(found.into_iter().filter_map(|finding| finding.method))
        };
        assert_eq!([methods(true), methods(false)], [["Invoke", "Create"], ["Invoke", "Construct"]]);
    }

    #[test]
    fn a_finding_has_the_saved_request_of_its_own_call() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        for name in ["a", "b"] {
            let call = run.call(aws, Method::Create, name);
            run.evidence(aws, "", |saved| (saved.request, saved.file) = (Some(call), Some(name.into())));
            run.fail(call, Cause::Refused, if name == "a" { "denied" } else { "gone" });
        }
        assert_eq!(Vec::from_iter(run.findings().into_iter().map(|finding| finding.evidence)), [["a"], ["b"]]);
    }
}
