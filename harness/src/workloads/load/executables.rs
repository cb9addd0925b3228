//! What each executable of a provider holds before and after a stage, so that growth can be laid to one of them.

use std::sync::Arc;

use host::process::Tree;
use indexmap::IndexMap;
use model::timeline::{EventKind, ProcessUsage, WorkloadEvent};

use crate::engine::plugin::Plugin;

/// For each provider that has several.
pub struct Executables(Vec<(Arc<Plugin>, IndexMap<String, ProcessUsage>)>);

fn holdings(plugin: &Plugin) -> IndexMap<String, ProcessUsage> {
    let mut all: IndexMap<String, ProcessUsage> = IndexMap::new();
    for member in plugin.process.iter().flat_map(|process| process.members()) {
        let Some(sample) = Tree::single(member.pid).and_then(|mut alone| alone.sample(plugin.id())) else { continue };
        let sum = all.entry(member.command_name()).or_default();
        sum.rss_bytes += sample.rss_bytes;
        sum.threads += sample.threads;
        sum.descriptors += sample.descriptors.unwrap_or(0);
    }
    all
}

impl Executables {
    pub fn measure(plugins: &[Arc<Plugin>]) -> Self {
        Self(plugins.iter().map(|plugin| (plugin.clone(), holdings(plugin))).filter(|(_, all)| all.len() > 1).collect())
    }

    /// Measures them again.
    pub fn record(&mut self) {
        for (plugin, before) in self.0.drain(..) {
            let (recorder, process) = (&plugin.peer.traffic.recorder, plugin.id());
            let load = recorder.with_history(|history| history.loads.len().saturating_sub(1));
            for (executable, to) in holdings(&plugin) {
                let from = before.get(&executable).copied().unwrap_or_default();
                recorder.record(EventKind::Workload(WorkloadEvent::ExecutableHeld {
                    load,
                    process,
                    executable,
                    from,
                    to,
                }));
            }
        }
    }
}
