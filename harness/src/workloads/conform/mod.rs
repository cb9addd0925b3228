//! The `conform` step: takes the declared resources through their whole life with one launch of each provider, and
//! makes the extra calls that some rules need.

mod coverage;
mod previews;
mod probes;
mod progress;

use std::{collections::HashSet, sync::Arc};

use checks::culprit;
use futures_util::future::LocalBoxFuture;
use model::{timeline::LifeStage, urn::Urn};
use previews::{Previewed, Probe};
use progress::Progress;
use scenario::{Conform, Stack};

use super::{Workload, Workloads, refusals::Refusals, rules::UnaskedChanges};
use crate::engine::{
    Deployment, Failed, Observer, Observers,
    delete::DeleteScope,
    state::{Origin, State},
};

pub struct Conformance<'a> {
    step: &'a Conform,
    progress: Arc<Progress>,
    leaks: Arc<dyn Observer>,
}

/// The step while it runs.
struct Tester<'a> {
    deployment: &'a Arc<Deployment>,
    progress: &'a Progress,
    leaks: &'a dyn Observer,
    /// With the type and the path.
    probed: std::cell::RefCell<HashSet<(Probe, String, String)>>,
}

impl<'a> Conformance<'a> {
    pub fn new(step: &'a Conform, refusals: &Arc<Refusals>, leaks: Arc<dyn Observer>) -> Self {
        Self { step, leaks, progress: Arc::new(Progress::new(step.preview_only, refusals)) }
    }
}

impl Workload for Conformance<'_> {
    fn observers(&self, run: &Workloads) -> Observers {
        run.rules.observers(UnaskedChanges::NothingDrifts).with(self.progress.clone()).with(run.timeouts.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        let tester = Tester { deployment, progress: &self.progress, leaks: &*self.leaks, probed: Default::default() };
        Box::pin(tester.run(self.step.update.as_deref()))
    }

    fn conclude<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, ()> {
        Box::pin(coverage::record(deployment, &self.progress))
    }
}

/// A refusal means only that there is nothing to judge.
fn unless_refused<T>(done: Result<T, Failed>) -> Result<Option<T>, Failed> {
    match done {
        Err(Failed::Tolerated(_)) => Ok(None),
        done => done.map(Some),
    }
}

impl Tester<'_> {
    async fn run(self, update: Option<&Stack>) -> Result<(), Failed> {
        self.run_lifecycle(update).await?;
        let refused = self.deployment.registrations.lock().refused.clone();
        for component in self
            .progress
            .components(self.deployment)
            .iter()
            .filter(|one| !refused.iter().any(|(_, name)| *name == one.goal.name))
        {
            self.probe_unknowns_and_secrets(Previewed::Component(component)).await?;
        }
        // These come last, since a crash ends the step.
        for resource in self.progress.resources() {
            self.probe_bad_inputs(&resource).await?;
        }
        self.check_deleted()
    }

    fn check_deleted(&self) -> Result<(), Failed> {
        match self.deployment.engine.needs_clean_up() {
            true => Err(self.deployment.control.fail("a resource could not be deleted".into())),
            false => Ok(()),
        }
    }

    async fn run_lifecycle(&self, update: Option<&Stack>) -> Result<(), Failed> {
        let Deployment { stack, preview, .. } = &**self.deployment;
        self.up(stack).await?;
        if !preview {
            self.up(stack).await?;
            self.refresh().await?;
            self.up(stack).await?;
        }
        for resource in self.progress.resources() {
            self.probe_stability(&resource).await?;
            let created = self.created(&resource.urn);
            for old in [None].into_iter().chain(created.as_deref().map(Some)) {
                self.probe_unknowns_and_secrets(Previewed::Resource(&resource, old)).await?;
            }
            self.probe_import(&resource).await?;
        }
        if let Some(update) = update {
            self.up(update).await?;
            self.up(update).await?;
        }
        if !preview {
            self.destroy_and_read().await?;
        }
        Ok(())
    }

    /// Registers the stack as another `up` would.
    async fn up(&self, stack: &Stack) -> Result<(), Failed> {
        self.deployment.restart();
        self.deployment.register_declared(stack).await
    }

    /// The resource, if this run has made it and all went well.
    fn created(&self, urn: &Urn) -> Option<Arc<State>> {
        let state = self.deployment.engine.snapshot.lock().current.get(urn).cloned();
        state.filter(|state| !state.unfinished && state.origin == Origin::Created)
    }

    async fn refresh(&self) -> Result<(), Failed> {
        for resource in self.progress.resources() {
            let Some(state) = self.created(&resource.urn) else { continue };
            if unless_refused(self.deployment.refresh_one(&state).await)?.is_some() {
                self.check_refreshed(&resource, &state);
            }
        }
        Ok(())
    }

    async fn destroy_and_read(&self) -> Result<(), Failed> {
        let readable = self.progress.resources().into_iter().filter(|one| one.reached.contains(&LifeStage::Refresh));
        let deleted: Vec<_> = readable.filter_map(|resource| Some((self.created(&resource.urn)?, resource))).collect();
        self.deployment.delete(DeleteScope::Created).await?;
        let engine = &self.deployment.engine;
        if engine.recorder.with_history(culprit::of_last_step).is_some() {
            self.check_deleted()?;
        }
        let mut left: HashSet<_> = engine.snapshot.lock().spared().map(|one| one.urn.clone()).collect();
        left.extend(engine.snapshot.lock().all().map(|one| one.urn.clone()));
        for (state, resource) in deleted.into_iter().filter(|(state, _)| !left.contains(&state.urn)) {
            self.probe_gone(&resource, &state).await?;
        }
        Ok(())
    }
}
