//! `run`.

use std::{cmp::Reverse, path::PathBuf};

use checks::identity::{self, Across};
use console::style;
use model::{
    Error,
    result::{Comparison, RunResult},
    shard::Shard,
    text::{plain, printable},
    units,
};
use scenario::{Scenario, Variables};

use super::{
    Status,
    baseline::{self, Baseline},
    print,
    shared::{Out, Settings, conclude},
};
use crate::{
    report::{
        progress,
        summary::{self, Shown, Summary},
    },
    sources::run::Runner,
    store::Conclusion,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi-stress run scenario.yaml
  pulumi-stress run my-project --stack dev --profile
  pulumi-stress run stress/ --repeat 5 --baseline last-night --out tonight")]
pub struct Args {
    /// Scenario files, folders of them, or Pulumi projects
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Repeat each run this many times, adding 1 to the seed each time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: u32,
    /// Run only scenarios whose name, path or matrix NAME=VALUE contains this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run only the Ith of N parts, so that N machines can share the work; `report` merges them
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Profile every provider, program and child process, and name the functions that use the most CPU
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    baseline: baseline::Args,
    #[command(flatten)]
    project: super::project::Args,
}

/// A scenario with one combination of its matrix.
pub struct Cell<'a> {
    pub scenario: &'a Scenario,
    pub variables: Variables,
}

impl Cell<'_> {
    fn label(&self) -> String {
        let shown = self.scenario.shown(&self.variables);
        let settings = shown.iter().map(|(name, value)| format!(" {name}={}", plain(value)));
        self.scenario.name().to_owned() + &settings.collect::<String>()
    }
}

pub fn run(mut args: Args) -> Result<Status, Error> {
    let paths = scenario::discover(&args.paths)?;
    let options = args.project.options(&paths)?;
    let scenarios = all_or_every_error(paths.iter().map(|path| args.settings.load_with(path, &options)))?;
    let overrides = args.settings.overrides(&scenarios)?;
    let mut cells = Vec::new();
    for (scenario, path) in scenarios.iter().zip(&paths) {
        let is_chosen = |cell: &Cell| {
            args.filter.as_ref().is_none_or(|text| cell.label().contains(text) || path.to_string_lossy().contains(text))
        };
        cells.extend(
            scenario.cells(&overrides)?.into_iter().map(|variables| Cell { scenario, variables }).filter(is_chosen),
        );
    }
    if let (Some(filter), true) = (&args.filter, cells.is_empty()) {
        return Err(Error::BadInput(format!(
            "--filter {filter:?} matches no run; `pulumi-stress list` shows the runs"
        )));
    }
    all_or_every_error(
        cells.iter().map(|cell| cell.scenario.check_to_run(&cell.variables, args.settings.allow_changes)),
    )?;
    let mut baseline = args.baseline.prepare(&cells, &args.out)?;
    if let Some(shard) = &mut args.shard {
        let total = units::counted(cells.len() as u64, "cell");
        // Cells with the same label keep this order, which does not depend on that of the arguments.
        cells.sort_by_key(|cell| cell.scenario.file().map(|file| &file.path));
        shard.take(&mut cells, Cell::label, args.repeat);
        progress::say(&format!("Shard {}/{} has {} of {total}", shard.index, shard.count, cells.len()));
    }

    let mut runner = Runner { allows_changes: args.settings.allow_changes, ..args.out.runner()? };
    runner.profile = args.profile;
    args.shard.clone().map_or(Ok(()), |shard| runner.folder.conclude(Conclusion::Shard(shard)))?;
    let saved = scenarios.iter().filter(|one| one.is_generated()).map(|one| super::project::save(one, runner.path()));
    let saved = saved.collect::<Result<Vec<_>, _>>()?;
    run_all(&mut runner, &cells, args.settings.seed, args.repeat, &mut baseline)?;
    // Whoever picks files or cells knows that the baseline has more.
    let is_narrowed = args.filter.is_some() || args.shard.is_some() || !overrides.is_empty();
    let is_folder = args.paths.iter().any(|path| path.is_dir());
    let was_due = |one: &Comparison| !is_narrowed && (is_folder || scenarios.iter().any(|s| s.name() == one.scenario));
    let compared = args.baseline.judge(&baseline, &mut runner.folder, was_due)?;
    saved.iter().try_for_each(|path| print(&format!("Scenario: {}\n", path.display())))?;
    Ok(conclude(&mut runner)?.max(compared))
}

