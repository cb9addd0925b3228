//! How often a sweep runs each value, and what those runs say of its cost.

use model::Growth;

use super::fit::Point;

/// A value is run until it reaches either: so many runs, or so many seconds in all.
type Effort = (usize, f64);

/// One run may have been slowed, which only a second can show.
const AT_LEAST: Effort = (2, 60.0);
const WHILE_CHEAP: Effort = (5, 4.0);
const WHILE_IN_DOUBT: Effort = (10, 60.0);
/// Growth that is steeper than linear is in doubt unless it stands with this many times the noise.
const CAUTION: f64 = 3.0;

/// Even repeated, CPU time is taken to be off by this much, and by this share of itself: caches and clock speed vary.
const NOISE_SECONDS: f64 = 0.01;
const NOISE_SHARE: f64 = 0.06;
/// The least of n runs is taken to be off by this share of the runs' usual range, divided by n.
const SHARE_OF_RANGE: f64 = 0.7;

/// A way to take the runs so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Usual,
    /// With more noise than was seen.
    Cautious,
    /// By the slowest run of each value, in place of the fastest.
    Slowest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    InDoubt,
    Likely,
    /// The slowest runs show the same growth as the fastest.
    Clear,
}

/// Whether a value that has had `runs`, which took `seconds`, is to have another.
pub fn is_due(runs: usize, seconds: f64, certainty: Certainty) -> bool {
    let is_below = |(most_runs, most_seconds): Effort| runs < most_runs && seconds < most_seconds;
    is_below(AT_LEAST)
        || match certainty {
            Certainty::InDoubt => is_below(WHILE_IN_DOUBT),
            Certainty::Likely => is_below(WHILE_CHEAP),
            Certainty::Clear => false,
        }
}

/// Interference at the highest value bends a line upwards, so steep growth needs more proof than flat growth.
pub fn certainty(growth: impl Fn(Reading) -> Growth) -> Certainty {
    match growth(Reading::Usual) {
        Growth::Unclear => Certainty::InDoubt,
        steep if steep > Growth::Linear && growth(Reading::Cautious) != steep => Certainty::InDoubt,
        usual if growth(Reading::Slowest) == usual => Certainty::Clear,
        _ => Certainty::Likely,
    }
}

/// A point for each `x` and its costs, of which there is at least one.
pub fn points(measured: &[(f64, Vec<f64>)], reading: Reading) -> Vec<Point> {
    let caution = if reading == Reading::Cautious { CAUTION } else { 1.0 };
    let most = |costs: &[f64]| costs.iter().copied().fold(0.0, f64::max);
    // Interference only ever adds, so the least is the best guess.
    let least = |costs: &[f64]| costs.iter().copied().fold(f64::INFINITY, f64::min);
    let range = |costs: &[f64]| (most(costs) - least(costs)) / least(costs).max(NOISE_SECONDS);
    // One value has too few runs to tell how much they scatter.
    let mut ranges: Vec<_> = measured.iter().filter(|(_, all)| all.len() > 1).map(|(_, all)| range(all)).collect();
    ranges.sort_by(f64::total_cmp);
    let usual = ranges.get(ranges.len() / 2).copied().unwrap_or(0.0);
    let point = |(x, costs): &(f64, Vec<f64>)| {
        let y = if reading == Reading::Slowest { most(costs) } else { least(costs) };
        let share = NOISE_SHARE.max(SHARE_OF_RANGE * usual / costs.len() as f64);
        Point { x: *x, y, noise: caution * (NOISE_SECONDS + share * y) }
    };
    measured.iter().map(point).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::{super::fit, *};

    /// The results of 100 sweeps on a machine that slows two runs in five, by up to 70%.
    fn growths(xs: &[f64], cost: impl Fn(f64) -> f64) -> Vec<Growth> {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let sweep = |_| {
            let mut measured: Vec<_> = xs.iter().map(|x| (*x, Vec::new())).collect();
            let growth_of = |measured: &[_], reading| fit::judge(&points(measured, reading), "x").growth;
            for round in 0..WHILE_IN_DOUBT.0 {
                let known =
                    if round > 0 { certainty(|reading| growth_of(&measured, reading)) } else { Certainty::Likely };
                for (x, costs) in measured.iter_mut().filter(|(_, all)| is_due(all.len(), all.iter().sum(), known)) {
                    let slowest = if random.random_bool(0.4) { 1.7 } else { 1.1 };
                    costs.push(cost(*x) * random.random_range(1.0..slowest));
                }
            }
            growth_of(&measured, Reading::Usual)
        };
        (0..100).map(sweep).collect()
    }

    #[test]
    fn a_noisy_machine_neither_bends_a_line_nor_hides_a_curve() {
        let doubling = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
        assert_eq!(growths(&doubling, |x| 0.3 + 0.15 * x), [Growth::Linear; 100]);
        assert_eq!(growths(&doubling, |x| 0.1 + x * x / 200.0), [Growth::Quadratic; 100]);
        assert_eq!(growths(&[8.0, 12.0, 14.0, 16.0, 17.0], |x| 0.4 + x.exp2() / 25e3), [Growth::Exponential; 100]);
    }

    #[test]
    fn doubt_ends_after_ten_runs_or_a_minute() {
        use Certainty::*;
        assert!(is_due(9, 59.0, InDoubt) && !is_due(9, 59.0, Likely));
        assert!(!is_due(10, 1.0, InDoubt) && !is_due(1, 60.0, InDoubt));
    }

    #[test]
    fn two_runs_that_agree_on_a_line_are_enough() {
        let measured = [4.0, 6.0, 8.0, 10.0, 11.0, 12.0, 13.0].map(|x| (x, vec![0.096 + 0.06 * x, 0.1 + 0.062 * x]));
        let known = certainty(|reading| fit::judge(&points(&measured, reading), "x").growth);
        assert!(is_due(1, 0.1, known) && !is_due(2, 0.2, known));
    }
}
