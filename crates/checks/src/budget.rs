//! Costs that pass the scenario's `budget`, and calls that failed under load.

use std::time::Duration;

use model::{
    Finding, Kind, LatencyLimit, Method, Role, Severity, micros,
    timeline::{History, Launches, LoadRecord, Refusal, StageRecord, Tally},
    units,
};

type Spelling = fn(u64) -> String;

pub fn findings(history: &History) -> Vec<Finding> {
    let mut found: Vec<_> = history.loads.iter().flat_map(|load| refusals(history, load)).collect();
    if history.interrupted {
        return found;
    }
    // The time that a hang has cost says nothing more.
    let has_hung = !history.halts.is_empty();
    let mut judged = Vec::from_iter(
        history.info.budget.latency.iter().filter(|_| !has_hung).filter_map(|limit| latency(history, limit)),
    );
    let is_unused = history.info.budget.error_rate.is_some() && history.loads.iter().all(|load| load.stages.is_empty());
    judged.extend(is_unused.then(|| unmeasured("the error rate".into(), "there was no load")));
    judged.extend(steps(history).filter(|_| !has_hung).chain(schema(history)));
    let processes = Launches::of(history).into_iter();
    let budgeted = processes.filter(|process| matches!(process.role, Role::Provider | Role::Program));
    judged.extend(budgeted.flat_map(|process| costs(history, &process, has_hung)));
    // A run that was cut short cannot be expected to have measured everything.
    found.extend(
        judged.into_iter().filter(|finding| history.judged_until.is_none() || finding.severity == Severity::Error),
    );
    found
}

/// Without an `error_rate`, an error for each process, method and cause. With one, a finding only if a stage passes it.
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
    let mut causes = Tally::default();
    for refusal @ Refusal { process, method, message, urn, count } in
        load.stages.iter().flat_map(|stage| &stage.refusals)
    {
        let group = (process, method, history.expected_texts(message, urn.as_deref()));
        causes.add(group, message, urn.as_deref(), || refusal).count += count.saturating_sub(1);
    }
    let calls = load.stages.iter().map(StageRecord::calls).sum();
    let error = |(first, count): (&Refusal, u64)| {
        let (name, method) = (history.name_of(first.process), &first.method);
        let mut finding = Finding::new(Kind::Error, format!("{name} failed {method} under load: {}", first.message));
        let calls = units::counted(calls, load.stages[0].unit());
        finding.add_line(format!("in {} of {calls}; `budget.error_rate` allows some to fail", units::grouped(count)));
        about(finding, first)
    };
    causes.entries().iter().map(|entry| error((entry.first, entry.count))).collect()
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

