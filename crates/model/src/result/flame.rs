//! A flame graph's frames.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One process's CPU time by stack.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flame {
    pub process: String,
    /// Each comes before those that it calls. The first is the whole.
    pub frames: Vec<FlameFrame>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlameFrame {
    pub depth: usize,
    pub function: String,
    pub file: String,
    /// It is the program's or provider's own code.
    pub own: bool,
    /// In one run, with all that it calls.
    pub seconds: f64,
    /// The same in the baseline, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_seconds: Option<f64>,
}
