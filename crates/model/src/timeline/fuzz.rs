//! What a `fuzz` command's search did. The event may gain fields, but never lose them.

use serde::{Deserialize, Serialize};

use crate::{Finding, Method};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FuzzSummary {
    pub types_tried: u64,
    pub types: u64,
    /// Generated resources whose first inputs the provider accepted.
    pub accepted: u64,
    /// Those among all whose inputs had the schema's types throughout, and how many of them it accepted.
    #[serde(default)]
    pub well_typed: [u64; 2],
    /// For each type that was tried, whether it accepted any.
    #[serde(default)]
    pub accepted_by_type: std::collections::BTreeMap<String, bool>,
    /// Those that it was asked to create, not only to preview.
    pub creates_tried: u64,
    pub created: u64,
    /// One of the provider's refusals, in an attempt to create if there was one.
    pub refusal: Option<(Method, String)>,
    /// From the moment that these were seen to be slow, they were only previewed.
    #[serde(default)]
    pub slow_types: std::collections::BTreeSet<String>,
    pub faults: u64,
    /// The other faults have a run of their own, which shows them.
    pub unrepeated: Vec<UnrepeatedFault>,
}

/// A finding of one of the search's runs, which the scenario that was saved for it did not show again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnrepeatedFault {
    pub finding: Finding,
    pub times: u64,
    /// The path of that scenario.
    pub scenario: String,
}
