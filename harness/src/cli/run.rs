//! `run`.

use std::path::PathBuf;

use checks::identity::{self, Across};
use console::style;
use model::{
    Error, Verdict,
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
use crate::{report::summary, sources::run::Runner, store::Conclusion};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress run scenarios/kubernetes/cert-manager-crds.yaml --out results/today")]
pub struct Args {
    /// Scenario files, folders of them, or Pulumi projects
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Run each this many times, with the seed one higher each time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: u32,
    /// Run only what has this text in its name, its path, or a NAME=VALUE of its matrix
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run only the Ith of N parts, so that N machines can share the work; `report` merges them
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Take CPU profiles of every provider, program and child, and name the hottest functions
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
            "--filter {filter:?} matches nothing; `pulumi-stress list` shows what there is"
        )));
    }
    all_or_every_error(cells.iter().map(|cell| cell.scenario.check(&cell.variables)))?;
    let mut baseline = args.baseline.prepare(&cells, &args.out)?;
    if let Some(shard) = &mut args.shard {
        let total = units::counted(cells.len() as u64, "cell");
        // Cells with the same label keep this order, which does not depend on that of the arguments.
        cells.sort_by_key(|cell| cell.scenario.file().map(|file| &file.path));
        shard.take(&mut cells, Cell::label, args.repeat);
        print(&format!("Shard {}/{}: {} of {total}\n", shard.index, shard.count, cells.len()))?;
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

/// So that one go shows the mistakes of all files.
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

/// Runs and prints each cell, and then a tally if there were several runs.
pub fn run_all(
    runner: &mut Runner,
    cells: &[Cell],
    seed: u64,
    repeat: u32,
    baseline: &mut Baseline,
) -> Result<(), Error> {
    let mut tally = Vec::new();
    for cell in cells {
        let mut runs: Vec<RunResult> = Vec::new();
        for seed in (0..repeat).map(|round| seed.wrapping_add(round.into())) {
            if runner.interrupts.happened() {
                break;
            }
            if runs.is_empty() {
                print(&format!("{}\n", style(printable(&cell.label())).bold()))?;
            }
            let run = baseline.run(runner, cell, seed)?;
            runner.folder.store(&run)?;
            // A repeat is shown in full only if it says something new.
            let is_new = !runs.iter().any(|earlier| says_the_same(earlier, &run));
            print(&if is_new {
                format!("\n{}\n", summary::render(&run, runner.path()))
            } else {
                summary::verdict(&run) + "\n"
            })?;
            runs.push(run);
        }
        let is_namesake = |other: &Cell| {
            other.scenario.name() == cell.scenario.name() && !std::ptr::eq(other.scenario, cell.scenario)
        };
        let origin = if cells.iter().any(is_namesake) {
            format!(" [{}]", printable(cell.scenario.origin()))
        } else {
            String::new()
        };
        tally.extend(tally_line(cell, &runs).map(|line| line + &origin));
    }
    if runner.folder.results().runs.len() > 1 {
        print(&format!("{}\n{}\n", style("Summary").bold(), tally.join("\n")))?;
    }
    Ok(())
}

fn says_the_same(a: &RunResult, b: &RunResult) -> bool {
    let is_in_a = |finding| a.findings.iter().any(|other| identity::is_same(finding, other, Across::Inputs));
    a.verdict == b.verdict && b.findings.iter().all(is_in_a)
}

fn tally_line(cell: &Cell, runs: &[RunResult]) -> Option<String> {
    let [first, rest @ ..] = runs else { return None };
    if rest.is_empty() {
        return Some(format!("  {}", summary::verdict(first)));
    }
    let with = |verdict| runs.iter().filter(move |run| run.verdict == verdict);
    let (total, inconclusive) = (runs.len(), with(Verdict::Inconclusive).count() as u64);
    let outcome = match with(Verdict::Fail).next() {
        Some(failed) => {
            format!("failed {} of {total}; rerun one with --seed {}", with(Verdict::Fail).count(), failed.seed)
        }
        None => format!("passed {} of {total}", with(Verdict::Pass).count()),
    };
    let doubt = if inconclusive > 0 {
        format!(" ({} inconclusive)", units::counted(inconclusive, "run"))
    } else {
        String::new()
    };
    Some(format!("  {}: {outcome}{doubt}", printable(&cell.label())))
}
