//! The promises of the protocol that a provider can break. docs/rules.md explains each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finding, Kind, Severity, text::matches_wildcard};

/// A promise of the protocol, named after the way in which it is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rule {
    MissingId,
    UnknownOutput,
    UndefinedValue,
    ImportWithoutInputs,
    ChangedVersion,
    WrongPackage,
    ComponentWithoutSecrets,
    UnregisteredComponent,
    PerpetualDiff,
    UpgradeDiff,
    SecretLeak,
    BadInputCrash,
    WrongPreview,
    UnstableCheck,
    UnknownRefused,
    Vanished,
    LossyImport,
    StillThere,
}

impl Rule {
    #[doc(hidden)]
    pub fn kind(self) -> Kind {
        match self {
            Self::PerpetualDiff => Kind::PerpetualDiff,
            Self::SecretLeak => Kind::SecretLeak,
            Self::BadInputCrash => Kind::Crash,
            _ => Kind::Contract,
        }
    }

    #[doc(hidden)]
    pub fn severity(self) -> Severity {
        use Rule::*;
        match self {
            WrongPreview | UnstableCheck | UnknownRefused | Vanished | LossyImport | StillThere => Severity::Warning,
            _ => Severity::Error,
        }
    }

    /// Whether Pulumi's engine fails the operation over it.
    #[doc(hidden)]
    pub fn is_enforced(self) -> bool {
        self.kind() == Kind::Contract && self.severity() == Severity::Error && self != Self::UpgradeDiff
    }
}

/// Makes a rule's findings warnings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiver {
    pub rule: Rule,
    pub reason: String,
    /// A whole URN or a resource's name, in which `*` stands for anything.
    pub urn: Option<String>,
    /// The finding's property, in which `*` stands for anything.
    pub path: Option<String>,
}

impl Waiver {
    pub fn covers(&self, finding: &Finding) -> bool {
        let (urn, path) = (finding.urn.as_deref().unwrap_or_default(), finding.path.as_deref().unwrap_or_default());
        let names = [urn, urn.splitn(4, "::").last().unwrap_or_default()];
        finding.rule == Some(self.rule)
            && self.urn.as_ref().is_none_or(|pattern| names.iter().any(|name| matches_wildcard(pattern, name)))
            && self.path.as_ref().is_none_or(|pattern| matches_wildcard(pattern, path))
    }
}
