//! Whether a provider's Check and Diff wait for its other calls, as they do when those block its only thread.
//!
//! The engine sends one Check at a time, and a resource's Create only after it. Such a provider's Creates are therefore
//! hardly ever in flight together.

use std::sync::Arc;

use super::{super::CompletedCall, Total};
use crate::{Method, Micros};

/// A Check that waited takes at least this many times as long as the fastest.
const SLOWDOWN: Micros = 4;

#[derive(Debug, Default)]
pub struct Blocking {
    /// The time of all its calls to Check and Diff.
    pub planning: Micros,
    /// Those that ended right after a call that they overlapped.
    pub delayed: Total,
    /// The time of its fastest Create, Read, Update or Delete.
    pub fastest_work: Option<Micros>,
    /// The method and resource of the latest of those that delayed a Check or Diff.
    pub blocker: Option<(Method, Arc<str>)>,
    fastest_planning: Option<Micros>,
    /// With its end.
    latest_work: Option<((Method, Arc<str>), Micros)>,
}

fn time_of(call: &CompletedCall) -> Micros {
    call.ended.saturating_sub(call.started)
}

fn least(so_far: Option<Micros>, time: Micros) -> Option<Micros> {
    Some(so_far.map_or(time, |so_far| so_far.min(time)))
}

impl Blocking {
    pub(super) fn add_work(&mut self, call: &CompletedCall) {
        self.fastest_work = least(self.fastest_work, time_of(call));
        self.latest_work = call.start.urn.clone().map(|urn| ((call.start.method, urn), call.ended));
    }

    pub(super) fn add_planning(&mut self, call: &CompletedCall) {
        let time = time_of(call);
        let is_slow = self.fastest_planning.is_some_and(|fastest| time >= fastest * SLOWDOWN);
        if let Some((work, ended)) = self.latest_work.take()
            && is_slow
            && call.ended.saturating_sub(ended) <= time / SLOWDOWN
        {
            self.delayed.add(call);
            self.blocker = Some(work);
        }
        self.planning += time;
        self.fastest_planning = least(self.fastest_planning, time);
    }
}
