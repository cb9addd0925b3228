//! The stored form of a comparison, under `comparisons` in `result.json`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Finding, units};

/// The runs of one scenario, with one set of variables and on one target, against the baseline's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub scenario: String,
    /// The path of the scenario's file, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub variables: IndexMap<String, Value>,
    pub target: String,
    pub outcome: Outcome,
    pub base_runs: usize,
    pub new_runs: usize,
    /// What differs between the two sides, and what was not compared and why.
    pub notes: Vec<String>,
    pub metrics: Vec<Change>,
    /// Where the cost grew by more than the noise. Functions come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// For each process whose CPU time or functions grew, if both sides have profiles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flames: Vec<super::Flame>,
    pub new_findings: Vec<Finding>,
    /// The baseline's unexpected findings that the new runs do not have.
    pub fixed_findings: Vec<Finding>,
    /// The baseline's findings that are gone without being fixed: they were expected, or nothing looked for them.
    pub vanished_findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Regression,
    /// Only the baseline has such runs.
    Vanished,
    Improvement,
    /// The runs are too few or too scattered to tell.
    Inconclusive,
    Unchanged,
    /// The baseline has no such runs.
    New,
}

/// A part of the cost that grew.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub kind: CauseKind,
    pub process: Option<String>,
    /// A function with its line, an executable, or a method with its type.
    pub name: String,
    /// Mean seconds in one run.
    pub base: f64,
    pub new: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CauseKind {
    Function,
    Executable,
    Call,
}

/// "the function hash at a.go:9 in aws grew from 1 s to 1.3 s (+30%)".
impl std::fmt::Display for Cause {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = match self.kind {
            CauseKind::Function => "the function",
            CauseKind::Executable => "the CPU time of",
            CauseKind::Call => "the time in",
        };
        let process = self.process.as_ref().map(|process| format!(" in {process}")).unwrap_or_default();
        let size = if self.base > 0.0 { format!(" ({})", percent(self.new / self.base)) } else { String::new() };
        let [base, new] = [self.base, self.new].map(|seconds| Unit::Seconds.show(seconds));
        write!(out, "{kind} {}{process} grew from {base} to {new}{size}", self.name)
    }
}

/// One metric on both sides.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Such as `CPU` or `largest request`.
    pub metric: String,
    pub process: Option<String>,
    pub method: Option<String>,
    pub unit: Unit,
    /// The geometric mean of a measured metric, and the median of an exact one.
    pub base: f64,
    pub new: f64,
    /// The 95% confidence interval of `new / base`, for a measured metric with enough runs.
    pub interval: Option<(f64, f64)>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Count,
    Bytes,
    Seconds,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Regression => "regression",
            Self::Vanished => "vanished",
            Self::Improvement => "improvement",
            Self::Inconclusive => "inconclusive",
            Self::Unchanged => "unchanged",
            Self::New => "new",
        }
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Count => units::grouped(value.round() as u64),
            Self::Bytes => units::bytes(value.round() as u64),
            Self::Seconds => units::time((value * 1e6).round() as u64),
        }
    }
}

impl Change {
    /// "kubernetes CPU", "Create calls".
    pub fn name(&self) -> String {
        self.process.iter().chain(&self.method).chain([&self.metric]).cloned().collect::<Vec<_>>().join(" ")
    }

    /// "+25%".
    pub fn size(&self) -> String {
        match (self.base > 0.0, self.new > 0.0) {
            (true, _) => percent(self.new / self.base),
            (false, true) => "from none".into(),
            (false, false) => percent(1.0),
        }
    }

    /// "+21% to +29%".
    pub fn range(&self) -> Option<String> {
        self.interval.map(|(low, high)| format!("{} to {}", percent(low), percent(high)))
    }
}

fn percent(ratio: f64) -> String {
    match ((ratio - 1.0) * 100.0).round() as i64 {
        0 => "0%".into(),
        change => format!("{change:+}%"),
    }
}
