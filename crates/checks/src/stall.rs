//! Stalls of a watched `pulumi` command. Unlike a run of ours, it may get going again.

use model::{
    Finding, Kind, Method, Micros, Role, Severity,
    timeline::{CallStart, Direction, ENGINE, Halt, History, PROGRAM, Stall, Stuck},
    units,
};

use crate::{halt, readings, stuck};

/// As [`stuck::find`], but here the engine is a process too, and may be the one that everybody waits for.
pub fn find(history: &History, now: Micros) -> Option<Stuck> {
    let mut stuck = stuck::find(history, now)?;
    let mut waits = awaited(history.open.values()).peekable();
    let name = if waits.peek().is_some() { ENGINE } else { PROGRAM };
    if stuck.kind == Kind::Blocked && waits.all(|call| call.direction == Direction::From) {
        let named = history.processes.iter().find(|(_, process)| process.name == name);
        stuck.process = named.map(|(id, _)| *id).or(stuck.process);
    }
    stuck.process.map(|_| stuck)
}

fn awaited<'a>(open: impl Iterator<Item = &'a (Micros, CallStart)>) -> impl Iterator<Item = &'a CallStart> {
    open.map(|(_, call)| call).filter(|call| call.method != Method::SignalAndWaitForShutdown)
}

/// Whether the command has got past a stall. It never gets past having held too much memory.
pub fn is_over(history: &History, Stall { halt, .. }: &Stall) -> bool {
    let spinner =
        halt.stuck.process.filter(|_| halt.stuck.kind == Kind::Spin).and_then(|id| history.processes.get(&id));
    let progress = spinner.map_or(history.progress, |process| process.progress);
    halt.stuck.kind != Kind::Memory
        && halt::blamed_call(halt).map_or(progress > halt.stuck.since, |call| !history.open.contains_key(&call.call))
}

/// Whether `stuck` says more than the stall that is known, as when a wait turns out to be a spin.
pub fn is_new_stall(history: &History, stuck: &Stuck) -> bool {
    let rank = |kind| [Kind::Spin, Kind::Memory].iter().position(|worse| *worse == kind);
    history.cli.current_stall().is_none_or(|known| rank(stuck.kind) > rank(known.halt.stuck.kind))
}

pub(crate) fn findings(history: &History) -> Vec<Finding> {
    history.cli.stalls.iter().map(|stall| finding(history, stall)).collect()
}

pub fn finding(history: &History, stall: &Stall) -> Finding {
    let Stall { halt: halt @ Halt { stuck, open, .. }, pids, logs_starts, stacks, ended } = stall;
    let mut finding = halt::explain_in(history, halt, halt::Setting::Watch { logs_starts: *logs_starts });
    let is_engine = stuck.process.and_then(|id| history.processes.get(&id)).is_some_and(|it| it.role == Role::Engine);
    let innermost = awaited(open.iter())
        .min_by_key(|call| (call.direction == Direction::From, call.method.waits_for_other_calls()));
    if let Some(call) = innermost.filter(|_| is_engine && finding.method.is_none()) {
        finding = finding.during(call);
    }
    finding = readings::add(finding, stacks);
    if !pids.is_empty() {
        finding.add_line(format!("pid: {}", Vec::from_iter(pids.iter().map(i32::to_string)).join(", ")));
    }
    // Work that was only slow is no fault.
    if let Some(ended) = ended.filter(|_| stuck.kind != Kind::Memory) {
        finding.severity = Severity::Warning;
        finding.add_line(format!("It continued after {}.", units::time(ended.saturating_sub(stuck.since))));
    }
    finding
}

#[cfg(test)]
mod tests {
    use model::timeline::{CliEvent, EventKind};

    use super::*;
    use crate::invented::*;

    fn stall(run: &mut Invented, logs_starts: bool) {
        run.wait_until_stuck(&[]);
        let stuck = find(&run.history, run.history.now).unwrap();
        assert!(is_new_stall(&run.history, &stuck));
        run.record(EventKind::Cli(CliEvent::Stalled {
            stuck: stuck.clone(),
            pids: vec![41, 42],
            logs_starts,
            stacks: Vec::new(),
        }));
        assert!(
            !is_new_stall(&run.history, &stuck) && is_new_stall(&run.history, &Stuck { kind: Kind::Spin, ..stuck })
        );
    }

    #[test]
    fn a_stall_is_an_error_until_its_call_returns_and_then_a_warning() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        let call = run.call(aws, Method::Create, "a");
        stall(&mut run, true);
        let found = only(run.findings());
        assert_says(&found, "raise `--stall`");
        assert_says(&found, "pid: 41, 42");
        let has_ended = |run: &Invented| is_over(&run.history, run.history.cli.current_stall().unwrap());
        assert_eq!((found.severity, has_ended(&run), has_ended(run.respond(call))), (Severity::Error, false, true));
        assert_eq!(only(run.record(EventKind::Cli(CliEvent::Resumed)).findings()).severity, Severity::Warning);
    }

    #[test]
    fn a_registration_that_no_provider_holds_up_is_blamed_on_the_cli() {
        let mut run = Invented::new();
        let (_, program) = (run.ready(ENGINE, Role::Engine), run.program());
        run.request(program, Method::RegisterResource, "a");
        stall(&mut run, true);
        let found = only(run.findings());
        assert_eq!([found.process.unwrap(), found.method.unwrap()], ["pulumi", "RegisterResource"]);
    }

    #[test]
    fn an_old_cli_does_not_claim_that_no_call_is_in_flight() {
        let mut run = Invented::new();
        run.program();
        stall(&mut run, false);
        assert_says(&only(run.findings()), "older than 3.207");
    }
}
