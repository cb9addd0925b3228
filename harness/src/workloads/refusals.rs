//! The scenario's `allow_refusals`: a provider may turn a resource down, and the step goes on without it.

use std::{collections::HashSet, sync::Arc};

use model::{
    Method,
    timeline::{EventKind, WorkloadEvent},
    urn,
};
use parking_lot::Mutex;
use recorder::Recorder;

use crate::engine::{
    Change, Observer,
    provider::Provider,
    state::{Goal, State},
};

/// The calls in which a provider may turn inputs down.
pub const REFUSABLE: [Method; 7] =
    [Method::Configure, Method::Check, Method::Diff, Method::Create, Method::Read, Method::Update, Method::Construct];

/// Lasts for a run.
pub struct Refusals {
    recorder: Recorder,
    are_allowed: bool,
    /// Each method with the types that it has refused.
    recorded: Mutex<HashSet<(Method, String)>>,
}

impl Refusals {
    pub fn new(recorder: &Recorder, are_allowed: bool) -> Self {
        Self { recorder: recorder.clone(), are_allowed, recorded: Mutex::default() }
    }

    fn record_try(&self, urn: &str, accepted: bool) {
        if self.are_allowed
            && self.recorder.with_history(|history| history.steps.len() == 1 && !history.is_under_load())
        {
            self.recorder.record(EventKind::Workload(WorkloadEvent::Tried { urn: urn.into(), accepted }));
        }
    }
}

impl Observer for Refusals {
    fn tolerates(&self, method: Method) -> bool {
        self.are_allowed && (REFUSABLE.contains(&method) || method == Method::Delete)
    }

    fn registered(&self, state: &State, _: Change) {
        self.record_try(&state.urn, true);
    }

    /// It counts as accepted unless a refusal follows.
    fn constructing(&self, _: &Arc<Provider>, goal: &Goal) {
        self.record_try(&urn::new("stack", "project", None, &goal.type_token, &goal.name), true);
    }

    /// Records its reason, unless that method has refused that type before.
    fn refused(&self, method: Method, urn: &str, reason: &str) {
        self.record_try(urn, false);
        if self.recorded.lock().insert((method, urn::type_of(urn).into())) {
            let refused = WorkloadEvent::Refused { method, urn: urn.into(), reason: reason.into() };
            self.recorder.record(EventKind::Workload(refused));
        }
    }
}
