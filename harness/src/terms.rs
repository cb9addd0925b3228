//! The words that scenarios, events and results share.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::Rule;

/// What a finding is about. docs/findings.md says how each is decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    Spin,
    Blocked,
    Deadline,
    Crash,
    Error,
    PromiseLeak,
    KeepAlive,
    Orphan,
    Growth,
    MessageSize,
    Depth,
    Contract,
    PerpetualDiff,
    SecretLeak,
    CancelIgnored,
    Budget,
    Scaling,
    Regression,
}

/// A warning is reported, but fails nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

/// Whether a run went as its scenario expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

/// The part that a process plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Provider,
    Program,
    /// The real Pulumi CLI.
    Engine,
    Harness,
}

/// How a cost grows with a variable, from flattest to steepest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Growth {
    Constant,
    Linear,
    Quadratic,
    Polynomial,
    Exponential,
    Unclear,
}

macro_rules! display_as_stored {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(serde_json::to_value(self).map_err(|_| fmt::Error)?.as_str().unwrap_or_default())
            }
        }
    )*};
}
display_as_stored!(Kind, Severity, Verdict, Role, Growth);

/// Something wrong that a run showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    /// The scenario's `expect` asks for it.
    #[serde(default)]
    pub expected: bool,
    pub process: Option<String>,
    pub method: Option<String>,
    pub urn: Option<String>,
    /// The property responsible.
    pub path: Option<String>,
    /// The first line says what happened; further lines give the circumstances, and the frames that matter.
    pub message: String,
    /// The line of code responsible, as `file:line`, where a stack names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Files with more, relative to the run's folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// The promise of the protocol that was broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The reason that the scenario gives for waiving the rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
}

impl Finding {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity: Severity::Error,
            expected: false,
            process: None,
            method: None,
            urn: None,
            path: None,
            message: message.into(),
            site: None,
            evidence: Vec::new(),
            rule: None,
            waived: None,
        }
    }

    /// Adds a line to the message.
    pub(crate) fn add_line(&mut self, line: impl AsRef<str>) {
        self.message.push('\n');
        self.message.push_str(line.as_ref());
    }
}

/// A finding that must appear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expectation {
    pub kind: Kind,
    /// Texts that must all be in the finding: in its message, URN, path or site.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<String>,
}

impl Expectation {
    pub fn is_met_by(&self, finding: &Finding) -> bool {
        let parts = || [&finding.urn, &finding.path, &finding.site].into_iter().flatten().chain([&finding.message]);
        self.kind == finding.kind && self.text.iter().all(|text| parts().any(|part| part.contains(text)))
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.text.iter().enumerate().try_for_each(|(at, text)| write!(f, " {} {text:?}", ["with", "and"][at.min(1)]))
    }
}

/// What a run may cost. Each part is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub startup: Option<Duration>,
    pub latency: Vec<LatencyLimit>,
    /// Of a load's calls, from 0 to 1.
    pub error_rate: Option<f64>,
    pub cpu: Option<Duration>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyLimit {
    pub method: String,
    /// 100 for the slowest call.
    pub percentile: f64,
    pub limit: Duration,
}

/// When a run counts as stuck, or a message as too much.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The whole run.
    pub deadline: Duration,
    /// Until a provider's port, or a program's first call.
    pub start: Duration,
    /// Idle without progress. Waiting on a cloud is normal, so this is long.
    pub stall: Duration,
    /// Busy without progress.
    pub spin: Duration,
    /// Between being finished and being gone. The real engine waits 5 s before it kills.
    pub exit: Duration,
    pub message_bytes: u64,
    pub depth: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(300),
            start: Duration::from_secs(30),
            stall: Duration::from_secs(60),
            spin: Duration::from_secs(10),
            exit: Duration::from_secs(5),
            message_bytes: pulumi_stress_proto::MAX_MESSAGE_BYTES as u64,
            depth: None,
        }
    }
}
