//! What can be said only at the end of an operation, or of the log.

use model::{
    Finding, Kind, Method,
    timeline::{CallEnd, CallError, Cause, Direction, EventKind, ProcessExit, Size},
};

use super::{PROGRAM, Step, Transcriber};
use crate::sources::grpc_log::{
    Damage, Operation,
    findings::{self, Unanswered},
};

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

    pub(super) fn end_operation(&mut self, operation: Operation, is_cut_off: bool) {
        self.date_starts();
        let mut step = std::mem::take(&mut self.step);
        let mut open: Vec<_> = self.open.drain().flat_map(|(_, calls)| calls).map(|open| open.start).collect();
        open.sort_by_key(|start| start.call);
        let mut unanswered = std::mem::take(&mut step.interrupted);
        for start in open {
            // A program that has ended waits for nothing.
            if ![Method::Cancel, Method::SignalAndWaitForShutdown]
                .iter()
                .any(|method| start.method.name().ends_with(method.name()))
                && (start.direction == Direction::To || !step.has_run)
            {
                unanswered.push(Unanswered { start: start.clone(), waited: self.age(start.call), interrupted: false });
            }
            let error =
                CallError { code: "Unknown".into(), message: "it never returned".into(), cause: Cause::Abandoned };
            self.record(EventKind::CallEnded(CallEnd {
                call: start.call,
                response: Size::default(),
                error: Some(error.into()),
            }));
        }
        unanswered.retain(|call| call.start.direction == Direction::To || !step.failed);
        unanswered.sort_by_key(|call| call.start.call);

        let fault = self.fault(&operation, &step, &unanswered, is_cut_off);
        step.failed |= fault.is_some();
        if let Some(fault) = fault.filter(|_| !self.is_explained) {
            self.record(EventKind::Fault(Box::new(fault)));
        }
        for process in step.lost {
            let exit = ProcessExit { process, code: None, signal: None, cpu_us: None, peak_rss_bytes: None };
            self.record(EventKind::ProcessExited(exit));
            self.processes.retain(|_, known| *known != process);
        }
        // What an operation is shows only in its calls, so its start is recorded last.
        if let Some(action) = operation.action() {
            self.recorder.record_at(step.began, EventKind::StepStarted { name: action.name().into() });
            let resources = operation.resources();
            self.record(EventKind::StepEnded { resources, changes: operation.changes, failed: step.failed });
        }
    }

    /// What went wrong with an operation, beyond calls that failed.
    fn fault(
        &self,
        operation: &Operation,
        step: &Step,
        unanswered: &[Unanswered],
        is_cut_off: bool,
    ) -> Option<Finding> {
        if let Some(finding) = self.recorder.with_history(|history| findings::calls(history, unanswered)) {
            return Some(finding);
        }
        if step.failed {
            return None;
        }
        if let Some(error) = &step.program_error {
            let finding = Finding::new(Kind::Error, format!("the program failed: {error}"));
            return Some(finding.with_process(Some(PROGRAM.into())));
        }
        if self.has_starts || step.has_run || !operation.has_stack() {
            return (step.is_running && !is_cut_off).then(findings::program);
        }
        let finding = findings::resources(&operation.unsettled)?;
        if !is_cut_off && self.window.is_none() {
            let reason = "an operation has no end, and a log this old cannot tell why".into();
            self.record(EventKind::Inconclusive { reason });
        }
        Some(finding)
    }
}
