//! Explains the watchdog's verdict: `spin`, `blocked`, `keep-alive` or `deadline`.

use model::{
    Finding, Kind, Method, Micros, Role, micros,
    timeline::{CallStart, Direction, Halt, History, ProcessRecord},
    units,
};

use super::{call_name, messages};

/// Only the first verdict counts. Later ones come from shutting down and cleaning up after it.
pub fn findings(history: &History) -> Vec<Finding> {
    let is_judged = |halt: &&Halt| history.judged_until.is_none_or(|end| halt.at <= end);
    history.halts.first().filter(is_judged).map(|halt| explain(history, halt)).into_iter().collect()
}

pub fn explain(history: &History, halt: &Halt) -> Finding {
    let culprit = halt.stuck.process.and_then(|id| Some((id, history.processes.get(&id)?)));
    let owed = culprit.and_then(|(id, _)| halt.owed_by(id).min_by_key(|(_, call)| call.method.waits_for_other_calls()));
    let call = owed.map(|(_, call)| call);
    let mut finding = Finding::new(halt.stuck.kind, headline(history, halt, culprit.map(|(_, process)| process), call));
    if let Some(call) = call {
        finding = finding.during(call);
    }

    // Calls that a process owes come first: the others only wait for them.
    let mut open: Vec<_> =
        halt.open.iter().filter(|(_, call)| call.method != Method::SignalAndWaitForShutdown).collect();
    open.sort_by_key(|(_, call)| (Some(call.process) != halt.stuck.process, call.direction == Direction::From));
    let age = |since: Micros| units::time(halt.at.saturating_sub(since));
    if open.is_empty() && halt.stuck.kind != Kind::KeepAlive {
        finding.add_line("no call is in flight");
    }
    finding.add_list(
        "in flight",
        open.iter().map(|(started, call)| format!("{}, for {}", call_name(call), age(*started))),
    );
    if let Some(last) = &halt.last_completed {
        finding.add_line(format!("last completed: {}, {} earlier", call_name(&last.start), age(last.ended)));
    }

    let Some((_, process)) = culprit else { return finding };
    if halt.stuck.kind == Kind::Deadline {
        return finding.of(process);
    }
    if halt.stuck.kind == Kind::Spin {
        messages::extremes(&halt.methods).for_each(|line| finding.add_line(line));
    }
    finding = crate::program::explain_stuck(finding.of(process), process, halt.at).with_evidence(process);
    if halt.stuck.kind == Kind::Blocked
        && call.is_some_and(|call| matches!(call.method, Method::Create | Method::Update | Method::Delete))
    {
        finding.add_line(
            "A provider that waits for a resource to become ready looks just like this. If that may be so, raise \
             `limits.stall`, or bound the wait with the resource's `customTimeouts`.",
        );
    }
    finding
}

fn headline(history: &History, halt: &Halt, process: Option<&ProcessRecord>, call: Option<&CallStart>) -> String {
    let span = units::time(halt.at.saturating_sub(halt.stuck.since));
    let Some(process) = process.filter(|_| halt.stuck.kind != Kind::Deadline) else {
        let step = history.step_at(halt.at).map(|step| format!(" in the step `{}`", step.name)).unwrap_or_default();
        let limit = units::time(micros(history.info.limits.deadline));
        return format!("the run's {limit} were up{step}; `limits.deadline` gives it more");
    };
    let name = &process.name;
    let usage = halt.stuck.cores.map_or("CPU not measured".into(), |cores| format!("{:.0}% of a core", cores * 100.0));
    let place = match (call, process.ready, process.role) {
        (Some(call), ..) => format!(" in {}", call.method),
        (None, None, Role::Provider) => " before it has printed its port".into(),
        (None, None, _) => " before its first call".into(),
        _ => String::new(),
    };
    let is_stopped = process.recent.iter().rfind(|(at, _)| *at <= halt.at).is_some_and(|(_, sample)| sample.stopped);
    match halt.stuck.kind {
        Kind::Spin => format!(
            "{name} spins{place}: it has completed nothing for {span}, and wants the CPU all the time ({usage})"
        ),
        Kind::KeepAlive if process.role == Role::Provider => {
            format!("{name} is still alive {span} after Cancel and SIGINT ({usage})")
        }
        Kind::KeepAlive => format!("{name} has had nothing left to do for {span}, but does not exit ({usage})"),
        _ if is_stopped => format!("{name} is stopped by a signal{place}, and nothing has completed for {span}"),
        _ => format!("{name} is blocked{place}: nothing has completed for {span}, and it is not busy ({usage})"),
    }
}
