//! What is worked out from several runs, or from a log: how a cost grows, where a fault began, how little it takes, and
//! what changed since a baseline.

pub mod bisect;
pub mod compare;
pub mod flame;
pub mod fuzz;
pub mod import;
pub mod learn;
pub mod provider_schema;
pub mod shrink;
pub mod sweep;
