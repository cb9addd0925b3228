//! What is compared, and how small a difference is too small to matter.

use std::borrow::Cow;

use indexmap::IndexMap;
use model::{
    Method, Role,
    result::{MethodResult, RunResult},
};

use super::Unit;

/// Generated names, IDs and temporary paths vary by about this many bytes.
const SIZE_FLOOR: f64 = 64.0;
/// The kernel may count CPU time in ticks of 10 ms.
const CPU_FLOOR: f64 = 0.02;
/// Allocators take memory from the system in pieces of some megabytes.
const MEMORY_FLOOR: f64 = (4 << 20) as f64;
/// About one turn of the scheduler, which the median of many calls rarely loses.
const MEDIAN_FLOOR: f64 = 0.002;
/// Several turns, which a single call can lose.
const SINGLE_CALL_FLOOR: f64 = 0.025;
/// Starting a process, which every step does, varies by about this many seconds on a busy machine.
const LAUNCH_FLOOR: f64 = 0.2;
/// With fewer calls, the median is as good as a single call.
const CALLS_FOR_MEDIAN: u64 = 10;
/// With fewer calls, the 99th percentile is just the slowest.
const CALLS_FOR_TAIL: u64 = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub process: Option<String>,
    pub method: Option<String>,
    pub unit: Unit,
    pub criterion: Criterion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Criterion {
    /// Any difference counts.
    Exact,
    /// A difference beyond the tolerance counts.
    Size,
    /// It scatters from run to run, and depends on the machine.
    Cost,
    /// A cost that also depends on what else the machine is doing.
    Latency,
}

/// A metric's value in each run that has one.
#[derive(Default)]
pub struct Series {
    pub values: Vec<f64>,
    /// A smaller difference does not count.
    pub floor: f64,
}

#[derive(Default)]
pub struct Metrics(pub IndexMap<Metric, Series>);

impl Metrics {
    /// `methods` are those of both sides, since a method that is no longer called has a count too.
    pub fn of(runs: &[&RunResult], methods: &[&String]) -> Self {
        let mut all = Self::default();
        for run in runs {
            let metric = |name: &'static str, unit, criterion| Metric {
                name: name.into(),
                process: None,
                method: None,
                unit,
                criterion,
            };
            all.add(metric("resources", Unit::Count, Criterion::Exact), Some(run.resources as f64), 0.0);
            // A load may be bounded by time, and a fault cuts calls off, so the amount of work varies from run to run.
            let is_fixed = run.loads.is_empty() && run.steps.iter().all(|step| step.name != "fault");
            let calls: f64 = run.methods.values().map(|method| method.calls as f64).sum();
            let (cpu, scale) =
                if run.loads.is_empty() { ("CPU", 1.0) } else { ("CPU per 1,000 calls", 1e3 / calls.max(1.0)) };
            for process in run.processes.iter().filter(|process| process.role != Role::Harness) {
                let cost =
                    |name, unit| Metric { process: Some(process.name.clone()), ..metric(name, unit, Criterion::Cost) };
                all.add(cost(cpu, Unit::Seconds), process.cpu_seconds.map(|cpu| cpu * scale), CPU_FLOOR * scale);
                all.add(cost("peak memory", Unit::Bytes), process.peak_rss_bytes.map(|b| b as f64), MEMORY_FLOOR);
                for (name, time) in [("start-up time", process.startup_ms), ("time to be ready", process.ready_ms)] {
                    let launch = Metric { criterion: Criterion::Latency, ..cost(name, Unit::Seconds) };
                    all.add(launch, time.map(|time| time / 1e3), LAUNCH_FLOOR);
                }
            }
            for (index, step) in run.steps.iter().enumerate().filter(|(_, step)| is_fixed && step.seconds > 0.0) {
                let name = format!("time of step {} ({})", index + 1, step.name).into();
                all.add(
                    Metric { name, ..metric("", Unit::Seconds, Criterion::Latency) },
                    Some(step.seconds),
                    LAUNCH_FLOOR,
                );
            }
            // How much a process logs, and how it is set up, is no cost of its work.
            for name in methods.iter().filter(|name| **name != "Log" && !Method::named(name).is_setup_or_shutdown()) {
                all.add_method(name, run.methods.get(*name), is_fixed);
            }
        }
        all
    }

    fn add_method(&mut self, method: &str, result: Option<&MethodResult>, is_fixed: bool) {
        let mut add = |name: &'static str, unit, criterion, value: Option<f64>, floor| {
            self.add(
                Metric { name: name.into(), process: None, method: Some(method.to_owned()), unit, criterion },
                value,
                floor,
            );
        };
        add(
            "calls",
            Unit::Count,
            Criterion::Exact,
            is_fixed.then_some(result.map_or(0, |result| result.calls) as f64),
            0.0,
        );
        let Some(result) = result.filter(|result| result.calls > 0) else { return };
        let (requests, answers, calls) = (result.request_bytes, result.response_bytes, result.calls);
        add("errors", Unit::Count, Criterion::Exact, is_fixed.then_some(result.errors as f64), 0.0);
        add("request depth", Unit::Count, Criterion::Exact, Some(result.max_depth.into()), 0.0);
        add("answer depth", Unit::Count, Criterion::Exact, Some(result.max_response_depth.into()), 0.0);
        for (largest, mean, sizes) in
            [("largest request", "mean request", requests), ("largest answer", "mean answer", answers)]
        {
            add(largest, Unit::Bytes, Criterion::Size, Some(sizes.max as f64), SIZE_FLOOR);
            add(mean, Unit::Bytes, Criterion::Size, is_fixed.then_some((sizes.total / calls) as f64), SIZE_FLOOR);
        }
        let floor = if calls < CALLS_FOR_MEDIAN { SINGLE_CALL_FLOOR } else { MEDIAN_FLOOR };
        add("p50 latency", Unit::Seconds, Criterion::Latency, Some(result.latency_ms.p50 / 1e3), floor);
        let tail = (calls >= CALLS_FOR_TAIL).then_some(result.latency_ms.p99 / 1e3);
        add("p99 latency", Unit::Seconds, Criterion::Latency, tail, SINGLE_CALL_FLOOR);
    }

    fn add(&mut self, metric: Metric, value: Option<f64>, floor: f64) {
        if let Some(value) = value {
            let series = self.0.entry(metric).or_default();
            series.values.push(value);
            series.floor = series.floor.max(floor);
        }
    }
}
