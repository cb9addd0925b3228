//! A load: a row for each stage and method, what grew, and what limits the figures.

use model::{
    Method,
    result::{GrowthResult, LoadResult, StageResult},
    text::printable,
    units,
};

use super::{figures::milliseconds, table::Table};

/// For a terminal.
pub fn lines(load: &LoadResult) -> Vec<String> {
    table(load).lines().into_iter().chain(remarks(load).iter().map(|remark| format!("  {remark}"))).collect()
}

pub fn table(load: &LoadResult) -> Table {
    let is_open = load.stages.iter().any(|stage| stage.rate.is_some());
    let mut header =
        vec![if is_open { "target calls/s" } else { "concurrency" }, "method", "calls", "errors", "calls/s"];
    header.extend(["p50 time", "p99 time", "slowest"]);
    header.extend(is_open.then_some(["p50 once sent", "p99 once sent"]).into_iter().flatten());
    header.push("harness busy");
    Table::new(&header, load.stages.iter().flat_map(rows), 2)
}

pub fn remarks(load: &LoadResult) -> Vec<String> {
    let remarks = load.growth.iter().map(|growth| self::growth(load, growth)).chain(caveats(load));
    remarks.map(|remark| printable(&remark)).collect()
}

fn level(stage: &StageResult) -> String {
    match stage.rate.unwrap_or(stage.concurrency) {
        _ if stage.warmup => "warm-up".into(),
        [from, to] if from == to => from.to_string(),
        [from, to] => format!("{from} to {to}"),
    }
}

fn rows(stage: &StageResult) -> impl Iterator<Item = Vec<String>> {
    stage.methods.iter().map(|(method, timing)| {
        let (latency, service, rate) = (timing.latency_ms, timing.service_ms, timing.calls as f64 / stage.seconds);
        let mut row =
            vec![level(stage), printable(method), units::grouped(timing.calls), units::grouped(timing.errors)];
        row.push(if rate < 100.0 { format!("{rate:.1}") } else { units::grouped(rate.round() as u64) });
        row.extend([latency.p50, latency.p99, latency.max].map(milliseconds));
        row.extend(stage.rate.map(|_| [service.p50, service.p99].map(milliseconds)).into_iter().flatten());
        row.push(format!("{:.0}%", stage.harness_busy * 100.0));
        row
    })
}

fn growth(load: &LoadResult, GrowthResult { process, trends, not_measured }: &GrowthResult) -> String {
    if let Some(why) = not_measured {
        return format!("growth of {process}: not measured, since {why}");
    }
    let are_cycles =
        load.stages.iter().flat_map(|stage| stage.methods.keys()).all(|method| method == Method::Cycle.name());
    let changes: Vec<_> = trends
        .iter()
        .map(|trend| format!("{} {}", trend.measure.name(), trend.measure.change(trend.per_1000_calls)))
        .collect();
    format!("{process} per 1,000 {}: {}", if are_cycles { "cycles" } else { "calls" }, changes.join(", "))
}

fn caveats(load: &LoadResult) -> Vec<String> {
    let measured = || load.stages.iter().filter(|stage| !stage.warmup);
    let mut caveats = Vec::new();
    if load.growth.is_empty() && measured().next().is_some() {
        caveats.push("growth: not measured, since the harness did not start the provider".into());
    }
    let bound: Vec<_> = measured().filter(|stage| stage.harness_was_bottleneck).map(level).collect();
    if !bound.is_empty() {
        caveats.push(format!("the harness was the bottleneck at {}: the provider may be faster", bound.join(", ")));
    }
    caveats.extend(measured().filter(|stage| stage.unsent > 0).map(|stage| {
        let (unsent, most) = (units::counted(stage.unsent, "call"), stage.concurrency[1]);
        format!("at {}, {unsent} went unsent, because the limit of {most} in flight was reached", level(stage))
    }));
    let plans_at_once = |stage: &StageResult| {
        let [from, to] = stage.concurrency;
        from.max(to) > 1.0
            && stage
                .methods
                .keys()
                .any(|method| matches!(Method::named(method), Method::Check | Method::Diff | Method::Cycle))
    };
    if measured().any(plans_at_once) {
        caveats.push("Check and Diff calls may be concurrent here; the real engine sends them one at a time".into());
    }
    caveats
}
