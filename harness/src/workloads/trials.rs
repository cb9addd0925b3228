//! Registers the resources that a search for accepted inputs proposes, and tells it what the provider said.

use std::sync::Arc;

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use model::urn;
use scenario::Trials;

use super::{Workload, Workloads};
use crate::engine::{Deployment, Failed, Observers, delete::DeleteScope};

pub struct TryInputs<'a>(pub &'a dyn Trials);

impl Workload for TryInputs<'_> {
    /// The rules are left to the run that uses the inputs.
    fn observers(&self, run: &Workloads) -> Observers {
        Observers::default().with(run.refusals.clone()).with(run.timeouts.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(self.try_all(deployment))
    }
}

impl TryInputs<'_> {
    async fn try_all(&self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let (engine, control) = (&deployment.engine, &deployment.control);
        let (root, mut in_flight) = (&deployment.register_root().await?, FuturesUnordered::new());
        loop {
            while in_flight.len() < engine.parallel
                && control.proceed().is_ok()
                && let Some(resource) = self.0.next(engine.sandbox.tmp())
            {
                in_flight.push(async move {
                    (
                        resource.name.clone(),
                        control.settle(None, deployment.register_unless_refused(resource, root).await),
                    )
                });
            }
            let Some((name, outcome)) = in_flight.next().await else { break };
            // Inputs that show a fault are worth keeping as they are.
            let broke_a_rule = engine
                .recorder
                .with_history(|history| history.rule_breaks.iter().any(|broken| urn::name_of(&broken.urn) == name));
            match outcome {
                Ok(outcome) => self.0.hear(&name, Ok(outcome)),
                Err(Failed::Tolerated(refusal)) if !broke_a_rule => self.0.hear(&name, Err(refusal)),
                Err(_) => {}
            }
        }
        control.proceed()?;
        if deployment.preview { Ok(()) } else { deployment.delete(DeleteScope::Created).await }
    }
}
