//! Puts the resources' `customTimeouts` on the timeline, since a call that is within its timeout is not blocked.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use model::{
    Method, micros,
    timeline::{EventKind, WorkloadEvent},
    urn,
};
use parking_lot::Mutex;
use recorder::Recorder;

use crate::engine::{Change, Failed, Observer, provider::Provider, state::State};

/// Lasts for a run.
pub struct TimeoutObserver {
    recorder: Recorder,
    least: Duration,
    recorded: Mutex<HashSet<WorkloadEvent>>,
}

impl TimeoutObserver {
    pub fn new(recorder: &Recorder, least: Duration) -> Self {
        Self { recorder: recorder.clone(), least, recorded: Mutex::default() }
    }

    fn record(&self, state: &State) {
        let given = &state.options.timeouts;
        for (method, timeout) in [
            (Method::Create, given.create),
            (Method::Read, given.read),
            (Method::Update, given.update),
            (Method::Delete, given.delete),
        ] {
            let Some(timeout) = timeout else { continue };
            let fact = WorkloadEvent::Timeout {
                type_token: urn::type_of(&state.urn).into(),
                method,
                timeout_us: micros(timeout.max(self.least)),
            };
            if self.recorded.lock().insert(fact.clone()) {
                self.recorder.record(EventKind::Workload(fact));
            }
        }
    }
}

impl Observer for TimeoutObserver {
    fn before_write<'a>(
        &'a self,
        _: &'a Arc<Provider>,
        _: Option<&'a State>,
        new: &'a State,
    ) -> Option<BoxFuture<'a, Result<(), Failed>>> {
        self.record(new);
        None
    }

    fn registered(&self, state: &State, _: Change) {
        self.record(state);
    }
}
