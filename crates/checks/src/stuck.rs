//! Decides whether a run is stuck, and which process is to blame. The watchdog asks several times a second.

use model::{
    Kind, Method, Micros, Role, micros,
    timeline::{CallStart, Direction, EventKind, History, ProcessId, ProcessRecord, Stuck},
};

use crate::allowances;
use crate::memory;

/// A process is busy if it ran or waited to run for this share of the time. A spinner reaches 1 however loaded the
/// machine is; the margin is for garbage collection and for the kernel's lag in counting.
const BUSY_SHARE: f64 = 0.8;
/// Where waiting is not counted, it is busy if nearly every sample found it runnable; chance needs this many to be ruled out.
const RUNNABLE_SHARE: f64 = 0.95;
const RUNNABLE_SAMPLES: usize = 8;
/// A process that hardly ever gets a CPU shows nothing about itself by waiting for one. At the lowest priority,
/// against three busy neighbours, a spinner still gets this much.
const LEAST_CORES: f64 = 0.004;
/// A healthy process computes for seconds to start or to exit, and a program between its calls too. With less of a core
/// than this, it gets longer in proportion.
const FAIR_CORES: f64 = 0.4;
const MOST_STRETCH: f64 = 8.0;
/// How far back "busy just now" looks.
const MOMENT: Micros = 1_000_000;

/// What a process made of the CPU over some time.
pub(crate) struct Demand {
    pub cores: f64,
    pub busy: bool,
}

pub(crate) fn demand(process: &ProcessRecord, since: Micros) -> Option<Demand> {
    let skipped = process.recent.iter().rposition(|(at, _)| *at <= since).unwrap_or(0);
    let ((began, first), (ended, last)) = (process.recent.get(skipped)?, process.recent.back()?);
    let wall = ended.checked_sub(*began).filter(|&wall| wall > 0)? as f64;
    let cores = last.cpu_us.saturating_sub(first.cpu_us) as f64 / wall;
    let queued = last.queued_us.unwrap_or(0).saturating_sub(first.queued_us.unwrap_or(0)) as f64 / wall;
    let samples = process.recent.len() - skipped;
    let runnable = process.recent.iter().skip(skipped).filter(|(_, sample)| sample.runnable).count();
    let always_runnable = samples >= RUNNABLE_SAMPLES && runnable as f64 >= samples as f64 * RUNNABLE_SHARE;
    Some(Demand { cores, busy: cores >= LEAST_CORES && (cores + queued >= BUSY_SHARE || always_runnable) })
}

/// The factor by which a busy process's limits grow because it is starved.
fn stretch(process: &ProcessRecord, demand: Option<&Demand>) -> f64 {
    let may_compute = process.role == Role::Program || process.ready.is_none() || process.finished.is_some();
    let starved = demand.filter(|demand| demand.busy && may_compute);
    starved.map_or(1.0, |demand| (FAIR_CORES / demand.cores).clamp(1.0, MOST_STRETCH))
}

pub fn find(history: &History, now: Micros) -> Option<Stuck> {
    let live = || history.processes.iter().filter(|(_, process)| process.is_live());
    let is_excused = |id: &ProcessId, stuck: &Stuck| stuck.kind == Kind::Spin && waits_for_us(history, *id);
    let by_itself = || {
        live().find_map(|(id, process)| by_itself(history, *id, process, now).filter(|stuck| !is_excused(id, stuck)))
    };
    memory::exceeded(history).or_else(by_itself).or_else(|| blocked(history, now)).or_else(|| overdue(history, now))
}

/// An event for each process that would now count as spinning if it were not waiting for us, unless that is known.
pub fn busy_waits(history: &History, now: Micros) -> Vec<EventKind> {
    let unknown = history.processes.iter().filter(|(_, process)| process.is_live() && process.busy_wait.is_none());
    let waits = unknown.filter_map(|(&process, record)| match by_itself(history, process, record, now)? {
        Stuck { kind: Kind::Spin, since, cores: Some(cores), .. } if waits_for_us(history, process) => {
            Some(EventKind::BusyWait { process, since, cores })
        }
        _ => None,
    });
    waits.collect()
}

