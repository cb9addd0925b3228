//! Findings, and the verdict that they lead to.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Method, Rule,
    timeline::{CallStart, ProcessRecord},
};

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
    Memory,
    Serial,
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
display_as_stored!(Kind, Severity, Verdict, Role, Growth, Rule);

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
    /// How many findings with the same cause it stands for, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub count: Option<u64>,
    /// What must be alike for two findings of one run to be merged. Without it, the message must be.
    #[serde(skip)]
    #[doc(hidden)]
    pub cause: Option<String>,
    /// Lines that were left out of the message, since they do not bear on it. An `expect` may still name them.
    #[serde(skip)]
    #[doc(hidden)]
    pub omitted: Vec<String>,
}

/// How many calls or other examples a message lists before it only counts them.
const LISTED: usize = 5;

impl Finding {
    #[doc(hidden)]
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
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
            count: None,
            cause: None,
            omitted: Vec::new(),
        }
    }

    /// Adds a line to the message.
    #[doc(hidden)]
    pub fn add_line(&mut self, line: impl AsRef<str>) {
        self.message.push('\n');
        self.message.push_str(line.as_ref());
    }

    #[doc(hidden)]
    pub fn of(self, process: &ProcessRecord) -> Self {
        Self { process: Some(process.name.clone()), ..self }
    }

    #[doc(hidden)]
    pub fn during(self, call: &CallStart) -> Self {
        Self { method: Some(call.method.to_string()), urn: call.urn.as_deref().map(Into::into), ..self }
    }

    #[doc(hidden)]
    pub fn with_method(self, method: impl Into<Option<Method>>) -> Self {
        Self { method: method.into().map(|method| method.to_string()), ..self }
    }

    #[doc(hidden)]
    pub fn with_count(self, count: u64) -> Self {
        Self { count: Some(count).filter(|count| *count > 1), ..self }
    }

    #[doc(hidden)]
    pub fn with_cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Adds what was seen of the process: the lines that matter, and the files with the rest.
    #[doc(hidden)]
    pub fn with_evidence(mut self, process: &ProcessRecord) -> Self {
        for evidence in &process.evidence {
            if !evidence.lines.is_empty() {
                self.add_line(format!("{}:", evidence.title));
                evidence.lines.iter().for_each(|line| self.add_line(format!("  {line}")));
            }
            self.site = self.site.or(evidence.site.clone());
            self.evidence.extend(evidence.file.clone());
        }
        self
    }

    /// Adds a list under a title, cut short if it is long.
    #[doc(hidden)]
    pub fn add_list(&mut self, title: &str, items: impl ExactSizeIterator<Item = String>) {
        let count = items.len();
        if count > 0 {
            self.add_line(format!("{title}:"));
        }
        items.take(LISTED).for_each(|item| self.add_line(format!("  {item}")));
        if count > LISTED {
            self.add_line(format!("  and {} more", count - LISTED));
        }
    }
}

/// Other crates cannot write `Finding { .., ..other }`, since the type is non-exhaustive.
macro_rules! setters {
    ($($setter:ident($field:ident: $type:ty)),*) => {
        #[doc(hidden)]
        impl Finding {$(
            pub fn $setter(self, $field: $type) -> Self {
                Self { $field, ..self }
            }
        )*}
    };
}
setters!(
    with_severity(severity: Severity),
    with_process(process: Option<String>),
    with_urn(urn: Option<String>),
    with_path(path: Option<String>),
    with_site(site: Option<String>),
    with_files(evidence: Vec<String>),
    with_rule(rule: Option<Rule>)
);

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
