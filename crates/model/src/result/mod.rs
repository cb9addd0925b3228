//! What `result.json` holds of each run. docs/results.md describes it.
//!
//! Later releases must read these. Add fields with defaults; never rename or remove.

mod comparison;
mod flame;
mod load;
mod profile;
mod sweep;
mod time;

use std::collections::BTreeMap;

pub use comparison::{Cause, CauseKind, Change, Comparison, Outcome, Unit};
pub use flame::{Flame, FlameFrame};
use indexmap::IndexMap;
pub use load::{GrowthResult, LoadResult, Measure, StageResult, TimingResult, Trend};
pub use profile::{ChildResult, HotFunction};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use sweep::{Series, Sweep};
pub use time::{Operation, StepTime, TimeResult};

use crate::{
    Expectation, Finding, Machine, Role, ScenarioFile, Verdict, seconds,
    timeline::{self, History, Launches, MessageStats, MethodStats},
};

/// One scenario, with one set of variables and one seed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    pub scenario: String,
    /// None if no file describes the run, and in results of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub file: Option<ScenarioFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub observed: Option<crate::Observation>,
    pub variables: IndexMap<String, Value>,
    pub seed: u64,
    pub target: String,
    pub emulated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub machine: Option<Machine>,
    pub verdict: Verdict,
    /// Why the verdict is `inconclusive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The most custom resources that one step held or previewed, providers aside.
    pub resources: u64,
    pub findings: Vec<Finding>,
    /// What the scenario expects and the run did not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub missing: Vec<Expectation>,
    pub methods: BTreeMap<String, MethodResult>,
    pub processes: Vec<ProcessResult>,
    #[serde(default)]
    #[doc(hidden)]
    pub steps: Vec<StepResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub loads: Vec<LoadResult>,
    #[serde(default, skip_serializing_if = "TimeResult::is_empty")]
    #[doc(hidden)]
    pub time: TimeResult,
    /// For `conform` and `fuzz`: what became of each resource type, by token.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[doc(hidden)]
    pub types: BTreeMap<String, TypeStatus>,
    /// Why, for each of `types` that was not tested.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[doc(hidden)]
    pub type_reasons: BTreeMap<String, String>,
    /// The scenario's, which also hold for what a comparison finds later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub waivers: Vec<crate::Waiver>,
    /// Resources that the run made and that may still exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub left_behind: Vec<Leftover>,
    /// The types and functions for which `echo` made a response up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub faked: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub notes: Vec<String>,
    /// RFC 3339.
    #[serde(default)]
    #[doc(hidden)]
    pub started: String,
    #[serde(default)]
    #[doc(hidden)]
    pub seconds: f64,
    /// The harness had not seen the run to its end when this was written; its events may tell more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub unfinished: bool,
    /// Holds the run's events and evidence. Relative to this file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub folder: Option<String>,
    /// Where that folder is now, if it is there.
    #[serde(skip)]
    #[doc(hidden)]
    pub location: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TypeStatus {
    Tested,
    /// The provider accepted no resource of the type.
    Refused,
    /// It was not asked to.
    Skipped,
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
    #[doc(hidden)]
    pub fn is_measured(&self) -> bool {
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
    #[doc(hidden)]
    pub cpu_wait_share: Option<f64>,
    #[serde(default)]
    #[doc(hidden)]
    pub peak_threads: Option<u32>,
    #[serde(default)]
    #[doc(hidden)]
    pub peak_descriptors: Option<u32>,
    #[serde(default)]
    #[doc(hidden)]
    pub launches: u32,
    /// The slowest launch, until its port or its first call.
    #[serde(default)]
    #[doc(hidden)]
    pub startup_ms: Option<f64>,
    /// A provider's slowest launch, until it was ready for its first resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub ready_ms: Option<f64>,
    /// The part of `cpu_seconds` that all launches spent until then.
    #[serde(default)]
    #[doc(hidden)]
    pub startup_cpu_seconds: Option<f64>,
    /// Versions and the like.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[doc(hidden)]
    pub facts: BTreeMap<String, String>,
    /// Each executable in its tree, the first included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub children: Vec<ChildResult>,
    /// With `--profile`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub hottest: Vec<HotFunction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub profiles: Vec<timeline::ProfilePart>,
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
    /// None if its Create never returned.
    pub id: Option<String>,
}

impl RunResult {
    /// The figures of a run, before the checks have judged it.
    #[doc(hidden)]
    pub fn unjudged(history: &History) -> Self {
        let info = &history.info;
        let step = |step: &timeline::StepRecord| StepResult {
            name: step.name.clone(),
            seconds: seconds(step.ended.unwrap_or(history.now).saturating_sub(step.started)),
            failed: step.failed || step.ended.is_none(),
            changes: step.changes.clone(),
        };
        Self {
            scenario: info.scenario.clone(),
            file: info.file.clone(),
            observed: info.observed,
            variables: info.variables.clone(),
            seed: info.seed,
            target: info.target.clone(),
            emulated: info.emulated,
            machine: info.machine.clone(),
            verdict: Verdict::Inconclusive,
            resources: history.steps.iter().map(|step| step.resources).max().unwrap_or(0),
            missing: Vec::new(),
            reason: None,
            findings: Vec::new(),
            methods: history
                .methods
                .iter()
                .map(|(method, stats)| (method.to_string(), MethodResult::of(stats)))
                .collect(),
            processes: Launches::of(history).iter().map(ProcessResult::of).collect(),
            steps: history.steps.iter().map(step).collect(),
            loads: Vec::new(),
            time: TimeResult::of(history),
            faked: Vec::new(),
            types: BTreeMap::new(),
            type_reasons: BTreeMap::new(),
            waivers: info.waivers.clone(),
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
            location: None,
        }
    }

    /// The target, and whether it was emulated.
    #[doc(hidden)]
    pub fn platform(&self) -> String {
        format!("{}{}", self.target, if self.emulated { ", emulated" } else { "" })
    }
}

impl MethodResult {
    #[doc(hidden)]
    pub fn of(stats: &MethodStats) -> Self {
        let sizes = |traffic: &MessageStats| Sizes { max: traffic.max_bytes(), total: traffic.total_bytes };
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
    #[doc(hidden)]
    pub fn of(latency: &timeline::Latency) -> Self {
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| latency.quantile(share) as f64 / 1e3);
        Self { p50, p99, max }
    }
}

impl ProcessResult {
    fn of(launches: &Launches) -> Self {
        let all = &launches.all;
        let profiles = all.iter().flat_map(|one| &one.profiles);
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
            ready_ms: launches.ready_us().map(|span| span as f64 / 1e3),
            children: ChildResult::all(all),
            hottest: HotFunction::all(profiles.clone()),
            profiles: profiles.map(|one| one.part.clone()).filter(|part| part.file.is_some()).collect(),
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