/// Whether a process cannot make progress until we respond to it. If it is serving a call too, then it must have made
/// its own call since, and another process must be holding that up: otherwise our response may be waiting for its own.
fn waits_for_us(history: &History, id: ProcessId) -> bool {
    let newest = |is_meant: &dyn Fn(&CallStart) -> bool| {
        history.open.values().rev().map(|(_, call)| call).find(|call| is_meant(call)).map(|call| call.call)
    };
    let is_served = |call: &CallStart| call.direction == Direction::To && !call.method.waits_for_other_calls();
    let Some(request) = newest(&|call| call.process == id && call.direction == Direction::From) else { return false };
    newest(&|call| call.process == id && is_served(call))
        .is_none_or(|served| request > served && newest(&|call| call.process != id && is_served(call)).is_some())
}

/// What a process shows whatever the others are doing.
fn by_itself(history: &History, id: ProcessId, process: &ProcessRecord, now: Micros) -> Option<Stuck> {
    let limits = &history.info.limits;
    let demand = demand(process, now.saturating_sub(micros(limits.spin)).max(process.finished.unwrap_or(0)));
    let is_busy = demand.as_ref().is_some_and(|demand| demand.busy);
    let stretch = stretch(process, demand.as_ref());
    let is_well_past = |since: Micros, limit| now.saturating_sub(since) as f64 >= micros(limit) as f64 * stretch;
    let starting_since = allowances::starting_since(history, id);
    let (kind, since) = match (process.finished, process.ready) {
        (Some(finished), _) if is_well_past(finished, limits.exit) => (Kind::KeepAlive, finished),
        (_, None) if is_well_past(process.started, limits.start) => {
            (if is_busy { Kind::Spin } else { Kind::Blocked }, process.started)
        }
        (None, Some(_)) if starting_since.is_some() => {
            // Converting a schema is a fixed amount of work, which takes longer with a share of a core.
            let share = demand.as_ref().filter(|_| is_busy).map_or(1.0, |demand| demand.cores);
            let limit = limits.setup.as_secs_f64() * (1.0 / share).clamp(1.0, MOST_STRETCH);
            let since = starting_since.filter(|since| model::seconds(now.saturating_sub(*since)) >= limit)?;
            (if is_busy { Kind::Spin } else { Kind::Blocked }, since)
        }
        (None, Some(_)) if is_busy && is_well_past(process.progress, limits.spin) => (Kind::Spin, process.progress),
        _ => return None,
    };
    Some(Stuck { kind, process: Some(id), since, cores: demand.map(|demand| demand.cores) })
}

fn blocked(history: &History, now: Micros) -> Option<Stuck> {
    if let Some(stuck) = crate::program::overstay::find(history, now) {
        return Some(stuck);
    }
    let (limits, quiet) = (&history.info.limits, now.saturating_sub(history.progress));
    if quiet < micros(limits.stall) || history.still_starting().next().is_some() {
        return None;
    }
    let is_starting = |id: &ProcessId| allowances::starting_since(history, *id).is_some();
    if history.processes.keys().any(is_starting) || allowances::is_within_timeout(history, now) {
        return None;
    }
    // A process that has only just begun to spin gets the time to be recognised as spinning.
    let may_be_spinning = |process: &ProcessRecord| {
        let stretch = stretch(process, demand(process, now.saturating_sub(micros(limits.spin))).as_ref());
        let grace = micros(limits.stall) as f64 + 2.0 * micros(limits.spin) as f64 * stretch;
        (quiet as f64) < grace && demand(process, now.saturating_sub(MOMENT)).is_some_and(|demand| demand.busy)
    };
    let mut live = history.processes.iter().filter(|(_, process)| process.is_live());
    if live.any(|(id, process)| may_be_spinning(process) && !waits_for_us(history, *id)) {
        return None;
    }
    let id = holder(history)?;
    let cores = demand(&history.processes[&id], history.progress).map(|demand| demand.cores);
    Some(Stuck { kind: Kind::Blocked, process: Some(id), since: history.progress, cores })
}

/// The process that all others are waiting for: the one that is serving the oldest call, or else the program.
fn holder(history: &History) -> Option<ProcessId> {
    let is_waited_for = |id: &ProcessId| {
        history.processes.get(id).is_some_and(|process| process.is_live() && process.finished.is_none())
    };
    let owed = history
        .open
        .values()
        .map(|(_, call)| call)
        .filter(|call| call.direction == Direction::To && is_waited_for(&call.process));
    // A transform or a hook may be waiting for a call of its own.
    let is_held_up = |call: &CallStart| call.method == Method::Callback && waits_for_us(history, call.process);
    let innermost = owed.min_by_key(|call| call.method.waits_for_other_calls() || is_held_up(call));
    let with_role = |role| {
        history.processes.iter().find(|(id, process)| process.role == role && is_waited_for(id)).map(|(id, _)| *id)
    };
    innermost.map(|call| call.process).or_else(|| with_role(Role::Program)).or_else(|| with_role(Role::Engine))
}

