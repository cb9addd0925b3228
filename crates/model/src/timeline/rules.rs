//! The ways in which a provider was seen to break a [`Rule`]. These may gain fields but never lose them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ProcessId;
use crate::{Method, Rule};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleBreak {
    pub process: ProcessId,
    pub method: Option<Method>,
    pub urn: String,
    /// The property responsible.
    pub path: Option<String>,
    #[serde(flatten)]
    pub violation: Violation,
}

/// What the provider did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "violation", rename_all = "kebab-case")]
pub enum Violation {
    MissingId,
    UnknownOutput,
    UndefinedValue,
    ImportWithoutInputs,
    ChangedVersion {
        sent: String,
        returned: String,
    },
    WrongPackage {
        wanted: String,
        returned: String,
    },
    ComponentWithoutSecrets,
    UnregisteredComponent {
        returned: String,
    },
    /// A Diff found these properties changed.
    UnaskedChange {
        occasion: Occasion,
        replaces: bool,
        changed: Vec<String>,
    },
    /// After an upgrade, DiffConfig wants the provider's resources replaced.
    OldConfigRefused,
    /// A response holds this secret input outside any secret.
    SecretInResponse {
        input: String,
    },
    SecretInText {
        outlet: Outlet,
        text: String,
    },
    /// The provider died after it was sent this JSON value.
    BadInputCrash {
        value: String,
    },
    WrongPreview,
    UnstableCheck,
    UnknownRefused {
        reason: String,
    },
    SecretRefused {
        reason: String,
    },
    Vanished,
    NotFoundByImport,
    StillThere,
}

/// When a Diff should have found no change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    /// The inputs and the provider's configuration are those of the last `up`.
    Repeat,
    Upgrade,
    Refresh,
    Import,
}

/// Where a provider's free text arrives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlet {
    /// Its standard output or error.
    Output,
    Log,
    /// The status of a failed call.
    Error,
    /// The `failures` of a response.
    Failure,
}

impl Violation {
    pub fn rule(&self) -> Rule {
        match self {
            Self::MissingId => Rule::MissingId,
            Self::UnknownOutput => Rule::UnknownOutput,
            Self::UndefinedValue => Rule::UndefinedValue,
            Self::ImportWithoutInputs => Rule::ImportWithoutInputs,
            Self::ChangedVersion { .. } => Rule::ChangedVersion,
            Self::WrongPackage { .. } => Rule::WrongPackage,
            Self::ComponentWithoutSecrets => Rule::ComponentWithoutSecrets,
            Self::UnregisteredComponent { .. } => Rule::UnregisteredComponent,
            Self::UnaskedChange { occasion: Occasion::Repeat | Occasion::Refresh, .. } => Rule::PerpetualDiff,
            Self::UnaskedChange { occasion: Occasion::Upgrade, .. } | Self::OldConfigRefused => Rule::UpgradeDiff,
            Self::UnaskedChange { occasion: Occasion::Import, .. } | Self::NotFoundByImport => Rule::LossyImport,
            Self::SecretInResponse { .. } | Self::SecretInText { .. } => Rule::SecretLeak,
            Self::BadInputCrash { .. } => Rule::BadInputCrash,
            Self::WrongPreview => Rule::WrongPreview,
            Self::UnstableCheck => Rule::UnstableCheck,
            Self::UnknownRefused { .. } => Rule::UnknownRefused,
            Self::SecretRefused { .. } => Rule::SecretRefused,
            Self::Vanished => Rule::Vanished,
            Self::StillThere => Rule::StillThere,
        }
    }
}

impl RuleBreak {
    fn key(&self) -> Key {
        (self.violation.rule(), self.urn.clone(), self.path.clone())
    }
}

type Key = (Rule, String, Option<String>);

/// The first break of each rule at each resource and property.
#[derive(Debug, Default)]
pub struct RuleBreaks(IndexMap<Key, RuleBreak>);

impl RuleBreaks {
    pub(super) fn add(&mut self, broken: RuleBreak) {
        self.0.entry(broken.key()).or_insert(broken);
    }

    pub fn contains(&self, broken: &RuleBreak) -> bool {
        self.0.contains_key(&broken.key())
    }

    pub fn iter(&self) -> impl Iterator<Item = &RuleBreak> {
        self.0.values()
    }
}
