//! `result.json`: what a command found. docs/results.md describes it.
//!
//! Later releases must read it. Add fields with defaults; never rename or remove.

use std::{fs, path::Path};

use indexmap::IndexMap;
use model::{
    Error, Growth, Verdict,
    result::{Comparison, RunResult, Sweep},
    shard::Shard,
    timeline::History,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const RESULT_FILE: &str = "result.json";
/// The runs that `result.json` does not have yet, one on each line. It outlasts only a command that was killed.
pub const RECENT_FILE: &str = "recent-runs.jsonl";
const FORMAT: u32 = 1;

/// The runs of one command.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Results {
    pub format: u32,
    pub runs: Vec<RunResult>,
    /// From `sweep`: the steepest growth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) growth: Option<Growth>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sweep: Option<Sweep>,
    /// From `bisect`: the first value with the finding, or null.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_bad: Option<Value>,
    /// From `bisect`: the first value without the finding, after one with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_fixed: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shard: Option<Shard>,
    /// How the runs stand against a baseline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) comparisons: Vec<Comparison>,
}

/// What a command has to say of its runs as a whole.
pub enum Conclusion {
    Sweep(Growth, Sweep),
    Bisection { first_bad: Option<Value>, first_fixed: Option<Value> },
    Shard(Shard),
}

impl Results {
    pub(super) fn add(&mut self, conclusion: Conclusion) {
        match conclusion {
            Conclusion::Sweep(growth, sweep) => (self.growth, self.sweep) = (Some(growth), Some(sweep)),
            Conclusion::Bisection { first_bad, first_fixed } => {
                (self.first_bad, self.first_fixed) = (first_bad, first_fixed)
            }
            Conclusion::Shard(shard) => self.shard = Some(shard),
        }
    }

    pub(crate) fn new() -> Self {
        Self {
            format: FORMAT,
            runs: Vec::new(),
            growth: None,
            sweep: None,
            first_bad: None,
            first_fixed: None,
            shard: None,
            comparisons: Vec::new(),
        }
    }

    /// Whether every run went as its scenario expects.
    pub fn passed(&self) -> bool {
        self.runs.iter().all(|run| run.verdict == Verdict::Pass)
    }

    /// Reads the results in a folder. A run that was cut short is judged anew, from its events.
    pub(crate) fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(RESULT_FILE);
        let bad = |problem: &dyn std::fmt::Display| Error::BadInput(format!("{}: {problem}", path.display()));
        let bytes = fs::read(&path).map_err(|error| bad(&error))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let not_ours = |error: serde_json::Error| bad(&format_args!("not a result of pulumi-stress: {error}"));
        let Header { format } = serde_json::from_slice(bytes).map_err(not_ours)?;
        if format > FORMAT {
            return Err(bad(&format_args!(
                "has format {format}, but this pulumi-stress reads up to {FORMAT}: upgrade it"
            )));
        }
        let mut results: Self = serde_json::from_slice(bytes).map_err(not_ours)?;
        if let Ok(recent) = fs::read(folder.join(RECENT_FILE)) {
            // A kill may have cut the last line short.
            let recent = serde_json::Deserializer::from_slice(&recent).into_iter::<RunResult>().map_while(Result::ok);
            let by_folder = results.runs.into_iter().chain(recent).map(|run| (run.folder.clone(), run));
            results.runs = IndexMap::<_, _>::from_iter(by_folder).into_values().collect();
        }
        for run in results.runs.iter_mut().filter(|run| run.unfinished) {
            if let Some(history) = history_of(run, folder).ok().flatten().filter(|history| history.info.format > 0) {
                let folder = run.folder.take();
                *run = checks::judge(&history);
                run.folder = folder;
            }
        }
        for run in &mut results.runs {
            run.location = run.folder.as_ref().and_then(|name| super::saved::within(folder, name));
        }
        Ok(results)
    }
}

/// Replays the run's events, if it has any, from the results folder that it belongs to.
pub fn history_of(run: &RunResult, results: &Path) -> anyhow::Result<Option<History>> {
    let Some(folder) = &run.folder else { return Ok(None) };
    let mut history = History::default();
    recorder::read_events(&results.join(folder), |event| history.apply(event))?;
    Ok(Some(history))
}
