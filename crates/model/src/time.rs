//! Times as events store them.

use std::time::Duration;

/// Microseconds: since the run began, or of a span.
pub type Micros = u64;

pub fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub fn seconds(span: Micros) -> f64 {
    span as f64 / 1e6
}
