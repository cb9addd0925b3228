//! Finds out where a stalled process is, and which of its pids matters.

use host::{
    process::Member,
    program::InjectedProbes,
    stack_source::{Effect, StackQuery},
};
use model::{
    Kind,
    timeline::{Direction, ProbeReport, ProcessId, StackReading},
};
use recorder::Recorder;

pub struct StallEvidence {
    pub pid: Option<i32>,
    pub stacks: Vec<StackReading>,
    pub report: Option<ProbeReport>,
}

/// `members` has the likeliest first. `allowed` is the most that reading their stacks may do to them.
pub async fn collect(
    recorder: &Recorder,
    (process, kind): (ProcessId, Kind),
    members: &[Member],
    probes: Option<&InjectedProbes>,
    allowed: Effect,
) -> StallEvidence {
    let (probed, report) = match probes {
        Some(probes) => probes.ask(recorder, process, members, kind).await.unzip(),
        None => (None, None),
    };
    let methods: Vec<_> = recorder.with_history(|history| {
        let calls = history.open.values().map(|(_, call)| call);
        let owed = calls.filter(|call| call.process == process && call.direction == Direction::To);
        owed.map(|call| call.method.to_string()).collect()
    });
    let is_explained = report.as_ref().is_some_and(|report| match kind {
        Kind::Spin => !report.samples.is_empty(),
        // A probe knows nothing of the calls that a provider serves.
        _ => kind == Kind::Blocked && methods.is_empty(),
    });
    let query = StackQuery { recorder, process, kind, methods: &methods };
    let stacks = if is_explained { Vec::new() } else { query.read_tree(members, None, allowed) };
    let pid = stacks.first().map(|reading| reading.pid).or(probed).or(members.first().map(|member| member.pid));
    StallEvidence { pid, stacks, report }
}
