//! Costs that pass the scenario's `budget`, and calls that failed under load.

use std::time::Duration;

use indexmap::IndexMap;
use model::{
    Finding, Kind, LatencyLimit, Role, Severity, micros,
    timeline::{History, Launches, LoadRecord, Refusal, StageRecord},
    units,
};

type Spelling = fn(u64) -> String;

pub fn findings(history: &History) -> Vec<Finding> {
    let mut found: Vec<_> = history.loads.iter().flat_map(|load| refusals(history, load)).collect();
    // What a hang or an interrupt has cost says nothing more.
    if history.judged_until.is_none() {
        found.extend(history.info.budget.latency.iter().filter_map(|limit| latency(history, limit)));
        let is_unused =
            history.info.budget.error_rate.is_some() && history.loads.iter().all(|load| load.stages.is_empty());
        found.extend(is_unused.then(|| unmeasured("the error rate".into(), "there was no load")));
        let processes = Launches::of(history).into_iter();
        let budgeted = processes.filter(|process| matches!(process.role, Role::Provider | Role::Program));
        found.extend(budgeted.flat_map(|process| costs(history, &process)));
    }
    found
}

/// Without an `error_rate`, an error for each process and method. With one, a finding only if a stage passes it.
fn refusals(history: &History, load: &LoadRecord) -> Vec<Finding> {
    let about = |finding: Finding, first: &Refusal| {
        finding
            .with_process(Some(history.name_of(first.process).into()))
            .with_method(first.method)
            .with_urn(first.urn.clone())
    };
    if let Some(allowed) = history.info.budget.error_rate {
        let share = |stage: &StageRecord| stage.errors() as f64 / stage.calls().max(1) as f64;
        let worst = load.measured().max_by(|a, b| share(a).total_cmp(&share(b))).filter(|stage| share(stage) > allowed);
        let Some((stage, first)) = worst.and_then(|stage| Some((stage, stage.refusals.first()?))) else {
            return Vec::new();
        };
        let message = format!(
            "the error rate is {} {}, over the budget of {}\n{} of {} failed, first {} with: {}",
            percent(share(stage)),
            stage.level(),
            percent(allowed),
            units::grouped(stage.errors()),
            units::counted(stage.calls(), stage.unit()),
            first.method,
            first.message
        );
        return vec![about(Finding::new(Kind::Budget, message), first)];
    }
    let mut kinds = IndexMap::new();
    for refusal in load.stages.iter().flat_map(|stage| &stage.refusals) {
        kinds.entry((refusal.process, &refusal.method)).or_insert((refusal, 0)).1 += refusal.count;
    }
    let calls = load.stages.iter().map(StageRecord::calls).sum();
    let error = |(first, count): (&Refusal, u64)| {
        let (name, method) = (history.name_of(first.process), &first.method);
        let mut finding = Finding::new(Kind::Error, format!("{name} failed {method} under load: {}", first.message));
        let calls = units::counted(calls, load.stages[0].unit());
        finding.add_line(format!("in {} of {calls}; `budget.error_rate` allows some to fail", units::grouped(count)));
        about(finding, first)
    };
    kinds.into_values().map(error).collect()
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

/// A method that a load measures is judged by its worst stage, from when each call was due. Others by all their calls.
fn latency(history: &History, LatencyLimit { method, percentile, limit }: &LatencyLimit) -> Option<Finding> {
    let share = percentile / 100.0;
    let stages = history.loads.iter().flat_map(LoadRecord::measured);
    let loaded = stages.filter_map(|stage| Some((stage.methods.get(method)?.latency.quantile(share), Some(stage))));
    let whole_run = || Some((history.methods.get(method)?.latency.quantile(share), None));
    let name =
        if share < 1.0 { format!("the p{percentile} latency of {method}") } else { format!("the slowest {method}") };
    let mut finding = match loaded.max_by_key(|(latency, _)| *latency).or_else(whole_run) {
        Some((latency, _)) if latency <= micros(*limit) => return None,
        Some((latency, stage)) => {
            let level = stage.map(|stage| format!(" {}", stage.level())).unwrap_or_default();
            let mut finding = over(format!("{name}{level}"), latency, micros(*limit), units::time);
            if stage.is_some_and(crate::bottleneck::was_harness_bound) {
                finding.add_line("The harness was the bottleneck there, so some of that time is its own.");
            }
            finding
        }
        None => unmeasured(name, "there was no such call"),
    };
    finding.method = Some(method.to_string());
    Some(finding)
}

fn costs(history: &History, process: &Launches) -> Vec<Finding> {
    let (budget, time) = (&history.info.budget, |limit: Option<Duration>| limit.map(micros));
    let costs: [(_, _, _, Spelling); 3] = [
        ("start-up time", process.startup_us(), time(budget.startup), units::time),
        ("CPU time", process.cpu_us(), time(budget.cpu), units::time),
        ("peak memory", process.peak_rss_bytes(), budget.memory_bytes, units::bytes),
    ];
    let judged = costs.into_iter().filter_map(|(what, cost, limit, spelt)| {
        let (name, limit) = (format!("the {what} of {}", process.name), limit?);
        match cost {
            Some(cost) => (cost > limit).then(|| over(name, cost, limit, spelt)),
            None => Some(unmeasured(name, "the harness did not see it")),
        }
    });
    judged.map(|finding| finding.with_process(Some(process.name.to_owned()))).collect()
}

fn over(name: String, cost: u64, limit: u64, spelt: Spelling) -> Finding {
    Finding::new(Kind::Budget, format!("{name} is {}, over the budget of {}", spelt(cost), spelt(limit)))
}

/// A budget that nothing is held to must not pass for one that was kept.
fn unmeasured(name: String, why: &str) -> Finding {
    let message = format!("{name} has a budget, but was not measured: {why}");
    Finding::new(Kind::Budget, message).with_severity(Severity::Warning)
}
