//! What a `load`, `fault` or `conform` step saw. Like all events, these may gain fields but never lose them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ProcessId;
use crate::{Method, Micros, Rule};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum WorkloadEvent {
    /// A provider used `cpu_us` in the `span_us` after its last call, and had not stopped by then.
    StillBusy { process: ProcessId, span_us: Micros, cpu_us: Micros },
    /// A provider took no new connection after one was closed.
    ReconnectFailed { process: ProcessId, error: String },
    /// A provider failed a call under a fault that gives it no reason to.
    FailedUnderFault { process: ProcessId, method: Method, urn: Option<String>, error: String },
    /// A call had no response `grace_us` after Cancel, or else after its own `timeout`.
    Overdue { process: ProcessId, method: Method, urn: Option<String>, timeout_us: Option<Micros>, grace_us: Micros },
    /// Every call had ended when the fault was due.
    NothingInFlight { method: Method, after_us: Micros },
    /// Two objects of a load existed at once with the same ID.
    DuplicateId { type_token: String },
    /// A rule was checked on only so many resources of a type, and there were more.
    PartlyChecked { rule: Rule, type_token: String, checked: u64 },
    /// A resource had more secrets, or a longer one, than are watched for leaks.
    SecretsUnwatched { most: u64, longest_bytes: u64 },
    /// A provider turned a resource down, where the scenario or the step allows that.
    Refused { method: Method, urn: String, reason: String },
    /// How far a `conform` step took each type, and how many remote components it constructed.
    Coverage {
        types: Vec<TypeCoverage>,
        components: u64,
        #[serde(default)]
        previews_only: bool,
    },
    /// A `conform` step never registered this resource. It `needs` one that does not exist, or else the step ended.
    NotReached { name: String, type_token: String, needs: Option<String> },
    /// Types of a provider's schema of which a `conform` step or a `fuzz` search had no resource.
    NotChosen { types: Vec<String> },
    /// What became of a resource in the first step, where the scenario allows refusals.
    Tried { urn: String, accepted: bool },
    /// Resources of this type tell the provider that this method may take so long.
    Timeout { type_token: String, method: Method, timeout_us: Micros },
    /// Whether the Pulumi CLI shows a fault of `fuzz`'s when it runs these commands. None if it has no way to.
    Confirmation { commands: String, is_shown: Option<bool> },
    /// What one of a provider's several executables held before and after a stage of the run's `load`th load.
    ExecutableHeld { load: usize, process: ProcessId, executable: String, from: ProcessUsage, to: ProcessUsage },
    /// A provider was still running this long after its engine had gone.
    OutlivedEngine { process: ProcessId, waited_us: Micros },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeCoverage {
    pub type_token: String,
    /// None if Check accepted no resource of this type.
    pub reached: Option<BTreeSet<LifeStage>>,
}

/// A part of a resource's life that some rules need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LifeStage {
    Create,
    Refresh,
    Import,
    Update,
    ReadAfterDelete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessUsage {
    pub rss_bytes: u64,
    pub threads: u32,
    pub descriptors: u32,
}
