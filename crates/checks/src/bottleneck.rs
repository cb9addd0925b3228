//! Whether a load measured its provider, or the harness.

use model::{Micros, timeline::StageRecord};

/// Above this share of the time, responses queue for the harness's one thread.
const BUSY_SHARE: f64 = 0.85;
/// Timers are up to two milliseconds late on an idle machine.
const LATE_US: Micros = 5_000;

/// The share of the time for which the harness had work to do.
pub fn harness_busy(stage: &StageRecord) -> f64 {
    (stage.busy_us as f64 / stage.wall_us.max(1) as f64).min(1.0)
}

/// It was always busy, or it sent half of the calls late for no fault of the provider's.
pub fn was_harness_bound(stage: &StageRecord) -> bool {
    harness_busy(stage) >= BUSY_SHARE || stage.lag.quantile(0.5) >= LATE_US
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_harness_is_the_bottleneck_if_it_is_always_busy_or_mostly_late() {
        let is_bound = |busy_us, lags: &[Micros]| {
            let mut stage = StageRecord { wall_us: 100, busy_us, ..StageRecord::default() };
            lags.iter().for_each(|lag| stage.lag.record(*lag));
            was_harness_bound(&stage)
        };
        assert!(is_bound(90, &[0]) && is_bound(10, &[0, 9_000, 9_000]) && !is_bound(80, &[0, 0, 9_000]));
    }
}
