//! Saved results, merged and arranged as a matrix. Every format starts from this.

use indexmap::{IndexMap, IndexSet};
use model::{
    Role, Target,
    result::{Comparison, Outcome, ProcessResult, RunResult, Unit},
    text::{one_line, plain},
};
use serde_json::Value;

use super::{
    summary::{self, Shown},
    table::Table,
};
use crate::{
    analyses::compare::{self, median},
    store::saved::{self, Saved},
};

const MOST_CAUSES: usize = 10;

pub struct Overview<'a> {
    pub cells: Vec<Cell<'a>>,
    /// What a baseline had, and the newest results lack.
    pub vanished: Vec<&'a Comparison>,
    /// Shards that are missing or incomplete.
    pub gaps: Vec<String>,
    /// What commands concluded from their runs as a whole.
    pub conclusions: Vec<String>,
}

/// A scenario with one set of variables, on one platform.
pub struct Cell<'a> {
    /// The scenario, and those variables that tell its cells apart.
    pub row: String,
    pub platform: String,
    /// Oldest first, and never empty.
    pub batches: Vec<Batch<'a>>,
}

/// A cell's runs in one results folder, such as one night's.
pub struct Batch<'a> {
    pub saved: &'a Saved,
    /// Never empty.
    pub runs: Vec<&'a RunResult>,
    pub comparison: Option<&'a Comparison>,
}

/// A figure that sums up a run.
pub struct Figure {
    pub name: &'static str,
    pub unit: Unit,
    of: fn(&RunResult) -> Option<f64>,
}

pub const FIGURES: [Figure; 4] = [
    Figure { name: "time", unit: Unit::Seconds, of: |run| Some(run.seconds).filter(|seconds| *seconds > 0.0) },
    Figure {
        name: "CPU",
        unit: Unit::Seconds,
        of: |run| observed(run).filter_map(|process| process.cpu_seconds).reduce(|a, b| a + b),
    },
    Figure {
        name: "peak memory",
        unit: Unit::Bytes,
        of: |run| observed(run).filter_map(|process| process.peak_rss_bytes).max().map(|bytes| bytes as f64),
    },
    Figure {
        name: "largest message",
        unit: Unit::Bytes,
        of: |run| run.methods.values().map(|m| m.request_bytes.max.max(m.response_bytes.max)).max().map(|b| b as f64),
    },
];

fn observed(run: &RunResult) -> impl Iterator<Item = &ProcessResult> {
    run.processes.iter().filter(|process| process.role != Role::Harness)
}

impl<'a> Overview<'a> {
    pub fn of(all: &'a [Saved]) -> Self {
        let mut values: IndexMap<(&str, &str), IndexSet<String>> = IndexMap::new();
        let mut files: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
        for run in saved::all_runs(all) {
            files.entry(&run.scenario).or_default().extend(run.file.as_ref().map(|file| &*file.path));
            for (name, value) in &run.variables {
                values.entry((&run.scenario, name)).or_default().insert(plain(value));
            }
        }
        let mut cells: IndexMap<_, Cell> = IndexMap::new();
        for saved in all {
            for run in &saved.results.runs {
                // Results that name no file belong with the others of their name, if those are all of one file.
                let same_named = &files[&*run.scenario];
                let file = run.file.as_ref().filter(|_| same_named.len() > 1).map(|file| &*file.path);
                let variables = Vec::from_iter(run.variables.iter().map(|(name, value)| (name, plain(value))));
                let key = (&run.scenario, file, variables, run.platform());
                let cell = cells.entry(key).or_insert_with(|| {
                    let mut shown = run.variables.clone();
                    shown.retain(|name, value| values[&(&*run.scenario, &**name)].len() > 1 && !is_target(value, run));
                    let place = file.map(|path| format!(" in {}", distinctive_part(path, same_named)));
                    let row = summary::cell_title(&(run.scenario.clone() + &place.unwrap_or_default()), &shown);
                    Cell { row, platform: one_line(&run.platform()), batches: Vec::new() }
                });
                match cell.batches.last_mut().filter(|batch| std::ptr::eq(batch.saved, saved)) {
                    Some(batch) => batch.runs.push(run),
                    None => cell.batches.push(Batch::starting_with(run, saved)),
                }
            }
        }
        let mut cells = Vec::from_iter(cells.into_values());
        cells.iter_mut().for_each(|cell| cell.batches.sort_by_key(|batch| &batch.runs[0].started));
        number_equal_rows(&mut cells);

        let is_current = |saved: &&Saved| cells.iter().any(|cell| std::ptr::eq(cell.latest().saved, *saved));
        let comparisons = all.iter().filter(is_current).flat_map(|saved| &saved.results.comparisons);
        let vanished: IndexMap<_, _> = comparisons
            .filter(|one| one.outcome == Outcome::Vanished)
            .filter(|one| !cells.iter().any(|cell| is_about(one, cell.latest().runs[0])))
            .map(|one| (super::comparison::title(one), one))
            .collect();
        let conclusions = all.iter().flat_map(conclusions).collect();
        Self { vanished: vanished.into_values().collect(), cells, gaps: saved::gaps(all), conclusions }
    }

