//! Asking a stuck process where it is.

use std::{path::Path, time::Duration};

use model::{
    Kind,
    text::{clipped, printable},
    timeline::{Direction, EventKind, Evidence, ProcessId},
};
use nix::sys::signal::Signal;
use recorder::Recorder;
use stacks::goroutines::{Dump, Excerpt};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{Attached, Measured, Member, Process, binary, faulthandler, last_words, node_inspector, system};

const INSPECTOR_PATIENCE: Duration = Duration::from_millis(2800);
/// Leaves time to read and save the dump.
const DUMP_PATIENCE: Duration = Duration::from_secs(2);
const PROCESSES_SHOWN: usize = 4;
const PROCESSES_SAVED: usize = 200;

pub async fn inspect(process: Process, kind: Kind) {
    let recorder = &process.0.recorder;
    let count_evidence = || recorder.with_history(|h| h.processes.get(&process.id()).map(|p| p.evidence.len()));
    // These two are taken first, because asking for stacks changes them, and recorded last, because they say less.
    let (output, members) = (last_words::last_output(&process), likeliest_first(process.members(), kind));
    let threads = describe(recorder, &members);
    let before = count_evidence();
    match &process.0.inspector {
        Some(inspector) => _ = timeout(INSPECTOR_PATIENCE, inspector.inspect(process.clone(), kind)).await,
        // One that waits has an empty stack.
        None if kind == Kind::Spin && members.first().is_some_and(|busiest| runs(busiest, "node")) => {
            let stack = node_inspector::stack(&process, &members[0], DUMP_PATIENCE).await;
            record_stack(&process, &stack.unwrap_or_default(), node_inspector::excerpt);
        }
        None if members.iter().any(is_go) => record_goroutines(&process, &members, kind).await,
        None => {
            if let Some(python) = members.iter().find(|member| runs(member, "python")) {
                // A core file would land in the user's folder, with the provider's credentials in it.
                system::forbid_core_dump(python.pid);
                let (stacks, _) = dump(&process, python, Signal::SIGABRT, DUMP_PATIENCE).await;
                record_stack(&process, &stacks, faulthandler::excerpt);
            }
        }
    }
    let has_others = process.0.inspector.is_none() && members.len() > 1;
    if count_evidence() == before || has_others {
        record_threads(recorder, process.id(), threads);
    }
    output.into_iter().for_each(|evidence| recorder.record(EventKind::Evidence(evidence)));
}

/// Records what can be seen without a signal.
pub fn look_at(recorder: &Recorder, attached: &Attached, kind: Kind) {
    record_threads(recorder, attached.id(), describe(recorder, &likeliest_first(attached.members(), kind)));
}

fn likeliest_first(mut members: Vec<Member>, kind: Kind) -> Vec<Member> {
    if kind == Kind::Spin {
        members.sort_by_key(|member| std::cmp::Reverse(member.cpu_us));
    }
    members
}

/// A line for each.
fn describe(recorder: &Recorder, members: &[Member]) -> Vec<String> {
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
    }));
}

async fn record_goroutines(process: &Process, members: &[Member], kind: Kind) {
    let Some((text, is_whole)) = dump_first(process, members, DUMP_PATIENCE).await else { return };
    let (id, recorder, name) = (process.id(), process.0.recorder.clone(), format!("{}-goroutines.txt", process.0.name));
    let methods: Vec<String> = recorder.with_history(|history| {
        let open = history.halts.last().map(|halt| &halt.open[..]).unwrap_or_default().iter();
        let owed = open.chain(history.open.values()).filter(|(_, c)| c.process == id && c.direction == Direction::To);
        owed.map(|(_, call)| call.method.to_string()).collect()
    });
    let record = move || {
        let dump = Dump::parse(&text);
        if dump.groups.is_empty() {
            return;
        }
        let (title, (mut lines, site)) = match kind {
            Kind::Spin => ("running goroutines", dump.running()),
            _ => ("waiting goroutines", dump.waiting(&methods)),
        };
        lines.extend((!is_whole).then(|| "(there were more goroutines than it could print in time)".into()));
        let file = recorder.save_evidence(&name, &text);
        recorder.record(EventKind::Evidence(Evidence {
            process: id,
            title: title.into(),
            lines,
            site,
            method: None,
            file,
        }));
    };
    _ = spawn_blocking(record).await;
}

fn record_stack(process: &Process, text: &str, excerpt: fn(&str) -> Option<Excerpt>) {
    let recorder = &process.0.recorder;
    let Some((lines, site)) = excerpt(&printable(&recorder.mask(text))) else { return };
    let file = recorder.save_evidence(&format!("{}-stacks.txt", process.0.name), text);
    let evidence = Evidence { process: process.id(), title: "stack".into(), lines, site, method: None, file };
    recorder.record(EventKind::Evidence(evidence));
}

/// Makes the first Go process among `members` print its goroutines, which ends it. Also tells whether it finished
/// printing. None if there is no such process.
pub(super) async fn dump_first(process: &Process, members: &[Member], patience: Duration) -> Option<(String, bool)> {
    let target = members.iter().find(|member| is_go(member))?;
    Some(dump(process, target, Signal::SIGQUIT, patience).await)
}

/// What `target` prints as it dies of `signal`, and whether it has finished.
async fn dump(process: &Process, target: &Member, signal: Signal, patience: Duration) -> (String, bool) {
    process.0.output.lock().start_capture();
    target.signal(signal);
    target.signal(Signal::SIGCONT);
    let (began, mut captured, mut has_ended) = (Instant::now(), None, false);
    while began.elapsed() < patience {
        has_ended = system::status(target.pid).is_none_or(|status| status.dead);
        sleep(Duration::from_millis(20)).await;
        let now = process.0.output.lock().captured().map(<[u8]>::len);
        if has_ended && now == captured && (now > Some(0) || process.has_exited() || began.elapsed() > DUMP_PATIENCE) {
            break;
        }
        captured = now;
    }
    let bytes = process.0.output.lock().end_capture();
    (String::from_utf8_lossy(&bytes).into_owned(), has_ended)
}

/// Whether its executable is that interpreter, under a name such as `python3.11` or `nodejs`.
fn runs(member: &Member, interpreter: &str) -> bool {
    let name = system::executable(member.pid).and_then(|path| Some(path.file_name()?.to_str()?.to_lowercase()));
    name.is_some_and(|name| name.starts_with(interpreter))
}

pub(super) fn is_go(member: &Member) -> bool {
    let Some(executable) = system::executable(member.pid) else { return false };
    match executable.file_name().and_then(|name| name.to_str()) {
        // `go run` only waits for the program that it built.
        Some("go") => false,
        Some(name) if name.starts_with("qemu-") => member.arguments().iter().any(|arg| binary::is_go(Path::new(arg))),
        _ => binary::is_go(&executable),
    }
}
