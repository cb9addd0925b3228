//! Everything that a run observes, as events: recorded as they happen, and folded into a [`History`] for the checks.

mod escapes;
mod event;
mod fold;
mod history;
mod launches;
mod load;
mod log;
mod mask;
mod recorder;
mod shape;
mod stats;

use std::time::Duration;

pub use event::*;
pub use history::{Halt, History, ProcessRecord, StepRecord};
pub use launches::Launches;
pub use load::*;
pub use log::{EVENTS_FILE, read_events};
pub use mask::{MASK, Masker, holds_secret, is_signature, spellings};
pub use recorder::{Measured, Recorder};
pub use stats::{Latency, MethodStats, Record, Traffic};

pub fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}
