//! Asking a stuck process where it is.

use std::{path::Path, time::Duration};

use nix::sys::signal::Signal;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{Member, Process, binary, faulthandler, goroutines::Dump, last_words, system};
use crate::{
    terms::Kind,
    text::{clipped, printable},
    timeline::{Direction, Evidence, What},
};

const INSPECTOR_PATIENCE: Duration = Duration::from_millis(2800);
/// Leaves time to read and save the dump.
const DUMP_PATIENCE: Duration = Duration::from_secs(2);
const PROCESSES_SHOWN: usize = 4;
const PROCESSES_SAVED: usize = 200;

pub async fn inspect(process: Process, kind: Kind) {
    let recorder = &process.0.recorder;
    let count_evidence = || recorder.with_history(|h| h.processes.get(&process.id()).map(|p| p.evidence.len()));
    // These two are taken first, because asking for stacks changes them, and recorded last, because they say less.
    let (output, mut members) = (last_words::last_output(&process), process.members());
    if kind == Kind::Spin {
        members.sort_by_key(|member| std::cmp::Reverse(member.cpu_us));
    }
    let threads: Vec<_> = members.iter().take(PROCESSES_SAVED).map(|m| describe(&process, m)).collect();
    let before = count_evidence();
    match &process.0.inspector {
        Some(inspector) => _ = timeout(INSPECTOR_PATIENCE, inspector.inspect(process.clone(), kind)).await,
        None if members.iter().any(is_go) => record_goroutines(&process, &members, kind).await,
        None => _ = record_python_stack(&process, &members).await,
    }
    let has_others = process.0.inspector.is_none() && members.len() > 1;
    if !threads.is_empty() && (count_evidence() == before || has_others) {
        recorder.record(What::Evidence(Evidence {
            process: process.id(),
            title: "threads".into(),
            file: recorder.save_evidence(&format!("{}-threads.txt", process.0.name), &(threads.join("\n") + "\n")),
            lines: threads.into_iter().take(PROCESSES_SHOWN).collect(),
            site: None,
            method: None,
        }));
    }
    output.into_iter().for_each(|evidence| recorder.record(What::Evidence(evidence)));
}

fn describe(process: &Process, member: &Member) -> String {
    let states = system::thread_states(member.pid).into_iter().map(|(state, count)| format!("{count} {state}"));
    let command = process.0.recorder.mask(&member.arguments().join(" "));
    format!("{} (pid {}): {}", clipped(&command, 80), member.pid, states.collect::<Vec<_>>().join(", "))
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
        recorder.record(What::Evidence(Evidence { process: id, title: title.into(), lines, site, method: None, file }));
    };
    _ = spawn_blocking(record).await;
}

async fn record_python_stack(process: &Process, members: &[Member]) -> Option<()> {
    let target = members.iter().find(|member| is_python(member))?;
    // A core file would land in the user's folder, with the provider's credentials in it.
    system::forbid_core_dump(target.pid);
    let (text, _) = dump(process, target, Signal::SIGABRT, DUMP_PATIENCE).await;
    let recorder = &process.0.recorder;
    let (lines, site) = faulthandler::excerpt(&printable(&recorder.mask(&text)))?;
    let file = recorder.save_evidence(&format!("{}-stacks.txt", process.0.name), &text);
    let evidence = Evidence { process: process.id(), title: "stack".into(), lines, site, method: None, file };
    recorder.record(What::Evidence(evidence));
    Some(())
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
        let now = process.0.output.lock().captured_bytes();
        if has_ended && now == captured && (now > Some(0) || process.has_exited() || began.elapsed() > DUMP_PATIENCE) {
            break;
        }
        captured = now;
    }
    let bytes = process.0.output.lock().end_capture();
    (String::from_utf8_lossy(&bytes).into_owned(), has_ended)
}

fn is_python(member: &Member) -> bool {
    let name = system::executable(member.pid).and_then(|path| Some(path.file_name()?.to_str()?.to_lowercase()));
    name.is_some_and(|name| name.starts_with("python"))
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
