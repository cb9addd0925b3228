//! Runs that `sweep`, `bisect` and `shrink` make in search of something, so that `expect` is no longer their measure.

use model::{Finding, Severity, result::RunResult};

use crate::verdict::decided;

/// The finding to go after: one that the scenario expects or, if it expects none, the first that fails the run.
pub fn main_finding(run: &RunResult) -> Option<&Finding> {
    let unexpected =
        || run.findings.iter().find(|finding| finding.severity == Severity::Error && run.missing.is_empty());
    run.findings.iter().find(|finding| finding.expected).or_else(unexpected)
}

/// The run as part of a search, in which it may have the findings that are sought, and may lack any.
pub fn judge(mut run: RunResult, is_sought: impl Fn(&Finding) -> bool) -> RunResult {
    run.findings.iter_mut().for_each(|finding| finding.expected |= is_sought(finding));
    run.missing.clear();
    decided(run)
}

#[cfg(test)]
mod tests {
    use model::{Kind, Method, Verdict};

    use super::*;
    use crate::invented::*;

    #[test]
    fn a_run_passes_with_or_without_what_is_sought_but_not_with_anything_else() {
        let lacking = Invented::new().expect(Kind::Spin, &[]).end_step(false).judge();
        assert_eq!((main_finding(&lacking), judge(lacking.clone(), |_| false).verdict), (None, Verdict::Pass));
        let mut run = Invented::new();
        let aws = run.provider("aws");
        let failing = run.refuse(aws, Method::Create, "a", "denied").end_step(true).judge();
        assert_eq!(main_finding(&failing).unwrap().kind, Kind::Error);
        let verdicts = [true, false].map(|is_sought| judge(failing.clone(), |_| is_sought).verdict);
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail]);
    }
}
