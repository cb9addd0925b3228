//! What can be said only at the end of an operation, or of the log.

use model::{
    Method,
    timeline::{CallEnd, CallError, Cause, Direction, EventKind, OperationFault, ProcessExit, Size, UnfinishedCall},
};

use super::{Ongoing, Transcriber};
use crate::sources::grpc_log::{Damage, InferredCommand};

impl Transcriber {
    /// Ends the last operation, and says what the log could not tell.
    pub fn finish(mut self, damage: &Damage) {
        let last = std::mem::take(&mut self.operations.current);
        self.end_operation(last, damage.cut_off);
        let is_old = !self.has_starts && !self.is_empty();
        let limits = [
            (
                is_old,
                "this log is from before Pulumi 3.207. It lists a call only once that has returned, and without \
                      times, so it cannot tell which calls never returned, or which were slow",
            ),
            (
                self.has_undated_starts,
                "Pulumi logs no time for the start of a program's call, so those latencies are \
                                       counted from the next entry",
            ),
        ];
        let limits = limits.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned());
        for text in self.extremes.notes().chain(limits).chain(damage.notes()) {
            self.record(EventKind::Note { text });
        }
    }

    pub(super) fn end_operation(&mut self, operation: InferredCommand, is_cut_off: bool) {
        self.date_starts();
        let mut ongoing = std::mem::take(&mut self.ongoing);
        let mut open: Vec<_> = self.open.drain().flat_map(|(_, calls)| calls).map(|open| open.start).collect();
        open.sort_by_key(|start| start.call);
        let mut unfinished = std::mem::take(&mut ongoing.interrupted);
        for start in open {
            // A program that has ended waits for nothing.
            if ![Method::Cancel, Method::SignalAndWaitForShutdown]
                .iter()
                .any(|method| start.method.name().ends_with(method.name()))
                && (start.direction == Direction::To || !ongoing.has_run)
            {
                unfinished.push(UnfinishedCall {
                    start: start.clone(),
                    waited: self.age(start.call),
                    interrupted: false,
                });
            }
            let error =
                CallError { code: "Unknown".into(), message: "it never returned".into(), cause: Cause::Abandoned };
            self.record(EventKind::CallEnded(CallEnd {
                call: start.call,
                response: Size::default(),
                error: Some(error.into()),
            }));
        }
        unfinished.retain(|call| call.start.direction == Direction::To || !ongoing.failed);
        unfinished.sort_by_key(|call| call.start.call);

        let fault = self.fault(&operation, &ongoing, unfinished, is_cut_off);
        ongoing.failed |= fault.is_some();
        if let Some(fault) = fault.filter(|_| !self.is_explained) {
            self.record_fault(fault);
        }
        for process in ongoing.lost {
            let exit = ProcessExit { process, code: None, signal: None, cpu_us: None, peak_rss_bytes: None };
            self.record(EventKind::ProcessExited(exit));
            self.processes.retain(|_, known| *known != process);
        }
        // What an operation is shows only in its calls, so its start is recorded last.
        if let Some(action) = operation.action() {
            self.recorder.record_at(ongoing.began, EventKind::StepStarted { name: action.name().into() });
            let resources = operation.resources();
            self.record(EventKind::StepEnded { resources, changes: operation.changes, failed: ongoing.failed });
        }
    }

    /// What went wrong with an operation, beyond calls that failed.
    fn fault(
        &self,
        operation: &InferredCommand,
        ongoing: &Ongoing,
        unfinished: Vec<UnfinishedCall>,
        is_cut_off: bool,
    ) -> Option<OperationFault> {
        if !unfinished.is_empty() {
            return Some(OperationFault::CallsUnfinished(unfinished));
        }
        if ongoing.failed || ongoing.program_failure.is_some() {
            return ongoing.program_failure.clone().filter(|_| !ongoing.failed);
        }
        if self.has_starts || ongoing.has_run || !operation.has_stack() {
            return (ongoing.is_running && !is_cut_off).then_some(OperationFault::ProgramUnfinished);
        }
        operation.unsettled.first()?;
        if !is_cut_off && self.window.is_none() {
            let reason = "an operation has no end, and a log this old cannot tell why".into();
            self.record(EventKind::Inconclusive { reason });
        }
        Some(OperationFault::ResourcesUnfinished(operation.unsettled.iter().cloned().collect()))
    }
}
