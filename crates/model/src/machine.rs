//! What a run was measured on, as far as that decides whether two timings can be compared.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units;

/// Holds no host name: a CI system's runners are all different hosts, and alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    /// The processor's model.
    pub cpu: String,
    /// Those that the harness may use.
    pub cores: u64,
    /// The harness was built without optimisation, which slows every call and the built-in providers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub debug_build: bool,
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let build = if self.debug_build { ", debug build" } else { "" };
        write!(out, "{}, {}{build}", self.cpu, units::counted(self.cores, "core"))
    }
}
