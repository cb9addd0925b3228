//! Explains why the watchdog ended a step: `spin`, `blocked`, `keep-alive`, `memory` or `deadline`.

use model::{
    Finding, Kind, Method, Micros, Role, micros,
    timeline::{CallStart, Direction, Halt, History, ProcessRecord},
    units,
};

use super::{call_name, memory, messages};

/// A busy process that gets less of a core than this has had to share it.
const WHOLE_CORE: f64 = 0.8;

/// What kind of run is stuck.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Scenario,
    Watch { logs_starts: bool },
}

/// Later halts come from shutting down and cleaning up after the first.
pub fn findings(history: &History) -> Vec<Finding> {
    let is_judged = |halt: &&Halt| history.judged_until.is_none_or(|end| halt.at <= end);
    history.halts.first().filter(is_judged).map(|halt| explain(history, halt)).into_iter().collect()
}

/// The oldest call that the stuck process is serving, unless that only waits for another.
pub fn blamed_call(halt: &Halt) -> Option<&CallStart> {
    halt.pending_calls_of(halt.stuck.process?)
        .map(|(_, call)| call)
        .min_by_key(|call| call.method.waits_for_other_calls())
}

pub fn explain(history: &History, halt: &Halt) -> Finding {
    explain_in(history, halt, Setting::Scenario)
}

pub fn explain_in(history: &History, halt: &Halt, setting: Setting) -> Finding {
    let (blamed, call) = (halt.stuck.process.and_then(|id| history.processes.get(&id)), blamed_call(halt));
    let mut finding = Finding::new(halt.stuck.kind, headline(history, halt, blamed, call));
    if let Some(call) = call {
        finding = finding.during(call);
    }

    // Calls that a process is serving come first: the others only wait for them.
    let mut open: Vec<_> =
        halt.open.iter().filter(|(_, call)| call.method != Method::SignalAndWaitForShutdown).collect();
    open.sort_by_key(|(_, call)| (Some(call.process) != halt.stuck.process, call.direction == Direction::From));
    let age = |since: Micros| units::time(halt.at.saturating_sub(since));
    if open.is_empty() && halt.stuck.kind != Kind::KeepAlive {
        finding.add_line(match setting {
            Setting::Watch { logs_starts: false } => {
                "this CLI is older than 3.207 and logs no calls in flight, so it may be waiting for a provider"
            }
            _ => "no call is in flight",
        });
    }
    finding.add_list(
        "in flight",
        open.iter().map(|(started, call)| format!("{}, for {}", call_name(call), age(*started))),
    );
    if let Some(last) = &halt.last_completed {
        finding.add_line(format!("last completed: {}, {} earlier", call_name(&last.start), age(last.ended)));
    }

    let Some(process) = blamed else { return finding };
    if halt.stuck.kind == Kind::Deadline {
        return finding.of(process);
    }
    if matches!(halt.stuck.kind, Kind::Spin | Kind::Memory) {
        let since = if halt.stuck.kind == Kind::Spin { halt.stuck.since } else { 0 };
        memory::climb(halt, since).into_iter().for_each(|line| finding.add_line(line));
        for (line, is_notable) in messages::extremes(&halt.methods) {
            if is_notable || history.is_from_first_release() {
                finding.add_line(line)
            } else {
                finding.omitted.push(line)
            }
        }
    }
    finding = crate::program::explain_stuck(finding.of(process), process, halt.at);
    finding = crate::readings::add(finding, &process.stacks).with_evidence(process);
    let is_slow = matches!(halt.stuck.kind, Kind::Spin | Kind::Blocked) && setting == Setting::Scenario;
    if is_slow
        && !history.is_from_first_release()
        && call.is_some_and(|call| crate::allowances::is_part_of_startup(call.method))
    {
        finding
            .add_line("This call is part of the provider's start-up. If that may take longer, raise `limits.start`.");
    }
    if halt.stuck.kind == Kind::Blocked && call.is_some_and(|call| call.method.is_write()) {
        let limit = if setting == Setting::Scenario { "limits.stall" } else { "--stall" };
        finding.add_line(format!(
            "A provider that waits for a resource to become ready looks just like this. If that may be so, raise \
             `{limit}`, or bound the wait with the resource's `customTimeouts`."
        ));
    }
    finding
}

