//! A sweep's growth against the scenario's `scaling`.

use model::{
    Expectation, Finding, Growth, Kind,
    result::{RunResult, Sweep},
};

use crate::{verdict::decided, wording};

/// What a sweep found of all its processes together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overall {
    pub growth: Growth,
    /// The steepest that it does not rule out.
    pub at_most: Option<Growth>,
}

/// The run of the highest value, which carries the verdict on the whole sweep.
pub fn judge(mut run: RunResult, sweep: &Sweep, found: Overall, allowed: Growth, expect: &[Expectation]) -> RunResult {
    let is_too_steep = found.growth != Growth::Unclear && found.growth > allowed;
    match sweep.series.iter().find(|series| series.growth == found.growth).filter(|_| is_too_steep) {
        Some(series) => {
            let message = format!(
                "the CPU time of {} is {} in {}, but the scenario allows at most {allowed}\n{}",
                series.process, series.growth, sweep.variable, series.evidence
            );
            let mut finding = Finding::new(Kind::Scaling, message).with_process(Some(series.process.clone()));
            finding.add_list("functions that grow", series.functions.iter().cloned());
            finding.expected = expect.iter().any(|expectation| wording::meets(&finding, expectation));
            run.findings.push(finding);
        }
        None if found.at_most.is_none_or(|at_most| at_most > allowed) => {
            run.reason.get_or_insert(format!("the sweep cannot tell whether the cost is at most {allowed}"));
        }
        None => run.missing.extend(expect.iter().filter(|expectation| expectation.kind == Kind::Scaling).cloned()),
    }
    decided(run)
}

#[cfg(test)]
mod tests {
    use model::{Verdict, result::Series};

    use super::*;
    use crate::invented::*;

    fn verdict(growth: Growth, at_most: Growth, expect: &[Expectation]) -> Verdict {
        let at_most = Some(at_most);
        let series = vec![Series {
            process: "aws".into(),
            growth,
            at_most,
            evidence: String::new(),
            points: Vec::new(),
            functions: Vec::new(),
        }];
        let sweep = Sweep { variable: "n".into(), series, stopped_at: None };
        judge(Invented::new().end_step(false).judge(), &sweep, Overall { growth, at_most }, Growth::Linear, expect)
            .verdict
    }

    #[test]
    fn a_sweep_passes_only_if_it_rules_out_a_steeper_cost_or_expects_one() {
        use Growth::*;
        assert_eq!([verdict(Linear, Linear, &[]), verdict(Unclear, Linear, &[])], [Verdict::Pass; 2]);
        assert_eq!(
            [verdict(Quadratic, Quadratic, &[]), verdict(Unclear, Quadratic, &[])],
            [Verdict::Fail, Verdict::Inconclusive]
        );
        let expect = [Expectation { kind: Kind::Scaling, text: Vec::new() }];
        assert_eq!(
            [verdict(Quadratic, Quadratic, &expect), verdict(Linear, Linear, &expect)],
            [Verdict::Pass, Verdict::Fail]
        );
    }
}
