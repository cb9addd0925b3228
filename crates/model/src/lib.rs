//! The types that every layer of pulumi-stress shares: findings, limits, events and results. It does no I/O.

mod error;
mod finding;
mod job;
pub mod large_stack;
mod limits;
mod machine;
mod method;
pub mod names;
pub mod result;
mod rule;
mod seed;
pub mod shard;
mod source;
pub mod spec;
mod target;
pub mod text;
mod time;
pub mod timeline;
pub mod tree;
pub mod units;
pub mod urn;

pub use error::Error;
pub use finding::{Expectation, Finding, Growth, Kind, Role, Severity, Verdict};
pub use job::Job;
pub use limits::{Budget, LatencyLimit, Limits};
pub use machine::Machine;
pub use method::Method;
pub use rule::{Rule, Waiver};
pub use seed::Seed;
pub use source::{Observation, ScenarioFile};
pub use target::{Arch, Os, Target};
pub use time::{Micros, micros, seconds};
