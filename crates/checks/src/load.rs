//! A load's figures, with what the checks make of them.

use model::{
    result::{GrowthResult, LoadResult, Percentiles, StageResult, TimingResult},
    seconds,
    timeline::{History, LoadRecord, StageRecord, Timings},
};

use crate::{bottleneck, growth, wording};

pub fn results(history: &History) -> Vec<LoadResult> {
    let growth = |provider: growth::ProviderTrends| GrowthResult {
        process: history.name_of(provider.process).into(),
        not_measured: provider.trends.as_ref().err().map(|why| wording::for_history(history, why)),
        trends: provider.trends.unwrap_or_default(),
    };
    let result = |load: &LoadRecord| LoadResult {
        step: load.step,
        stages: load.stages.iter().map(stage_result).collect(),
        growth: growth::trends_of(load).into_iter().map(growth).collect(),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::growth::tests::loaded;

    #[test]
    fn a_load_has_its_rate_and_cost_and_says_why_growth_was_not_measured() {
        let [load] = &results(&loaded(0, [1.0, 64.0]).0.history)[..] else { panic!() };
        assert_eq!((load.stages[0].calls_per_second, load.stages[0].provider_cpu_seconds), (1_000.0, Some(1.0)));
        assert_eq!(load.growth[0].not_measured.as_deref(), Some("the load was a ramp, which never stays at one level"));
    }
}
