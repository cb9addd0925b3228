//! Tells which sample crashed or hung the provider, while the search for the others goes on.

use std::time::Instant;

use model::Kind;

use super::learner::{Learner, Status};

/// Starting a large provider takes a quarter of a minute.
const MOST_FAULTS: usize = 30;

impl Learner {
    /// The provider has died of `fault` or been killed for it. `suspects` are the names of the resources that may be
    /// to blame, if that is known. False if a new launch would have nothing to do.
    pub fn resume_after(&mut self, fault: Kind, suspects: &[&str]) -> bool {
        self.faults += 1;
        let is_suspect = |status: &Status| match status {
            Status::Trying(trial) => suspects.is_empty() || suspects.contains(&trial.name.as_str()),
            // In its Delete.
            Status::Accepted(outcome) => suspects.contains(&model::urn::name_of(&outcome.urn)),
            _ => false,
        };
        let count = self.items.values().filter(|item| is_suspect(&item.status)).count();
        // A provider is blocked only when every call to it is.
        let is_certain = count == 1 || fault == Kind::Blocked;
        for item in self.items.values_mut() {
            item.suspected = match &item.status {
                Status::Trying(trial) if !is_certain && is_suspect(&item.status) => Some(trial.began),
                _ => None,
            };
            if is_certain && is_suspect(&item.status) {
                item.status = Status::Fatal(fault, self.faults);
            } else if item.is_in_flight() {
                item.status = Status::Waiting;
            }
        }
        self.suspects_at_once = count.div_ceil(2);
        // In the user's own account, each crash may leave resources behind.
        self.request.may_add_types && (count > 0 || !suspects.is_empty()) && self.faults < MOST_FAULTS
    }

    /// It is tried first: a call that has waited for long is less likely to be the cause, and slower to clear.
    pub(super) fn latest_suspect(&self) -> Option<Instant> {
        self.items.values().filter(|item| item.is_waiting()).filter_map(|item| item.suspected).max()
    }

    /// How many trials may be in flight while any suspect is left. Each crash halves the suspects.
    pub(super) fn limit_among_suspects(&self) -> Option<usize> {
        let is_open = |status: &Status| matches!(status, Status::Waiting | Status::Trying(_));
        self.items
            .values()
            .any(|item| item.suspected.is_some() && is_open(&item.status))
            .then_some(self.suspects_at_once)
    }
}
