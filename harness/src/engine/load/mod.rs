//! The `load` and `fault` steps, which send a provider what a deployment would, but out of a deployment's order.
//!
//! A [`survey`] runs the scenario's program to learn its resources. A [`workload`] makes possible calls about them, on
//! [`objects`] of its own where they change anything. [`drive`] paces those calls, and [`disturb`] upsets them.

mod aftermath;
mod disturb;
mod drive;
mod gauge;
mod objects;
mod repeated;
mod survey;
mod workload;

use std::{collections::HashSet, sync::Arc};

pub(super) use survey::Survey;

use model::{
    timeline::{EventKind, LoadEvent},
    urn::Urn,
};
use recorder::Recorder;
use scenario::Load;

use self::workload::Workload;
use super::{Deployment, Failed, delete::Doomed, plugin::Plugin, state::Origin};

/// Marks the calls that the step accounts for itself, until it is dropped.
struct Span<'a>(&'a Recorder);

impl<'a> Span<'a> {
    fn start(recorder: &'a Recorder, on_the_clock: bool) -> Self {
        recorder.record(EventKind::Load(LoadEvent::Started { on_the_clock }));
        Self(recorder)
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        self.0.record(EventKind::Load(LoadEvent::Ended));
        self.0.fold_calls(false);
    }
}

impl Deployment {
    pub(super) async fn run_load(self: &Arc<Self>, load: &Load) -> Result<(), Failed> {
        let (recorder, before) = (&self.engine.recorder, self.held());
        let operations: Vec<_> = load.mix.iter().map(|(operation, _)| *operation).collect();
        let found = self.survey_for(&operations, &load.selection, load.updated.as_deref()).await?;
        let workload = Workload::new(self, &found, &load.mix).await?;

        let span = Span::start(recorder, load.on_the_clock);
        recorder.fold_calls(true);
        let stages =
            load.warmup.iter().map(|stage| (stage, true)).chain(load.stages.iter().map(|stage| (stage, false)));
        for (stage, is_warmup) in stages {
            drive::drive(self, &workload, stage, is_warmup).await?;
        }
        drop(span);

        let plugins = workload.plugins();
        self.await_rest(&plugins).await;
        self.delete_all_but(&before).await?;
        self.dump_goroutines(&plugins).await;
        Ok(())
    }

    /// All that the stack holds now.
    fn held(&self) -> HashSet<Urn> {
        self.engine.snapshot.lock().current.keys().cloned().collect()
    }

    /// Leaves the stack as the step found it. What the step has imported is only forgotten.
    async fn delete_all_but(self: &Arc<Self>, before: &HashSet<Urn>) -> Result<(), Failed> {
        let added = {
            let current = &mut self.engine.snapshot.lock().current;
            current.retain(|urn, state| before.contains(urn) || state.origin != Origin::Imported);
            let added = current.values().filter(|state| !before.contains(&state.urn));
            added.filter(|state| !state.options.protect).cloned().collect::<Vec<_>>()
        };
        self.delete_these(&added, Doomed::All).await
    }
}

/// Each of `plugins` once.
fn distinct<'a>(plugins: impl Iterator<Item = &'a Arc<Plugin>>) -> Vec<Arc<Plugin>> {
    let mut seen = HashSet::new();
    plugins.filter(|plugin| seen.insert(plugin.peer.line.process)).cloned().collect()
}
