//! What the steps of a scenario do. Each kind of step is a [`Workload`]: a client of the engine, which drives a
//! [`Deployment`] and may observe it.

mod commands;
mod conform;
mod fault;
mod load;
mod refusals;
mod rules;
mod timeouts;
mod trials;

use std::sync::Arc;

use checks::culprit::Fault;
use futures_util::future::LocalBoxFuture;
use recorder::Recorder;
use refusals::Refusals;
use rules::{Rules, UnaskedChanges};
use scenario::{Action, Plan};

use crate::engine::{Deployment, Failed, Observers};

pub trait Workload {
    /// Those that its deployment must be made with.
    fn observers(&self, run: &Workloads) -> Observers {
        run.observers()
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>>;

    /// Whether it is to run again after this fault, with new launches of its providers and the state that it has left.
    fn goes_on_after(&self, _: &Fault) -> bool {
        false
    }

    /// Records how far it got. It is called after the step, even one that got stuck.
    fn conclude<'a>(&'a self, _: &'a Arc<Deployment>) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

/// Makes the workloads of one run, and holds what they share.
pub struct Workloads {
    rules: Rules,
    refusals: Arc<Refusals>,
    timeouts: Arc<timeouts::TimeoutObserver>,
}

impl Workloads {
    pub fn new(plan: &Plan, recorder: &Recorder) -> Self {
        let refusals = Arc::new(Refusals::new(recorder, plan.allows_refusals));
        Self {
            rules: Rules::new(recorder),
            refusals,
            timeouts: Arc::new(timeouts::TimeoutObserver::new(recorder, plan.least_timeout)),
        }
    }

    pub fn for_action<'a>(&self, action: &'a Action) -> Box<dyn Workload + 'a> {
        match action {
            Action::Preview | Action::Up => Box::new(commands::Up),
            Action::Upgrade => Box::new(commands::Upgrade),
            Action::Refresh => Box::new(commands::Refresh),
            Action::Destroy => Box::new(commands::Destroy),
            Action::Schema(text) => Box::new(commands::ReadSchema(text)),
            Action::Trials { trials, .. } => Box::new(trials::TryInputs::new(&**trials)),
            Action::Resume(journal) => Box::new(commands::Resume(journal)),
            Action::Conform(step) => Box::new(conform::Conformance::new(step, &self.refusals, self.rules.leaks())),
            Action::Load(step) => Box::new(load::LoadTest::new(step)),
            Action::Fault(step) => Box::new(fault::FaultInjection::new(step)),
        }
    }

    /// The observers of an ordinary step.
    pub fn observers(&self) -> Observers {
        self.rules.observers(UnaskedChanges::default()).with(self.refusals.clone()).with(self.timeouts.clone())
    }
}
