//! How a provider serves calls of one kind that are in flight together.

use super::super::{CompletedCall, Latency};
use crate::Micros;

#[derive(Debug, Default)]
pub struct Overlap {
    /// The time of the fastest call.
    pub fastest: Option<Micros>,
    /// How many calls were already in flight when the one before them ended.
    pub overlapped: u64,
    /// For each of those, how long after the one before it ended.
    pub spacing: Latency,
    /// The sum of all calls' times.
    pub total: Micros,
    /// The time for which any call was in flight.
    pub busy: Micros,
    last_end: Micros,
}

impl Overlap {
    pub(super) fn add(&mut self, call: &CompletedCall) {
        let time = call.ended.saturating_sub(call.started);
        let own_turn = call.ended.saturating_sub(call.started.max(self.last_end));
        if call.started < self.last_end {
            self.overlapped += 1;
            self.spacing.record(own_turn);
        }
        self.fastest = Some(self.fastest.map_or(time, |fastest| fastest.min(time)));
        (self.total, self.busy) = (self.total + time, self.busy + own_turn);
        self.last_end = self.last_end.max(call.ended);
    }
}
