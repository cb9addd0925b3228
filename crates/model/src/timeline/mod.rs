//! Everything that a run observes, as events, and the [`History`] that they fold into.

mod cli;
mod engine;
mod event;
mod failures;
mod fuzz;
mod halt;
mod history;
mod inspection;
mod launches;
mod load;
mod program;
mod rules;
mod shape;
mod stats;
mod tally;
mod workload;

pub use cli::*;
pub use engine::*;
pub use event::*;
pub use fuzz::{FuzzSummary, UnrepeatedFault};
pub use halt::Halt;
pub use history::{History, ProcessRecord, StepRecord};
pub use inspection::*;
pub use launches::Launches;
pub use load::*;
pub use program::*;
pub use rules::*;
pub use stats::{Latency, MethodStats, Record, Traffic};
pub use tally::{Counted, Tally};
pub use workload::*;
