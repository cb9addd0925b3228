//! What a process does in a real Pulumi command.

use serde::{Deserialize, Serialize};

use crate::Role;

/// Finer than [`Role`], which is what results hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Job {
    Cli,
    LanguageHost,
    /// Also the process that hosts an inline Automation API program.
    Program,
    Provider,
    /// A policy pack.
    Analyzer,
    /// None of Pulumi's, and started by none of them: a script around the CLI, for one.
    Other,
}

impl Job {
    pub fn role(self) -> Role {
        match self {
            Self::Cli | Self::Other => Role::Engine,
            Self::LanguageHost | Self::Program => Role::Program,
            Self::Provider | Self::Analyzer => Role::Provider,
        }
    }
}
