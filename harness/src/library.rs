//! Running a scenario from Rust.

use std::{fmt, path::PathBuf};

use anyhow::Context;
use model::{Error, large_stack};
use scenario::{Scenario, Variables};

use crate::{
    Results,
    report::summary,
    sources::run::{Interrupts, Runner},
    store::ResultsFolder,
};

/// A scenario file to run, as `pulumi-stress run` would. It prints nothing, and leaves signals alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    scenario: PathBuf,
    overrides: Variables,
    seed: u64,
    out: Option<PathBuf>,
    executable: Option<PathBuf>,
    allows_changes: bool,
}

impl Run {
    pub fn new(scenario: impl Into<PathBuf>) -> Self {
        Self {
            scenario: scenario.into(),
            overrides: Variables::new(),
            seed: 1,
            out: None,
            executable: None,
            allows_changes: false,
        }
    }

    /// Like `--set NAME=VALUE`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.overrides.insert(name.to_owned(), scenario::parse_value(value));
        self
    }

    /// Like `--seed`.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Like `--out`. Without it, events and evidence are not kept.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        Self { out: Some(folder.into()), ..self }
    }

    /// The `pulumi-stress` executable, which only `builtin` providers need. By default it is looked up on PATH.
    pub fn executable(self, path: impl Into<PathBuf>) -> Self {
        Self { executable: Some(path.into()), ..self }
    }

    /// Like `--allow-changes`.
    #[doc(hidden)]
    pub fn allow_changes(self) -> Self {
        Self { allows_changes: true, ..self }
    }

    /// Runs each combination of the scenario's matrix, and blocks until all are done. A finding is no error.
    pub fn execute(self) -> Result<Results, Error> {
        large_stack::run(|| {
            let scenario = Scenario::load(&self.scenario)?;
            if let Some(name) = self.overrides.keys().find(|name| !scenario.declares(name)) {
                return Err(Error::BadInput(format!("{} has no variable {name}", self.scenario.display())));
            }
            let cells = scenario.check_cells(&self.overrides)?;
            let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
            let folder = ResultsFolder::open(self.out.as_deref().unwrap_or(scratch.path()))?;
            let mut runner = Runner {
                folder,
                interrupts: Interrupts::default(),
                listener: Box::new(()),
                executable: self.executable,
                allows_changes: self.allows_changes,
                profile: false,
            };
            for (variables, _) in cells {
                let run = runner.run(&scenario, &variables, self.seed)?;
                runner.folder.store(&run)?;
            }
            runner.folder.save()?;
            Ok(runner.folder.results().clone())
        })
    }
}

/// The summary that the command line prints.
impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.runs.iter().try_for_each(|run| writeln!(f, "{}", summary::render(run, "".as_ref())))
    }
}
