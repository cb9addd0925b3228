//! Everything that a run observes, as events, and the [`History`] that they fold into.

mod engine;
mod event;
mod history;
mod launches;
mod load;
mod program;
mod rules;
mod shape;
mod stats;
mod workload;

pub use engine::*;
pub use event::*;
pub use history::{Halt, History, ProcessRecord, StepRecord};
pub use launches::Launches;
pub use load::*;
pub use program::*;
pub use rules::*;
pub use stats::{Latency, MethodStats, Record, Traffic};
pub use workload::*;
