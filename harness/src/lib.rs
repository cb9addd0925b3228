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
//!
//! # A hook before `main`
//!
//! Each provider and program gets a supervising parent, which kills its tree if the harness dies. That parent is the
//! current executable, started again. So linking this library adds a function that runs before `main`: if the variable
//! `PULUMI_STRESS_KEEPER` is set, it does that job and exits, and `main` never runs. Otherwise it does nothing.

mod analyses;
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cli;
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod library;
mod report;
mod rpc;
mod sources;
mod store;
mod workloads;

pub use library::Run;
pub use model::{
    Error, Finding, Kind, Role, Severity, Verdict,
    result::{MethodResult, Percentiles, ProcessResult, RunResult, Sizes},
};
pub use store::Results;
