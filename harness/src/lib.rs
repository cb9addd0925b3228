//! A gRPC stress and regression harness for Pulumi providers and programs.

#[doc(hidden)]
pub mod bench;
mod builtin;
mod cache;
#[doc(hidden)]
pub mod cli;
mod deep;
mod download;
mod error;
mod process;
mod program;
mod scenario;
mod terms;
mod text;
mod timeline;
mod units;
mod yaml;

pub use error::Error;
