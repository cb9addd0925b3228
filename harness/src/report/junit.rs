//! A report in JUnit's XML: a suite for each scenario, and a test case for each run.

use std::time::Duration;

use indexmap::IndexMap;
use model::{Verdict, result::RunResult, text::one_line};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{
    comparison, figures, load,
    overview::{Batch, Overview},
    summary,
};

pub fn render(overview: &Overview) -> anyhow::Result<String> {
    let mut suites: IndexMap<String, Vec<TestCase>> = IndexMap::new();
    for cell in &overview.cells {
        for batch in &cell.batches {
            for run in &batch.runs {
                let night = if cell.batches.len() > 1 { format!(", {}", batch.date()) } else { String::new() };
                let name = format!("{} on {}{night}", summary::title(run), cell.platform);
                suites.entry(one_line(&run.scenario)).or_default().push(case(name, run, batch));
            }
        }
    }
    for warning in overview.warnings() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("incomplete").set_message(&warning);
        suites.entry("completeness".into()).or_default().push(TestCase::new(warning, status));
    }
    let mut report = Report::new("pulumi-stress");
    for (name, mut cases) in suites {
        cases.iter_mut().for_each(|case| _ = case.set_classname(&name));
        let mut suite = TestSuite::new(name);
        suite.set_time(cases.iter().filter_map(|case| case.time).fold(Duration::ZERO, Duration::saturating_add));
        suite.add_test_cases(cases);
        report.add_test_suite(suite);
    }
    // XML has no way to write these two.
    Ok(report.to_string()?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn case(name: String, run: &RunResult, batch: &Batch) -> TestCase {
    let findings = summary::plain_findings(run);
    let problem = |kind, name: String, message: String| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_type(name).set_message(message).set_description(&findings);
        status
    };
    let unexpected = run.findings.iter().find(|finding| summary::fails_the_run(finding));
    let status = match (run.verdict, unexpected) {
        (Verdict::Pass, _) => TestCaseStatus::success(),
        (Verdict::Fail, Some(first)) => {
            problem(NonSuccessKind::Failure, first.kind.to_string(), summary::headline(first))
        }
        (Verdict::Fail, None) => {
            let missing = Vec::from_iter(run.missing.iter().map(ToString::to_string)).join(", ");
            problem(NonSuccessKind::Failure, "missing".into(), one_line(&format!("expected, but not found: {missing}")))
        }
        (Verdict::Inconclusive, _) => problem(
            NonSuccessKind::Error,
            "inconclusive".into(),
            one_line(run.reason.as_deref().unwrap_or("inconclusive")),
        ),
    };
    let mut output = vec![summary::verdict(run)];
    output.extend((run.verdict == Verdict::Pass).then_some(findings));
    output.extend(batch.comparison.map(comparison::render));
    output.push(summary::next_steps(&checks::next_steps(run)).join("\n"));
    output.extend(batch.comparison.map(|one| comparison::table(one).lines().join("\n")));
    output.extend(run.loads.iter().map(|one| load::lines(one).join("\n")));
    output.extend(figures::tables(run).iter().map(|table| table.lines().join("\n")));
    output.retain(|part| !part.is_empty());
    let mut case = TestCase::new(name, status);
    case.set_time(Duration::try_from_secs_f64(run.seconds).unwrap_or_default()).set_system_out(output.join("\n\n"));
    case
}
