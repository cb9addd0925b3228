//! Decides whether a run is stuck, and who is to blame. The watchdog asks several times a second.

use model::{
    Kind, Micros, Role, micros,
    timeline::{Direction, History, ProcessId, ProcessRecord, Stuck},
};

/// A process is busy if it ran or waited to run for this share of the time. A spinner reaches 1 however loaded the
/// machine is; the margin is for garbage collection and for the kernel's lag in counting.
const BUSY_SHARE: f64 = 0.8;
/// Where waiting is not counted, it is busy if nearly every sample found it runnable; chance needs this many to be ruled out.
const RUNNABLE_SHARE: f64 = 0.95;
const RUNNABLE_SAMPLES: usize = 8;
/// A process that hardly ever gets a CPU shows nothing about itself by waiting for one. At the lowest priority,
/// against three busy neighbours, a spinner still gets this much.
const LEAST_CORES: f64 = 0.004;
/// A healthy program computes for seconds between calls. With less of a core than this, it gets longer in proportion.
const PROGRAMS_FAIR_CORES: f64 = 0.4;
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
    let starved = demand.filter(|demand| demand.busy && process.role == Role::Program);
    starved.map_or(1.0, |demand| (PROGRAMS_FAIR_CORES / demand.cores).clamp(1.0, MOST_STRETCH))
}

pub fn find(history: &History, now: Micros) -> Option<Stuck> {
    let live = || history.processes.iter().filter(|(_, process)| process.is_live());
    let by_itself = live().find_map(|(id, process)| by_itself(history, *id, process, now));
    by_itself.or_else(|| blocked(history, now)).or_else(|| overdue(history, now))
}

/// What a process shows whatever the others are doing.
fn by_itself(history: &History, id: ProcessId, process: &ProcessRecord, now: Micros) -> Option<Stuck> {
    let limits = &history.info.limits;
    let is_past = |since: Micros, limit| now.saturating_sub(since) >= micros(limit);
    let demand = demand(process, now.saturating_sub(micros(limits.spin)));
    let is_busy = demand.as_ref().is_some_and(|demand| demand.busy);
    let stretch = stretch(process, demand.as_ref());
    let is_well_past = |since: Micros, limit| now.saturating_sub(since) as f64 >= micros(limit) as f64 * stretch;
    let (kind, since) = match (process.finished, process.ready) {
        (Some(finished), _) if is_past(finished, limits.exit) => (Kind::KeepAlive, finished),
        (_, None) if is_well_past(process.started, limits.start) => {
            (if is_busy { Kind::Spin } else { Kind::Blocked }, process.started)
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
    // Someone who has only just begun to spin gets the time to be called a spinner.
    let may_be_spinning = |process: &ProcessRecord| {
        let stretch = stretch(process, demand(process, now.saturating_sub(micros(limits.spin))).as_ref());
        let grace = micros(limits.stall) as f64 + 2.0 * micros(limits.spin) as f64 * stretch;
        (quiet as f64) < grace && demand(process, now.saturating_sub(MOMENT)).is_some_and(|demand| demand.busy)
    };
    if history.processes.values().filter(|process| process.is_live()).any(may_be_spinning) {
        return None;
    }
    let id = holder(history)?;
    let cores = demand(&history.processes[&id], history.progress).map(|demand| demand.cores);
    Some(Stuck { kind: Kind::Blocked, process: Some(id), since: history.progress, cores })
}

/// Who everybody is waiting for: the process with the oldest unanswered call, or else the program.
fn holder(history: &History) -> Option<ProcessId> {
    let is_waited_for = |id: &ProcessId| {
        history.processes.get(id).is_some_and(|process| process.is_live() && process.finished.is_none())
    };
    let owed = history
        .open
        .values()
        .map(|(_, call)| call)
        .filter(|call| call.direction == Direction::To && is_waited_for(&call.process));
    // These two wait for the calls that they cause.
    let innermost = owed.min_by_key(|call| call.method.waits_for_other_calls());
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
    use model::{
        Method,
        timeline::{CallEnd, CallStart, Event, EventKind, Sample, Size},
    };

    use super::*;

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
    fn a_provider_that_was_told_to_stop_is_kept_alive_not_blocked() {
        assert_eq!(
            first_verdict(0.0, 0.0, |_| vec![EventKind::ProcessFinished { process: PROVIDER }]),
            (Kind::KeepAlive, 5)
        );
    }
}
