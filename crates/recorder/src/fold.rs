//! Folds many calls into one event for each interval, so that the log of a long run stays small.

use model::{
    Micros,
    timeline::{CompletedCall, History, Interval},
};

const FAILED_PER_INTERVAL: usize = 3;
const OPEN_PER_INTERVAL: usize = 16;

#[derive(Default)]
pub struct Fold {
    interval: Interval,
    slowest: Option<CompletedCall>,
    /// The last event listed calls in flight, so another must follow even if nothing completes.
    listed_open: bool,
}

impl Fold {
    pub fn starting(since: Micros) -> Self {
        Self { interval: Interval { since, ..Interval::default() }, ..Self::default() }
    }

    /// Intervals last a second at first and a hundredth of the run later, so their number grows with its logarithm.
    pub fn is_due(&self, now: Micros) -> bool {
        now.saturating_sub(self.interval.since) >= (now / 100).max(1_000_000)
    }

    /// Adds the call that has just ended. One whose failure the checks will judge is always listed.
    pub fn add_last(&mut self, history: &History) {
        let Some(call) = &history.last_completed else { return };
        self.interval.methods.entry(call.start.method).or_default().add(call);
        let latency = |call: &CompletedCall| call.ended.saturating_sub(call.started);
        if call.has_failed() {
            if self.interval.notable.len() < FAILED_PER_INTERVAL || history.is_judged_failure(call) {
                self.interval.notable.push(call.clone());
            }
        } else if self.slowest.as_ref().is_none_or(|slowest| latency(call) > latency(slowest)) {
            self.slowest = Some(call.clone());
        }
    }

    /// Ends the interval and starts the next. Gives nothing if there is nothing to say.
    pub fn close(&mut self, now: Micros, history: &History) -> Option<Interval> {
        let Self { mut interval, slowest, listed_open } = std::mem::replace(self, Self::starting(now));
        interval.notable.extend(slowest);
        interval.open = history.open.values().take(OPEN_PER_INTERVAL).cloned().collect();
        self.listed_open = !interval.open.is_empty();
        (listed_open || self.listed_open || !interval.methods.is_empty()).then_some(interval)
    }
}
