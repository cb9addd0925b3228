//! A load's figures in `result.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Percentiles;
use crate::units;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Resident bytes.
    Memory,
    /// Other than sockets.
    Descriptors,
    Threads,
    /// Sockets.
    Connections,
    /// Microseconds of CPU time for each call.
    CpuPerCall,
    Goroutines,
}

/// One measure of one provider, after warm-up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trend {
    pub measure: Measure,
    /// Its floor early on.
    pub from: f64,
    /// Its floor at the end.
    pub to: f64,
    pub per_1000_calls: f64,
    /// It rose all the way.
    pub steady: bool,
    /// It rose all the way, and too far for a warm-up.
    pub grows: bool,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Descriptors => "descriptors",
            Self::Threads => "threads",
            Self::Connections => "connections",
            Self::CpuPerCall => "CPU per call",
            Self::Goroutines => "goroutines",
        }
    }

    pub fn amount(self, value: f64) -> String {
        match self {
            Self::Memory => units::bytes(value.round() as u64),
            Self::CpuPerCall => units::time(value.round() as u64),
            _ if value < 9.95 => format!("{}", (value * 10.0).round() / 10.0),
            _ => units::grouped(value.round() as u64),
        }
    }

    /// "+19 MiB".
    pub fn change(self, by: f64) -> String {
        match self.amount(by.abs()) {
            none if none == "0" || none.starts_with("0 ") => "0".into(),
            amount => format!("{}{amount}", if by < 0.0 { '-' } else { '+' }),
        }
    }
}