/// Reports the mistakes of all files together.
fn all_or_every_error<T>(outcomes: impl Iterator<Item = Result<T, Error>>) -> Result<Vec<T>, Error> {
    let (mut values, mut errors) = (Vec::new(), indexmap::IndexSet::new());
    for outcome in outcomes {
        match outcome {
            Ok(value) => values.push(value),
            Err(Error::BadInput(mistakes)) => _ = errors.insert(mistakes),
            Err(error) => return Err(error),
        }
    }
    if errors.is_empty() { Ok(values) } else { Err(Error::BadInput(Vec::from_iter(errors).join("\n\nerror: "))) }
}

/// Runs and prints each cell, and then a tally if there were several runs and no comparison follows.
fn run_all(runner: &mut Runner, cells: &[Cell], seed: u64, repeat: u32, baseline: &mut Baseline) -> Result<(), Error> {
    let mut tally = Vec::new();
    for cell in cells {
        let mut runs: Vec<RunResult> = Vec::new();
        for seed in (0..repeat).map(|round| seed.wrapping_add(round.into())) {
            if runner.interrupts.happened() {
                break;
            }
            if runs.is_empty() {
                progress::say(&format!("Running {}", cell.label()));
            }
            let run = baseline.run(runner, cell, seed)?;
            runner.folder.store(&run)?;
            // A repeat is shown in full only if it says something new.
            if runs.iter().any(|earlier| says_the_same(earlier, &run)) {
                print(&(summary::verdict(&run) + "\n"))?;
            } else {
                let mut summary = Summary::of(&run, runner.path());
                // The comparison has the figures that matter.
                summary.tables.retain(|_| !baseline.is_given());
                print(&format!("{summary}\n"))?;
            }
            runs.push(run);
        }
        let has_same_name = |other: &Cell| {
            other.scenario.name() == cell.scenario.name() && !std::ptr::eq(other.scenario, cell.scenario)
        };
        let origin = cells.iter().any(has_same_name).then(|| format!(" [{}]", printable(cell.scenario.origin())));
        tally.extend(tally_lines(cell, &runs, &origin.unwrap_or_default()));
    }
    let runs = &runner.folder.results().runs;
    if runs.len() > 1 && !baseline.is_given() {
        tally.sort_by_key(|(worst, _)| Reverse(*worst));
        let lines: String = tally.into_iter().map(|(_, lines)| lines).collect();
        print(&format!("\n{} {}\n{lines}\n", style("Summary of").bold(), summary::tally(runs)))?;
    }
    Ok(())
}

fn says_the_same(a: &RunResult, b: &RunResult) -> bool {
    let is_in_a = |finding| a.findings.iter().any(|other| identity::is_same(finding, other, Across::Inputs));
    a.verdict == b.verdict && b.findings.iter().all(is_in_a)
}

/// The worst verdict of a cell's runs, and what the tally says of them.
fn tally_lines(cell: &Cell, runs: &[RunResult], origin: &str) -> Option<(Shown, String)> {
    let worst = runs.iter().rev().max_by_key(|run| Shown::of(run))?;
    let count = |shown| runs.iter().filter(|run| Shown::of(run) == shown).count();
    let (shown, total) = (Shown::of(worst), runs.len());
    let outcome = match shown {
        Shown::Fail => format!("failed {} of {total}; rerun one with --seed {}", count(shown), worst.seed),
        _ if count(Shown::Reproduced) > 0 => format!("reproduced in {} of {total}", count(Shown::Reproduced)),
        _ => format!("passed {} of {total}", count(Shown::Pass)),
    };
    let line = match count(Shown::Inconclusive) as u64 {
        _ if total == 1 => summary::verdict(worst),
        0 => format!("{} {}: {outcome}", shown.styled(), printable(&cell.label())),
        unsure => {
            let unsure = units::counted(unsure, "run");
            format!("{} {}: {outcome} ({unsure} inconclusive)", shown.styled(), printable(&cell.label()))
        }
    };
    let cause = summary::cause(worst).map(|cause| format!("    {cause}\n")).unwrap_or_default();
    Some((shown, format!("  {line}{origin}\n{cause}")))
}