fn headline(history: &History, halt: &Halt, process: Option<&ProcessRecord>, call: Option<&CallStart>) -> String {
    let span = units::time(halt.at.saturating_sub(halt.stuck.since));
    let Some(process) = process.filter(|_| halt.stuck.kind != Kind::Deadline) else {
        let step = history.step_at(halt.at).map(|step| format!(" in the step `{}`", step.name)).unwrap_or_default();
        let limit = units::time(micros(history.info.limits.deadline));
        return format!("the run's {limit} deadline passed{step}; raise `limits.deadline` to give it more time");
    };
    let name = &process.name;
    let usage = halt.stuck.cores.map_or("CPU not measured".into(), |cores| format!("{:.0}% of a core", cores * 100.0));
    let place = match (call, process.ready, process.role) {
        (Some(call), ..) => format!(" in {}", call.method),
        (None, None, Role::Provider) => " before it has printed its port".into(),
        (None, None, _) => " before its first call".into(),
        _ => String::new(),
    };
    let is_stopped = halt.samples.last().is_some_and(|(_, sample)| sample.stopped);
    match halt.stuck.kind {
        Kind::Spin => {
            let is_starved = halt.stuck.cores.is_some_and(|cores| cores < WHOLE_CORE);
            let why = if is_starved { ", because the machine is busy" } else { "" };
            format!(
                "{name} spins{place}: it has completed nothing for {span}, and is using all the CPU it can get \
                 ({usage}{why})"
            )
        }
        Kind::Memory => memory::headline(&history.info, halt, name, &place),
        Kind::KeepAlive if process.role == Role::Provider => {
            format!("{name} is still alive {span} after Cancel and SIGINT ({usage})")
        }
        Kind::KeepAlive => format!("{name} has had nothing left to do for {span}, but does not exit ({usage})"),
        _ if is_stopped => format!("{name} is stopped by a signal{place}, and nothing has completed for {span}"),
        _ if process.busy_wait.is_some() && halt.stuck.cores.is_some_and(|cores| cores >= WHOLE_CORE) => {
            format!("{name} is blocked{place}: nothing has completed for {span}, and it is busy waiting ({usage})")
        }
        _ => format!("{name} is blocked{place}: nothing has completed for {span}, and it is not busy ({usage})"),
    }
}

#[cfg(test)]
mod tests {
    use model::timeline::EventKind;

    use super::*;
    use crate::invented::*;

    #[test]
    fn the_call_that_others_wait_for_is_blamed_and_listed_with_the_evidence() {
        let mut run = Invented::new();
        let (program, aws) = (run.program(), run.provider("aws"));
        run.request(program, Method::RegisterResource, "group");
        run.call(aws, Method::Construct, "group");
        run.call(aws, Method::Create, "child");
        run.halt(&[(aws, IDLE)]).evidence(aws, "waiting for the lock", |seen| seen.site = Some("lock.go:7".into()));
        let found = only(run.findings());
        assert_says(&found, "aws is blocked in Create: nothing has completed for 60 s");
        assert_says(&found, "last output:\n  waiting for the lock\nA provider that waits");
        assert_eq!((found.urn, found.site), (Some(urn_of("child")), Some("lock.go:7".into())));
    }

    #[test]
    fn a_spin_says_so_if_it_had_to_share_its_core() {
        for (cores, text) in [(1.0, "(100% of a core)"), (0.32, "(32% of a core, because the machine is busy)")] {
            let mut run = Invented::new();
            let aws = run.provider("aws");
            assert_says(&only(run.halt(&[(aws, Usage { cores, queued: 1.0 - cores, ..IDLE })]).findings()), text);
        }
    }

    #[test]
    fn what_gets_stuck_after_an_interrupt_is_no_finding() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        assert_eq!(run.record(EventKind::Interrupted).halt(&[(aws, BUSY)]).kinds(), []);
    }
}
