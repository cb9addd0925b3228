//! A run against its baseline.

use model::{
    Expectation, Finding, Kind,
    result::{Cause, Change, Outcome, RunResult, Unit},
};

use crate::{verdict::decided, wording};

/// The run with a finding for each of `changes` that is a regression, in place of any from an earlier baseline.
pub fn judge(mut run: RunResult, changes: &[Change], causes: &[Cause]) -> RunResult {
    let earlier: Vec<_> = run.findings.extract_if(.., |finding| finding.kind == Kind::Regression).collect();
    let regressions = Vec::from_iter(changes.iter().filter(|change| change.outcome == Outcome::Regression));
    if earlier.is_empty() && regressions.is_empty() {
        return run;
    }
    if earlier.iter().any(|finding| finding.expected) {
        run.missing.push(Expectation { kind: Kind::Regression, text: Vec::new() });
    }
    // One expectation covers every metric that its cause made worse.
    let mut is_expected = false;
    for change in regressions {
        let mut finding = finding(change, causes);
        is_expected |= run.missing.extract_if(.., |expectation| wording::meets(&finding, expectation)).count() > 0;
        finding.expected = is_expected;
        run.findings.push(finding);
    }
    decided(run)
}

/// "Create calls rose from 4 to 5 (+25%)".
pub fn rise(change: &Change) -> String {
    let [base, new] = [change.base, change.new].map(|value| change.unit.show(value));
    let range = change.range().map(|range| format!("; 95% confidence interval {range}")).unwrap_or_default();
    format!("{} rose from {base} to {new} ({}{range})", change.name(), change.size())
}

fn finding(change: &Change, causes: &[Cause]) -> Finding {
    let mut finding = Finding::new(Kind::Regression, rise(change)).with_process(change.process.clone());
    finding.method.clone_from(&change.method);
    let is_about_it = |cause: &&Cause| match (&change.process, &cause.process) {
        (Some(process), Some(other)) => process == other,
        _ => true,
    };
    let causes = causes.iter().filter(|_| change.unit == Unit::Seconds).filter(is_about_it);
    finding.add_list("where", Vec::from_iter(causes.map(Cause::to_string)).into_iter());
    finding
}

#[cfg(test)]
mod tests {
    use model::Verdict;

    use super::*;
    use crate::invented::*;

    fn change(outcome: Outcome) -> Change {
        let (metric, method) = ("calls".into(), Some("Create".into()));
        Change { metric, process: None, method, unit: Unit::Count, base: 4.0, new: 5.0, interval: None, outcome }
    }

    #[test]
    fn a_regression_fails_a_run_until_another_baseline_clears_it() {
        let regressed = judge(Invented::new().end_step(false).judge(), &[change(Outcome::Regression)], &[]);
        assert_eq!(regressed.verdict, Verdict::Fail);
        assert_says(&only(regressed.findings.clone()), "Create calls rose from 4 to 5 (+25%)");
        let cleared = judge(regressed, &[change(Outcome::Unchanged)], &[]);
        assert_eq!((cleared.verdict, cleared.findings.len()), (Verdict::Pass, 0));
    }

    #[test]
    fn an_expected_regression_must_show_against_each_baseline() {
        let run = Invented::new().expect(Kind::Regression, &[]).end_step(false).judge();
        let regressed = judge(run, &[change(Outcome::Regression), change(Outcome::Regression)], &[]);
        assert_eq!([regressed.verdict, judge(regressed, &[], &[]).verdict], [Verdict::Pass, Verdict::Fail]);
    }
}
