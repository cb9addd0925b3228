//! What `--profile` found, and what each executable in a process's tree used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacks::{Function, Language, Unreadable, Weight};

use super::ProcessId;
use crate::Micros;

/// The profile of one executable in a process's tree, for one step or for its start-up in that step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileRecord {
    pub process: ProcessId,
    pub part: ProfilePart,
    pub total: Weight,
    pub language: Language,
    /// The hottest.
    pub functions: Vec<Function>,
    /// Why there are no samples, if the system refused, with the ID of the process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<(Unreadable, i32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ProfilePart {
    pub executable: String,
    /// An index into the run's `steps`.
    pub step: usize,
    /// Until a program's first call, or the first call about a resource that a provider gets.
    pub startup: bool,
    /// In pprof's format, relative to the run's folder. None if there are no samples.
    pub file: Option<String>,
}

/// All processes of one tree that ran one executable, as far as they lived long enough to be sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExecutableUsage {
    pub name: String,
    pub cpu_us: Micros,
    /// The most that they held together.
    pub peak_rss_bytes: u64,
}
