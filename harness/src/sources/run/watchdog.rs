//! Samples the processes while work goes on, and ends the one that is stuck.

use std::time::Duration;

use checks::stuck;
use model::{
    Kind,
    timeline::{EventKind, Stuck},
};
use tokio::time::MissedTickBehavior;

use super::Observer;
use crate::engine::{Deployment, Engine};

/// How often processes are sampled and limits are checked.
pub const TICK: Duration = Duration::from_millis(250);

pub struct Watchdog<'a> {
    pub engine: &'a Engine,
    pub observer: &'a dyn Observer,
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
        self.engine.recorder.with_history(|history| self.observer.progress(history, self.expected));
    }

    async fn watch(&self) -> Option<Stuck> {
        let Engine { recorder, supervisor, .. } = self.engine;
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK / 5, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // A verdict must hold for two ticks. If the harness itself was suspended, the answers are waiting in between.
        let mut suspected = None;
        loop {
            ticks.tick().await;
            supervisor.sample();
            self.report();
            if let Err(error) = recorder.flush_in_background()
                && recorder.with_history(|history| history.inconclusive.is_none())
            {
                recorder.record(EventKind::Inconclusive { reason: error.to_string() });
                return None;
            }
            let stuck = recorder.with_history(|history| stuck::find(history, recorder.now()));
            let suspect =
                stuck.as_ref().map(|stuck| (stuck.kind, stuck.process.filter(|_| stuck.kind != Kind::Deadline)));
            if suspect.is_some() && suspect == suspected {
                return stuck;
            }
            suspected = suspect;
        }
    }

    async fn end(&self, stuck: Stuck) {
        let Engine { recorder, supervisor, .. } = self.engine;
        let Stuck { kind, process, .. } = stuck;
        recorder.record(EventKind::Stuck(stuck));
        if let Some(process) = process.filter(|_| kind != Kind::Deadline) {
            recorder.record(EventKind::ProcessKilled { process });
            supervisor.inspect(process, kind).await;
            supervisor.get(process).inspect(|process| process.kill());
        }
    }
}
