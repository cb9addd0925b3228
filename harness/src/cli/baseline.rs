//! What `run` compares its runs with: saved results, or runs with other variables that alternate with them.

use std::path::PathBuf;

use model::{
    Error,
    result::{Comparison, Outcome, RunResult},
    units,
};
use scenario::Variables;
use serde_json::Value;

use super::{
    Status,
    compare::{Thresholds, load_baseline, show},
    print,
    run::Cell,
    shared::Out,
};
use crate::{
    analyses::compare,
    report::summary,
    sources::run::Runner,
    store::{Results, ResultsFolder, saved},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Comparing")]
pub struct Args {
    /// Compare the runs with these saved results, and fail on a regression
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Compare with runs that have this value instead, made alternately with the others; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = scenario::parse_assignment, conflicts_with = "baseline")]
    against: Vec<(String, Value)>,
    #[command(flatten)]
    thresholds: Thresholds,
}

#[derive(Default)]
pub struct Baseline {
    runs: Vec<RunResult>,
    against: Variables,
    /// Where the runs for `--against` go.
    folder: Option<ResultsFolder>,
}

impl Args {
    /// Checks and reads all that it can before anything starts.
    pub fn prepare(&self, cells: &[Cell], out: &Out) -> Result<Baseline, Error> {
        let is_unknown = |name: &str| !cells.iter().any(|cell| cell.scenario.declares(name));
        if let Some((name, _)) = self.against.iter().find(|(name, _)| is_unknown(name)) {
            return Err(Error::BadInput(format!("--against {name}: no scenario has a variable of that name")));
        }
        let mut baseline = Baseline { against: self.against.iter().cloned().collect(), ..Baseline::default() };
        for (cell, counterpart) in cells.iter().filter_map(|cell| Some((cell, baseline.counterpart(cell)?))) {
            cell.scenario.check(&counterpart)?;
        }
        if let Some(path) = &self.baseline {
            baseline.runs = saved::all_runs(&load_baseline(path, out)?).cloned().collect();
        }
        Ok(baseline)
    }

    /// `was_due` says whether the command was meant to run a cell that only the baseline has.
    pub fn judge(
        &self,
        baseline: &Baseline,
        folder: &mut ResultsFolder,
        was_due: impl Fn(&Comparison) -> bool,
    ) -> Result<Status, Error> {
        let results = folder.results();
        if baseline.runs.is_empty() || results.runs.is_empty() {
            return Ok(Status::Pass);
        }
        let policy = self.thresholds.policy(!self.against.is_empty());
        let (all, runs) = compare::compare(&Vec::from_iter(&baseline.runs), &results.runs, &policy);
        let has_target = |one: &Comparison| results.runs.iter().any(|run| run.target == one.target);
        let (shown, left_out): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|one| one.outcome != Outcome::Vanished || was_due(one) && has_target(one));
        folder.replace(Results { runs, comparisons: shown, ..results.clone() })?;

        let is_incomplete = baseline.folder.is_some() && baseline.runs.iter().any(|run| run.reason.is_some());
        let gaps = Vec::from_iter(is_incomplete.then(|| "a run for the baseline was inconclusive".into()));
        print("\n")?;
        let status = show(folder.results(), gaps)?;
        if !left_out.is_empty() {
            let cells = units::counted(left_out.len() as u64, "cell");
            print(&format!("Not run by this command: {cells} of the baseline\n"))?;
        }
        Ok(status)
    }
}

impl Baseline {
    pub fn is_given(&self) -> bool {
        !self.runs.is_empty() || !self.against.is_empty()
    }

    /// The variables of the runs that alternate with a cell's, if there are any.
    fn counterpart(&self, cell: &Cell) -> Option<Variables> {
        let mut changes = self.against.clone().into_iter().filter(|(name, _)| cell.scenario.declares(name)).peekable();
        changes.peek()?;
        Some(cell.variables.clone().into_iter().chain(changes).collect())
    }

    /// Runs a cell, and its counterpart if it has one. Which goes first alternates, so that a steady drift favours neither.
    pub fn run(&mut self, runner: &mut Runner, cell: &Cell, seed: u64) -> Result<RunResult, Error> {
        let Some(counterpart) = self.counterpart(cell) else { return runner.run(cell.scenario, &cell.variables, seed) };
        let before = if seed % 2 == 1 { self.run_counterpart(runner, cell, &counterpart, seed)? } else { None };
        let run = runner.run(cell.scenario, &cell.variables, seed)?;
        let other = if before.is_some() { before } else { self.run_counterpart(runner, cell, &counterpart, seed)? };
        // With this cell's variables it pairs with this cell, whatever other cells there are.
        if let Some(mut other) = other {
            other.variables = run.variables.clone();
            self.runs.push(other);
        }
        Ok(run)
    }

    fn run_counterpart(
        &mut self,
        runner: &mut Runner,
        cell: &Cell,
        counterpart: &Variables,
        seed: u64,
    ) -> Result<Option<RunResult>, Error> {
        if runner.interrupts.happened() {
            return Ok(None);
        }
        let folder = match &mut self.folder {
            Some(folder) => folder,
            none => none.insert(ResultsFolder::open(&runner.path().join("baseline"))?),
        };
        std::mem::swap(folder, &mut runner.folder);
        let run = runner.run(cell.scenario, counterpart, seed);
        std::mem::swap(folder, &mut runner.folder);
        let run = run?;
        folder.store(&run)?;
        print(&format!("baseline: {}\n", summary::brief(&run)))?;
        Ok(Some(run))
    }
}
