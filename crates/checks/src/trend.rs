//! Whether something that a provider holds or spends keeps rising with the calls that it serves.

use model::result::{Measure, Trend};
use model::timeline::Point;

/// With fewer calls or points, a start cannot be told from a leak.
pub const LEAST_CALLS: u64 = 500;
const LEAST_POINTS: usize = 24;
/// The share of a stage that is left to caches, compilers and the heap to warm up in.
const WARM_UP: f64 = 0.25;
const WINDOWS: usize = 5;
/// Each window must rise by this share of the mean rise, and the last by more: what levels off is no leak.
const STEADY: f64 = 0.25;
const STILL_RISING: f64 = 0.5;
/// A collected heap drifts upwards by tens of MiB before it settles, and the more so the larger it is.
const LEAST_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
const LEAST_SHARE_OF_MEMORY: f64 = 1.0 / 3.0;
/// Pools of threads and connections fill up to about the calls in flight, and this many more.
const LEAST_HANDLES: f64 = 32.0;
/// A call in flight may have several goroutines, and a pool of workers a few dozen.
const GOROUTINES_PER_CALL: f64 = 8.0;
const LEAST_GOROUTINES: f64 = 100.0;
/// The kernel counts CPU time in ticks of 10 ms, so a window must hold many.
const LEAST_WINDOW_CPU_US: f64 = 100_000.0;
/// Other work on the machine can make a call cost half as much again for long. Its bursts cost more, but are not steady.
const LEAST_SLOWDOWN: f64 = 1.8;

fn value_at(measure: Measure, point: &Point) -> Option<f64> {
    match measure {
        Measure::Memory => Some(point.rss_bytes as f64),
        Measure::Descriptors => Some(point.descriptors?.saturating_sub(point.sockets.unwrap_or(0)).into()),
        Measure::Threads => Some(point.threads.into()),
        Measure::Connections => point.sockets.map(Into::into),
        Measure::Goroutines => point.goroutines.map(Into::into),
        Measure::CpuPerCall => None,
    }
}

/// The trend of each measure that the system tells, or why there is none.
pub fn trends(points: &[Point]) -> Result<Vec<Trend>, String> {
    let calls = points.last().map_or(0, |last| last.calls);
    if calls < LEAST_CALLS || points.len() < LEAST_POINTS {
        return Err(format!("that needs {LEAST_CALLS} calls at one level"));
    }
    let points = &points[points.partition_point(|point| (point.calls as f64) < calls as f64 * WARM_UP)..];
    let bounds = |window: usize| window * (points.len() - 1) / WINDOWS;
    let windows: Vec<_> = (0..WINDOWS).map(|window| &points[bounds(window)..=bounds(window + 1)]).collect();
    let waiting = |window: &[Point]| window.iter().map(|point| point.in_flight).max().unwrap_or(0);
    let (early, late) =
        (waiting(windows[0]), windows[WINDOWS - 1].iter().rev().nth(1).map_or(0, |last| last.in_flight));
    if late > early * 2 + LEAST_HANDLES as u64 {
        return Err("calls queued up, and queued calls use memory too".into());
    }
    let in_flight = waiting(points) as f64;
    let held = [Measure::Memory, Measure::Descriptors, Measure::Threads, Measure::Connections, Measure::Goroutines];
    Ok(held
        .into_iter()
        .filter_map(|measure| of_floors(measure, &windows, in_flight))
        .chain(of_cost(&windows))
        .collect())
}

/// The lowest value of each window, which a garbage collector's sawtooth does not move.
fn of_floors(measure: Measure, windows: &[&[Point]], in_flight: f64) -> Option<Trend> {
    let floor = |points: &[Point]| {
        let values = points.iter().map(|point| value_at(measure, point)).collect::<Option<Vec<_>>>()?;
        Some((points.first()?.calls as f64, values.into_iter().reduce(f64::min)?))
    };
    // The floor of a rising window is at its start, so the last points stand for the rest of the last.
    let end = windows.last()?.last_chunk::<2>()?;
    let floors = windows.iter().copied().chain([&end[..]]).map(floor).collect::<Option<Vec<_>>>()?;
    Some(trend(measure, &floors, |from, to| match measure {
        Measure::Memory => to - from >= LEAST_BYTES.max(from * LEAST_SHARE_OF_MEMORY),
        Measure::Goroutines => to - from >= LEAST_GOROUTINES + in_flight * GOROUTINES_PER_CALL,
        _ => to - from >= LEAST_HANDLES + in_flight,
    }))
}

fn of_cost(windows: &[&[Point]]) -> Option<Trend> {
    let cost = |window: &&[Point]| {
        let (first, last) = (window.first()?, window.last()?);
        let (cpu, calls) = (last.cpu_us.saturating_sub(first.cpu_us) as f64, last.calls.saturating_sub(first.calls));
        (cpu >= LEAST_WINDOW_CPU_US && calls > 0).then(|| ((first.calls + last.calls) as f64 / 2.0, cpu / calls as f64))
    };
    let costs = windows.iter().map(cost).collect::<Option<Vec<_>>>()?;
    Some(trend(Measure::CpuPerCall, &costs, |from, to| to >= from * LEAST_SLOWDOWN))
}

