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
mod profile;
mod program;
mod rules;
mod shape;
mod stand_in;
mod stats;
mod tally;
mod timing;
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
pub use profile::{ExecutableUsage, ProfilePart, ProfileRecord};
pub use program::*;
pub use rules::*;
pub use stand_in::*;
pub use stats::{Latency, MessageStats, MethodStats, Record};
pub use tally::{Counted, Tally};
pub use timing::{
    Blocking, Link, Overlap, PathEntry, Repeat, RequestOrigin, StepTiming, Timing, TimingEvent, token_of,
};
pub use workload::*;
