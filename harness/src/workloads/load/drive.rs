//! The one loop that sends a stage's calls, however they are paced and bounded.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream::FuturesUnordered};
use host::process;
use model::{
    Method, Micros, micros,
    text::clipped,
    timeline::{EventKind, LoadEvent, ProcessId, Refusal, StageRecord, Tally},
};
use recorder::Recorder;
use scenario::{Level, Next, Operation, Stage};

use super::{
    gauge::Gauge,
    mix::{CallMix, FailedCall, MixPart},
};
use crate::engine::{Deployment, Failed};

const MESSAGE_CHARS: usize = 2_000;

/// A stage's figures so far. They are recorded when it is dropped, so also if the watchdog cuts the stage short.
struct StageFigures<'a> {
    recorder: &'a Recorder,
    record: StageRecord,
    refusals: Tally<(ProcessId, Method, Vec<bool>), Refusal>,
    gauge: Gauge,
    calls: u64,
    began: Instant,
    busy_before: Duration,
    cpu_before: Micros,
}

struct Done {
    operation: Operation,
    /// From when it was due until it was sent.
    waited: Duration,
    /// Whether it had to wait for the response to another.
    was_held_up: bool,
    service: Duration,
    failure: Option<FailedCall>,
}

/// Calls that the provider refuses are counted. Any other failure ends the stage, once those in flight have ended.
pub async fn drive(deployment: &Deployment, mix: &CallMix<'_>, stage: &Stage, warmup: bool) -> Result<(), Failed> {
    let mut figures = StageFigures::start(&deployment.engine.recorder, mix, stage, warmup);
    let (began, mut started, mut in_flight) = (figures.began, 0, FuturesUnordered::new());
    // Calls that were due before this had to wait for a response.
    let (mut full_until, mut was_full) = (Duration::ZERO, false);
    loop {
        let now = began.elapsed();
        if std::mem::take(&mut was_full) {
            full_until = now;
        }
        let next = if deployment.control.stopped.is_cancelled() {
            Next::Done
        } else {
            stage.next(started, in_flight.len(), now)
        };
        let wake = match next {
            Next::Start(due) => {
                let was_held_up = due.is_some_and(|due| due < full_until);
                in_flight.push(call(mix, mix.pick(), due.map(|due| began + due), was_held_up));
                started += 1;
                continue;
            }
            Next::Wait(time) => Some(time),
            Next::Full(time) => {
                was_full = true;
                time
            }
            Next::Done => break,
        };
        // A scenario's `answers` can fail calls without any wait, and the watchdog shares this thread.
        tokio::task::coop::consume_budget().await;
        let done = match wake {
            None => in_flight.next().await,
            Some(time) => tokio::select! {
                biased;
                Some(done) = in_flight.next() => Some(done),
                () = tokio::time::sleep_until((began + time).into()) => None,
                () = deployment.control.stopped.cancelled() => None,
            },
        };
        done.into_iter().for_each(|done| figures.add(deployment, done, in_flight.len()));
    }
    if deployment.control.proceed().is_ok() {
        figures.record.unsent = stage.scheduled().unwrap_or(0).saturating_sub(started);
    }
    while let Some(done) = in_flight.next().await {
        figures.add(deployment, done, in_flight.len());
    }
    deployment.control.proceed()
}

async fn call(mix: &CallMix<'_>, part: &MixPart, due: Option<Instant>, was_held_up: bool) -> Done {
    let sent = Instant::now();
    let (service, failure) = match mix.perform(part).await {
        Ok(service) => (service, None),
        Err(failure) => (None, Some(failure)),
    };
    let waited = due.map_or(Duration::ZERO, |due| sent.saturating_duration_since(due));
    Done { operation: part.operation, waited, was_held_up, service: service.unwrap_or_else(|| sent.elapsed()), failure }
}

/// For how long the runtime's only thread has had work to do.
fn busy_time() -> Duration {
    tokio::runtime::Handle::current().metrics().worker_total_busy_duration(0)
}

impl<'a> StageFigures<'a> {
    fn start(recorder: &'a Recorder, mix: &CallMix, stage: &Stage, warmup: bool) -> Self {
        let ends = |level: Level| [level.from, level.to];
        let (concurrency, rate) = (ends(stage.concurrency), stage.rate.map(ends));
        Self {
            recorder,
            record: StageRecord { warmup, concurrency, rate, ..StageRecord::default() },
            refusals: Tally::default(),
            gauge: Gauge::start(&mix.plugins(), stage.scheduled().or(stage.calls)),
            calls: 0,
            began: Instant::now(),
            busy_before: busy_time(),
            cpu_before: process::own_usage().0,
        }
    }

    fn add(&mut self, deployment: &Deployment, done: Done, in_flight: usize) {
        let is_refused = match done.failure {
            None => false,
            // After an interrupt, a refusal is what we asked for.
            Some(_) if deployment.control.stopped.is_cancelled() => return,
            Some(FailedCall { process, method, about, failed: Failed::Refused(message) }) => {
                self.gauge.note_refusal();
                let urn = about.as_deref();
                let group =
                    (process, method, self.recorder.with_history(|history| history.expected_texts(&message, urn)));
                self.refusals.add(group, &message, urn, || {
                    let message = clipped(&self.recorder.mask(&message), MESSAGE_CHARS);
                    Refusal { process, method, urn: urn.map(Into::into), message, count: 1 }
                });
                true
            }
            Some(FailedCall { about, failed, .. }) => {
                return drop(deployment.control.settle::<()>(about.as_deref(), Err(failed)));
            }
        };
        let timings = self.record.methods.entry(done.operation.method()).or_default();
        timings.calls += 1;
        timings.errors += u64::from(is_refused);
        timings.latency.record(micros(done.waited + done.service));
        timings.service.record(micros(done.service));
        if self.record.rate.is_some() && !done.was_held_up {
            self.record.lag.record(micros(done.waited));
        }
        self.calls += 1;
        self.gauge.count(self.calls, in_flight);
    }
}

impl Drop for StageFigures<'_> {
    fn drop(&mut self) {
        let refusals = std::mem::take(&mut self.refusals).into_entries().into_iter();
        let record = StageRecord {
            refusals: refusals.map(|entry| Refusal { count: entry.count, ..entry.first }).collect(),
            wall_us: micros(self.began.elapsed()),
            busy_us: micros(busy_time().saturating_sub(self.busy_before)),
            harness_cpu_us: process::own_usage().0.saturating_sub(self.cpu_before),
            series: self.gauge.finish(self.calls),
            ..std::mem::take(&mut self.record)
        };
        self.recorder.record(EventKind::Load(LoadEvent::Stage(Box::new(record))));
    }
}
