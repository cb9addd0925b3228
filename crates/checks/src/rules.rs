//! Faults that the engine and the workloads saw.

use model::{Finding, Kind, Rule, timeline::History};

/// The faults on the timeline. One that only explains a crash in `found` becomes part of that.
pub fn faults(history: &History, found: &mut [Finding]) -> Vec<Finding> {
    let explains_a_crash = |fault: &Finding, found: &mut [Finding]| {
        let crash = found.iter_mut().find(|crash| crash.kind == Kind::Crash && crash.process == fault.process);
        let Some(crash) = crash.filter(|_| fault.rule == Some(Rule::BadInputCrash)) else { return false };
        let (headline, details) = crash.message.split_once('\n').unwrap_or((&crash.message, ""));
        crash.message = format!("{headline}\n{}\n{details}", fault.message).trim_end().to_owned();
        (crash.rule, crash.severity) = (fault.rule, fault.severity);
        (crash.waived, crash.path) = (fault.waived.clone(), fault.path.clone());
        true
    };
    recorded(history).filter(|fault| !explains_a_crash(fault, found)).collect()
}

/// One finding for each fault on the timeline.
pub fn recorded(history: &History) -> impl Iterator<Item = Finding> {
    history.faults.iter().cloned().chain(crate::engine::findings(history))
}

#[cfg(test)]
mod tests {
    use model::{Severity, Verdict, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    /// The first release recorded findings in place of facts.
    #[test]
    fn a_waived_rule_that_explains_a_crash_is_part_of_it_and_excuses_the_failed_step() {
        let mut fault = Finding::new(Kind::Crash, "aws was sent text for a number").with_process(Some("aws".into()));
        (fault.rule, fault.severity, fault.waived) =
            (Some(Rule::BadInputCrash), Severity::Warning, Some("known".into()));
        let mut run = Invented::new();
        let aws = run.provider("aws");
        let result = run.exit(aws, 2).record(EventKind::Fault(Box::new(fault))).end_step(true).judge();
        assert_eq!(result.verdict, Verdict::Pass);
        assert_says(&only(result.findings), "with no call in flight\naws was sent text for a number");
    }
}