/// A method that a load measures is judged by its worst stage, from when each call was due. Others by all their calls.
fn latency(history: &History, LatencyLimit { method, percentile, limit }: &LatencyLimit) -> Option<Finding> {
    let share = percentile / 100.0;
    // A load times its calls by a clock of its own, which goes on during a pause.
    let was_paused = |load: &LoadRecord| {
        history.pauses.iter().any(|(at, _)| *at >= load.started && load.ended.is_none_or(|ended| *at <= ended))
    };
    let stages = history.loads.iter().filter(|load| !was_paused(load)).flat_map(LoadRecord::measured);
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

/// A load lasts as long as its scenario says, so it has no budget.
fn steps(history: &History) -> impl Iterator<Item = Finding> {
    let is_load = |index| history.loads.iter().any(|load| load.step == index);
    history.steps.iter().enumerate().filter(move |(index, _)| !is_load(*index)).filter_map(|(index, step)| {
        let (time, limit) = (step.ended?.saturating_sub(step.started), micros(history.info.budget.step?));
        (time > limit)
            .then(|| over(format!("the time of step {} (`{}`)", index + 1, step.name), time, limit, units::time))
    })
}

fn schema(history: &History) -> Option<Finding> {
    let limit = history.info.budget.schema_bytes?;
    let Some(largest) = history.methods.get(&Method::GetSchema).and_then(|stats| stats.response.largest.as_ref())
    else {
        return Some(unmeasured("the schema's size".into(), "no schema was read"));
    };
    let (name, bytes) = (history.name_of(largest.process), largest.size.bytes);
    let finding = over(format!("the schema of {name}"), bytes, limit, units::bytes).with_method(Method::GetSchema);
    (bytes > limit).then(|| finding.with_process(Some(name.into())))
}

fn costs(history: &History, process: &Launches, has_hung: bool) -> Vec<Finding> {
    let (budget, time) = (&history.info.budget, |limit: Option<Duration>| limit.map(micros));
    let costs: [(_, _, _, Spelling); 4] = [
        (
            "time to be ready",
            process.ready_us(),
            time(budget.ready).filter(|_| process.role == Role::Provider),
            units::time,
        ),
        ("start-up time", process.startup_us(), time(budget.startup), units::time),
        ("CPU time", process.cpu_us(), time(budget.cpu).filter(|_| !has_hung), units::time),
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

#[cfg(test)]
mod tests {
    use model::timeline::{EventKind, LoadEvent, ProcessId, Timings};

    use super::*;
    use crate::invented::*;

    /// A load of 100 Checks that each took `latency`, of which `errors` failed, as often as each says.
    fn load(run: &mut Invented, process: ProcessId, latency: u64, errors: &[(&str, u64)]) {
        let mut timings =
            Timings { calls: 100, errors: errors.iter().map(|(_, count)| count).sum(), ..Timings::default() };
        timings.latency.record(latency);
        let refusal = |&(message, count): &(&str, u64)| Refusal {
            process,
            method: Method::Check,
            urn: None,
            message: message.into(),
            count,
        };
        let (methods, refusals) = ([(Method::Check, timings)].into(), errors.iter().map(refusal).collect());
        run.record(EventKind::Load(LoadEvent::Started { on_the_clock: false }));
        run.record(EventKind::Load(LoadEvent::Stage(Box::new(StageRecord {
            methods,
            refusals,
            ..StageRecord::default()
        }))));
    }

    #[test]
    fn a_process_that_died_is_held_to_its_budget_also_after_a_clean_up() {
        let mut run = Invented::new();
        (run.history.info.budget.memory_bytes, run.history.info.budget.error_rate) = (Some(300 * MIB), Some(0.0));
        let aws = run.provider("aws");
        run.wait(4, &[(aws, Usage { bytes_per_second: 100 * MIB, ..IDLE })]).exit(aws, 2).clean_up().end_step(false);
        assert_eq!(run.kinds(), [Kind::Crash, Kind::Budget]);
        assert_says(&run.findings()[1], "the peak memory of aws is 420 MiB, over the budget of 300 MiB");
    }

    #[test]
    fn the_cpu_time_of_a_spin_is_no_second_finding() {
        let mut run = Invented::new();
        run.history.info.budget.cpu = Some(Duration::from_secs(1));
        let aws = run.provider("aws");
        assert_eq!(run.wait(2, &[(aws, BUSY)]).kinds(), [Kind::Budget]);
        assert_eq!(run.halt(&[(aws, BUSY)]).kinds(), [Kind::Spin]);
    }

    #[test]
    fn errors_under_load_are_one_finding_for_each_cause_unless_the_budget_allows_them() {
        let kinds = |error_rate| {
            let mut run = Invented::new();
            run.history.info.budget.error_rate = error_rate;
            let aws = run.provider("aws");
            load(&mut run, aws, 1, &[("throttled", 9), ("nil pointer", 1)]);
            run.kinds()
        };
        assert_eq!([None, Some(0.05), Some(0.1)].map(kinds), [vec![Kind::Error; 2], vec![Kind::Budget], vec![]]);
    }

    #[test]
    fn a_pause_is_no_part_of_a_loads_latency() {
        let mut run = Invented::new();
        let limit = LatencyLimit { method: Method::Check, percentile: 100.0, limit: Duration::from_secs(1) };
        run.history.info.budget.latency.push(limit);
        let aws = run.provider("aws");
        let call = run.call(aws, Method::Check, "a");
        load(run.respond(call), aws, 12 * SECOND, &[]);
        assert_eq!(run.kinds(), [Kind::Budget]);
        assert_eq!(run.record(EventKind::Paused { span: 12 * SECOND }).kinds(), []);
    }
}
