//! `result.json`: what a command found. docs/results.md describes it.
//!
//! Later releases must read these. Add fields with defaults; never rename or remove.

mod comparison;
mod load;
mod sweep;

use std::{collections::BTreeMap, fs, path::Path};

pub use comparison::{Change, Comparison, Outcome, Unit};
use indexmap::IndexMap;
pub use load::{GrowthResult, LoadResult, StageResult};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use sweep::{Series, Sweep};

use crate::{
    Error, checks,
    machine::Machine,
    shard::Shard,
    terms::{Expectation, Finding, Growth, Role, Severity, Verdict},
    timeline::{self, History, Launches, MethodStats, Micros, Traffic},
};

pub const RESULT_FILE: &str = "result.json";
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

/// One scenario, with one set of variables and one seed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    pub scenario: String,
    pub variables: IndexMap<String, Value>,
    pub seed: u64,
    pub target: String,
    pub emulated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) machine: Option<Machine>,
    pub verdict: Verdict,
    /// Why the verdict is `inconclusive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The most custom resources that one step held or previewed, providers aside.
    pub resources: u64,
    pub findings: Vec<Finding>,
    /// What the scenario expects and the run did not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) missing: Vec<Expectation>,
    pub methods: BTreeMap<String, MethodResult>,
    pub processes: Vec<ProcessResult>,
    #[serde(default)]
    pub(crate) steps: Vec<StepResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) loads: Vec<LoadResult>,
    /// Resources that the run made and that may still exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) left_behind: Vec<Leftover>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    /// RFC 3339.
    #[serde(default)]
    pub(crate) started: String,
    #[serde(default)]
    pub(crate) seconds: f64,
    /// The harness had not seen the run to its end when this was written; its events may tell more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unfinished: bool,
    /// Holds the run's events and evidence. Relative to this file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<String>,
}

/// All calls of one method.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MethodResult {
    pub calls: u64,
    pub errors: u64,
    /// Of the requests.
    pub max_depth: u32,
    #[serde(default)]
    pub max_response_depth: u32,
    pub request_bytes: Sizes,
    pub response_bytes: Sizes,
    /// Null for a log without times.
    #[serde(serialize_with = "Percentiles::or_null", deserialize_with = "Percentiles::or_zero")]
    #[schemars(with = "Option<Percentiles>")]
    pub latency_ms: Percentiles,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sizes {
    pub max: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    /// No call takes no time.
    pub(crate) fn is_measured(&self) -> bool {
        self.max > 0.0
    }

    fn or_null<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.is_measured().then_some(self).serialize(serializer)
    }

    fn or_zero<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.unwrap_or(Self { p50: 0.0, p99: 0.0, max: 0.0 }))
    }
}

/// All launches of one provider or program, each with its descendants. None means not measured.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProcessResult {
    pub name: String,
    pub role: Role,
    pub cpu_seconds: Option<f64>,
    pub peak_rss_bytes: Option<u64>,
    /// The time that its threads spent waiting for a CPU, over the time that it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cpu_wait_share: Option<f64>,
    #[serde(default)]
    pub(crate) peak_threads: Option<u32>,
    #[serde(default)]
    pub(crate) peak_descriptors: Option<u32>,
    #[serde(default)]
    pub(crate) launches: u32,
    /// The slowest launch, until its port or its first call.
    #[serde(default)]
    pub(crate) startup_ms: Option<f64>,
    /// The part of `cpu_seconds` that all launches spent until then.
    #[serde(default)]
    pub(crate) startup_cpu_seconds: Option<f64>,
    /// Versions and the like.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) facts: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepResult {
    pub name: String,
    pub seconds: f64,
    pub failed: bool,
    pub changes: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Leftover {
    pub urn: String,
    /// None if its Create was never answered.
    pub id: Option<String>,
}

impl Results {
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
        for run in results.runs.iter_mut().filter(|run| run.unfinished) {
            if let Some(history) = run.history(folder).ok().flatten().filter(|history| history.info.format > 0) {
                *run = RunResult { folder: run.folder.take(), ..RunResult::of(&history) };
            }
        }
        Ok(results)
    }
}

