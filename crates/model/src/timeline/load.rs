//! The events of `load` and `fault` steps. Like all events, they may gain fields but never lose them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{History, Latency, ProcessId};
use crate::{Method, Micros};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "kebab-case")]
pub enum LoadEvent {
    /// Until `Ended`, the step itself accounts for the calls that a provider refuses.
    Started {
        /// Whether its time counts towards the deadline.
        on_the_clock: bool,
    },
    /// A stage has ended, or was cut short.
    Stage(Box<StageRecord>),
    Ended,
    /// We have done something to the process after which it may exit.
    Dismissed {
        process: ProcessId,
    },
    /// What a Go provider still held once it was idle.
    Goroutines(Goroutines),
}

/// One level of a load.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageRecord {
    pub warmup: bool,
    /// At its start and at its end. With a rate, the most that were allowed.
    pub concurrency: [f64; 2],
    /// Calls a second that were asked for, at its start and at its end.
    pub rate: Option<[f64; 2]>,
    pub wall_us: Micros,
    /// By method, or `cycle`.
    pub methods: BTreeMap<Method, Timings>,
    /// For each process, method and cause, the first call that was refused.
    pub refusals: Vec<Refusal>,
    /// Calls that were due but never sent, because too many were in flight until the end.
    pub unsent: u64,
    /// The time for which the thread that sends had work to do.
    pub busy_us: Micros,
    pub harness_cpu_us: Micros,
    /// How late calls were sent that nothing but the harness held up.
    pub lag: Latency,
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timings {
    pub calls: u64,
    pub errors: u64,
    /// From when each call was due.
    pub latency: Latency,
    /// From when it was sent.
    pub service: Latency,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub process: ProcessId,
    pub method: Method,
    pub urn: Option<String>,
    pub message: String,
    /// With those like it.
    pub count: u64,
}

/// One provider, measured after equal numbers of calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub process: ProcessId,
    pub points: Vec<Point>,
    /// As they stood at the first refusal. A provider that has run out of something grows no further.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before_refusal: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    /// Completed in this stage.
    pub calls: u64,
    pub in_flight: u64,
    pub cpu_us: Micros,
    pub rss_bytes: u64,
    pub threads: u32,
    pub descriptors: Option<u32>,
    pub sockets: Option<u32>,
    /// Of its Go processes, if their memory can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goroutines: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goroutines {
    pub process: ProcessId,
    /// The largest, and of those first the ones in the provider's own code.
    pub groups: Vec<GoroutineGroup>,
    /// The whole dump, relative to the run's folder.
    pub file: Option<String>,
}

/// Goroutines with the same stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoroutineGroup {
    pub count: u64,
    pub state: String,
    /// The few that matter.
    pub frames: Vec<String>,
    /// `file:line`.
    pub site: Option<String>,
}

#[derive(Debug, Default)]
pub struct LoadRecord {
    /// An index into [`History::steps`].
    pub step: usize,
    pub started: Micros,
    pub ended: Option<Micros>,
    pub on_the_clock: bool,
    /// Empty for a `fault` step.
    pub stages: Vec<StageRecord>,
    pub goroutines: Vec<Goroutines>,
}

impl StageRecord {
    pub fn calls(&self) -> u64 {
        self.methods.values().map(|timings| timings.calls).sum()
    }

    pub fn errors(&self) -> u64 {
        self.methods.values().map(|timings| timings.errors).sum()
    }

    pub fn is_ramp(&self) -> bool {
        let [from, to] = self.rate.unwrap_or(self.concurrency);
        from != to
    }

    /// "at concurrency 8", "at 100 to 500 a second".
    pub fn level(&self) -> String {
        let [from, to] = self.rate.unwrap_or(self.concurrency);
        let level = if from == to { from.to_string() } else { format!("{from} to {to}") };
        if self.rate.is_some() { format!("at {level} a second") } else { format!("at concurrency {level}") }
    }

    /// What its counts are of.
    pub fn unit(&self) -> &'static str {
        if self.methods.keys().eq([&Method::Cycle]) { "cycle" } else { "call" }
    }
}

impl LoadRecord {
    /// All but the warm-up.
    pub fn measured(&self) -> impl Iterator<Item = &StageRecord> {
        self.stages.iter().filter(|stage| !stage.warmup)
    }
}

impl History {
    pub fn is_under_load(&self) -> bool {
        self.loads.last().is_some_and(|load| load.ended.is_none())
    }

    /// The time up to `now` that does not count towards the deadline.
    pub fn off_the_clock(&self, now: Micros) -> Micros {
        let exempt = self.loads.iter().filter(|load| !load.on_the_clock);
        exempt.map(|load| load.ended.unwrap_or(now).saturating_sub(load.started)).sum()
    }

    pub(super) fn add_load_event(&mut self, at: Micros, event: LoadEvent) {
        match (event, self.loads.last_mut()) {
            (LoadEvent::Started { on_the_clock }, _) => {
                let step = self.steps.len().saturating_sub(1);
                self.loads.push(LoadRecord { step, started: at, on_the_clock, ..LoadRecord::default() });
            }
            (LoadEvent::Dismissed { process }, _) => {
                self.processes.entry(process).and_modify(|record| record.cancelled = true);
            }
            (LoadEvent::Stage(stage), Some(load)) => load.stages.push(*stage),
            (LoadEvent::Ended, Some(load)) => load.ended = Some(at),
            (LoadEvent::Goroutines(goroutines), Some(load)) => load.goroutines.push(goroutines),
            (_, None) => {}
        }
    }
}
