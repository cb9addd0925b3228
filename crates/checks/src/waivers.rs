//! What a scenario says of severities: `waive` lowers them, and `strict` raises them.

use model::{Finding, Severity, Waiver};

pub fn waive(findings: &mut [Finding], waivers: &[Waiver]) {
    for finding in findings {
        if let Some(waiver) = waivers.iter().find(|waiver| waiver.covers(finding)) {
            (finding.severity, finding.waived) = (Severity::Warning, Some(waiver.reason.clone()));
        }
    }
}

pub fn make_strict(findings: &mut [Finding]) {
    findings
        .iter_mut()
        .filter(|finding| finding.waived.is_none())
        .for_each(|finding| finding.severity = Severity::Error);
}

#[cfg(test)]
mod tests {
    use model::{
        Kind, Method, Verdict,
        timeline::{EngineEvent, EventKind},
    };

    use super::*;
    use crate::invented::*;

    fn waiver(kind: Kind, urn: Option<&str>) -> Waiver {
        Waiver { rule: None, kind: Some(kind), reason: "known".into(), urn: urn.map(Into::into), path: None }
    }

    #[test]
    fn a_waiver_by_kind_covers_only_the_resources_that_it_names() {
        let verdict = |names: &[&str]| {
            let mut run = Invented::new();
            run.history.info.waivers = vec![waiver(Kind::Error, Some("a"))];
            let aws = run.provider("aws");
            names.iter().for_each(|name| _ = run.refuse(aws, Method::Create, name, "denied"));
            run.end_step(true).judge().verdict
        };
        assert_eq!([verdict(&["a"]), verdict(&["a", "b"])], [Verdict::Pass, Verdict::Fail]);
    }

    #[test]
    fn in_a_strict_run_a_warning_fails_unless_it_is_waived() {
        let verdict = |strict, waivers| {
            let mut run = Invented::new();
            (run.history.info.strict, run.history.info.waivers) = (strict, waivers);
            let process = run.provider("aws");
            run.record(EventKind::Engine(EngineEvent::CancelUnanswered { process, waited_us: SECOND }))
                .end_step(false)
                .judge()
                .verdict
        };
        let verdicts =
            [verdict(false, vec![]), verdict(true, vec![]), verdict(true, vec![waiver(Kind::CancelIgnored, None)])];
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail, Verdict::Pass]);
    }
}
