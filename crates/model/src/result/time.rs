//! Where a run's time went, under `time` in `result.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Method, seconds,
    timeline::{History, Link, PathEntry, Repeat, StepTiming},
};

/// Of the functions that were called again with the same arguments, how many are listed.
const MOST_REPEATS: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TimeResult {
    /// For each step in turn, the chain of operations that set its length.
    pub critical_path: Vec<Operation>,
    /// Calls to providers by method and token, those that took longest first.
    pub calls: Vec<CallTime>,
    /// Calls of one function with the same arguments in one step, those that took longest first.
    pub repeated: Vec<RepeatedCall>,
    pub steps: Vec<StepTime>,
}

/// The work on one resource, or one call of a function, with the wait before it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    /// An index into the run's `steps`.
    pub step: usize,
    /// For a function, its token.
    pub urn: String,
    /// Of its slowest call.
    pub method: String,
    /// When its first request was sent, from the start of the run.
    pub start_seconds: f64,
    pub end_seconds: f64,
    pub seconds: f64,
    /// The part of `seconds` in which the program was working or waiting by itself, before it sent the request.
    pub program_seconds: f64,
    /// The part in which a provider worked on it.
    pub provider_seconds: f64,
    /// The `file:line` that declared it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Brief operations of one kind are counted together, under the last one's URN.
    pub count: u64,
    /// It depends on the operation before it.
    pub dependent: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallTime {
    pub method: String,
    /// A type or a function.
    pub token: String,
    pub count: u64,
    /// The sum of their times, which may overlap.
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RepeatedCall {
    pub step: usize,
    pub token: String,
    pub count: u64,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
}

/// A step's time along its critical path. The four parts add up to its length.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepTime {
    pub step: usize,
    pub provider_seconds: f64,
    pub program_seconds: f64,
    /// Starting and configuring processes, and shutting them down.
    pub startup_seconds: f64,
    /// Waiting in the engine for a worker, or for a turn at Check or Diff.
    pub queue_seconds: f64,
    /// The mean number of calls to Create, Read, Update and Delete in flight, while there was any.
    pub parallelism: Option<f64>,
    pub parallelism_allowed: Option<u64>,
}

impl TimeResult {
    pub(super) fn of(history: &History) -> Self {
        let timing = &history.timing;
        let is_load = |step: &&StepTiming| history.loads.iter().any(|load| load.step == step.step);
        let steps = || timing.steps.iter().filter(|step| !is_load(step));
        let mut calls = Vec::from_iter(&timing.calls);
        calls.sort_by_key(|(_, total)| std::cmp::Reverse(total.time));
        let mut repeats = Vec::from_iter(&timing.repeats);
        repeats.sort_by_key(|repeat| std::cmp::Reverse(repeat.total.time));
        let calls = calls.into_iter().map(|((method, token), total)| CallTime {
            method: method.to_string(),
            token: token.to_string(),
            count: total.count,
            seconds: seconds(total.time),
        });
        let repeated = |Repeat { step, token, site, total }: &Repeat| RepeatedCall {
            step: *step,
            token: token.to_string(),
            count: total.count,
            seconds: seconds(total.time),
            site: site.as_deref().map(Into::into),
        };
        Self {
            critical_path: steps().flat_map(|step| step.path.iter().map(|one| Operation::of(step.step, one))).collect(),
            calls: calls.collect(),
            repeated: repeats.into_iter().take(MOST_REPEATS).map(repeated).collect(),
            steps: steps().map(StepTime::of).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.calls.is_empty()
    }
}

impl Operation {
    fn of(step: usize, entry: &PathEntry) -> Self {
        // A function is the same one whether the program or the engine calls it.
        let method = if entry.method == Method::MonitorInvoke { Method::Invoke } else { entry.method };
        Self {
            step,
            urn: entry.subject.to_string(),
            method: method.to_string(),
            start_seconds: seconds(entry.span.0),
            end_seconds: seconds(entry.span.1),
            seconds: seconds(entry.split.total()),
            program_seconds: seconds(entry.split.program),
            provider_seconds: seconds(entry.split.provider),
            site: entry.site.as_deref().map(Into::into),
            count: entry.count,
            dependent: entry.link == Link::Dependency,
        }
    }
}

impl StepTime {
    fn of(StepTiming { step, split, work: (total, busy), allowed, .. }: &StepTiming) -> Self {
        Self {
            step: *step,
            provider_seconds: seconds(split.provider),
            program_seconds: seconds(split.program),
            startup_seconds: seconds(split.startup),
            queue_seconds: seconds(split.queue),
            parallelism: (*busy > 0).then(|| (10.0 * *total as f64 / *busy as f64).round() / 10.0),
            parallelism_allowed: *allowed,
        }
    }
}
