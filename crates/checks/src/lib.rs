//! Pure functions from a [`History`] to findings. docs/findings.md says how each kind is decided.
//!
//! One cause gives one finding: what follows from a crash, a failure or our own kill is not reported again.

mod bottleneck;
mod budget;
mod calls;
mod engine;
pub mod growth;
mod halt;
mod load;
mod messages;
mod processes;
mod program;
mod rules;
pub mod stuck;
pub mod trend;
mod verdict;

pub use halt::explain;
pub use verdict::{decide, judge};

use model::{
    Finding,
    timeline::{CallStart, History},
};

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

/// "Create of urn:…".
pub fn call_name(call: &CallStart) -> String {
    call.urn.as_ref().map_or(call.method.to_string(), |urn| format!("{} of {urn}", call.method))
}
