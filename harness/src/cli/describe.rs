//! `validate`, `list` and `schema`: what can be said of scenarios without starting anything.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use model::{Error, text, units};
use scenario::{Scenario, Summary, Variables};

use super::{Status, print};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Override a variable of the scenario; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = scenario::parse_assignment)]
    set: Vec<(String, serde_json::Value)>,
}

/// A scenario without mistakes.
struct Checked {
    scenario: Scenario,
    runs: Vec<(Variables, Summary)>,
    lacks_program: bool,
}

pub fn validate(args: Args) -> Result<Status, Error> {
    describe(args, |Checked { scenario, runs, lacks_program }| {
        let unread = runs.iter().any(|(_, summary)| summary.downloads > 0);
        let note = if unread { "; a manifest that is not downloaded yet was not read" } else { "" };
        let warning = if *lacks_program {
            "; but `run` will refuse it, because its program's folder has no __main__.py"
        } else {
            ""
        };
        format!("{}: valid, {}{note}{warning}\n", scenario.origin(), units::counted(runs.len() as u64, "run"))
    })
}

pub fn list(args: Args) -> Result<Status, Error> {
    describe(args, |Checked { scenario, runs, .. }| {
        let mut lines = format!("{} ({})\n", scenario.name(), scenario.origin());
        lines.extend(scenario.description().into_iter().flat_map(str::lines).map(|line| format!("  {line}\n")));
        lines.extend(runs.iter().map(|(cell, summary)| format!("  - {}\n", run_line(cell, summary))));
        lines
    })
}

pub fn schema() -> Result<Status, Error> {
    print(&format!("{:#}\n", scenario::schema()))?;
    Ok(Status::Pass)
}

fn run_line(cell: &Variables, summary: &Summary) -> String {
    let names = cell.keys().filter_map(|name| Some(format!("{name}={}", text::plain(summary.variables.get(name)?))));
    let work = [
        (summary.resources > 0).then(|| units::counted(summary.resources as u64, "resource")),
        (summary.downloads > 0)
            .then(|| format!("{} to download", units::counted(summary.downloads as u64, "manifest"))),
        summary.has_program.then(|| "a program".to_owned()),
    ];
    let expect: Vec<_> = summary.expect.iter().map(ToString::to_string).collect();
    let parts = [
        names.collect::<Vec<_>>().join(" "),
        work.into_iter().flatten().collect::<Vec<_>>().join(" and "),
        summary.steps.join(", "),
        if expect.is_empty() { String::new() } else { format!("expects {}", expect.join(", ")) },
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// Prints `lines` of each sound scenario. The mistakes of all the others are the error.
fn describe(args: Args, lines: impl Fn(&Checked) -> String) -> Result<Status, Error> {
    let overrides: Variables = args.set.into_iter().collect();
    let (mut unused, mut errors) = (overrides.clone(), IndexSet::new());
    for path in scenario::discover(&args.paths)? {
        match check(&path, &overrides) {
            Ok(checked) => {
                unused.retain(|name, _| !checked.scenario.declares(name));
                print(&text::printable(&lines(&checked)))?;
            }
            Err(error) => _ = errors.insert(error.to_string()),
        }
    }
    if errors.is_empty() {
        errors.extend(unused.keys().map(|name| format!("--set {name}: no scenario declares this variable")));
    }
    if errors.is_empty() { Ok(Status::Pass) } else { Err(Error::BadInput(Vec::from_iter(errors).join("\n\nerror: "))) }
}

fn check(path: &Path, overrides: &Variables) -> Result<Checked, Error> {
    let scenario = Scenario::load(path)?;
    let runs = scenario.check_cells(overrides)?;
    let mut lacks_program = false;
    for (_, summary) in &runs {
        for program in &summary.programs {
            lacks_program |= !host::program::check(program)?;
        }
        summary.source_folders.iter().try_for_each(host::program::check_plugin)?;
    }
    Ok(Checked { runs, scenario, lacks_program })
}