impl RunResult {
    /// Judges a run.
    pub(crate) fn of(history: &History) -> Self {
        let (info, findings) = (&history.info, checks::findings(history));
        let reason = history.inconclusive.clone();
        let reason = reason.or(history.interrupted.then(|| "the run was interrupted".into()));
        let oldest = history.open.values().next().map(|(_, call)| format!(", during {}", checks::call_name(call)));
        let cut_short = || format!("the harness was ended before the run was{}", oldest.unwrap_or_default());
        let reason = reason.or((!history.ended).then(cut_short));
        let is_missing = |expectation: &&Expectation| {
            reason.is_none() && !findings.iter().any(|finding| expectation.is_met_by(finding))
        };
        let step = |step: &timeline::StepRecord| StepResult {
            name: step.name.clone(),
            seconds: seconds(step.ended.unwrap_or(history.now).saturating_sub(step.started)),
            failed: step.failed || step.ended.is_none(),
            changes: step.changes.clone(),
        };
        let mut result = Self {
            scenario: info.scenario.clone(),
            variables: info.variables.clone(),
            seed: info.seed,
            target: info.target.clone(),
            emulated: info.emulated,
            machine: info.machine.clone(),
            verdict: Verdict::Inconclusive,
            resources: history.steps.iter().map(|step| step.resources).max().unwrap_or(0),
            missing: info.expect.iter().filter(is_missing).cloned().collect(),
            reason,
            findings,
            methods: history
                .methods
                .iter()
                .map(|(method, stats)| (method.to_string(), MethodResult::of(stats)))
                .collect(),
            processes: Launches::of(history).iter().map(ProcessResult::of).collect(),
            steps: history.steps.iter().map(step).collect(),
            loads: LoadResult::all(history),
            left_behind: history
                .left_behind
                .iter()
                .map(|(urn, id)| Leftover { urn: urn.clone(), id: id.clone() })
                .collect(),
            notes: history.notes.clone(),
            started: info.started.clone(),
            seconds: seconds(history.now),
            unfinished: !history.ended,
            folder: None,
        };
        result.decide();
        result
    }

    /// The target, and whether it was emulated.
    pub(crate) fn platform(&self) -> String {
        format!("{}{}", self.target, if self.emulated { ", emulated" } else { "" })
    }

    /// Sets the verdict from the findings.
    pub(crate) fn decide(&mut self) {
        let is_unexpected = |finding: &Finding| finding.severity == Severity::Error && !finding.expected;
        self.verdict = match (&self.reason, self.findings.iter().any(is_unexpected) || !self.missing.is_empty()) {
            (_, true) => Verdict::Fail,
            (Some(_), false) => Verdict::Inconclusive,
            (None, false) => Verdict::Pass,
        };
    }

    /// Replays the run's events, if it has any, from the results folder that it belongs to.
    pub(crate) fn history(&self, results: &Path) -> anyhow::Result<Option<History>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let mut history = History::default();
        timeline::read_events(&results.join(folder), |event| history.apply(event))?;
        Ok(Some(history))
    }
}

impl MethodResult {
    pub(crate) fn of(stats: &MethodStats) -> Self {
        let sizes = |traffic: &Traffic| Sizes { max: traffic.max_bytes(), total: traffic.total_bytes };
        Self {
            calls: stats.calls,
            errors: stats.errors,
            max_depth: stats.request.max_depth(),
            max_response_depth: stats.response.max_depth(),
            request_bytes: sizes(&stats.request),
            response_bytes: sizes(&stats.response),
            latency_ms: Percentiles::of(&stats.latency),
        }
    }
}

impl Percentiles {
    fn of(latency: &timeline::Latency) -> Self {
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| latency.quantile(share) as f64 / 1e3);
        Self { p50, p99, max }
    }
}

impl ProcessResult {
    fn of(launches: &Launches) -> Self {
        let all = &launches.all;
        Self {
            name: launches.name.to_owned(),
            role: launches.role,
            cpu_seconds: launches.cpu_us().map(seconds),
            peak_rss_bytes: launches.peak_rss_bytes(),
            cpu_wait_share: cpu_wait_share(all),
            peak_threads: all.iter().filter_map(|one| Some(one.peak?.threads)).max(),
            peak_descriptors: all.iter().filter_map(|one| one.peak?.descriptors).max(),
            launches: all.len() as u32,
            startup_cpu_seconds: all.iter().filter_map(|one| one.startup_cpu_us).reduce(|a, b| a + b).map(seconds),
            startup_ms: launches.startup_us().map(|span| span as f64 / 1e3),
            facts: all.iter().flat_map(|one| one.facts.clone()).collect(),
        }
    }
}

fn cpu_wait_share(launches: &[&timeline::ProcessRecord]) -> Option<f64> {
    let spans = launches.iter().filter_map(|launch| {
        let (at, last) = launch.recent.back()?;
        Some((last.queued_us?, at.checked_sub(launch.started).filter(|span| *span > 0)?))
    });
    let (waited, lived) = spans.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some((100.0 * waited as f64 / lived as f64).round() / 100.0)
}

fn seconds(span: Micros) -> f64 {
    span as f64 / 1e6
}