/// Cleaning up gets as long again as the run had, and time for a provider to start.
fn overdue(history: &History, now: Micros) -> Option<Stuck> {
    let limits = &history.info.limits;
    let restarted = history.halts.last().map(|halt| halt.at).max(history.cleanup_started);
    let due = restarted.map_or(micros(limits.deadline).saturating_add(history.off_the_clock(now)), |at| {
        at.saturating_add(micros(limits.deadline.saturating_add(limits.start)))
    });
    (now >= due).then(|| Stuck { kind: Kind::Deadline, process: holder(history), since: history.progress, cores: None })
}

#[cfg(test)]
mod tests {
    use model::timeline::{CallEnd, Event, Sample, Size};

    use super::*;
    use crate::invented::*;

    const PROVIDER: ProcessId = ProcessId(0);
    const TICK: Micros = 250_000;

    /// A provider with one Create in flight, which gets and waits for these shares of a core. `each_tick` adds events.
    fn first_verdict(ran: f64, queued: f64, each_tick: impl Fn(u64) -> Vec<EventKind>) -> (Kind, Micros) {
        verdict_on(Role::Provider, ran, queued, each_tick)
    }

    fn verdict_on(role: Role, ran: f64, queued: f64, each_tick: impl Fn(u64) -> Vec<EventKind>) -> (Kind, Micros) {
        let mut history = History::default();
        let started = EventKind::ProcessStarted { process: PROVIDER, name: "p".into(), role, pid: None };
        for what in [started, EventKind::ProcessReady { process: PROVIDER }, create(0)] {
            history.apply(Event { at: 0, what });
        }
        let verdict = (1..).find_map(|tick| {
            let at = tick * TICK;
            let (cpu_us, queued_us) = ((at as f64 * ran) as u64, Some((at as f64 * queued) as u64));
            let sample = Sample {
                process: PROVIDER,
                cpu_us,
                queued_us,
                runnable: false,
                stopped: false,
                rss_bytes: 0,
                threads: 1,
                descriptors: None,
                sockets: None,
            };
            each_tick(tick)
                .into_iter()
                .chain([EventKind::Sample(sample)])
                .for_each(|what| history.apply(Event { at, what }));
            find(&history, at).map(|stuck| (stuck.kind, at / 1_000_000))
        });
        verdict.unwrap()
    }

    fn create(call: u64) -> EventKind {
        EventKind::CallStarted(CallStart {
            call,
            process: PROVIDER,
            direction: Direction::To,
            method: Method::Create,
            urn: None,
            request: Size::default(),
            origin: None,
        })
    }

    #[test]
    fn a_spinner_is_one_even_when_it_is_starved() {
        assert_eq!(first_verdict(1.0, 0.0, |_| vec![]), (Kind::Spin, 10));
        assert_eq!(first_verdict(0.1, 0.88, |_| vec![]), (Kind::Spin, 10));
    }

    #[test]
    fn the_clock_starts_anew_when_a_resting_provider_gets_work() {
        let rests = |tick| match tick {
            1 => vec![EventKind::CallEnded(CallEnd { call: 0, response: Size::default(), error: None })],
            8 | 12 => vec![create(tick)],
            _ => vec![],
        };
        assert_eq!(first_verdict(1.0, 0.0, rests), (Kind::Spin, 12));
    }

    #[test]
    fn a_starved_program_gets_longer_but_not_for_ever() {
        let spin_after = |ran: f64| verdict_on(Role::Program, ran, 1.0 - ran, |_| vec![]);
        assert_eq!([0.5, 0.125, 0.01].map(spin_after), [10, 32, 80].map(|seconds| (Kind::Spin, seconds)));
    }

    #[test]
    fn an_idle_or_polling_process_is_blocked_and_only_after_the_longer_limit() {
        assert_eq!(first_verdict(0.0, 0.0, |_| vec![]), (Kind::Blocked, 60));
        assert_eq!(first_verdict(0.1, 0.3, |_| vec![]), (Kind::Blocked, 60));
    }

