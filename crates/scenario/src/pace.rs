//! When a stage's next call may start.

use std::time::Duration;

use crate::{Level, Stage};

/// How often a closed loop looks at the clock while it waits for responses.
const GLANCE: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
pub enum Next {
    /// At once. In an open loop it was due at this time.
    Start(Option<Duration>),
    /// Not before this time, unless a response comes.
    Wait(Duration),
    /// It is due, but too many are in flight. Ask again when a response comes, or at this time.
    Full(Option<Duration>),
    Done,
}

impl Stage {
    /// Times are from the stage's start.
    pub fn next(&self, started: u64, in_flight: usize, now: Duration) -> Next {
        if self.calls.is_some_and(|calls| started >= calls) {
            return Next::Done;
        }
        let is_over = self.duration.is_some_and(|duration| now >= duration);
        let Some(rate) = self.rate else {
            let is_ramp = self.concurrency.from != self.concurrency.to;
            return match in_flight < self.concurrency_at(started, now) {
                _ if is_over => Next::Done,
                true => Next::Start(None),
                false => Next::Full(is_ramp.then_some(now + GLANCE)),
            };
        };
        match self.due(rate, started) {
            None => self.duration.filter(|_| !is_over).map_or(Next::Done, Next::Wait),
            Some(due) if due > now => Next::Wait(due),
            Some(due) if in_flight < self.concurrency.to as usize => Next::Start(Some(due)),
            // A backlog that outlasts the stage is counted, not sent.
            Some(_) if is_over => Next::Done,
            Some(_) => Next::Full(self.duration),
        }
    }

    /// How many calls an open loop should make.
    pub fn scheduled(&self) -> Option<u64> {
        let rate = self.rate?;
        let by_time = (self.seconds(rate) * (rate.from + rate.to) / 2.0 - 1e-6).ceil() as u64;
        Some(self.calls.map_or(by_time, |calls| calls.min(by_time)))
    }

    /// Each level of a ramp gets an equal share of it.
    fn concurrency_at(&self, started: u64, now: Duration) -> usize {
        let by_calls = self.calls.map_or(0.0, |calls| started as f64 / calls as f64);
        let progress = by_calls.max(self.duration.map_or(0.0, |duration| now.div_duration_f64(duration)));
        let Level { from, to } = self.concurrency;
        let climbed = (((to - from).abs() + 1.0) * progress).floor().min((to - from).abs());
        (from + climbed.copysign(to - from)) as usize
    }

    /// How long an open loop lasts.
    fn seconds(&self, rate: Level) -> f64 {
        let by_calls = self.calls.map_or(f64::INFINITY, |calls| calls as f64 * 2.0 / (rate.from + rate.to));
        by_calls.min(self.duration.map_or(f64::INFINITY, |duration| duration.as_secs_f64()))
    }

    /// When the area under the rate reaches `call`.
    fn due(&self, rate: Level, call: u64) -> Option<Duration> {
        (call < self.scheduled()?).then_some(())?;
        let (slope, call) = ((rate.to - rate.from) / self.seconds(rate), call as f64);
        let rate_then = (rate.from.powi(2) + 2.0 * slope * call).max(0.0).sqrt();
        Duration::try_from_secs_f64(if call == 0.0 { 0.0 } else { 2.0 * call / (rate.from + rate_then) }).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn open(from: f64, to: f64) -> Stage {
        let concurrency = Level { from: 2.0, to: 2.0 };
        Stage { concurrency, rate: Some(Level { from, to }), calls: None, duration: Some(SECOND * 10) }
    }

    #[test]
    fn a_late_call_keeps_the_time_at_which_it_was_due() {
        let stage = open(4.0, 4.0);
        assert_eq!(stage.next(2, 0, Duration::ZERO), Next::Wait(SECOND / 2));
        assert_eq!(stage.next(2, 1, SECOND * 3), Next::Start(Some(SECOND / 2)));
        assert_eq!(stage.next(2, 2, SECOND * 3), Next::Full(Some(SECOND * 10)));
        assert_eq!(stage.next(2, 2, SECOND * 10), Next::Done);
        assert_eq!((stage.scheduled(), stage.next(40, 0, SECOND * 10)), (Some(40), Next::Done));
    }

    #[test]
    fn a_rate_that_climbs_from_zero_sends_a_quarter_in_the_first_half() {
        assert_eq!(open(0.0, 20.0).scheduled(), Some(100));
        assert_eq!(open(0.0, 20.0).next(25, 0, Duration::ZERO), Next::Wait(SECOND * 5));
        assert_eq!(open(20.0, 0.0).next(75, 0, Duration::ZERO), Next::Wait(SECOND * 5));
    }

    #[test]
    fn a_ramp_of_concurrency_dwells_equally_on_each_level() {
        let levels = |from, to| {
            let stage = Stage { concurrency: Level { from, to }, rate: None, calls: Some(6), duration: None };
            [0, 1, 2, 3, 4, 5].map(|started| stage.concurrency_at(started, Duration::ZERO))
        };
        assert_eq!(
            [levels(1.0, 3.0), levels(3.0, 1.0), levels(2.0, 2.0)],
            [[1, 1, 2, 2, 3, 3], [3, 3, 2, 2, 1, 1], [2; 6]]
        );
    }
}
