//! Registers the resources that a search for accepted inputs proposes, and tells it what the provider said.

use std::{cell::RefCell, collections::HashSet, sync::Arc};

use checks::culprit::Fault;
use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use model::urn::{self, Urn};
use scenario::{TrialResult, Trials};

use super::{Workload, Workloads};
use crate::engine::{Deployment, Failed, Observers, delete::DeleteScope};

pub struct TryInputs<'a> {
    trials: &'a dyn Trials,
    /// The resources that may have caused a crash or a hang. Their Delete would cause another.
    suspects: RefCell<HashSet<Urn>>,
}

impl Workload for TryInputs<'_> {
    /// The rules are left to the run that uses the inputs.
    fn observers(&self, run: &Workloads) -> Observers {
        Observers::default().with(run.refusals.clone()).with(run.timeouts.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(self.try_all(deployment))
    }

    fn goes_on_after(&self, Fault { kind, suspects }: &Fault) -> bool {
        self.suspects.borrow_mut().extend(suspects.iter().map(|urn| Urn::from(urn.as_str())));
        self.trials.resume_after(*kind, &Vec::from_iter(suspects.iter().map(|urn| urn::name_of(urn))))
    }
}

impl<'a> TryInputs<'a> {
    pub fn new(trials: &'a dyn Trials) -> Self {
        Self { trials, suspects: RefCell::default() }
    }

    async fn try_all(&self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let (engine, control) = (&deployment.engine, &deployment.control);
        let (root, mut in_flight) = (&deployment.register_root().await?, FuturesUnordered::new());
        loop {
            while in_flight.len() < engine.parallel
                && control.proceed().is_ok()
                && let Some(resource) = self.trials.next(engine.sandbox.tmp())
            {
                in_flight.push(async move {
                    (
                        resource.name.clone(),
                        control.settle(None, deployment.register_unless_refused(resource, root).await),
                    )
                });
            }
            let Some((name, outcome)) = in_flight.next().await else { break };
            let broke_a_rule = engine
                .recorder
                .with_history(|history| history.rule_breaks.iter().any(|broken| urn::name_of(&broken.urn) == name));
            match outcome {
                Ok(outcome) => self.trials.hear(&name, TrialResult::Accepted(outcome)),
                Err(_) if broke_a_rule => self.trials.hear(&name, TrialResult::BrokeRule),
                Err(Failed::Tolerated(refusal)) => self.trials.hear(&name, TrialResult::Refused(refusal)),
                Err(_) => {}
            }
        }
        control.proceed()?;
        let suspects = self.suspects.borrow().clone();
        if deployment.preview { Ok(()) } else { deployment.delete(DeleteScope::CreatedExcept(&suspects)).await }
    }
}
