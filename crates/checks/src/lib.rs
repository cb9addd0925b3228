//! All judging: pure functions from a [`History`] to findings and a verdict. docs/findings.md says how each kind is
//! decided.
//!
//! One cause gives one finding: what follows from a crash, a failure or our own kill is not reported again. Two causes
//! give two.

mod advice;
mod allowances;
mod bottleneck;
mod budget;
mod busy_wait;
mod calls;
mod cleanup;
pub mod culprit;
mod engine;
mod executables;
mod fuzz;
mod growth;
mod halt;
pub mod identity;
pub mod inspection;
pub mod invented;
mod load;
mod memory;
mod messages;
mod operations;
mod processes;
pub mod profile;
mod program;
mod readings;
pub mod regression;
pub mod replay;
mod rules;
pub mod scaling;
pub mod search;
mod serial;
pub mod stall;
mod stand_ins;
mod steps;
pub mod stuck;
mod trend;
mod types;
mod verdict;
mod waivers;
mod wording;

pub use advice::next_steps;
pub use fuzz::{confirmation, how_to_repeat};
pub use memory::{headroom, memory_change};
pub use messages::{NOTABLE_BYTES, NOTABLE_DEPTH};
use model::{
    Finding,
    timeline::{CallStart, History},
};
pub use steps::stops_a_step;
pub use verdict::judge;

/// Everything wrong with a run, errors before warnings. A check gives one finding for each thing that it sees, and
/// those with the same cause are merged here.
pub fn findings(history: &History) -> Vec<Finding> {
    let is_after_failure = program::overstay::is_halt_after_failure(history);
    let (late_halt, mut found): (Vec<_>, Vec<_>) = halt::findings(history).into_iter().partition(|_| is_after_failure);
    found.extend(stall::findings(history));
    found.extend(inspection::findings(history));
    found.extend(processes::crashes(history));
    found.extend(calls::failures(history));
    found.extend(operations::findings(history));
    let faults = rules::faults(history, &mut found);
    found.extend(faults);
    executables::drop_consequences(history, &mut found);
    found.extend(processes::programs(history, &found));
    // What a program does after we have failed to serve it says nothing about the program.
    found.extend(late_halt.into_iter().filter(|_| history.inconclusive.is_none()));
    found.extend(processes::orphans(history));
    found.extend(messages::findings(history));
    found.extend(growth::findings(history));
    found.extend(budget::findings(history));
    found.extend(busy_wait::findings(history));
    found.extend(serial::findings(history));
    found.extend(fuzz::findings(history));
    found.extend(stand_ins::findings(history));
    // These two report what the others have left unexplained.
    found.extend(steps::findings(history, &found));
    found.extend(cleanup::findings(history, &found));

    found.iter_mut().for_each(|finding| profile::explain_spin(history, finding));
    waivers::waive(&mut found, &history.info.waivers);
    if history.info.strict {
        waivers::make_strict(&mut found);
    }
    let mark = |finding: &mut Finding| {
        finding.expected = history.info.expect.iter().any(|expectation| wording::meets(finding, expectation));
    };
    // Before merging, so that an expected finding hides no other. And after it, for a text that names the count.
    found.iter_mut().for_each(mark);
    let mut found = identity::merged(found);
    found.iter_mut().filter(|finding| !finding.expected).for_each(mark);
    found.iter_mut().for_each(|finding| finding.message = wording::for_history(history, &finding.message));
    found.sort_by_key(|finding| finding.severity);
    found
}

/// "Create of urn:…".
pub fn call_name(call: &CallStart) -> String {
    call.urn.as_ref().map_or(call.method.to_string(), |urn| format!("{} of {urn}", call.method))
}
