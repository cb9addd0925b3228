//! Decides whether a metric changed.

use super::{
    Change, Outcome, Policy,
    metrics::{Criterion, Metric, Series},
    statistics::{Ratio, geometric_mean, median},
};

/// A change whose outcome may still depend on how many others are tested.
pub struct PendingChange {
    change: Change,
    /// None if no test is needed, or none is possible.
    pub p_value: Option<f64>,
    /// What the outcome becomes if the test is significant.
    claim: Option<Outcome>,
    /// The change is large enough, but waiting for a CPU could explain it.
    pub may_be_contention: bool,
}

/// `waiting` is the share of the time that each side's processes spent waiting for a CPU.
pub fn trial(metric: &Metric, base: &Series, new: &Series, waiting: [f64; 2], policy: &Policy) -> PendingChange {
    let (floor, sides) = (base.floor.max(new.floor), [&base.values[..], &new.values[..]]);
    let change = |[base, new]: [f64; 2], interval, outcome| {
        let Metric { name, process, method, unit, .. } = metric.clone();
        Change { metric: name.into(), process, method, unit, base, new, interval, outcome }
    };
    let settled = |change| PendingChange { change, p_value: None, claim: None, may_be_contention: false };
    let exact = |tolerance| {
        let medians = sides.map(|values| median(values.iter().copied()).unwrap_or(0.0));
        settled(change(medians, None, by_range(sides, tolerance, floor)))
    };
    let (effect, waiting) = match metric.criterion {
        Criterion::Exact => return exact(0.0),
        Criterion::Size => return exact(policy.tolerance),
        Criterion::Cost => (policy.min_effect, [0.0; 2]),
        // Runs that took turns suffered alike.
        Criterion::Latency => (2.0 * policy.min_effect, if policy.interleaved { [0.0; 2] } else { waiting }),
    };

    let means @ [before, after] = sides.map(geometric_mean);
    let ratio = Ratio::estimate(sides[0], sides[1]);
    let interval = ratio.map(Ratio::interval);
    let exceeds = |high: f64, low: f64| high >= low * (1.0 + effect) && high - low >= floor;
    let is_ruled_out = interval.is_some_and(|(_, high)| !exceeds(before * high, before));
    let is_tiny = before.max(after) < floor;
    let (claim, high, low, waited) = match after > before {
        true => (Outcome::Regression, after, before, waiting[1]),
        false => (Outcome::Improvement, before, after, waiting[0]),
    };
    let is_large = exceeds(high, low);
    let may_be_contention = is_large && !exceeds(high * (1.0 - waited), low);
    let outcome = if is_tiny || is_ruled_out && !is_large { Outcome::Unchanged } else { Outcome::Inconclusive };
    PendingChange {
        change: change(means, interval, outcome),
        // The margin is for what shifts all runs of one side together, which their scatter cannot show.
        p_value: ratio.filter(|_| !is_tiny).map(|ratio| ratio.p_within(1.0 + effect / 2.0)),
        claim: (is_large && !may_be_contention).then_some(claim),
        may_be_contention,
    }
}

/// Seeds may vary a size or a count, so only a side that lies wholly beyond the other has changed.
fn by_range(sides: [&[f64]; 2], tolerance: f64, floor: f64) -> Outcome {
    let is_above = |high: &[f64], low: &[f64]| {
        let (least, most) = (high.iter().copied().fold(f64::MAX, f64::min), low.iter().copied().fold(0.0, f64::max));
        least - most > floor.max(most * tolerance)
    };
    match sides {
        [base, new] if is_above(new, base) => Outcome::Regression,
        [base, new] if is_above(base, new) => Outcome::Improvement,
        _ => Outcome::Unchanged,
    }
}

impl PendingChange {
    /// The process that it is about, if that seems to take more time.
    pub fn costlier_process(&self) -> Option<&String> {
        self.change
            .process
            .as_ref()
            .filter(|_| self.claim == Some(Outcome::Regression) && self.change.unit == super::Unit::Seconds)
    }

    /// `threshold` is the largest p-value that is significant.
    pub fn conclude(self, threshold: Option<f64>) -> Change {
        let is_significant = self.p_value.zip(threshold).is_some_and(|(p_value, threshold)| p_value <= threshold);
        Change { outcome: self.claim.filter(|_| is_significant).unwrap_or(self.change.outcome), ..self.change }
    }
}
