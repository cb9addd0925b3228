//! What a provider still does and holds once nothing is asked of it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use host::process::{Measured, goroutines};
use model::{
    micros,
    timeline::{EventKind, GoroutineGroup, Goroutines, LoadEvent, Sample, WorkloadEvent},
};
use recorder::Recorder;
use tokio::time::{Instant, sleep};

use crate::engine::{Deployment, plugin::Plugin};

/// Long enough to hold twenty of the kernel's ticks.
const INTERVAL: Duration = Duration::from_millis(200);
/// A process that uses or waits for less of a core than this is idle.
const IDLE_CORES: f64 = 0.2;
const GROUPS_KEPT: usize = 8;

/// Waits until the providers stop using the CPU. The watchdog ends one that spins meanwhile.
pub async fn wait(deployment: &Deployment, plugins: &[Arc<Plugin>]) {
    let watching = plugins.iter().filter_map(|plugin| Some(wait_for(deployment, plugin, plugin.measured.as_deref()?)));
    deployment.control.stopped.run_until_cancelled(join_all(watching)).await;
}

async fn wait_for(deployment: &Deployment, plugin: &Plugin, process: &dyn Measured) -> Option<()> {
    let wanted = |sample: &Sample| sample.cpu_us + sample.queued_us.unwrap_or(0);
    let (began, first) = (Instant::now(), process.sample()?);
    let (mut then, mut before) = (began, first);
    while began.elapsed() < deployment.engine.limits.spin * 2 + Duration::from_secs(1) {
        sleep(INTERVAL).await;
        let now = process.sample()?;
        let cores = wanted(&now).saturating_sub(wanted(&before)) as f64 / micros(then.elapsed()) as f64;
        if cores < IDLE_CORES && !now.runnable {
            return None;
        }
        (then, before) = (Instant::now(), now);
    }
    let (span_us, cpu_us) = (micros(began.elapsed()), before.cpu_us.saturating_sub(first.cpu_us));
    let busy = WorkloadEvent::StillBusy { process: plugin.id(), span_us, cpu_us };
    deployment.engine.recorder.record(EventKind::Workload(busy));
    None
}

/// It ends a Go provider whose memory cannot be read, so nothing more may be asked of them.
pub async fn dump_goroutines(recorder: &Recorder, plugins: &[Arc<Plugin>]) {
    for process in plugins.iter().filter(|plugin| plugin.is_serving()).filter_map(|plugin| plugin.process.as_ref()) {
        let Some((dump, file)) = goroutines(process).await else { continue };
        let group = |group: &stacks::Group| GoroutineGroup {
            count: group.count as u64,
            state: group.state.clone(),
            frames: group.telling_frames(),
            site: group.place(),
        };
        let mut largest: Vec<_> = dump.groups.iter().take(GROUPS_KEPT).collect();
        largest.sort_by_key(|group| !dump.is_at_home(group));
        let groups = largest.into_iter().map(group).collect();
        let goroutines = Goroutines { process: process.id(), groups, file };
        recorder.record(EventKind::Load(LoadEvent::Goroutines(goroutines)));
    }
}
