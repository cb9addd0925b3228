//! Pure functions from a [`History`] to findings. docs/findings.md says how each kind is decided.
//!
//! One cause gives one finding: what follows from a crash, a failure or our own kill is not reported again.

mod bottleneck;
mod budget;
mod calls;
pub mod growth;
mod halt;
mod messages;
mod processes;
mod program;
mod rules;
pub mod stuck;
pub mod trend;

pub use halt::explain;

use crate::{
    terms::Finding,
    timeline::{CallStart, History, ProcessRecord},
};

/// How many calls or other examples a message lists before it only counts them.
const LISTED: usize = 5;

/// Everything wrong with a run, errors before warnings.
pub fn findings(history: &History) -> Vec<Finding> {
    let mut found = halt::findings(history);
    found.extend(processes::crashes(history));
    found.extend(calls::failures(history));
    let faults = rules::faults(history, &mut found);
    found.extend(faults);
    found.extend(processes::programs(history, &found));
    found.extend(processes::orphans(history));
    found.extend(messages::findings(history));
    found.extend(growth::findings(history));
    found.extend(budget::findings(history));
    for finding in &mut found {
        finding.expected = history.info.expect.iter().any(|expectation| expectation.is_met_by(finding));
    }
    found.sort_by_key(|finding| finding.severity);
    found
}

/// Keeps the first of the findings that differ only in their resource, and counts the others.
fn grouped(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut groups = indexmap::IndexMap::new();
    for finding in findings {
        let key =
            (finding.kind, finding.severity, finding.process.clone(), finding.method.clone(), finding.path.clone());
        groups.entry((key, finding.rule)).or_insert_with(|| (finding, 0)).1 += 1;
    }
    let counted = |(mut first, count): (Finding, u64)| {
        if count > 1 {
            first.add_line(format!("and {} more like it", count - 1));
        }
        first
    };
    groups.into_values().map(counted).collect()
}

impl Finding {
    pub(crate) fn of(self, process: &ProcessRecord) -> Self {
        Self { process: Some(process.name.clone()), ..self }
    }

    pub(crate) fn during(self, call: &CallStart) -> Self {
        Self { method: Some(call.method.to_string()), urn: call.urn.as_deref().map(Into::into), ..self }
    }

    /// Adds what was seen of the process: the lines that matter, and the files with the rest.
    pub(crate) fn with_evidence(mut self, process: &ProcessRecord) -> Self {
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
    pub(crate) fn add_list(&mut self, title: &str, items: impl ExactSizeIterator<Item = String>) {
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

/// "Create of urn:…".
pub fn call_name(call: &CallStart) -> String {
    call.urn.as_ref().map_or(call.method.to_string(), |urn| format!("{} of {urn}", call.method))
}
