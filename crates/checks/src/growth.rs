//! What a provider accumulates under load.

use model::{
    Finding, Kind,
    timeline::{GoroutineGroup, History, LoadRecord, ProcessId, StageRecord},
    units,
};

use super::trend;
use model::result::{Measure, Trend};

/// More goroutines with one stack than a pool of workers is likely to have.
const LEAST_GOROUTINES: u64 = 300;
const GROUPS_SHOWN: usize = 4;

/// How one provider fared in one load.
pub struct ProviderTrends<'a> {
    pub process: ProcessId,
    /// The stage that was judged.
    pub stage: &'a StageRecord,
    /// Or why they were not measured.
    pub trends: Result<Vec<Trend>, String>,
}

/// Judges the longest stage at one level: more calls in flight take more of everything, which is no leak.
pub fn trends_of(load: &LoadRecord) -> Vec<ProviderTrends<'_>> {
    let Some(stage) = load.measured().max_by_key(|stage| (!stage.is_ramp(), stage.calls())) else { return Vec::new() };
    let each = stage.series.iter().map(|series| {
        let early = trend::trends(&series.before_refusal).ok().filter(|trends| {
            trends.iter().any(|trend| trend.grows && !matches!(trend.measure, Measure::Memory | Measure::CpuPerCall))
        });
        let trends = early.map_or_else(|| trend::trends(&series.points), Ok);
        let mut trends =
            if stage.is_ramp() { Err("the load was a ramp, which never stays at one level".into()) } else { trends };
        // Goroutines that outlive their calls only briefly rise under a short load, and are gone once it has ended.
        let dump = load.goroutines.iter().find(|dump| dump.process == series.process);
        let left = dump.map(|dump| dump.groups.iter().map(|group| group.count).sum::<u64>() as f64);
        for trend in trends.iter_mut().flatten().filter(|trend| trend.measure == Measure::Goroutines) {
            trend.grows &= left.is_none_or(|left| left >= (trend.to - trend.from) / 2.0);
        }
        ProviderTrends { process: series.process, stage, trends }
    });
    each.collect()
}

pub fn findings(history: &History) -> Vec<Finding> {
    let of_load = |load| trends_of(load).into_iter().filter_map(move |provider| finding(history, load, &provider));
    history.loads.iter().flat_map(of_load).collect()
}

/// One for each provider, however many of its measures grow: a leaked thread holds memory too.
fn finding(history: &History, load: &LoadRecord, provider: &ProviderTrends) -> Option<Finding> {
    let (process, unit) = (history.processes.get(&provider.process)?, provider.stage.unit());
    let trends = provider.trends.as_deref().unwrap_or_default();
    let dump = load.goroutines.iter().find(|dump| dump.process == provider.process);
    let calls: u64 = load.stages.iter().map(StageRecord::calls).sum();
    let groups = dump.map_or(&[][..], |dump| &dump.groups);
    let has_trend = trends.iter().any(|trend| trend.grows && trend.measure == Measure::Goroutines);
    let least = if has_trend { 0 } else { LEAST_GOROUTINES.min(calls / 2) }.max(50);
    let large_groups: Vec<_> = groups.iter().filter(|group| group.count >= least).collect();
    let is_leak = |group: &&GoroutineGroup| group.count >= LEAST_GOROUTINES.max(calls / 2);

    let mut growing: Vec<_> = trends.iter().filter(|trend| trend.grows).map(|trend| trend.measure.name()).collect();
    growing.extend((!has_trend && large_groups.iter().any(is_leak)).then_some(Measure::Goroutines.name()));
    let (last, others) = growing.split_last()?;
    let what = if others.is_empty() { last.to_string() } else { format!("{} and {last}", others.join(", ")) };
    let methods: Vec<_> = provider.stage.methods.keys().map(|method| method.name()).collect();
    let headline = format!("{} keeps using more {what} under a load of {}", process.name, methods.join(", "));
    let mut finding = Finding::new(Kind::Growth, headline).of(process);
    finding.method = Some(methods.concat()).filter(|_| methods.len() == 1 && unit == "call");

    let is_worth_showing = |trend: &&Trend| trend.grows || trend.steady && trend.to >= trend.from * 1.2;
    for trend in trends.iter().filter(is_worth_showing) {
        let [from, to] = [trend.from, trend.to].map(|value| trend.measure.amount(value));
        let change = trend.measure.change(trend.per_1000_calls);
        finding.add_line(format!(
            "{}: {change} per 1,000 {unit}s, from {from} to {to} after warm-up",
            trend.measure.name()
        ));
        let at = history.loads.iter().position(|one| std::ptr::eq(one, load)).unwrap_or_default();
        crate::executables::explain_growth(&mut finding, history, (at, provider.process), trend.measure);
    }
    if !large_groups.is_empty() {
        finding.add_line(format!("goroutines left after {}:", units::counted(calls, unit)));
    }
    for group in large_groups.iter().take(GROUPS_SHOWN) {
        finding.add_line(format!("  {} [{}]", units::counted(group.count, "goroutine"), group.state));
        group.frames.iter().for_each(|frame| finding.add_line(format!("    {frame}")));
    }
    finding.site = large_groups.iter().find_map(|group| group.site.clone());
    finding.evidence.extend(dump.and_then(|dump| dump.file.clone()));
    Some(finding)
}

#[cfg(test)]
pub(crate) mod tests {
    use model::{
        Method,
        timeline::{EventKind, Goroutines, LoadEvent, Point, Series, Timings},
    };

    use super::*;
    use crate::invented::*;

    /// 10,000 Checks in 10 s, each of which takes 100 µs of CPU time and leaks `bytes`.
    pub fn loaded(bytes: u64, concurrency: [f64; 2]) -> (Invented, ProcessId) {
        let mut run = Invented::new();
        let process = run.provider("aws");
        let point =
            |calls| Point { calls, cpu_us: calls * 100, rss_bytes: 100 * MIB + calls * bytes, ..Point::default() };
        let series =
            vec![Series { process, points: (0..=10_000).step_by(200).map(point).collect(), before_refusal: vec![] }];
        let methods = [(Method::Check, Timings { calls: 10_000, ..Timings::default() })].into();
        let stage = StageRecord { concurrency, wall_us: 10 * SECOND, methods, series, ..StageRecord::default() };
        run.record(EventKind::Load(LoadEvent::Started { on_the_clock: false }));
        run.record(EventKind::Load(LoadEvent::Stage(Box::new(stage))));
        (run, process)
    }

    #[test]
    fn memory_that_rises_at_one_level_of_load_grows_but_not_on_a_ramp() {
        assert_says(&only(loaded(20_000, [8.0; 2]).0.findings()), "aws keeps using more memory under a load of Check");
        assert_eq!([loaded(0, [8.0; 2]).0.kinds(), loaded(20_000, [1.0, 64.0]).0.kinds()], [[]; 2]);
    }

    #[test]
    fn goroutines_leak_if_there_is_one_for_every_two_calls() {
        let kinds = |count| {
            let (mut run, process) = loaded(0, [8.0; 2]);
            let groups = vec![GoroutineGroup { count, state: "select".into(), frames: Vec::new(), site: None }];
            run.record(EventKind::Load(LoadEvent::Goroutines(Goroutines { process, groups, file: None }))).kinds()
        };
        assert_eq!([5_000, 4_999].map(kinds), [vec![Kind::Growth], vec![]]);
    }
}
