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
pub struct Course<'a> {
    pub process: ProcessId,
    /// The stage that was judged.
    pub stage: &'a StageRecord,
    /// Or why they were not measured.
    pub trends: Result<Vec<Trend>, String>,
}

/// Judges the longest stage at one level: more calls in flight take more of everything, which is no leak.
pub fn courses(load: &LoadRecord) -> Vec<Course<'_>> {
    let Some(stage) = load.measured().max_by_key(|stage| (!stage.is_ramp(), stage.calls())) else { return Vec::new() };
    let courses = stage.series.iter().map(|series| {
        let early = trend::trends(&series.before_refusal).ok().filter(|trends| {
            trends.iter().any(|trend| trend.grows && !matches!(trend.measure, Measure::Memory | Measure::CpuPerCall))
        });
        let trends = early.map_or_else(|| trend::trends(&series.points), Ok);
        let trends = if stage.is_ramp() { Err("a ramp never stays at one level".into()) } else { trends };
        Course { process: series.process, stage, trends }
    });
    courses.collect()
}

pub fn findings(history: &History) -> Vec<Finding> {
    let of_load = |load| courses(load).into_iter().filter_map(move |course| finding(history, load, &course));
    history.loads.iter().flat_map(of_load).collect()
}

/// One for each provider, however many of its measures grow: a leaked thread holds memory too.
fn finding(history: &History, load: &LoadRecord, course: &Course) -> Option<Finding> {
    let (process, unit) = (history.processes.get(&course.process)?, course.stage.unit());
    let trends = course.trends.as_deref().unwrap_or_default();
    let dump = load.goroutines.iter().find(|dump| dump.process == course.process);
    let calls: u64 = load.stages.iter().map(StageRecord::calls).sum();
    let groups = dump.map_or(&[][..], |dump| &dump.groups);
    let crowds: Vec<_> = groups.iter().filter(|group| group.count >= LEAST_GOROUTINES.min(calls / 2).max(50)).collect();
    let is_leak = |group: &&GoroutineGroup| group.count >= LEAST_GOROUTINES.max(calls / 2);

    let mut growing: Vec<_> = trends.iter().filter(|trend| trend.grows).map(|trend| trend.measure.name()).collect();
    growing.extend(crowds.iter().any(is_leak).then_some("goroutines"));
    let (last, others) = growing.split_last()?;
    let what = if others.is_empty() { last.to_string() } else { format!("{} and {last}", others.join(", ")) };
    let methods: Vec<_> = course.stage.methods.keys().map(|method| method.name()).collect();
    let headline = format!("{} grows in {what} under a load of {}", process.name, methods.join(", "));
    let mut finding = Finding::new(Kind::Growth, headline).of(process);
    finding.method = Some(methods.concat()).filter(|_| methods.len() == 1 && unit == "call");

    let is_telling = |trend: &&Trend| trend.grows || trend.steady && trend.to >= trend.from * 1.2;
    for trend in trends.iter().filter(is_telling) {
        let [from, to] = [trend.from, trend.to].map(|value| trend.measure.amount(value));
        let change = trend.measure.change(trend.per_1000_calls);
        finding.add_line(format!(
            "{}: {change} per 1,000 {unit}s, from {from} to {to} after warm-up",
            trend.measure.name()
        ));
    }
    if !crowds.is_empty() {
        finding.add_line(format!("goroutines left after {}:", units::counted(calls, unit)));
    }
    for group in crowds.iter().take(GROUPS_SHOWN) {
        finding.add_line(format!("  {} [{}]", units::counted(group.count, "goroutine"), group.state));
        group.frames.iter().for_each(|frame| finding.add_line(format!("    {frame}")));
    }
    finding.site = crowds.iter().find_map(|group| group.site.clone());
    finding.evidence.extend(dump.and_then(|dump| dump.file.clone()));
    Some(finding)
}
