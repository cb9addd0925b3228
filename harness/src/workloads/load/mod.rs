//! The `load` step, which sends a provider what a deployment would, but out of a deployment's order.
//!
//! [`discovery`] runs the scenario's program to learn its resources. A [`mix`] makes possible calls about them, on
//! [`objects`] of its own where they change anything. [`drive`] paces those calls.

pub mod discovery;
mod drive;
mod executables;
mod gauge;
pub mod idle;
pub mod mix;
pub mod objects;
pub mod repeated;

use std::{collections::HashSet, sync::Arc};

use discovery::Discovery;
use futures_util::future::LocalBoxFuture;
use mix::CallMix;
use model::{
    timeline::{EventKind, LoadEvent},
    urn::Urn,
};
use recorder::Recorder;
use scenario::Load;

use super::{Workload, Workloads};
use crate::engine::{
    Deployment, Failed, Observers,
    delete::DeleteScope,
    plugin::Plugin,
    state::{Origin, State},
};

pub struct LoadTest<'a> {
    step: &'a Load,
    discovery: Arc<Discovery>,
}

impl<'a> LoadTest<'a> {
    pub fn new(step: &'a Load) -> Self {
        Self { step, discovery: Arc::default() }
    }

    async fn send(&self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let (load, recorder, before) = (self.step, &deployment.engine.recorder, StackBefore::of(deployment));
        let operations: Vec<_> = load.mix.iter().map(|(operation, _)| *operation).collect();
        let inventory = self.discovery.run(deployment, &operations, &load.selection, load.updated.as_deref()).await?;
        let mix = CallMix::new(deployment, &inventory, &load.mix).await?;

        let span = LoadSpan::start(recorder, load.on_the_clock);
        recorder.fold_calls(true);
        let stages =
            load.warmup.iter().map(|stage| (stage, true)).chain(load.stages.iter().map(|stage| (stage, false)));
        for (stage, is_warmup) in stages {
            drive::drive(deployment, &mix, stage, is_warmup).await?;
        }
        drop(span);

        let plugins = mix.plugins();
        idle::wait(deployment, &plugins).await;
        before.restore(deployment).await?;
        idle::dump_goroutines(recorder, &plugins).await;
        Ok(())
    }
}

impl Workload for LoadTest<'_> {
    fn observers(&self, run: &Workloads) -> Observers {
        run.observers().with(self.discovery.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(self.send(deployment))
    }
}

/// Marks the calls that the step accounts for itself, until it is dropped.
pub struct LoadSpan<'a>(&'a Recorder);

impl<'a> LoadSpan<'a> {
    pub fn start(recorder: &'a Recorder, on_the_clock: bool) -> Self {
        recorder.record(EventKind::Load(LoadEvent::Started { on_the_clock }));
        Self(recorder)
    }
}

impl Drop for LoadSpan<'_> {
    fn drop(&mut self) {
        self.0.record(EventKind::Load(LoadEvent::Ended));
        self.0.fold_calls(false);
    }
}

/// All that the stack held when a step began.
pub struct StackBefore(HashSet<Urn>);

impl StackBefore {
    pub fn of(deployment: &Deployment) -> Self {
        Self(deployment.engine.snapshot.lock().current.keys().cloned().collect())
    }

    /// Leaves the stack as the step found it. What the step has imported is only forgotten.
    pub async fn restore(self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let deleted = deployment.delete(DeleteScope::CreatedExcept(&self.0)).await;
        let mut snapshot = deployment.engine.snapshot.lock();
        // A protected import stays on the stack, so that later steps keep what it needs.
        let is_forgotten = |state: &State| state.origin == Origin::Imported && !state.options.protect;
        snapshot.current.retain(|urn, state| self.0.contains(urn) || !is_forgotten(state));
        deleted
    }
}

/// Each of `plugins` once.
pub fn distinct<'a>(plugins: impl Iterator<Item = &'a Arc<Plugin>>) -> Vec<Arc<Plugin>> {
    let mut seen = HashSet::new();
    plugins.filter(|plugin| seen.insert(plugin.id())).cloned().collect()
}
