//! How things stood when a run was found to be stuck.

use std::collections::BTreeMap;

use super::{CallStart, CompletedCall, Direction, History, MethodStats, ProcessId, Sample, Stuck};
use crate::{Method, Micros};

#[derive(Debug)]
pub struct Halt {
    pub at: Micros,
    pub stuck: Stuck,
    pub open: Vec<(Micros, CallStart)>,
    pub methods: BTreeMap<Method, MethodStats>,
    pub last_completed: Option<CompletedCall>,
    /// The latest of the process that is stuck, oldest first.
    pub samples: Vec<(Micros, Sample)>,
}

impl Halt {
    pub fn new(history: &History, at: Micros, stuck: Stuck) -> Self {
        let process = stuck.process.and_then(|id| history.processes.get(&id));
        Self {
            at,
            stuck,
            open: history.open.values().cloned().collect(),
            methods: history.methods.clone(),
            last_completed: history.last_completed.clone(),
            samples: process.map(|process| process.recent.iter().copied().collect()).unwrap_or_default(),
        }
    }

    /// The calls that `process` had not responded to, oldest first.
    pub fn pending_calls_of(&self, process: ProcessId) -> impl Iterator<Item = &(Micros, CallStart)> {
        self.open.iter().filter(move |(_, start)| start.process == process && start.direction == Direction::To)
    }
}
