//! The stored form of a sweep, under `sweep` in `result.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Growth;

/// How each process's cost grew.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {
    pub variable: String,
    pub series: Vec<Series>,
    /// The value at which a run hit a limit or failed. Higher ones were not tried.
    pub stopped_at: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub process: String,
    pub growth: Growth,
    pub at_most: Option<Growth>,
    pub evidence: String,
    /// Each value, with the least CPU seconds after start-up that a run of it took.
    pub points: Vec<(Value, f64)>,
    /// If it grows faster than linearly, the functions that account for that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<String>,
}
