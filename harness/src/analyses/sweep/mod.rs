//! Runs a scenario at rising values of a variable, and names how the CPU time grows.

mod fit;
mod repeats;

use checks::scaling::{self, Overall};
use model::{
    Error, Growth, Role, Severity,
    result::{RunResult, Series, Sweep},
};
use scenario::{Scenario, Variables};
use secrets::Masker;
use serde_json::Value;

use self::repeats::{Certainty, Reading};
use crate::{sources::run::Runner, store::Conclusion};

/// A process whose cost rises by less than this share of another's has no say in the overall growth.
const MINOR_SHARE: f64 = 0.1;

pub struct SweepRequest<'a> {
    pub scenario: &'a Scenario,
    pub variables: Variables,
    pub variable: String,
    /// Ascending, each with its size.
    pub values: Vec<(Value, f64)>,
    pub seed: u64,
}

impl SweepRequest<'_> {
    fn labels(&self) -> Vec<Value> {
        self.scenario.labels(&self.variable, self.values.iter().map(|(value, _)| value))
    }
}

/// Adds the runs, `growth` and `sweep` to the runner's results. `each` hears of every run.
pub fn sweep(
    runner: &mut Runner,
    request: &SweepRequest,
    mut each: impl FnMut(&RunResult) -> Result<(), Error>,
) -> Result<(), Error> {
    let SweepRequest { scenario, variable, values, seed, .. } = request;
    let with = |value: &Value| {
        Variables::from_iter(request.variables.clone().into_iter().chain([(variable.clone(), value.clone())]))
    };
    let mut measured: Vec<Vec<RunResult>> = vec![Vec::new(); values.len()];
    let (mut stopped_at, mut highest) = (None, None::<(usize, RunResult)>);
    // Round by round, so that a noisy period does not affect only one value.
    let mut has_run = true;
    while std::mem::take(&mut has_run) {
        let certainty = match measured.len() {
            ..fit::FEWEST_POINTS => Certainty::Likely,
            _ => repeats::certainty(|reading| overall(&all_series(request, &measured, reading)).growth),
        };
        for (at, (value, _)) in values.iter().enumerate() {
            let Some(runs) = measured.get_mut(at).filter(|_| !runner.interrupts.happened()) else { break };
            if !repeats::is_due(runs.len(), runs.iter().map(|run| run.seconds).sum(), certainty) {
                continue;
            }
            has_run = true;
            let run = checks::search::judge(runner.run(scenario, &with(value), *seed)?, |_| false);
            runner.folder.store(&run)?;
            each(&run)?;
            highest = highest.filter(|(higher, _)| *higher > at).or_else(|| Some((at, run.clone())));
            if run.reason.is_some() || run.steps.iter().any(|step| step.failed) {
                stopped_at = Some(request.labels()[at].clone());
                measured.truncate(at);
                break;
            }
            runs.push(run.clone());
            if run.findings.iter().any(|finding| finding.severity == Severity::Error) && at + 1 < measured.len() {
                stopped_at = Some(request.labels()[at].clone());
                measured.truncate(at + 1);
            }
        }
    }

    let mut series = all_series(request, &measured, Reading::Usual);
    if (Growth::Quadratic..=Growth::Exponential).contains(&overall(&series).growth) {
        let ends = [0, measured.len() - 1].map(|at| with(&values[at].0));
        name_functions(runner, request, &ends, &mut series)?;
    }
    let (found, sweep) = (overall(&series), Sweep { variable: variable.clone(), series, stopped_at });
    let asked = scenario.check(&with(&values[0].0))?;
    if let (Some(allowed), Some((_, run))) = (asked.scaling, highest) {
        runner.folder.store(&scaling::judge(run, &sweep, found, allowed, &asked.expect))?;
    }
    runner.folder.conclude(Conclusion::Sweep(found.growth, sweep))
}

/// Runs the lowest and the highest value once more, with profiles, which are no part of the measurements.
fn name_functions(
    runner: &mut Runner,
    request: &SweepRequest,
    ends: &[Variables; 2],
    all: &mut [Series],
) -> Result<(), Error> {
    let (was_profiling, mut runs) = (std::mem::replace(&mut runner.profile, true), Vec::new());
    for variables in ends {
        if !runner.interrupts.happened() {
            runs.push(runner.run(request.scenario, variables, request.seed)?);
            runner.folder.discard(&runs[runs.len() - 1])?;
        }
    }
    runner.profile = was_profiling;
    for series in all.iter_mut().filter(|series| (Growth::Quadratic..=Growth::Exponential).contains(&series.growth)) {
        let usage = runs.iter().filter_map(|run| run.processes.iter().find(|usage| usage.name == series.process));
        if let [low, high] = Vec::from_iter(usage)[..] {
            series.functions = checks::profile::growing_functions(low, high);
        }
    }
    Ok(())
}

/// One for each provider and the program.
fn all_series(request: &SweepRequest, measured: &[Vec<RunResult>], reading: Reading) -> Vec<Series> {
    let observed =
        measured.iter().flatten().flat_map(|run| &run.processes).filter(|process| process.role != Role::Harness);
    let names: indexmap::IndexSet<_> = observed.map(|process| &process.name).collect();
    names.into_iter().map(|name| series(name, request, measured, reading)).collect()
}

fn series(process: &str, request: &SweepRequest, measured: &[Vec<RunResult>], reading: Reading) -> Series {
    let cost = |run: &RunResult| {
        let usage = run.processes.iter().find(|usage| usage.name == process)?;
        Some((usage.cpu_seconds? - usage.startup_cpu_seconds.unwrap_or(0.0)).max(0.0))
    };
    let costs = |(((_, x), label), runs): ((&(Value, f64), Value), &Vec<RunResult>)| {
        let costs: Vec<_> = runs.iter().filter_map(cost).collect();
        (!costs.is_empty()).then_some((label, (*x, costs)))
    };
    let (values, costs): (Vec<_>, Vec<_>) =
        request.values.iter().zip(request.labels()).zip(measured).filter_map(costs).unzip();
    let fitted = repeats::points(&costs, reading);
    let fit::Fitted { growth, at_most, evidence } = fit::judge(&fitted, &request.variable);
    let hidden = request.values.iter().zip(request.labels()).filter(|((value, _), label)| value != label);
    let evidence = Masker::from_iter(hidden.map(|((_, size), _)| size.to_string())).mask(&evidence).into_owned();
    let points = values.into_iter().zip(fitted.iter().map(|point| point.y)).collect();
    Series { process: process.to_owned(), growth, at_most, evidence, points, functions: Vec::new() }
}

/// The steepest growth among the processes that matter, and a bound on it.
fn overall(all: &[Series]) -> Overall {
    let rise = |series: &Series| {
        series.points.last().zip(series.points.first()).map_or(0.0, |(last, first)| (last.1 - first.1).max(0.0))
    };
    let largest = all.iter().map(rise).fold(0.0, f64::max);
    let major = || all.iter().filter(|series| rise(series) >= largest * MINOR_SHARE);
    let named = major().map(|series| series.growth).filter(|growth| *growth != Growth::Unclear).max();
    let bound = major().map(|series| series.at_most.unwrap_or(Growth::Exponential)).max();
    Overall { growth: named.filter(|_| named == bound).unwrap_or(Growth::Unclear), at_most: bound }
}
