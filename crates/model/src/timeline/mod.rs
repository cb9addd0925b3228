//! Everything that a run observes, as events, and the [`History`] that they fold into.

mod event;
mod history;
mod launches;
mod load;
mod shape;
mod stats;

pub use event::*;
pub use history::{Halt, History, ProcessRecord, StepRecord};
pub use launches::Launches;
pub use load::*;
pub use stats::{Latency, MethodStats, Record, Traffic};
