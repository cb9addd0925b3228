//! How much memory the processes of a run may hold, and what to say of one that holds more or keeps taking more.

use model::{
    Kind, Micros,
    timeline::{EventKind, Halt, History, ProcessId, ProcessRecord, RunInfo, Stuck},
    units,
};

/// Without a limit, the processes together may take this share of what they could get. The rest is for the harness,
/// and for what a process takes while its evidence is collected.
const SHARE_OF_AVAILABLE: f64 = 0.8;
/// They may always take this share of what was available at first. If memory runs out below that, others have used it.
const SAFE_SHARE: f64 = 0.25;
/// A smaller change in what is available is not recorded.
const LEAST_CHANGE: f64 = 0.03;
/// A process gets at least this much more than its budget, so that a small budget does not cut a run short.
const LEAST_OVER_BUDGET: u64 = 256 << 20;
/// Memory is climbing if it has risen by both of these, and in both halves of the time.
const LEAST_CLIMB_BYTES: u64 = 16 << 20;
const LEAST_CLIMB_SHARE: f64 = 0.1;

/// Of one process. A run that is far over its budget, and expects no finding, has failed whatever it does next.
fn limit(info: &RunInfo) -> Option<u64> {
    let budget = info.budget.memory_bytes.filter(|_| info.expect.is_empty());
    info.limits.memory_bytes.or(budget.map(|bytes| bytes.saturating_add(bytes.max(LEAST_OVER_BUDGET))))
}

/// The bytes that were available at first, and those that the processes could now hold in all. None if they have a limit.
fn possible(history: &History) -> Option<(f64, f64)> {
    let first = history.info.memory_available.filter(|_| history.info.limits.memory_bytes.is_none())?;
    Some((first as f64, history.memory_possible.unwrap_or(first) as f64))
}

/// Of all processes together.
fn shared_limit(history: &History) -> Option<u64> {
    possible(history).map(|(first, now)| (now * SHARE_OF_AVAILABLE).max(first * SAFE_SHARE) as u64)
}

/// The resident bytes of each live process that has been measured.
fn held(history: &History) -> impl Iterator<Item = (ProcessId, &ProcessRecord, u64)> {
    let live = history.processes.iter().filter(|(_, process)| process.is_live());
    live.filter_map(|(id, process)| Some((*id, process, process.recent.back()?.1.rss_bytes)))
}

/// An event, if what the processes could hold has changed: other programs take and free memory too, and pages that
/// several processes share count for each. `available` asks the system, and is called only if that could matter.
pub fn memory_change(history: &History, available: impl FnOnce(u64) -> Option<u64>) -> Option<EventKind> {
    let held: u64 = held(history).map(|(.., bytes)| bytes).sum();
    let (_, known) = possible(history).filter(|(first, _)| held as f64 > first * SAFE_SHARE)?;
    let available = available(held)?;
    ((held as f64 + available as f64 - known).abs() > known * LEAST_CHANGE)
        .then_some(EventKind::Memory { held, available })
}

/// The process that holds most, and the bytes that are left until a limit is passed. Past it, they are negative.
fn nearest_limit(history: &History) -> Option<(ProcessId, &ProcessRecord, i128)> {
    let (id, process, most) = held(history).max_by_key(|(.., bytes)| *bytes)?;
    let left = [(limit(&history.info), most), (shared_limit(history), held(history).map(|(.., bytes)| bytes).sum())];
    Some((id, process, left.into_iter().filter_map(|(limit, held)| Some(i128::from(limit?) - i128::from(held))).min()?))
}

/// How many bytes the processes may still take. None if there is no limit, or no process has been measured.
pub fn headroom(history: &History) -> Option<u64> {
    nearest_limit(history).map(|(.., left)| left.try_into().unwrap_or(0))
}

pub fn exceeded(history: &History) -> Option<Stuck> {
    let (id, process, _) = nearest_limit(history).filter(|(.., left)| *left < 0)?;
    Some(Stuck { kind: Kind::Memory, process: Some(id), since: process.progress, cores: None })
}

/// `place` is such as " in Create".
pub fn headline(info: &RunInfo, halt: &Halt, name: &str, place: &str) -> String {
    let held = halt.samples.last().map_or(0, |(_, sample)| sample.rss_bytes);
    let why = match (info.limits.memory_bytes, info.budget.memory_bytes) {
        (Some(limit), _) => format!("over the limit of {}", units::bytes(limit)),
        (None, Some(budget)) if limit(info).is_some_and(|limit| held > limit) => {
            format!("more than twice its budget of {}; `limits.memory` allows more", units::bytes(budget))
        }
        _ => "and the machine or container is running out; `limits.memory` sets another limit".into(),
    };
    format!("{name} holds {} of memory{place}, {why}", units::bytes(held))
}

