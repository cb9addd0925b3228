//! A load's figures, with what the checks make of them.

use model::{
    result::{GrowthResult, LoadResult, Percentiles, StageResult, TimingResult},
    seconds,
    timeline::{History, LoadRecord, StageRecord, Timings},
};

use crate::{bottleneck, growth};

pub fn results(history: &History) -> Vec<LoadResult> {
    let growth = |course: growth::Course| GrowthResult {
        process: history.name_of(course.process).into(),
        not_measured: course.trends.as_ref().err().cloned(),
        trends: course.trends.unwrap_or_default(),
    };
    let result = |load: &LoadRecord| LoadResult {
        step: load.step,
        stages: load.stages.iter().map(stage_result).collect(),
        growth: growth::courses(load).into_iter().map(growth).collect(),
    };
    history.loads.iter().filter(|load| !load.stages.is_empty()).map(result).collect()
}

fn stage_result(stage: &StageRecord) -> StageResult {
    let timing = |Timings { calls, errors, latency, service }: &Timings| TimingResult {
        calls: *calls,
        errors: *errors,
        latency_ms: Percentiles::of(latency),
        service_ms: Percentiles::of(service),
    };
    let spent = stage.series.iter().filter_map(|one| one.points.last()?.cpu_us.checked_sub(one.points.first()?.cpu_us));
    StageResult {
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
        harness_busy: bottleneck::harness_busy(stage),
        harness_was_bottleneck: bottleneck::was_harness_bound(stage),
    }
}
