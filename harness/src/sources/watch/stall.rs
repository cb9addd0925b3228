//! Decides when a watched command has stalled, and when it has got going again.

use checks::stuck;
use model::{
    Finding, Kind, Method, Micros, Role, Severity,
    timeline::{CallId, Direction, Halt, History, ProcessId, Stuck},
    units,
};

use super::cast::Cast;
use crate::sources::grpc_log::{ENGINE, PROGRAM, Transcriber};

pub struct Stall {
    pub stuck: Stuck,
    pub finding: Finding,
    /// The call that the culprit owes.
    call: Option<CallId>,
}

impl Stall {
    pub fn find(history: &History, now: Micros, log: &Transcriber, cast: &Cast) -> Option<Self> {
        let mut stuck = stuck::find(history, now)?;
        // Outside an operation the CLI may wait for its user, and a script around it may do anything.
        let is_at_work = log.is_at_work() || !log.has_starts() && cast.has_plugins();
        if !is_at_work && (stuck.kind != Kind::Spin || log.is_empty()) {
            return None;
        }
        let open: Vec<_> = history.open.values().cloned().collect();
        let waits = || open.iter().map(|(_, call)| call).filter(|call| call.method != Method::SignalAndWaitForShutdown);
        if stuck.kind == Kind::Blocked && waits().all(|call| call.direction == Direction::From) {
            let name = if waits().next().is_some() { ENGINE } else { PROGRAM };
            stuck.process = named(history, name).or(stuck.process);
        }
        let innermost = waits()
            .min_by_key(|call| (call.direction == Direction::From, call.method.waits_for_other_calls()))
            .cloned();
        let halt = Halt {
            at: now,
            stuck,
            open,
            last_completed: history.last_completed.clone(),
            methods: history.methods.clone(),
        };
        let culprit = halt.stuck.process?;
        let mut finding = checks::explain(history, &halt);
        finding.message = finding.message.replace("`limits.stall`", "`--stall`");
        if let (None, Some(call), Role::Engine) = (&finding.method, &innermost, history.processes[&culprit].role) {
            finding = finding.during(call);
        }
        if !log.has_starts() {
            let blind =
                "\nthis CLI is older than 3.207 and logs no calls in flight, so it may be waiting for a provider";
            finding.message = finding.message.replace("\nno call is in flight", blind);
        }
        let pids: Vec<_> = cast.pids(history.name_of(culprit)).iter().map(i32::to_string).collect();
        if !pids.is_empty() {
            finding.add_line(format!("pid: {}", pids.join(", ")));
        }
        let call = halt.owed_by(culprit).find(|(_, call)| call.urn.as_deref() == finding.urn.as_deref());
        Some(Self { call: call.map(|(_, call)| call.call), stuck: halt.stuck, finding })
    }

    pub fn is_over(&self, history: &History) -> bool {
        let progress = match self.stuck.process.filter(|_| self.stuck.kind == Kind::Spin) {
            Some(process) => history.processes[&process].progress,
            None => history.progress,
        };
        self.call.map_or(progress > self.stuck.since, |call| !history.open.contains_key(&call))
    }

    /// Work that was only slow is no fault.
    pub fn into_warning(mut self, now: Micros) -> Finding {
        self.finding.severity = Severity::Warning;
        self.finding.add_line(format!("It went on after {}.", units::time(now.saturating_sub(self.stuck.since))));
        self.finding
    }
}

fn named(history: &History, name: &str) -> Option<ProcessId> {
    history.processes.iter().find(|(_, process)| process.name == name).map(|(id, _)| *id)
}
