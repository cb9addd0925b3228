//! Where the cost grew: in which function, which executable of a process's tree, and which calls.

use distrs::Normal;
use indexmap::IndexSet;
use model::{
    Role,
    result::{Cause, CauseKind, HotFunction, ProcessResult, RunResult},
};

use super::{
    Policy,
    statistics::{FEWEST_RUNS, Ratio},
};

/// The chance that a comparison names something of one kind that did not grow.
const FALSE_ALARM: f64 = 0.005;
/// A cause must have grown by this share of the whole that it is a part of, and by this long.
const LEAST_SHARE: f64 = 0.02;
const LEAST_SECONDS: f64 = 0.02;
/// A function with this much of its process's time leaves too little else to be measured against.
const DOMINANT: f64 = 0.7;
const MOST_OF_A_KIND: usize = 5;

type Sides<'a, T> = [&'a [&'a T]; 2];

/// Something that may have grown, with the chance of such a rise if it has not.
struct Candidate {
    cause: Cause,
    p_value: f64,
    whole: f64,
}

/// Functions come first. Within a kind, what grew most does. `sides` are the baseline's runs and the new ones.
pub fn find(sides: Sides<RunResult>, policy: &Policy) -> Vec<Cause> {
    let processes = sides[1].iter().flat_map(|run| &run.processes).filter(|process| process.role != Role::Harness);
    let (mut functions, mut executables) = (Vec::new(), Vec::new());
    for name in IndexSet::<&String>::from_iter(processes.map(|process| &process.name)) {
        let of_name = sides.map(|runs| {
            Vec::from_iter(runs.iter().filter_map(|run| run.processes.iter().find(|process| process.name == *name)))
        });
        functions.extend(in_functions(name, [&of_name[0], &of_name[1]]));
        executables.extend(in_executables(name, [&of_name[0], &of_name[1]]));
    }
    [functions, executables, in_calls(sides)].into_iter().flat_map(|kind| significant(kind, policy)).collect()
}

fn significant(candidates: Vec<Candidate>, policy: &Policy) -> Vec<Cause> {
    let threshold = FALSE_ALARM / candidates.len() as f64;
    let has_grown = |Candidate { cause: Cause { base, new, .. }, p_value, whole }: &Candidate| {
        *p_value <= threshold && new - base >= LEAST_SECONDS.max(whole * LEAST_SHARE).max(base * policy.min_effect)
    };
    let mut causes = Vec::from_iter(candidates.into_iter().filter(has_grown).map(|candidate| candidate.cause));
    causes.sort_by(|a, b| (b.new - b.base).total_cmp(&(a.new - a.base)));
    causes.into_iter().take(MOST_OF_A_KIND).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// By the test that the metrics get. None if it is too small a part of `whole` to be worth a test.
fn by_seconds(
    kind: CauseKind,
    process: Option<&str>,
    name: String,
    seconds: [Vec<f64>; 2],
    whole: f64,
) -> Option<Candidate> {
    let [base, new] = seconds.each_ref().map(|values| mean(values));
    // What one side lacks has no logarithm.
    let [before, after] =
        seconds.map(|values| Vec::from_iter(values.iter().map(|value| value.max(LEAST_SECONDS / 4.0))));
    let p_value = Ratio::estimate(&before, &after)?.p_within(1.05);
    let cause = Cause { kind, process: process.map(Into::into), name, base, new };
    (new >= whole * LEAST_SHARE).then_some(Candidate { cause, p_value, whole })
}

fn in_executables(process: &str, sides: Sides<ProcessResult>) -> Vec<Candidate> {
    let names = IndexSet::<&String>::from_iter(sides[1].iter().flat_map(|one| &one.children).map(|child| &child.name));
    let is_known = sides[0].iter().all(|one| !one.children.is_empty());
    let whole = mean(&Vec::from_iter(sides[1].iter().filter_map(|one| one.cpu_seconds)));
    let candidate = |name: &&String| {
        let cpu =
            |one: &&ProcessResult| one.children.iter().filter(|it| it.name == **name).map(|it| it.cpu_seconds).sum();
        let seconds = sides.map(|runs| runs.iter().map(cpu).collect());
        by_seconds(CauseKind::Executable, Some(process), name.to_string(), seconds, whole)
    };
    names.iter().filter(|_| is_known && names.len() > 1).filter_map(candidate).collect()
}

/// The mean time of one call is tested, so that a load that made more calls in its time has not grown.
fn in_calls(sides: Sides<RunResult>) -> Vec<Candidate> {
    let first = sides[1].first().map_or(&[][..], |run| &run.time.calls);
    let whole = first.iter().map(|calls| calls.seconds).sum();
    let candidates = first.iter().filter_map(|calls| {
        let seconds = |run: &&RunResult| {
            let same = run.time.calls.iter().find(|it| (&it.method, &it.token) == (&calls.method, &calls.token))?;
            Some(same.seconds / same.count.max(1) as f64 * calls.count as f64)
        };
        let seconds = sides.map(|runs| runs.iter().filter_map(seconds).collect());
        by_seconds(CauseKind::Call, None, format!("{} of {}", calls.method, calls.token), seconds, whole)
    });
    candidates.collect()
}

/// A busy machine slows all functions alike, so each is measured against the rest of its process.
fn in_functions(process: &str, sides: Sides<ProcessResult>) -> Vec<Candidate> {
    let sides = sides.map(|all| Vec::from_iter(all.iter().copied().filter(|one| !one.hottest.is_empty())));
    let mut seen = IndexSet::new();
    let functions = sides[1].iter().flat_map(|one| &one.hottest).filter(|function| seen.insert(function.identity()));
    let whole = mean(&Vec::from_iter(sides[1].iter().map(|one| one.hottest[0].cpu_seconds / one.hottest[0].share)));
    let candidate = |function: &HotFunction| {
        let parts = sides.each_ref().map(|runs| Vec::from_iter(runs.iter().map(|one| Part::of(function, one))));
        let seconds = parts.each_ref().map(|parts| parts.iter().map(|part| part.seconds).collect());
        let mut candidate = by_seconds(CauseKind::Function, Some(process), function.name(), seconds, whole)?;
        let [(before, one), (after, other)] = parts.each_ref().map(|parts| log_odds(parts));
        let by_share = Normal::cdf((before - after) / (one + other).sqrt(), 0.0, 1.0);
        let is_dominant = candidate.cause.new >= whole * DOMINANT;
        candidate.p_value = if is_dominant { by_share.min(candidate.p_value) } else { by_share };
        Some(candidate)
    };
    functions.filter(|_| sides.iter().all(|runs| runs.len() >= FEWEST_RUNS)).filter_map(candidate).collect()
}

/// A function's part in one run of its process.
struct Part {
    seconds: f64,
    /// Its own samples, and all others.
    samples: [f64; 2],
}

impl Part {
    /// One that is not among the hottest is given as much as it can have had.
    fn of(function: &HotFunction, process: &ProcessResult) -> Self {
        let (hottest, first) = (&process.hottest, &process.hottest[0]);
        let listed = hottest.iter().find(|one| one.identity() == function.identity());
        let unlisted = (1.0 - hottest.iter().map(|one| one.share).sum::<f64>()).max(0.0);
        let share = listed.map_or(unlisted.min(hottest[hottest.len() - 1].share), |one| one.share);
        let (all_seconds, all_samples) = (first.cpu_seconds / first.share, first.samples as f64 / first.share);
        Self { seconds: share * all_seconds, samples: [share, 1.0 - share].map(|part| part * all_samples + 0.5) }
    }
}

/// The mean over the runs, and its variance: that of sampling, or the runs' scatter if that is greater.
fn log_odds(parts: &[Part]) -> (f64, f64) {
    let values = Vec::from_iter(parts.iter().map(|Part { samples: [own, rest], .. }| (own / rest).ln()));
    let sampling = Vec::from_iter(parts.iter().map(|Part { samples: [own, rest], .. }| 1.0 / own + 1.0 / rest));
    let (middle, count) = (mean(&values), values.len() as f64);
    let scatter = values.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / (count - 1.0);
    (middle, scatter.max(mean(&sampling)) / count)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use serde_json::json;

    use super::*;

    const POLICY: Policy = Policy { min_effect: 0.1, tolerance: 0.02, interleaved: false };

    /// Five runs of 4 s, sampled every 2 ms, in which `hash` costs `factor` times as much and the machine drifts.
    fn runs(random: &mut ChaCha8Rng, factor: f64, line: u32) -> Vec<RunResult> {
        let costs = [("hash", 1.2 * factor), ("parse", 1.8), ("sort", 1.0)];
        let (total, drift) = (costs.iter().map(|(_, cost)| cost).sum::<f64>(), random.random_range(0.95..1.05));
        let run = |_| {
            let mut counts = [0_u32; 3];
            for _ in 0..(total * 500.0) as usize {
                let draw = random.random::<f64>() * total;
                counts[usize::from(draw > costs[0].1) + usize::from(draw > costs[0].1 + costs[1].1)] += 1;
            }
            let function = |((name, _), samples): (&(&str, f64), u32)| {
                let (site, cpu) = (format!("/build-{line}/main.go:{line}"), f64::from(samples) / 500.0);
                json!({"function": name, "site": site, "share": cpu / total, "cpu_seconds": cpu * drift, "samples": samples})
            };
            let hottest = Vec::from_iter(costs.iter().zip(counts).map(function));
            let process = json!({"name": "aws", "role": "provider", "cpu_seconds": total, "hottest": hottest});
            let run = json!({"scenario": "s", "variables": {}, "seed": 1, "target": "t", "emulated": false,
                "verdict": "pass", "resources": 1, "findings": [], "methods": {}, "processes": [process]});
            serde_json::from_value(run).unwrap()
        };
        (0..5).map(run).collect()
    }

    fn named(seed: u64, factor: f64) -> Vec<String> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (base, new) = (runs(&mut random, 1.0, 10), runs(&mut random, factor, 14));
        find([&Vec::from_iter(&base), &Vec::from_iter(&new)], &POLICY).into_iter().map(|cause| cause.name).collect()
    }

    #[test]
    fn a_dearer_function_is_named_although_its_line_moved_and_no_other_is() {
        for seed in 0..20 {
            assert_eq!(named(seed, 1.25), ["hash at /build-14/main.go:14"], "seed {seed}");
            assert_eq!(named(seed, 1.0), [""; 0], "seed {seed}");
        }
    }
}
