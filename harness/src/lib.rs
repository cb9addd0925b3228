//! A gRPC stress and regression harness for Pulumi providers and programs.

#[doc(hidden)]
pub mod bench;
mod builtin;
mod cache;
mod checks;
#[doc(hidden)]
pub mod cli;
mod deep;
mod download;
mod engine;
mod error;
mod process;
mod program;
mod report;
mod result;
mod rpc;
mod run;
mod scenario;
mod seed;
mod terms;
mod text;
mod timeline;
mod units;
mod yaml;

pub use error::Error;
