//! Words the facts that the engine, the workloads and the rules record.

mod deployment;
mod rules;
#[cfg(test)]
mod tests;
mod workloads;

use indexmap::IndexSet;
use model::{
    Finding,
    timeline::{History, WorkloadEvent},
};

/// Notes beyond this many are only counted.
const MOST_NOTES: usize = 200;

/// One finding for each fact that is a fault.
pub fn findings(history: &History) -> impl Iterator<Item = Finding> {
    let broken = history.rule_breaks.iter().map(|broken| rules::finding(history, broken));
    let of_engine = history.engine.judged().filter_map(|fact| deployment::finding(history, fact));
    broken.chain(of_engine).chain(history.workload.judged().filter_map(|fact| workloads::finding(history, fact)))
}

/// What the reader should know, and is no fault.
pub fn notes(history: &History) -> Vec<String> {
    // Where many types are refused in the same words, one of them is noted.
    let mut reasons = IndexSet::new();
    let is_new = |fact: &&WorkloadEvent| match fact {
        WorkloadEvent::Refused { method, reason, .. } => reasons.insert((*method, model::text::clipped(reason, 300))),
        _ => true,
    };
    let of_workloads = history.workload.all().filter(is_new).flat_map(workloads::notes);
    let mut notes: IndexSet<_> =
        of_workloads.chain(history.engine.all().filter_map(|fact| deployment::note(history, fact))).collect();
    if notes.len() > MOST_NOTES {
        let dropped = notes.split_off(MOST_NOTES).len();
        notes.insert(format!("{dropped} more notes are in events.jsonl"));
    }
    notes.into_iter().collect()
}

/// Why a workload tested nothing.
pub fn inconclusive(history: &History) -> Option<String> {
    history.workload.all().find_map(workloads::inconclusive)
}
