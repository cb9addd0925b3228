//! A gRPC stress and regression harness for Pulumi providers and programs.
//!
//! Most people want the `pulumi-stress` command. This library lets a provider that is written in Rust run a scenario
//! from its own tests, with `command: ["${provider}"]` in the scenario:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (scenario, provider) = (folder.path().join("stress.yaml"), "unused");
//! # std::fs::write(&scenario, "{version: 1, variables: {provider: ''}, resources: {none: {type: 'a:b:C', count: 0}}}")?;
//! let results = pulumi_stress::Run::new(scenario)
//!     .set("provider", provider) // such as env!("CARGO_BIN_EXE_pulumi-resource-mine")
//!     .execute()?;
//! assert!(results.passed(), "{results}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod bench;
mod builtin;
mod cache;
mod checks;
#[doc(hidden)]
pub mod cli;
mod compare;
mod deep;
mod download;
mod engine;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod grpc_log;
mod hunt;
mod import;
mod library;
mod machine;
mod package;
mod process;
mod program;
mod report;
mod result;
mod rpc;
mod rule;
mod run;
mod saved;
mod scenario;
mod seed;
mod shard;
mod terms;
mod text;
mod timeline;
mod tree;
mod units;
mod watch;
mod yaml;

pub use error::Error;
pub use library::Run;
pub use result::{MethodResult, Percentiles, ProcessResult, Results, RunResult, Sizes};
pub use terms::{Finding, Kind, Role, Severity, Verdict};
