//! Judges runs against a baseline. docs/nightly.md says how.

mod judge;
mod metrics;
mod pairing;
mod statistics;
#[cfg(test)]
mod tests;

use indexmap::{IndexMap, IndexSet};
pub use pairing::unlike;
pub use statistics::median;

use model::{
    Expectation, Finding, Kind,
    result::{Change, Comparison, Outcome, RunResult, Unit},
};

use self::{
    judge::Trial,
    metrics::{Metrics, Rule},
    pairing::Pair,
    statistics::FEWEST_RUNS,
};

/// How large a change must be to count. Shares are fractions, not percentages.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Of CPU and memory. Latency needs twice as much.
    pub min_effect: f64,
    /// Of message sizes.
    pub tolerance: f64,
    /// The two sides took turns on one machine.
    pub interleaved: bool,
}

/// Compares each cell, and gives its new runs a finding for each regression, in place of any from an earlier baseline.
pub fn compare(base: &[&RunResult], new: &mut [RunResult], policy: &Policy) -> Vec<Comparison> {
    new.iter_mut().for_each(forget_regressions);
    let drafts: Vec<_> = pairing::pairs(base, new).into_iter().map(|pair| Draft::of(pair, policy)).collect();
    let p_values = drafts.iter().flat_map(|draft| &draft.trials).filter_map(|trial| trial.p_value);
    let threshold = statistics::holm_threshold(p_values.collect());
    let conclude = |Draft { mut comparison, trials, places }| {
        comparison.metrics = trials.into_iter().map(|trial| trial.conclude(threshold)).collect();
        comparison.outcome = comparison.metrics.iter().map(|change| change.outcome).min().unwrap_or(comparison.outcome);
        for change in comparison.metrics.iter().filter(|change| change.outcome == Outcome::Regression) {
            places.iter().for_each(|&place| add_regression(&mut new[place], change));
        }
        comparison
    };
    drafts.into_iter().map(conclude).collect()
}

/// A comparison before the correction for the number of metrics.
struct Draft {
    comparison: Comparison,
    trials: Vec<Trial>,
    places: Vec<usize>,
}

impl Draft {
    fn of(Pair { base, new, places }: Pair, policy: &Policy) -> Self {
        let named = new.first().or(base.first()).expect("a pair has a run");
        let (before, after) = (findings(&base), findings(&new));
        let was_looked_for = new.iter().any(|run| run.reason.is_none());
        let gone = before.iter().filter(|(key, _)| !after.contains_key(*key)).map(|(_, finding)| (*finding).clone());
        let (fixed_findings, vanished_findings) = gone.partition(|finding| was_looked_for && !finding.expected);
        let appeared = after.iter().filter(|(key, _)| !before.contains_key(*key));
        let mut comparison = Comparison {
            scenario: named.scenario.clone(),
            variables: named.variables.clone(),
            target: named.target.clone(),
            outcome: Outcome::Inconclusive,
            base_runs: base.len(),
            new_runs: new.len(),
            notes: Vec::new(),
            metrics: Vec::new(),
            new_findings: appeared.map(|(_, finding)| (*finding).clone()).collect(),
            fixed_findings,
            vanished_findings,
        };
        let mut trials = Vec::new();
        match (base.first(), new.first()) {
            (None, _) => comparison.outcome = Outcome::New,
            (_, None) => comparison.outcome = Outcome::Vanished,
            (Some(one), Some(other)) => {
                comparison.notes = pairing::differences(one, other);
                trials = try_metrics([base, new], policy, &mut comparison.notes);
            }
        }
        Self { comparison, trials, places }
    }
}

fn try_metrics(mut sides: [Vec<&RunResult>; 2], policy: &Policy, notes: &mut Vec<String>) -> Vec<Trial> {
    sides.iter_mut().for_each(|runs| runs.retain(|run| did_all_its_work(run)));
    if let Some(side) = sides.iter().position(Vec::is_empty) {
        notes.push(format!("only findings are compared: no {} got to its end", ["baseline run", "new run"][side]));
        return Vec::new();
    }
    let unlike = pairing::unlike(sides.iter().flatten().copied());
    if let Some(why) = &unlike {
        notes.push(format!("CPU, latency and memory are not compared: {why}"));
    } else if sides.iter().any(|runs| runs.len() < FEWEST_RUNS) {
        notes.push(format!("CPU, latency and memory need {FEWEST_RUNS} runs a side to tell anything; use --repeat 5"));
    }
    let methods = Vec::from_iter(sides.iter().flatten().flat_map(|run| run.methods.keys()).collect::<IndexSet<_>>());
    let [base, new] = sides.each_ref().map(|runs| Metrics::of(runs, &methods).0);
    let waiting = sides.each_ref().map(|runs| median(runs.iter().map(|run| waiting_share(run))).unwrap_or(0.0));
    let comparable =
        new.iter().filter(|(metric, _)| unlike.is_none() || matches!(metric.rule, Rule::Exact | Rule::Size));
    let trials: Vec<_> = comparable
        .filter_map(|(metric, after)| Some(judge::trial(metric, base.get(metric)?, after, waiting, policy)))
        .collect();
    if trials.iter().any(|trial| trial.is_crowded && trial.p_value.is_some()) {
        notes.push("waiting for a CPU could explain a change in latency; --against evens out a busy machine".into());
    }
    trials
}

/// What a run that was cut short cost depends on where it was cut.
fn did_all_its_work(run: &RunResult) -> bool {
    use Kind::{Blocked, Crash, Deadline, Error, PromiseLeak, Spin};
    let cuts_short =
        |finding: &Finding| matches!(finding.kind, Spin | Blocked | Deadline | Crash | Error | PromiseLeak);
    run.reason.is_none() && !run.findings.iter().any(cuts_short)
}

fn waiting_share(run: &RunResult) -> f64 {
    run.processes.iter().filter_map(|process| process.cpu_wait_share).fold(0.0, f64::max)
}

/// One of each. The message and the resource are left out of the key, since they vary from run to run.
fn findings<'a>(runs: &[&'a RunResult]) -> IndexMap<(Kind, [&'a Option<String>; 3]), &'a Finding> {
    let all = runs.iter().flat_map(|run| &run.findings).filter(|finding| finding.kind != Kind::Regression);
    all.map(|finding| ((finding.kind, [&finding.process, &finding.method, &finding.path]), finding)).collect()
}

fn forget_regressions(run: &mut RunResult) {
    let forgotten: Vec<_> = run.findings.extract_if(.., |finding| finding.kind == Kind::Regression).collect();
    if forgotten.iter().any(|finding| finding.expected) {
        run.missing.push(Expectation { kind: Kind::Regression, text: Vec::new() });
    }
    if !forgotten.is_empty() {
        checks::decide(run);
    }
}

fn add_regression(run: &mut RunResult, change: &Change) {
    let [base, new] = [change.base, change.new].map(|value| change.unit.show(value));
    let range = change.range().map(|range| format!("; 95% confidence interval {range}")).unwrap_or_default();
    let message = format!("{} rose from {base} to {new} ({}{range})", change.name(), change.size());
    let mut finding = Finding::new(Kind::Regression, message);
    (finding.process, finding.method) = (change.process.clone(), change.method.clone());
    // One expectation covers every metric that its cause made worse.
    finding.expected = run.missing.extract_if(.., |expectation| expectation.is_met_by(&finding)).count() > 0
        || run.findings.iter().any(|earlier| earlier.kind == Kind::Regression && earlier.expected);
    run.findings.push(finding);
    checks::decide(run);
}
