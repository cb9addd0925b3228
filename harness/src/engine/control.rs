//! What may run in a step at once, and how the step fails and stops.

use model::timeline::{EngineEvent, EventKind};
use recorder::Recorder;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Failed;

pub struct Control {
    recorder: Recorder,
    /// A [`Failed::Tolerated`] takes only its resource out of the step.
    pub(super) skips_refused: bool,
    /// Pulumi plans one resource at a time, so Check and Diff never overlap.
    planner: Semaphore,
    /// `parallel` workers for Create, Read, Update and Delete.
    workers: Semaphore,
    worker_count: u32,
    /// After a failure or an interrupt nothing new starts, but what is in flight may finish.
    pub stopped: CancellationToken,
    /// Ends what is in flight.
    abandoned: CancellationToken,
    /// Work for monitor calls, which must go on even if their caller disconnects.
    tasks: TaskTracker,
}

impl Control {
    pub(super) fn new(recorder: &Recorder, parallel: usize, skips_refused: bool) -> Self {
        let worker_count = parallel.min(Semaphore::MAX_PERMITS).try_into().unwrap_or(u32::MAX);
        Self {
            recorder: recorder.clone(),
            skips_refused,
            planner: Semaphore::new(1),
            workers: Semaphore::new(worker_count as usize),
            worker_count,
            stopped: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Does `work` even if nobody waits for it any more, until it is abandoned.
    pub(super) async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failed>> + Send + 'static,
    ) -> Result<T, Failed> {
        let done = self.tasks.spawn(self.abandoned.clone().run_until_cancelled_owned(work)).await;
        let done = done.map_err(|panic| self.inconclusive(anyhow::anyhow!("the harness failed: {panic}")))?;
        done.unwrap_or_else(|| Err(Self::halted()))
    }

    /// Waits for all that is [`Self::detached`].
    pub(super) async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Starts nothing new, and drops what is in flight.
    pub(super) fn abandon(&self) {
        self.stopped.cancel();
        self.abandoned.cancel();
    }

    pub(super) async fn planning_turn(&self) -> Result<SemaphorePermit<'_>, Failed> {
        self.turn(&self.planner, 1).await
    }

    pub(super) async fn worker(&self) -> Result<SemaphorePermit<'_>, Failed> {
        self.turn(&self.workers, 1).await
    }

    /// Waits until no resource is being changed, and keeps it so.
    pub(super) async fn all_workers(&self) -> Result<SemaphorePermit<'_>, Failed> {
        self.turn(&self.workers, self.worker_count).await
    }

    async fn turn<'a>(&self, queue: &'a Semaphore, permits: u32) -> Result<SemaphorePermit<'a>, Failed> {
        let permit = queue.acquire_many(permits).await.expect("the queue is never closed");
        self.proceed().map(|()| permit)
    }

    /// Fails once the step is stopping.
    pub fn proceed(&self) -> Result<(), Failed> {
        if self.stopped.is_cancelled() { Err(Self::halted()) } else { Ok(()) }
    }

    fn halted() -> Failed {
        Failed::Recorded("the deployment is stopping".into())
    }

    /// Makes a failure the step's, and sees that its cause is on the timeline.
    pub fn settle<T>(&self, urn: Option<&str>, done: Result<T, Failed>) -> Result<T, Failed> {
        done.map_err(|failed| match failed {
            Failed::Invalid(error) if !self.stopped.is_cancelled() => {
                self.record(EngineEvent::Rejected { urn: urn.map(Into::into), error: error.clone() });
                self.fail(error)
            }
            Failed::Tolerated(_) if self.skips_refused => failed,
            failed => self.fail(failed.to_string()),
        })
    }

    /// Fails the step for a cause that is on the timeline. Whoever waits for the work gets `error`.
    pub fn fail(&self, error: String) -> Failed {
        self.stopped.cancel();
        Failed::Recorded(error)
    }

    pub fn inconclusive(&self, error: anyhow::Error) -> Failed {
        let reason = format!("{error:#}");
        self.recorder.record(EventKind::Inconclusive { reason: reason.clone() });
        self.fail(reason)
    }

    pub(super) fn record(&self, fact: EngineEvent) {
        self.recorder.record(EventKind::Engine(fact));
    }
}
