//! Judges runs against a baseline. docs/comparisons.md says how.

mod causes;
mod judge;
mod metrics;
mod pairing;
mod statistics;
#[cfg(test)]
mod tests;

use checks::identity::{self, Across};
use indexmap::IndexSet;
pub use pairing::unlike;
pub use statistics::median;

use model::{
    Finding, Kind,
    result::{Change, Comparison, Outcome, RunResult, Unit},
};

use self::{
    judge::PendingChange,
    metrics::{Criterion, Metrics},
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

/// Compares each cell. Also gives the new runs as they stand against this baseline.
pub fn compare(base: &[&RunResult], new: &[RunResult], policy: &Policy) -> (Vec<Comparison>, Vec<RunResult>) {
    let drafts: Vec<_> = pairing::pairs(base, new).into_iter().map(|pair| Draft::of(pair, policy)).collect();
    let mut judged = new.to_vec();
    let p_values = drafts.iter().flat_map(|draft| &draft.trials).filter_map(|trial| trial.p_value);
    let threshold = statistics::holm_threshold(p_values.collect());
    let conclude = |Draft { mut comparison, trials, places }| {
        comparison.metrics = trials.into_iter().map(|trial| trial.conclude(threshold)).collect();
        comparison.outcome = comparison.metrics.iter().map(|change| change.outcome).min().unwrap_or(comparison.outcome);
        for place in places {
            judged[place] = checks::regression::judge(new[place].clone(), &comparison.metrics, &comparison.causes);
        }
        comparison
    };
    (drafts.into_iter().map(conclude).collect(), judged)
}

/// A comparison before the correction for the number of metrics.
struct Draft {
    comparison: Comparison,
    trials: Vec<PendingChange>,
    places: Vec<usize>,
}

impl Draft {
    fn of(Pair { base, new, places, distinguishing_file }: Pair, policy: &Policy) -> Self {
        let named = new.first().or(base.first()).expect("a pair has a run");
        let (before, after) = (findings(&base), findings(&new));
        let was_looked_for = new.iter().any(|run| run.reason.is_none());
        let (fixed_findings, vanished_findings) =
            lacking(&before, &after).partition(|finding| was_looked_for && !finding.expected);
        let mut comparison = Comparison {
            scenario: named.scenario.clone(),
            file: named.file.as_ref().map(|file| file.path.clone()),
            variables: named.variables.clone(),
            target: named.target.clone(),
            outcome: Outcome::Inconclusive,
            base_runs: base.len(),
            new_runs: new.len(),
            notes: Vec::new(),
            metrics: Vec::new(),
            causes: Vec::new(),
            flames: Vec::new(),
            new_findings: lacking(&after, &before).collect(),
            fixed_findings,
            vanished_findings,
        };
        let mut trials = Vec::new();
        match (base.first(), new.first()) {
            (None, _) => comparison.outcome = Outcome::New,
            (_, None) => comparison.outcome = Outcome::Vanished,
            (Some(one), Some(other)) => {
                comparison.notes = pairing::differences(one, other);
                trials = try_metrics([base, new], policy, &mut comparison);
            }
        }
        comparison
            .notes
            .extend(distinguishing_file.map(|path| format!("this is {path}; another file has the same name")));
        Self { comparison, trials, places }
    }
}

fn try_metrics(mut sides: [Vec<&RunResult>; 2], policy: &Policy, comparison: &mut Comparison) -> Vec<PendingChange> {
    let notes = &mut comparison.notes;
    sides.iter_mut().for_each(|runs| runs.retain(|run| did_all_its_work(run)));
    if let Some(side) = sides.iter().position(Vec::is_empty) {
        notes.push(format!("only findings are compared: no {} ran to its end", ["baseline run", "new run"][side]));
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
    let comparable = new
        .iter()
        .filter(|(metric, _)| unlike.is_none() || matches!(metric.criterion, Criterion::Exact | Criterion::Size));
    let trials: Vec<_> = comparable
        .filter_map(|(metric, after)| Some(judge::trial(metric, base.get(metric)?, after, waiting, policy)))
        .collect();
    if trials.iter().any(|trial| trial.may_be_contention && trial.p_value.is_some()) {
        notes.push(
            "waiting for a CPU could explain a change in latency; --against cancels out the effect of a busy machine"
                .into(),
        );
    }
    if unlike.is_none() {
        let [base, new] = &sides;
        comparison.causes = causes::find([base, new], policy);
        let costlier = trials.iter().filter_map(PendingChange::costlier_process);
        let grown =
            IndexSet::<_>::from_iter(comparison.causes.iter().filter_map(|one| one.process.as_ref()).chain(costlier));
        comparison.flames =
            grown.into_iter().filter_map(|process| super::flame::difference(base, new, process)).collect();
    }
    trials
}

/// What a run that was cut short cost depends on where it was cut.
fn did_all_its_work(run: &RunResult) -> bool {
    // A provider that does not exit, or ignores Cancel, has done its work by then.
    let cuts_short = |finding: &Finding| {
        checks::stops_a_step(finding) && !matches!(finding.kind, Kind::KeepAlive | Kind::CancelIgnored)
    };
    run.reason.is_none() && !run.findings.iter().any(cuts_short)
}

fn waiting_share(run: &RunResult) -> f64 {
    run.processes.iter().filter_map(|process| process.cpu_wait_share).fold(0.0, f64::max)
}

/// One of each fault.
fn findings<'a>(runs: &[&'a RunResult]) -> Vec<&'a Finding> {
    let mut distinct: Vec<&Finding> = Vec::new();
    for finding in runs.iter().flat_map(|run| &run.findings).filter(|finding| finding.kind != Kind::Regression) {
        if lacking(&[finding], &distinct).count() > 0 {
            distinct.push(finding);
        }
    }
    distinct
}

/// Those of `findings` that are none of `others`.
fn lacking(findings: &[&Finding], others: &[&Finding]) -> impl Iterator<Item = Finding> {
    let is_lacking =
        |finding: &&&Finding| !others.iter().any(|other| identity::is_same(finding, other, Across::Versions));
    findings.iter().filter(is_lacking).map(|finding| (*finding).clone())
}
