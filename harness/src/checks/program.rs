//! Programs that failed.

use super::processes::ending;
use crate::{
    terms::{Finding, Kind},
    timeline::{History, ProcessId},
};

/// For a program that has exited by itself.
pub fn findings(history: &History, process: ProcessId) -> Vec<Finding> {
    let process = &history.processes[&process];
    let Some((_, exit)) = process.exit.as_ref().filter(|(_, exit)| exit.code != Some(0)) else { return Vec::new() };
    let kind = if exit.signal.is_some() { Kind::Crash } else { Kind::Error };
    let mut finding =
        Finding::new(kind, format!("{} {}", process.name, ending(exit))).of(process).with_evidence(process);
    process.logged_errors.iter().take(1).for_each(|error| finding.add_line(error));
    vec![finding]
}
