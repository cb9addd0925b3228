//! Asking a stuck process where it is.

use std::{cmp::Reverse, time::Duration};

use model::{
    Kind,
    text::clipped,
    timeline::{Direction, EventKind, Evidence, ProcessId},
};
use recorder::Recorder;
use stacks::{Dump, Language};
use tokio::{task::spawn_blocking, time::timeout};

use super::{Attached, Measured, Member, Process, last_words, system};
use crate::stack_source::{Effect, StackQuery, StackReader, Threads};

const INSPECTOR_TIMEOUT: Duration = Duration::from_millis(2800);
const PROCESSES_SHOWN: usize = 4;
const PROCESSES_SAVED: usize = 200;

/// Records the stacks, threads and last output of a process that we started.
pub async fn started(process: Process, kind: Kind) {
    let (recorder, id, members) = (&process.0.recorder, process.id(), process.members());
    // These two are taken first, because asking for stacks may change them, and recorded last, because they say less.
    let (output, threads) = (last_words::last_output(&process), describe(recorder, &members, kind));
    let is_probed = match &process.0.inspector {
        Some(inspector) => timeout(INSPECTOR_TIMEOUT, inspector.inspect(process.clone(), kind)).await == Ok(true),
        None => false,
    };
    if !is_probed {
        let has_children = members.len() > 1;
        if !record_stacks(recorder, id, kind, members, Some(process.clone())).await || has_children {
            record_threads(recorder, id, threads);
        }
    }
    output.into_iter().for_each(|evidence| recorder.record(EventKind::Evidence(evidence)));
}

/// Records what can be seen without a signal.
pub async fn attached(recorder: &Recorder, attached: &Attached, kind: Kind) {
    let (id, members) = (attached.id(), attached.members());
    let threads = describe(recorder, &members, kind);
    record_stacks(recorder, id, kind, members, None).await;
    record_threads(recorder, id, threads);
}

/// Tells whether there were any to show.
async fn record_stacks(
    recorder: &Recorder,
    process: ProcessId,
    kind: Kind,
    members: Vec<Member>,
    started: Option<Process>,
) -> bool {
    let methods: Vec<String> = recorder.with_history(|history| {
        let open = history.halts.last().map(|halt| &halt.open[..]).unwrap_or_default().iter();
        let owed =
            open.chain(history.open.values()).filter(|(_, c)| c.process == process && c.direction == Direction::To);
        owed.map(|(_, call)| call.method.to_string()).collect()
    });
    let (recorder, allowed) = (recorder.clone(), if started.is_some() { Effect::Fatal } else { Effect::None });
    let record = move || {
        let query = StackQuery { recorder: &recorder, process, kind, methods: &methods };
        let readings = query.read_tree(&members, started.as_ref(), allowed);
        let has_stacks = readings.iter().any(|reading| reading.dump.is_some());
        readings.into_iter().for_each(|reading| recorder.record(EventKind::Stacks(Box::new(reading))));
        has_stacks
    };
    spawn_blocking(record).await.unwrap_or(false)
}

/// The goroutines of the Go processes in a tree, and the file that they are saved in. Where their memory cannot be
/// read, this ends the tree, which is recorded as killed.
pub async fn goroutines(process: &Process) -> Option<(Dump, Option<String>)> {
    let process = process.clone();
    let read = move || {
        let mut groups = Vec::new();
        for member in process.members() {
            let mut reader = StackReader::new(&member, Some(&process), Effect::Fatal);
            // `go run` only waits for the program that it built.
            if reader.language() == Language::Go && reader.executable() != "go" {
                groups.extend(reader.read(Threads::All).into_iter().flat_map(|dump| dump.groups));
            }
            if reader.effect() == Effect::Fatal {
                // A script that started it may still be there.
                process.kill();
                break;
            }
        }
        let (dump, name) = (Dump::new(Language::Go, groups), format!("{}-goroutines.txt", process.0.name));
        let file = (!dump.groups.is_empty()).then(|| process.0.recorder.save_evidence(&name, &dump.to_string()))?;
        Some((dump, file))
    };
    spawn_blocking(read).await.ok()?
}

/// A line for each.
fn describe(recorder: &Recorder, members: &[Member], kind: Kind) -> Vec<String> {
    let mut members = members.to_vec();
    if kind == Kind::Spin {
        members.sort_by_key(|member| Reverse(member.cpu_us));
    }
    let line = |member: &Member| {
        let states = system::thread_states(member.pid).into_iter().map(|(state, count)| format!("{count} {state}"));
        let command = recorder.mask(&member.arguments().join(" "));
        format!("{} (pid {}): {}", clipped(&command, 80), member.pid, states.collect::<Vec<_>>().join(", "))
    };
    members.iter().take(PROCESSES_SAVED).map(line).collect()
}

fn record_threads(recorder: &Recorder, process: ProcessId, threads: Vec<String>) {
    if threads.is_empty() {
        return;
    }
    let name = recorder.with_history(|history| format!("{}-threads.txt", history.name_of(process)));
    recorder.record(EventKind::Evidence(Evidence {
        process,
        title: "threads".into(),
        file: recorder.save_evidence(&name, &(threads.join("\n") + "\n")),
        lines: threads.into_iter().take(PROCESSES_SHOWN).collect(),
        site: None,
        method: None,
        request: None,
    }));
}