/// `levels` are pairs of calls and value.
fn trend(measure: Measure, levels: &[(f64, f64)], is_far: impl Fn(f64, f64) -> bool) -> Trend {
    let slope = |(a, from): (f64, f64), (b, to): (f64, f64)| (to - from) / (b - a).max(1.0);
    let (first, last) = (levels[0], levels[levels.len() - 1]);
    let mean = slope(first, last);
    let steady = mean > 0.0
        && levels.windows(2).all(|pair| slope(pair[0], pair[1]) >= mean * STEADY)
        && slope(levels[levels.len() - 3], last) >= mean * STILL_RISING;
    let (from, to) = (first.1, last.1);
    Trend { measure, from, to, per_1000_calls: mean * 1000.0, steady, grows: steady && is_far(from, to) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: f64 = 1024.0 * 1024.0;

    /// What grows in 10,000 calls, if each point is as `at` makes it from the share of them that is done.
    fn growing(at: impl Fn(f64) -> Point) -> Vec<Measure> {
        let points: Vec<_> = (0..=50).map(|n| Point { calls: n * 200, ..at(n as f64 / 50.0) }).collect();
        trends(&points).unwrap().iter().filter(|trend| trend.grows).map(|trend| trend.measure).collect()
    }

    fn memory(mebibytes: impl Fn(f64) -> f64) -> Vec<Measure> {
        growing(|done| Point { rss_bytes: (mebibytes(done) * MIB) as u64, ..Point::default() })
    }

    #[test]
    fn a_leak_shows_under_a_sawtooth_but_a_sawtooth_alone_does_not() {
        let sawtooth = |done: f64| 100.0 + (done * 12.5).fract() * 40.0;
        assert_eq!(memory(|done| sawtooth(done) + done * 400.0), [Measure::Memory]);
        assert_eq!(memory(sawtooth), []);
        assert_eq!(memory(|done| 100.0 + (done * 1.6).fract() * 300.0), []);
    }

    #[test]
    fn what_levels_off_or_jumps_once_is_no_leak() {
        for full_at in [0.1, 0.5, 0.8] {
            assert_eq!(memory(|done| 20.0 + done.min(full_at) * 500.0), [], "{full_at}");
        }
        assert_eq!(memory(|done| 20.0 + 500.0 * (1.0 - (-4.0 * done).exp())), []);
        assert_eq!(memory(|done| if done < 0.6 { 20.0 } else { 500.0 }), []);
        assert_eq!(memory(|done| 115.0 + done * 14.0), []);
    }

    #[test]
    fn sockets_are_connections_and_not_also_descriptors() {
        let sockets = |done: f64| Some((done * 1000.0) as u32);
        let point = |done| Point { descriptors: sockets(done), sockets: sockets(done), ..Point::default() };
        assert_eq!(growing(point), [Measure::Connections]);
    }

    #[test]
    fn goroutines_grow_only_beyond_what_the_calls_in_flight_explain() {
        let with = |in_flight| {
            growing(|done| Point { goroutines: Some((done * 400.0) as u32), in_flight, ..Point::default() })
        };
        assert_eq!((with(8), with(64)), (vec![Measure::Goroutines], vec![]));
    }

    #[test]
    fn cost_climbs_only_if_each_call_takes_more() {
        let spent =
            |power| growing(move |done: f64| Point { cpu_us: (done.powi(power) * 1e7) as u64, ..Point::default() });
        assert_eq!((spent(1), spent(2)), (vec![], vec![Measure::CpuPerCall]));
    }

    #[test]
    fn a_burst_of_other_work_is_no_climb() {
        // Microseconds for a call of a healthy provider in each window, measured beside a compiler.
        for costs in [[286, 339, 469, 755, 679], [694, 694, 1111, 1389, 1375], [286, 260, 339, 339, 741]] {
            let spent = |windows: usize| costs[..windows].iter().sum::<u64>() * 1000;
            let points: Vec<_> =
                (0..=WINDOWS).map(|n| Point { calls: n as u64 * 1000, cpu_us: spent(n), ..Point::default() }).collect();
            let trend = of_cost(&Vec::from_iter(points.windows(2))).unwrap();
            assert!(trend.to > trend.from * LEAST_SLOWDOWN && !trend.grows, "{costs:?}");
        }
    }

    #[test]
    fn a_short_load_is_not_judged() {
        let points: Vec<_> = (0..40).map(|n| Point { calls: n * 8, rss_bytes: n << 24, ..Point::default() }).collect();
        assert!(trends(&points).is_err());
    }
}
