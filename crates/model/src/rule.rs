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
    SecretRefused,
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
            WrongPreview | UnstableCheck | UnknownRefused | Vanished | LossyImport | StillThere | SecretRefused => {
                Severity::Warning
            }
            _ => Severity::Error,
        }
    }

    /// Whether Pulumi's engine fails the operation over it.
    #[doc(hidden)]
    pub fn is_enforced(self) -> bool {
        self.kind() == Kind::Contract && self.severity() == Severity::Error && self != Self::UpgradeDiff
    }
}

/// Makes the findings of a rule, or of a kind, warnings.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub rule: Option<Rule>,
    pub kind: Option<Kind>,
    pub reason: String,
    /// A whole URN or a resource's name, with `*` as a wildcard.
    pub urn: Option<String>,
    /// The finding's property, with `*` as a wildcard.
    pub path: Option<String>,
}

impl Waiver {
    pub fn covers_all(&self, kind: Kind) -> bool {
        self.kind == Some(kind) && self.rule.is_none() && self.urn.is_none() && self.path.is_none()
    }

    pub fn covers_urn(&self, urn: &str) -> bool {
        let names = [urn, urn.splitn(4, "::").last().unwrap_or_default()];
        self.urn.as_ref().is_none_or(|pattern| names.iter().any(|name| matches_wildcard(pattern, name)))
    }

    pub fn covers(&self, finding: &Finding) -> bool {
        let (urn, path) = (finding.urn.as_deref().unwrap_or_default(), finding.path.as_deref().unwrap_or_default());
        self.rule.is_none_or(|rule| finding.rule == Some(rule))
            && self.kind.is_none_or(|kind| finding.kind == kind)
            && self.covers_urn(urn)
            && self.path.as_ref().is_none_or(|pattern| matches_wildcard(pattern, path))
    }
}
