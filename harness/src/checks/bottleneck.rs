//! Whether a load measured its provider, or the harness.

use crate::timeline::{Micros, StageRecord};

/// Above this share of the time, answers queue for the harness's one thread.
const BUSY_SHARE: f64 = 0.85;
/// Timers are up to two milliseconds late on an idle machine.
const LATE_US: Micros = 5_000;

impl StageRecord {
    /// The share of the time for which the harness had work to do.
    pub fn harness_busy(&self) -> f64 {
        (self.busy_us as f64 / self.wall_us.max(1) as f64).min(1.0)
    }

    /// It was always busy, or it sent half of the calls late for no fault of the provider's.
    pub fn was_harness_bound(&self) -> bool {
        self.harness_busy() >= BUSY_SHARE || self.lag.quantile(0.5) >= LATE_US
    }

    /// "at concurrency 8", "at 100 to 500 a second".
    pub fn level(&self) -> String {
        let [from, to] = self.rate.unwrap_or(self.concurrency);
        let level = if from == to { from.to_string() } else { format!("{from} to {to}") };
        if self.rate.is_some() { format!("at {level} a second") } else { format!("at concurrency {level}") }
    }
}