/// A line on memory that has kept rising since `since`.
pub fn climb(halt: &Halt, since: Micros) -> Option<String> {
    let samples = &halt.samples[halt.samples.partition_point(|(at, _)| *at < since)..];
    let ((began, first), (_, middle), (ended, last)) =
        (samples.first()?, samples.get(samples.len() / 2)?, samples.last()?);
    let [from, halfway, to] = [first, middle, last].map(|sample| sample.rss_bytes);
    let least = LEAST_CLIMB_BYTES.max((from as f64 * LEAST_CLIMB_SHARE) as u64);
    let is_steady = halfway >= from + least / 4 && to >= halfway + least / 4;
    (is_steady && to >= from + least).then(|| {
        let [from, to] = [from, to].map(units::bytes);
        format!("its memory is climbing: from {from} to {to} in the last {}", units::time(ended - began))
    })
}

#[cfg(test)]
mod tests {
    use model::Method;

    use super::*;
    use crate::invented::*;

    const LEAKING: Usage = Usage { bytes_per_second: 100 * MIB, ..IDLE };

    #[test]
    fn a_process_past_its_limit_is_stopped_in_the_call_that_it_serves() {
        let mut run = Invented::new();
        run.history.info.limits.memory_bytes = Some(300 * MIB);
        let (program, aws) = (run.program(), run.provider("aws"));
        run.call(aws, Method::Create, "a");
        assert_eq!(headroom(&run.wait(1, &[(aws, LEAKING)]).history), Some(180 * MIB));
        let found = only(run.halt(&[(program, IDLE), (aws, LEAKING)]).findings());
        assert_says(&found, "aws holds 320 MiB of memory in Create, over the limit of 300 MiB");
        assert_eq!((found.kind, found.urn), (Kind::Memory, Some(urn_of("a"))));
    }

    #[test]
    fn by_default_the_largest_process_is_stopped_before_all_of_them_fill_the_machine() {
        let stopped = |limit| {
            let mut run = Invented::new();
            (run.history.info.memory_available, run.history.info.limits.memory_bytes) = (Some(1_000 * MIB), limit);
            let (program, aws) = (run.program(), run.provider("aws"));
            only(run.halt(&[(program, Usage { bytes_per_second: 60 * MIB, ..IDLE }), (aws, LEAKING)]).findings())
        };
        assert_says(&stopped(None), "aws holds 520 MiB of memory, and the machine or container is running out");
        assert_says(&stopped(Some(2_048 * MIB)), "over the limit of 2 GiB");
    }

    #[test]
    fn the_default_follows_what_the_machine_really_has_left() {
        // With 1,000 MiB available at first.
        let is_stopped = |seconds, available| {
            let mut run = Invented::new();
            run.history.info.memory_available = Some(1_000 * MIB);
            let aws = run.provider("aws");
            let change = memory_change(&run.wait(seconds, &[(aws, LEAKING)]).history, |_| Some(available * MIB));
            change.into_iter().for_each(|event| _ = run.record(event));
            exceeded(&run.history).is_some()
        };
        assert!(is_stopped(9, 80) && !is_stopped(9, 700), "pages that are shared fill nothing");
        assert!(is_stopped(4, 50) && !is_stopped(2, 10), "others have taken the rest");
    }

    #[test]
    fn a_run_that_has_failed_its_budget_by_far_is_stopped_unless_it_expects_a_finding() {
        let kinds = |expect: &[Kind]| {
            let mut run = Invented::new();
            run.history.info.budget.memory_bytes = Some(300 * MIB);
            expect.iter().for_each(|kind| _ = run.expect(*kind, &[]));
            let aws = run.provider("aws");
            run.call(aws, Method::Create, "a");
            run.halt(&[(aws, LEAKING)]).kinds()
        };
        assert_eq!([kinds(&[]), kinds(&[Kind::Budget])], [[Kind::Memory, Kind::Budget], [Kind::Blocked, Kind::Budget]]);
    }

    #[test]
    fn a_spin_says_that_memory_is_climbing_only_if_it_still_is() {
        let message = |later: Usage| {
            let mut run = Invented::new();
            let aws = run.provider("aws");
            only(run.wait(2, &[(aws, Usage { cores: 1.0, ..LEAKING })]).halt(&[(aws, later)]).findings()).message
        };
        assert!(message(Usage { cores: 1.0, ..LEAKING }).contains("its memory is climbing: from 45 MiB to 1020 MiB"));
        assert!(!message(BUSY).contains("climbing"));
    }
}
