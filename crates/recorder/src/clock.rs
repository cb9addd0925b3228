//! The clock of a run. It stands still while the harness is stopped or the machine sleeps.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use model::{Micros, micros};
use parking_lot::Mutex;

/// A thread that does nothing else reads the clock this often, however busy the rest of the harness is.
const READ_EVERY: Duration = Duration::from_millis(100);
/// No load keeps that thread from running for this long.
const SHORTEST_PAUSE: Micros = 1_000_000;

pub struct Clock {
    began: Instant,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    /// By the system's clock.
    latest: Micros,
    paused: Micros,
    /// The part of `paused` that nobody has asked for yet.
    unreported: Micros,
}

impl Clock {
    pub fn start() -> std::io::Result<Arc<Self>> {
        let clock = Arc::new(Self { began: Instant::now(), readings: Mutex::default() });
        let weak = Arc::downgrade(&clock);
        thread::Builder::new().name("clock".into()).spawn(move || {
            while weak.upgrade().map(|clock| clock.now()).is_some() {
                thread::sleep(READ_EVERY);
            }
        })?;
        Ok(clock)
    }

    pub fn now(&self) -> Micros {
        let mut readings = self.readings.lock();
        readings.advance(micros(self.began.elapsed()))
    }

    /// For how long the clock has stood still since this was last asked.
    pub fn take_pause(&self) -> Option<Micros> {
        Some(std::mem::take(&mut self.readings.lock().unreported)).filter(|span| *span > 0)
    }
}

impl Readings {
    fn advance(&mut self, to: Micros) -> Micros {
        let gap = to.saturating_sub(std::mem::replace(&mut self.latest, to));
        if gap >= SHORTEST_PAUSE {
            self.paused += gap;
            self.unreported += gap;
        }
        to - self.paused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_between_readings_takes_no_time_and_a_short_one_does() {
        let mut readings = Readings::default();
        let times = [100_000, 900_000, 12_900_000, 13_000_000].map(|at| readings.advance(at));
        assert_eq!((times, readings.unreported), ([100_000, 900_000, 900_000, 1_000_000], 12_000_000));
    }
}
