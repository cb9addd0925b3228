//! `compare`, and what `run` needs to judge its runs against a baseline.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use indexmap::IndexSet;
use model::{
    Error, Kind, Verdict,
    result::{Outcome, RunResult},
    text::one_line,
    units,
};

use super::{Status, print, shared::Out};
use crate::{
    analyses::compare::{self, Policy},
    report::{
        comparison,
        summary::{self, Shown},
    },
    store::{
        RESULT_FILE, Results, ResultsFolder,
        saved::{self, Saved},
    },
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress compare results/last-night results/tonight")]
pub struct Args {
    /// The baseline: a results folder, or a folder of them, such as shards
    base: PathBuf,
    /// The new results: a results folder, or a folder of them
    new: PathBuf,
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    out: Out,
}

#[derive(clap::Args)]
pub struct Thresholds {
    /// The smallest rise in CPU time or memory that counts as a regression; latency must rise twice as much
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = parse_percent)]
    min_effect: f64,
    /// How much larger than in the baseline a message may be
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = parse_percent)]
    tolerance: f64,
}

impl Thresholds {
    pub fn policy(&self, interleaved: bool) -> Policy {
        Policy { min_effect: self.min_effect, tolerance: self.tolerance, interleaved }
    }
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok().filter(|p| p.is_finite() && *p >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 10 or 2.5%".into())
}

pub fn run(args: Args) -> Result<Status, Error> {
    let (base, new) = (load_baseline(&args.base, &args.out)?, Saved::load(&[&args.new])?);
    let mut folder = args.out.folder()?;
    if new.len() > 1 && new.iter().any(|shard| shard.is_at(folder.path())) {
        return Err(Error::BadInput("--out names one of the folders to compare: choose another".into()));
    }
    let gathered = gather(&new, &mut folder)?;
    let (comparisons, runs) =
        compare::compare(&Vec::from_iter(saved::all_runs(&base)), &gathered.runs, &args.thresholds.policy(false));
    folder.replace(Results { runs, comparisons, ..gathered })?;

    let status = show(folder.results(), saved::gaps(&new))?;
    print(&format!("Results: {}\n", folder.path().join(RESULT_FILE).display()))?;
    Ok(status)
}

/// Reads a baseline, which the command must not then overwrite.
pub fn load_baseline(path: &Path, out: &Out) -> Result<Vec<Saved>, Error> {
    if !path.exists() {
        let advice = "The results folder of any run can be a baseline: run once without one, and with --out";
        return Err(Error::BadInput(format!("the baseline {0} does not exist. {advice} {0}", path.display())));
    }
    let base = Saved::load(&[path])?;
    if out.given().is_some_and(|out| base.iter().any(|saved| saved.is_at(out))) {
        return Err(Error::BadInput(format!("--out would overwrite the baseline {}: choose another", path.display())));
    }
    if saved::all_runs(&base).next().is_none() {
        return Err(Error::BadInput(format!("the baseline {} has no runs", path.display())));
    }
    Ok(base)
}

/// Prints the verdict on the comparisons, then their causes, the next steps and their tables.
///
/// `gaps` are reasons to be inconclusive. So is a run that has vanished, and so are two sides with nothing in common.
pub fn show(Results { comparisons, shard, runs, .. }: &Results, mut gaps: Vec<String>) -> Result<Status, Error> {
    // One shard may well hold only what is new.
    if shard.is_none() && comparisons.iter().all(|one| one.outcome == Outcome::New) {
        gaps.push("nothing was compared: no run has the scenario and variables of one in the baseline".into());
    }
    let is_incomplete = !gaps.is_empty() || comparisons.iter().any(|one| one.outcome == Outcome::Vanished);
    let least = if is_incomplete { Verdict::Inconclusive } else { Verdict::Pass };
    let worst = runs.iter().map(|run| run.verdict).chain([least]).max_by_key(|verdict| Status::from(*verdict));
    let worst = worst.unwrap_or(least);

    let has_regressed = |run: &RunResult| run.findings.iter().any(|finding| finding.kind == Kind::Regression);
    let others = Vec::from_iter(runs.iter().filter(|run| run.verdict != Verdict::Pass && !has_regressed(run)));
    let mut counts = vec![comparison::tally(comparisons.iter().map(|one| one.outcome))];
    counts.extend(others.first().map(|_| format!("{} did not pass", units::counted(others.len() as u64, "run"))));
    counts.retain(|count| !count.is_empty());
    let mut text = format!("{} against the baseline: {}\n\n", Shown::from(worst).styled(), counts.join("; "));
    text.extend(gaps.iter().map(|gap| format!("{} {}\n\n", Shown::Inconclusive.styled(), one_line(gap))));
    text.extend(others.iter().map(|run| summary::brief(run) + "\n\n"));

    let mut comparisons = Vec::from_iter(comparisons);
    comparisons.sort_by_key(|one| one.outcome);
    text.extend(comparisons.iter().map(|one| comparison::render(one) + "\n"));
    let steps =
        runs.iter().filter(|run| run.verdict == Verdict::Fail && has_regressed(run)).flat_map(checks::next_steps);
    let steps = summary::next_steps(&Vec::from_iter(IndexSet::<String>::from_iter(steps)));
    text.extend(steps.first().map(|_| steps.join("\n") + "\n\n"));
    text.extend(comparisons.into_iter().map(comparison::render_table));
    print(&text).map(|()| worst.into())
}

/// Copies the events and evidence of the new runs to the output folder, so that it alone makes a full report.
fn gather(new: &[Saved], folder: &mut ResultsFolder) -> Result<Results, Error> {
    let mut gathered = match new {
        [only] if only.is_at(folder.path()) => return Ok(only.results.clone()),
        [only] => Results { runs: Vec::new(), ..only.results.clone() },
        _ => Results::new(),
    };
    for saved in new {
        for run in &saved.results.runs {
            let mut copy = run.clone();
            copy.folder = None;
            if let Some(from) = saved.folder_of(run) {
                let name = folder.make_run_folder(&run.scenario)?;
                copy_files(&from, &folder.path().join(&name))
                    .with_context(|| format!("cannot copy {}", from.display()))?;
                copy.folder = Some(name);
            }
            gathered.runs.push(copy);
        }
    }
    Ok(gathered)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.path() == from || entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
