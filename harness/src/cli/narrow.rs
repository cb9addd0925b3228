//! `sweep`, `bisect` and `shrink`.

use std::{cell::RefCell, path::PathBuf, time::Duration};

use console::style;
use model::{
    Error, Growth, Verdict,
    result::{Series, Sweep},
    text::{plain, printable},
    units,
};
use scenario::{Scenario, Variables};
use serde_json::Value;

use super::{
    Status, print,
    shared::{Out, Settings, conclude},
};
use crate::{
    analyses::{
        bisect::{self, Boundary, Mark},
        shrink, sweep,
    },
    report::{
        progress::{self, Preparations},
        summary::{self, Block, Shown, Summary},
        table,
    },
    sources::run::Runner,
};

const PLOT_WIDTH: f64 = 40.0;

#[derive(clap::Args)]
struct ScenarioArgs {
    /// A scenario file
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    out: Out,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress sweep crd.yaml --var depth=10,12,14,16,18")]
pub struct SweepArgs {
    #[command(flatten)]
    common: ScenarioArgs,
    /// The variable to raise, and its values: numbers or sizes
    #[arg(long, value_name = "NAME=A,B,C", value_parser = parse_axis)]
    var: Axis,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress bisect hang.yaml --var sdk=3.64.0,3.65.1,3.66.0,3.67.0")]
pub struct BisectArgs {
    #[command(flatten)]
    common: ScenarioArgs,
    /// The variable, and its values in order
    #[arg(long, value_name = "NAME=A,B,C", value_parser = parse_axis)]
    var: Axis,
    /// For a flaky fault: a value is good only after this many runs without it
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress shrink hang.yaml --budget 5m --out minimal")]
pub struct ShrinkArgs {
    #[command(flatten)]
    common: ScenarioArgs,
    /// Stop after this long, and keep the smallest scenario so far
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = scenario::parse_duration)]
    budget: Duration,
}

#[derive(Clone)]
struct Axis {
    name: String,
    values: Vec<Value>,
}

fn parse_axis(text: &str) -> Result<Axis, String> {
    let (name, list) = text.split_once('=').ok_or("expected NAME=A,B,C")?;
    let values = list.split(',').map(str::trim).filter(|value| !value.is_empty()).collect::<indexmap::IndexSet<_>>();
    if values.len() < 2 {
        return Err("expected at least two different values, as in NAME=A,B,C".into());
    }
    Ok(Axis { name: name.trim().to_owned(), values: values.into_iter().map(scenario::parse_value).collect() })
}

impl ScenarioArgs {
    fn load(&self) -> Result<(Scenario, Variables), Error> {
        let scenario = self.settings.load(&self.file)?;
        let overrides = self.settings.overrides(std::slice::from_ref(&scenario))?;
        Ok((scenario, overrides))
    }

    /// The scenario and its other variables, checked at every value of the axis.
    fn along(&self, axis: &Axis) -> Result<(Scenario, Variables), Error> {
        let (scenario, mut overrides) = self.load()?;
        if !scenario.declares(&axis.name) {
            return Err(Error::BadInput(format!(
                "--var {}: {} has no variable of that name",
                axis.name,
                self.file.display()
            )));
        }
        let mut cells = Vec::new();
        for value in &axis.values {
            overrides.insert(axis.name.clone(), value.clone());
            cells = scenario.check_cells(&overrides)?;
        }
        match <[_; 1]>::try_from(cells) {
            Ok([(variables, _)]) => {
                scenario.check_to_run(&variables, self.settings.allow_changes).map(|()| (scenario, variables))
            }
            Err(cells) => Err(Error::BadInput(format!(
                "the matrix of {} has {} cells: choose one with --set",
                self.file.display(),
                cells.len()
            ))),
        }
    }

