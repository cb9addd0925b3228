//! Which file a scenario came from. Two files may give their scenarios one name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioFile {
    /// From the root of the Git checkout that it is in, or else absolute.
    pub path: String,
    /// The start of the SHA-256 of its text.
    pub digest: String,
}