    /// Of the newest results of each cell. As for the exit code, a reproduced finding counts as a pass.
    pub fn verdict(&self) -> Shown {
        let is_incomplete = self.cells.is_empty() || !self.gaps.is_empty() || !self.vanished.is_empty();
        let least = if is_incomplete { Shown::Inconclusive } else { Shown::Pass };
        let runs = self.cells.iter().flat_map(|cell| &cell.latest().runs);
        runs.map(|run| run.verdict.into()).fold(least, Shown::max)
    }

    /// Each cell with its position, the worst first.
    pub fn worst_first(&self) -> Vec<(usize, &Cell<'a>)> {
        let mut cells = Vec::from_iter(self.cells.iter().enumerate());
        cells.sort_by_key(|(_, cell)| std::cmp::Reverse(cell.latest().verdict()));
        cells
    }

    /// A line for each of the first cells that are not healthy.
    pub fn causes(&self) -> Vec<String> {
        let cause = |(_, cell): (_, &Cell)| {
            Some(format!("{} on {}: {}", cell.row, cell.platform, summary::cause(cell.latest().distinct_runs()[0])?))
        };
        self.worst_first().into_iter().filter_map(cause).take(MOST_CAUSES).collect()
    }

    /// What to do about those.
    pub fn next_steps(&self) -> Vec<String> {
        let failed = self.worst_first().into_iter().filter(|(_, cell)| cell.latest().verdict() == Shown::Fail);
        let steps = failed.take(MOST_CAUSES).flat_map(|(_, cell)| checks::next_steps(cell.latest().distinct_runs()[0]));
        IndexSet::<String>::from_iter(steps).iter().take(MOST_CAUSES).map(|step| one_line(step)).collect()
    }

    /// "12 runs: 11 passed, 1 failed".
    pub fn tally(&self) -> String {
        let latest = summary::tally(self.cells.iter().flat_map(|cell| cell.latest().runs.clone()));
        let earlier = self.cells.iter().flat_map(|cell| cell.batches.iter().rev().skip(1));
        match &Vec::from_iter(earlier.flat_map(|batch| batch.runs.clone()))[..] {
            [] => latest,
            earlier => format!("{latest}. Earlier, {}", summary::tally(earlier.iter().copied())),
        }
    }

    /// What is missing from these results.
    pub fn warnings(&self) -> Vec<String> {
        let vanished =
            |one: &&Comparison| format!("{}: {}", super::comparison::title(one), super::comparison::basis(one));
        self.gaps.iter().map(|gap| one_line(gap)).chain(self.vanished.iter().map(vanished)).collect()
    }
}

/// What `sweep` or `bisect` found.
fn conclusions(Saved { results, .. }: &Saved) -> Vec<String> {
    let scenario = results.runs.first().map_or("", |run| &run.scenario);
    let first = |value: &Option<Value>, what: &str| {
        value
            .as_ref()
            .filter(|value| !value.is_null())
            .map(|value| format!("the first {what} value is {}", plain(value)))
    };
    let growth = results.growth.map(|growth| format!("the growth of its cost is {growth}"));
    let found = [growth, first(&results.first_bad, "bad"), first(&results.first_fixed, "fixed")];
    found.into_iter().flatten().map(|text| one_line(&format!("{scenario}: {text}."))).collect()
}

