//! Samples the processes while work goes on, and ends the one that is stuck.

use std::time::Duration;

use checks::stuck;
use host::process::Measured;
use model::{
    Kind, Micros, micros,
    timeline::{EventKind, ProcessId, Stuck},
};

use super::ProgressListener;
use crate::engine::{Deployment, Engine};

/// How often processes are sampled and limits are checked.
pub const TICK: Duration = Duration::from_millis(250);

/// Near a limit on memory they are sampled more often, so that one which takes this much cannot get far past it.
const FASTEST_BYTES_PER_SECOND: f64 = (2u64 << 30) as f64;
const SHORTEST_TICK: Duration = Duration::from_millis(20);
/// A process past its limit on memory may grow by this factor while its stacks are read.
const GROWTH_FOR_EVIDENCE: f64 = 1.15;

/// A process must seem stuck for a whole tick, since a response may be waiting to be read.
#[derive(Default)]
pub struct Suspicion(Option<((Kind, Option<ProcessId>), Micros)>);

impl Suspicion {
    /// Takes what each look at the history finds, and gives it back once it has held. Memory cannot wait for that.
    pub fn confirm(&mut self, found: Option<Stuck>, now: Micros) -> Option<Stuck> {
        let suspect = found.as_ref().map(|stuck| (stuck.kind, stuck.process.filter(|_| stuck.kind != Kind::Deadline)));
        self.0 = suspect.map(|suspect| self.0.filter(|(known, _)| *known == suspect).unwrap_or((suspect, now)));
        let (_, since) = self.0?;
        found.filter(|stuck| stuck.kind == Kind::Memory || now - since >= micros(TICK))
    }
}

fn until_next_sample(headroom: Option<u64>) -> Duration {
    let to_fill = |bytes| Duration::from_secs_f64(bytes as f64 / FASTEST_BYTES_PER_SECOND).clamp(SHORTEST_TICK, TICK);
    headroom.map_or(TICK, to_fill)
}

pub struct Watchdog<'a> {
    pub engine: &'a Engine,
    pub listener: &'a dyn ProgressListener,
    pub expected: Option<u64>,
}

impl Watchdog<'_> {
    /// None if the run got stuck, or can no longer be recorded. `work` is then dropped.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let stuck = tokio::select! {
            biased;
            done = &mut work => return Some(done),
            stuck = self.watch() => stuck,
        };
        // The calls stay open meanwhile: were they dropped, their handlers might leave the very frames that we want.
        self.end(stuck?).await;
        None
    }

    /// Shuts the step's processes down. False if they had to be killed.
    pub async fn close(&self, deployment: &Deployment) -> bool {
        self.engine.supervisor.sample();
        let closed = self.guard(deployment.close()).await.is_some();
        if !closed {
            self.engine.supervisor.kill_all();
            self.engine.supervisor.all_gone().await;
        }
        closed
    }

    pub fn report(&self) {
        self.engine.recorder.with_history(|history| self.listener.progress(history, self.expected));
    }

    async fn watch(&self) -> Option<Stuck> {
        let Engine { recorder, supervisor, .. } = self.engine;
        let (mut suspicion, mut pause) = (Suspicion::default(), TICK / 5);
        let mut ticks = 1..;
        loop {
            tokio::time::sleep(pause).await;
            supervisor.sample_on_tick(ticks.next().unwrap_or_default());
            self.report();
            if let Err(error) = recorder.flush_in_background()
                && recorder.with_history(|history| history.inconclusive.is_none())
            {
                recorder.record(EventKind::Inconclusive { reason: error.to_string() });
                return None;
            }
            let now = recorder.now();
            let (waits, memory) = recorder.with_history(|history| {
                (stuck::busy_waits(history, now), checks::memory_change(history, host::memory::available))
            });
            waits.into_iter().chain(memory).for_each(|event| recorder.record(event));
            if let Some(stuck) = suspicion.confirm(recorder.with_history(|history| stuck::find(history, now)), now) {
                return Some(stuck);
            }
            pause = until_next_sample(recorder.with_history(checks::headroom));
        }
    }

    async fn end(&self, stuck: Stuck) {
        let Engine { recorder, supervisor, .. } = self.engine;
        let Stuck { kind, process, .. } = stuck;
        recorder.record(EventKind::Stuck(stuck));
        if let Some(process) = process.filter(|_| kind != Kind::Deadline) {
            recorder.record(EventKind::ProcessKilled { process });
            tokio::select! {
                () = supervisor.inspect(process, kind) => {}
                () = self.outgrown(process), if kind == Kind::Memory => {}
            }
            supervisor.get(process).inspect(|process| process.kill());
        }
    }

    /// Returns if a process that holds too much memory already takes much more, so that its evidence cannot be waited for.
    async fn outgrown(&self, process: ProcessId) {
        let held = || Some(self.engine.supervisor.get(process)?.holdings()?.rss_bytes as f64);
        let most = held().map(|bytes| bytes * GROWTH_FOR_EVIDENCE);
        while held().zip(most).is_none_or(|(bytes, most)| bytes < most) {
            tokio::time::sleep(SHORTEST_TICK).await;
        }
    }
}
