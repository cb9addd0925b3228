//! What a run may cost, and when it counts as stuck.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Method;

/// What a run may cost. Each part is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub startup: Option<Duration>,
    pub ready: Option<Duration>,
    pub step: Option<Duration>,
    pub schema_bytes: Option<u64>,
    pub latency: Vec<LatencyLimit>,
    /// Of a load's calls, from 0 to 1.
    pub error_rate: Option<f64>,
    pub cpu: Option<Duration>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyLimit {
    pub method: Method,
    /// 100 for the slowest call.
    pub percentile: f64,
    pub limit: Duration,
}

/// When a run counts as stuck, or a message as too large.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The whole run.
    pub deadline: Duration,
    /// Until a provider's port, or a program's first call.
    pub start: Duration,
    /// Each call of a provider's start-up, such as GetSchema or Configure.
    #[serde(default = "usual_setup")]
    #[doc(hidden)]
    pub setup: Duration,
    /// How long a run may be idle without progress. Waiting on a cloud is normal, so this is long.
    pub stall: Duration,
    /// How long a process may be busy without progress.
    pub spin: Duration,
    /// How long a process may take to exit once its work is done. The real engine waits 5 s before it kills.
    pub exit: Duration,
    pub message_bytes: u64,
    pub depth: Option<u32>,
    /// The most that a process may hold, with its descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
}

/// The bridged AWS provider needs 70 s of CPU time for its schema.
fn usual_setup() -> Duration {
    Duration::from_secs(240)
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(300),
            start: Duration::from_secs(30),
            setup: usual_setup(),
            stall: Duration::from_secs(60),
            spin: Duration::from_secs(10),
            exit: Duration::from_secs(5),
            message_bytes: pulumi_stress_proto::MAX_MESSAGE_BYTES as u64,
            depth: None,
            memory_bytes: None,
        }
    }
}