/// Whether a variable only names the run's target, which has a column of its own.
fn is_target(value: &Value, run: &RunResult) -> bool {
    let arch = |text: &str| text.parse::<Target>().ok().map(|target| target.arch);
    value.as_str().and_then(arch).is_some_and(|named| Some(named) == arch(&run.target))
}

/// `path` without the folders that all of `paths` are in.
fn distinctive_part<'a>(path: &'a str, paths: &IndexSet<&str>) -> &'a str {
    let mut starts = path.rmatch_indices('/').map(|(at, _)| at + 1);
    &path[starts.find(|start| paths.iter().all(|other| other.starts_with(&path[..*start]))).unwrap_or(0)..]
}

fn is_about(comparison: &Comparison, run: &RunResult) -> bool {
    comparison.file.as_ref().zip(run.file.as_ref()).is_none_or(|(path, file)| *path == file.path)
        && comparison.scenario == run.scenario
        && comparison.variables == run.variables
        && comparison.target == run.target
}

/// Rows leave variables out and cut values short, so two cells could otherwise claim one place in the matrix.
fn number_equal_rows(cells: &mut [Cell]) {
    let mut seen = IndexMap::new();
    for cell in cells {
        let count = seen.entry((cell.row.clone(), cell.platform.clone())).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            cell.row += &format!(" #{count}");
        }
    }
}

impl<'a> Cell<'a> {
    pub fn latest(&self) -> &Batch<'a> {
        self.batches.last().expect("a cell has a batch")
    }

    /// A row for each night, if there are several.
    pub fn trend(&self) -> Option<Table> {
        let row = |batch: &Batch| {
            let figures = FIGURES.iter().map(|figure| batch.shown(figure));
            [batch.date(), batch.outcome()].into_iter().chain(figures).collect()
        };
        let header = [&["started", "result"][..], &FIGURES.map(|figure| figure.name)].concat();
        (self.batches.len() > 1).then(|| Table::new(&header, self.batches.iter().map(row), 2))
    }

    /// Why the trend's timings are not to be trusted, if they are not.
    pub fn trend_caveat(&self) -> Option<String> {
        let why = compare::unlike(self.batches.iter().map(|batch| batch.runs[0]))?;
        Some(one_line(&format!("Time, CPU and memory are not comparable between these rows: {why}")))
    }
}

impl<'a> Batch<'a> {
    fn starting_with(run: &'a RunResult, saved: &'a Saved) -> Self {
        Self { saved, runs: vec![run], comparison: saved.results.comparisons.iter().find(|one| is_about(one, run)) }
    }

    pub fn verdict(&self) -> Shown {
        self.runs.iter().map(|run| Shown::of(run)).fold(Shown::Pass, Shown::max)
    }

    /// "fail in 2 of 5 runs: spin".
    pub fn outcome(&self) -> String {
        let (verdict, total) = (self.verdict(), self.runs.len());
        let share = match self.runs.iter().filter(|run| Shown::of(run) == verdict).count() {
            _ if total == 1 => String::new(),
            count if count == total => format!(" in all {total} runs"),
            count => format!(" in {count} of {total} runs"),
        };
        let kinds = Vec::from_iter(IndexSet::<String>::from_iter(self.runs.iter().flat_map(|run| summary::kinds(run))));
        format!("{}{share}{}{}", verdict.word(), if kinds.is_empty() { "" } else { ": " }, kinds.join(", "))
    }

    /// The median over the runs.
    pub fn figure(&self, figure: &Figure) -> Option<f64> {
        median(self.runs.iter().filter_map(|run| (figure.of)(run)))
    }

    pub fn shown(&self, figure: &Figure) -> String {
        self.figure(figure).map_or("-".into(), |value| figure.unit.show(value))
    }

    /// "2026-03-01 02:17", in UTC; or else the folder.
    pub fn date(&self) -> String {
        let date = self.runs[0].started.get(..16).map(|minute| minute.replace('T', " "));
        one_line(&date.unwrap_or_else(|| self.saved.path.display().to_string()))
    }

    /// The first run with each verdict and set of findings, the worst first.
    pub fn distinct_runs(&self) -> Vec<&'a RunResult> {
        let mut seen = IndexSet::new();
        let mut runs = self.runs.clone();
        runs.retain(|run| seen.insert((run.verdict.to_string(), summary::kinds(run))));
        runs.sort_by_key(|run| Shown::of(run) != self.verdict());
        runs
    }
}
