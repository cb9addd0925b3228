//! A load's figures in `result.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Percentiles, seconds};
use crate::{
    checks::{growth, trend::Trend},
    timeline::{History, LoadRecord, StageRecord, Timings},
};

/// One `load` step.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoadResult {
    /// An index into `steps`.
    pub step: usize,
    pub stages: Vec<StageResult>,
    /// For each provider that the harness started.
    pub growth: Vec<GrowthResult>,
}

/// One level of a load. A cycle counts as one call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    pub warmup: bool,
    /// At its start and at its end. With a rate, the most that were allowed.
    pub concurrency: [f64; 2],
    /// Calls a second that were asked for, at its start and at its end.
    pub rate: Option<[f64; 2]>,
    pub seconds: f64,
    pub calls: u64,
    pub errors: u64,
    /// Calls that were due but never sent, because too many were in flight until the end.
    pub unsent: u64,
    pub calls_per_second: f64,
    /// By method, or `cycle`.
    pub methods: BTreeMap<String, TimingResult>,
    pub provider_cpu_seconds: Option<f64>,
    pub harness_cpu_seconds: f64,
    /// The share of the time for which the harness had work to do.
    pub harness_busy: f64,
    pub harness_was_bottleneck: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TimingResult {
    pub calls: u64,
    pub errors: u64,
    /// From when each call was due.
    pub latency_ms: Percentiles,
    /// From when it was sent.
    pub service_ms: Percentiles,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrowthResult {
    pub process: String,
    pub trends: Vec<Trend>,
    /// Why there are no trends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_measured: Option<String>,
}

impl LoadResult {
    pub fn all(history: &History) -> Vec<Self> {
        let growth = |course: growth::Course| GrowthResult {
            process: history.name_of(course.process).into(),
            not_measured: course.trends.as_ref().err().cloned(),
            trends: course.trends.unwrap_or_default(),
        };
        let result = |load: &LoadRecord| Self {
            step: load.step,
            stages: load.stages.iter().map(StageResult::of).collect(),
            growth: growth::courses(load).into_iter().map(growth).collect(),
        };
        history.loads.iter().filter(|load| !load.stages.is_empty()).map(result).collect()
    }
}

impl StageResult {
    fn of(stage: &StageRecord) -> Self {
        let timing = |Timings { calls, errors, latency, service }: &Timings| TimingResult {
            calls: *calls,
            errors: *errors,
            latency_ms: Percentiles::of(latency),
            service_ms: Percentiles::of(service),
        };
        let spent =
            stage.series.iter().filter_map(|one| one.points.last()?.cpu_us.checked_sub(one.points.first()?.cpu_us));
        Self {
            warmup: stage.warmup,
            concurrency: stage.concurrency,
            rate: stage.rate,
            seconds: seconds(stage.wall_us),
            calls: stage.calls(),
            errors: stage.errors(),
            unsent: stage.unsent,
            calls_per_second: stage.calls() as f64 / seconds(stage.wall_us.max(1)),
            methods: stage.methods.iter().map(|(method, timings)| (method.to_string(), timing(timings))).collect(),
            provider_cpu_seconds: spent.reduce(|a, b| a + b).map(seconds),
            harness_cpu_seconds: seconds(stage.harness_cpu_us),
            harness_busy: stage.harness_busy(),
            harness_was_bottleneck: stage.was_harness_bound(),
        }
    }
}