    #[test]
    fn a_busy_provider_that_completes_calls_only_runs_out_of_time() {
        let completes = |tick| {
            vec![create(tick), EventKind::CallEnded(CallEnd { call: tick, response: Size::default(), error: None })]
        };
        assert_eq!(
            first_verdict(2.0, 0.0, |tick| if tick % 20 == 0 { completes(tick) } else { vec![] }),
            (Kind::Deadline, 300)
        );
    }

    #[test]
    fn a_program_that_is_busy_while_it_waits_for_us_is_not_blamed_for_the_providers_hang() {
        for (usage, kind, seconds) in [(IDLE, Kind::Blocked, 60), (BUSY, Kind::Spin, 10)] {
            let mut run = Invented::new();
            let (program, aws) = (run.program(), run.provider("aws"));
            run.request(program, Method::RegisterResource, "a");
            run.call(aws, Method::Create, "a");
            let stuck = run.wait_until_stuck(&[(program, BUSY), (aws, usage)]);
            assert_eq!((stuck.kind, stuck.process, run.history.now / SECOND), (kind, Some(aws), seconds));
        }
    }

    #[test]
    fn a_program_that_stays_busy_after_our_response_spins() {
        let mut run = Invented::new();
        let program = run.program();
        let call = run.request(program, Method::RegisterResource, "a");
        let stuck = run.wait(30, &[(program, BUSY)]).respond(call).wait_until_stuck(&[(program, BUSY)]);
        assert_eq!((stuck.kind, run.history.now / SECOND), (Kind::Spin, 40));
    }

    #[test]
    fn a_process_that_our_response_waits_for_is_not_excused() {
        let blamed = |then: &dyn Fn(&mut Invented, ProcessId, ProcessId)| {
            let mut run = Invented::new();
            let (program, aws) = (run.program(), run.provider("aws"));
            run.request(program, Method::RegisterResource, "a");
            run.call(program, Method::Callback, "a");
            then(&mut run, program, aws);
            let stuck = run.wait_until_stuck(&[(program, BUSY), (aws, IDLE)]);
            (stuck.kind, run.history.now / SECOND)
        };
        assert_eq!(blamed(&|_, _, _| {}), (Kind::Spin, 10));
        assert_eq!(
            blamed(&|run, program, _| _ = run.request(program, Method::RegisterResource, "b")),
            (Kind::Spin, 10)
        );
        let invokes = |run: &mut Invented, program, aws| {
            run.request(program, Method::MonitorInvoke, "lookup");
            run.call(aws, Method::Invoke, "lookup");
        };
        assert_eq!(blamed(&invokes), (Kind::Blocked, 60));
    }

    #[test]
    fn what_a_process_used_while_the_clock_stood_still_does_not_make_it_busy() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        run.call(aws, Method::Create, "a");
        run.wait(12, &[(aws, IDLE)]).record(EventKind::Paused { span: 600 * SECOND });
        let (_, last) = *run.history.processes[&aws].recent.back().unwrap();
        run.record(EventKind::Sample(Sample { cpu_us: 30 * SECOND, ..last }));
        assert_eq!(run.wait_until_stuck(&[(aws, IDLE)]).kind, Kind::Blocked);
    }

    #[test]
    fn a_starved_process_gets_longer_to_start_and_to_exit() {
        let finish = |_| vec![EventKind::ProcessFinished { process: PROVIDER }];
        assert_eq!(first_verdict(1.0, 0.0, finish), (Kind::KeepAlive, 5));
        assert_eq!(first_verdict(0.1, 0.9, finish), (Kind::KeepAlive, 20));

        let mut history = History::default();
        let what = EventKind::ProcessStarted { process: PROVIDER, name: "p".into(), role: Role::Provider, pid: None };
        history.apply(Event { at: 0, what });
        assert_eq!(stretch(&history.processes[&PROVIDER], Some(&Demand { cores: 0.1, busy: true })), 4.0);
    }

    #[test]
    fn a_provider_that_was_told_to_stop_is_kept_alive_not_blocked() {
        assert_eq!(
            first_verdict(0.0, 0.0, |_| vec![EventKind::ProcessFinished { process: PROVIDER }]),
            (Kind::KeepAlive, 5)
        );
    }
}
