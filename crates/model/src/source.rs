//! Where a run came from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Two files may give their scenarios one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioFile {
    /// From the root of the Git checkout that it is in, or else absolute.
    pub path: String,
    /// The start of the SHA-256 of its text.
    pub digest: String,
}

/// What a run looked at, if it ran no scenario of its own. Such a run has no seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Observation {
    Watch,
    Inspect,
    GrpcLog,
    EventLog,
}