    /// Each run gets one line from its command, so steps are not shown.
    fn runner(&self) -> Result<Runner, Error> {
        Ok(Runner {
            listener: Box::new(Preparations),
            allows_changes: self.settings.allow_changes,
            ..self.out.runner()?
        })
    }
}

pub fn sweep(SweepArgs { common, var }: SweepArgs) -> Result<Status, Error> {
    let labels = common.load()?.0.labels(&var.name, &var.values);
    let sized = |(value, label): (&Value, &Value)| {
        let size = value
            .as_f64()
            .or_else(|| Some(scenario::parse_bytes(value.as_str()?).ok()? as f64))
            .filter(|size| *size >= 0.0);
        size.map(|size| (value.clone(), size)).ok_or_else(|| {
            Error::BadInput(format!("--var {}: {label} is neither a number from 0 up nor a size", var.name))
        })
    };
    let mut values = var.values.iter().zip(&labels).map(sized).collect::<Result<Vec<_>, _>>()?;
    values.sort_by(|a, b| a.1.total_cmp(&b.1));
    values.dedup_by_key(|value| value.1);
    let (scenario, variables) = common.along(&var)?;
    let mut runner = common.runner()?;
    let request =
        sweep::SweepRequest { scenario: &scenario, variables, variable: var.name, values, seed: common.settings.seed };
    sweep::sweep(&mut runner, &request, |run| {
        progress::say(&format!("  {}", summary::verdict(run)));
        Ok(())
    })?;

    let results = runner.folder.results();
    let worst = results.runs.iter().map(Shown::of).fold(Shown::Pass, Shown::max);
    let growth = style(results.growth.unwrap_or(Growth::Unclear)).bold();
    let (name, variable) = (printable(scenario.name()), printable(&request.variable));
    let mut headline = format!("{} {name}: the growth of CPU time with {variable} is {growth}", worst.styled());
    let stopped_at = results.sweep.iter().flat_map(|sweep| &sweep.stopped_at);
    headline.extend(stopped_at.map(|value| printable(&format!("; the sweep stopped at {variable}={}", plain(value)))));
    let last = results.runs.iter().rfind(|run| !run.findings.is_empty() || run.verdict != Verdict::Pass);
    let summary = last.map(|run| Summary::of(run, runner.path())).unwrap_or_default();
    let tables = results.sweep.iter().flat_map(plots).collect();
    print(&format!("{}\n", Summary { headline, remarks: Vec::new(), tables, ..summary }))?;
    conclude(&mut runner)
}

/// One for each process.
fn plots(sweep: &Sweep) -> Vec<Block> {
    let variable = printable(&sweep.variable);
    let longest =
        sweep.series.iter().flat_map(|series| &series.points).map(|point| point.1).fold(f64::MIN_POSITIVE, f64::max);
    let row = |(value, seconds): &(Value, f64)| {
        let bar = "█".repeat((seconds / longest * PLOT_WIDTH).round() as usize);
        vec![plain(value), format!("{bar}▏{}", units::time((seconds * 1e6) as u64))]
    };
    let plot = |series: &Series| {
        let mut lines = vec![printable(&format!("  {}: {} ({})", series.process, series.growth, series.evidence))];
        lines.extend(series.functions.iter().map(|function| printable(&format!("  growing function: {function}"))));
        let rows = Vec::from_iter(series.points.iter().map(row));
        lines.extend(table::lines(&[&variable, "CPU time after start-up"], &rows, 2));
        lines
    };
    sweep.series.iter().map(plot).collect()
}

pub fn bisect(BisectArgs { common, var, repeat }: BisectArgs) -> Result<Status, Error> {
    let (scenario, variables) = common.along(&var)?;
    let mut runner = common.runner()?;
    let named = |value: &Value| printable(&format!("{}={}", var.name, plain(value)));
    let request = bisect::BisectRequest {
        scenario: &scenario,
        variables,
        variable: &var.name,
        values: &var.values,
        seed: common.settings.seed,
        repeat,
    };
    let tested = RefCell::new(Vec::new());
    let boundary = bisect::bisect(&mut runner, &request, |value, mark, run| {
        let why = run
            .findings
            .iter()
            .find(|finding| finding.expected)
            .or(run.findings.first())
            .map(|finding| format!("{}: {}", finding.kind, finding.message))
            .or(run.reason.clone());
        let headline = |why: String| {
            // A line that ends in a colon only announces its cause.
            let mut lines = why.lines().map(str::trim);
            let first = lines.next().unwrap_or_default();
            let whole = [Some(first), lines.next().filter(|_| first.ends_with(':'))].into_iter().flatten();
            format!(" ({})", model::text::clipped(&Vec::from_iter(whole).join(" "), 300))
        };
        let why = why.filter(|_| mark != Mark::Good).map(headline);
        let line = format!("  {}: {}", named(value), format!("{mark:?}").to_lowercase());
        progress::say(&line);
        tested.borrow_mut().push(format!("{line}{}\n", printable(&why.unwrap_or_default())));
        Ok(())
    })?;
    let labels = scenario.labels(&var.name, &var.values);
    let at = |index: usize| named(&labels[index]);
    let (status, verdict) = match boundary {
        _ if runner.interrupts.happened() => (Status::Interrupted, "Interrupted.".into()),
        Boundary::Change { before, after, fixed } => {
            let skipped: Vec<_> = (before + 1..after).map(at).collect();
            let doubt = if skipped.is_empty() {
                String::new()
            } else {
                format!(" It may also be {}, which could not be tested.", skipped.join(" or "))
            };
            let (change, last) = if fixed { ("Fixed in", "bad") } else { ("First bad:", "good") };
            (Status::Pass, format!("{change} {}; the last {last} one is {}.{doubt}", at(after), at(before)))
        }
        Boundary::Same { first, bad: true } => (
            Status::Pass,
            format!("First bad: {}. Both ends have the finding, so it may have begun earlier.", at(first)),
        ),
        Boundary::Same { bad: false, .. } => {
            (Status::Fail, "Neither end of the list has a finding, so there is nothing to look for.".into())
        }
        Boundary::AllSkipped => (Status::Inconclusive, "No value could be tested.".into()),
    };
    print(&format!("{}\n\n{}\n", style(verdict).bold(), tested.into_inner().concat()))?;
    conclude(&mut runner).map(|_| status)
}

pub fn shrink(ShrinkArgs { common, budget }: ShrinkArgs) -> Result<Status, Error> {
    let (scenario, overrides) = common.load()?;
    let cells = scenario.check_cells(&overrides)?.into_iter().map(|(variables, _)| variables).collect();
    let mut runner = common.runner()?;
    let request = shrink::Request { scenario: &scenario, cells, seed: common.settings.seed, budget };
    let Some(best) = shrink::shrink(&mut runner, &request, &|line| progress::say(&format!("  {line}")))? else {
        let last =
            runner.folder.results().runs.last().map(|run| summary::render(run, runner.path())).unwrap_or_default();
        print(&format!("There is no finding to shrink.\n\n{last}\n"))?;
        return conclude(&mut runner).map(|status| if status == Status::Pass { Status::Fail } else { status });
    };
    let (before, after, runs) =
        (units::bytes(best.bytes_before), units::bytes(best.bytes), units::counted(best.runs.into(), "run"));
    let ending = if best.finished { "" } else { "; there may be more to take away" };
    let [scenario, page] =
        [shrink::SCENARIO_FILE, shrink::SUMMARY_FILE].map(|name| runner.path().join(name).display().to_string());
    print(&format!(
        "Shrunk from {before} to {after} in {runs}{ending}.\nScenario: {scenario}\nFor a bug report: {page}\n\n{}\n",
        summary::render(&best.run, runner.path())
    ))?;
    conclude(&mut runner).map(|status| if status == Status::Interrupted { status } else { Status::Pass })
}
