//! The calls that failed.

use super::{Cause, CompletedCall, Counted, Direction, History, ProcessId, Tally};
use crate::Method;

/// Calls of different groups are never counted as one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FailureGroup {
    step: usize,
    process: ProcessId,
    is_ours: bool,
    method: Method,
    cause: Cause,
    code: String,
    expected_texts: Vec<bool>,
}

pub type Failures = Tally<FailureGroup, CompletedCall>;

impl History {
    /// The first failed call of each cause, with how many there were. Those of the clean-up come last.
    pub fn failed(&self) -> &[Counted<CompletedCall>] {
        self.failures.entries()
    }

    /// Whether a call that has just ended belongs in [`Self::failed`].
    pub fn is_judged_failure(&self, call: &CompletedCall) -> bool {
        let is_refused = call.end.error.as_ref().is_some_and(|error| error.cause == Cause::Refused);
        let is_cleaning_up = self
            .cleanup_started
            .is_some_and(|started| !self.interrupted && self.halts.last().is_none_or(|halt| halt.at <= started));
        call.has_failed() && !(is_refused && self.is_under_load()) && (self.judged_until.is_none() || is_cleaning_up)
    }

    /// Which of the texts that the scenario expects are in an error or its URN, and which waivers name that URN. Errors
    /// that differ in this must never be counted as one.
    pub fn expected_texts(&self, error: &str, urn: Option<&str>) -> Vec<bool> {
        let texts = self.info.expect.iter().flat_map(|expectation| &expectation.text);
        let expected = texts.map(|text| error.contains(text) || urn.is_some_and(|urn| urn.contains(text)));
        expected.chain(self.info.waivers.iter().map(|waiver| waiver.covers_urn(urn.unwrap_or_default()))).collect()
    }

    pub(super) fn note_failure(&mut self, call: &CompletedCall) {
        let Some(error) = call.end.error.as_ref().filter(|_| self.is_judged_failure(call)) else { return };
        let (start, urn) = (&call.start, call.start.urn.as_deref());
        let group = FailureGroup {
            step: self.steps.len(),
            process: start.process,
            is_ours: start.direction == Direction::To,
            method: start.method,
            cause: error.cause,
            code: error.code.clone(),
            expected_texts: self.expected_texts(&error.message, urn),
        };
        // A crash lists each call that it ended.
        let (cause, about) = match error.cause {
            Cause::Lost => (&format!("{} {}", start.call, error.message), None),
            _ => (&error.message, urn),
        };
        self.failures.add(group, cause, about, || call.clone());
    }
}

impl CompletedCall {
    pub fn has_failed(&self) -> bool {
        self.end.error.as_ref().is_some_and(|error| !matches!(error.cause, Cause::Tolerated | Cause::Abandoned))
    }
}
