//! The scenario's `allow_refusals`: a provider may turn a resource down, and the step goes on without it.

use std::collections::HashSet;

use model::{
    Method,
    text::clipped,
    timeline::{EventKind, WorkloadEvent},
    urn,
};
use parking_lot::Mutex;
use recorder::Recorder;

use crate::engine::Observer;

/// The calls in which a provider may turn inputs down.
pub const REFUSABLE: [Method; 7] =
    [Method::Configure, Method::Check, Method::Diff, Method::Create, Method::Read, Method::Update, Method::Construct];

/// Lasts for a run.
pub struct Refusals {
    recorder: Recorder,
    are_allowed: bool,
    /// Each method with the types that it has refused, and with its reasons.
    recorded: Mutex<HashSet<(Method, String)>>,
}

impl Refusals {
    pub fn new(recorder: &Recorder, are_allowed: bool) -> Self {
        Self { recorder: recorder.clone(), are_allowed, recorded: Mutex::default() }
    }
}

impl Observer for Refusals {
    fn tolerates(&self, method: Method) -> bool {
        self.are_allowed && (REFUSABLE.contains(&method) || method == Method::Delete)
    }

    /// Records it, unless that method has refused that type, or said the same, before.
    fn refused(&self, method: Method, urn: &str, reason: &str) {
        let mut recorded = self.recorded.lock();
        if recorded.insert((method, urn::type_of(urn).into())) && recorded.insert((method, clipped(reason, 300))) {
            let refused = WorkloadEvent::Refused { method, urn: urn.into(), reason: reason.into() };
            self.recorder.record(EventKind::Workload(refused));
        }
    }
}
