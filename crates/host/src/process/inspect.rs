//! Asking a stuck process where it is.

use std::{cmp::Reverse, time::Duration};

use model::{
    Kind,
    text::{clipped, printable},
    timeline::{Direction, EventKind, Evidence, ProcessId},
};
use recorder::Recorder;
use stacks::{Dump, Language};
use tokio::{task::spawn_blocking, time::timeout};

use super::{Attached, Measured, Member, Process, last_words, system};
use crate::stack_source::{self, Effect, StackReader, Threads};

const INSPECTOR_TIMEOUT: Duration = Duration::from_millis(2800);
const PROCESSES_SHOWN: usize = 4;
const PROCESSES_SAVED: usize = 200;

pub async fn inspect(process: Process, kind: Kind) {
    let recorder = &process.0.recorder;
    let count_evidence = || recorder.with_history(|h| h.processes.get(&process.id()).map(|p| p.evidence.len()));
    // These two are taken first, because asking for stacks changes them, and recorded last, because they say less.
    let (output, members) = (last_words::last_output(&process), likeliest_first(process.members(), kind));
    let threads = describe(recorder, &members);
    let before = count_evidence();
    let has_stacks = match &process.0.inspector {
        Some(inspector) => timeout(INSPECTOR_TIMEOUT, inspector.inspect(process.clone(), kind)).await == Ok(true),
        None => false,
    };
    if !has_stacks {
        let (process, members) = (process.clone(), members.clone());
        _ = spawn_blocking(move || record_stacks(&process, &members, kind)).await;
    }
    if !has_stacks && (count_evidence() == before || members.len() > 1) {
        record_threads(recorder, process.id(), threads);
    }
    output.into_iter().for_each(|evidence| recorder.record(EventKind::Evidence(evidence)));
}

/// Records what can be seen without a signal.
pub fn look_at(recorder: &Recorder, attached: &Attached, kind: Kind) {
    record_threads(recorder, attached.id(), describe(recorder, &likeliest_first(attached.members(), kind)));
}

/// The goroutines of the Go process in a tree, and the file that they are saved in. Where its memory cannot be read,
/// this ends it, and it is recorded as killed.
pub async fn goroutines(process: &Process) -> Option<(Dump, Option<String>)> {
    let process = process.clone();
    let read = move || {
        let member = process.members().into_iter().find(is_go)?;
        let mut reader = StackReader::new(&member, Some(&process), Effect::Fatal);
        let dump = reader.read(Threads::All).ok();
        if reader.effect() == Effect::Fatal {
            // A script that started it may still be there.
            process.kill();
        }
        let name = format!("{}-goroutines.txt", process.0.name);
        dump.map(|dump| (process.0.recorder.save_evidence(&name, &dump.to_string()), dump))
    };
    spawn_blocking(read).await.ok()?.map(|(file, dump)| (dump, file))
}

fn likeliest_first(mut members: Vec<Member>, kind: Kind) -> Vec<Member> {
    if kind == Kind::Spin {
        members.sort_by_key(|member| Reverse(member.cpu_us));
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
        request: None,
    }));
}

fn record_stacks(process: &Process, members: &[Member], kind: Kind) {
    let (id, recorder) = (process.id(), &process.0.recorder);
    let runs = |language| move |member: &&Member| stack_source::language(member) == language;
    // A Node process that waits has an empty stack.
    let busiest = members.first().filter(|_| kind == Kind::Spin);
    let chosen = (busiest.filter(runs(Language::Node)))
        .or_else(|| members.iter().find(|member| is_go(member)))
        .or_else(|| members.iter().find(runs(Language::Python)))
        .or(busiest);
    let Some(mut reader) = chosen.map(|member| StackReader::new(member, Some(process), Effect::Fatal)) else { return };
    let typical = (kind == Kind::Spin).then(|| reader.read_spin().ok().flatten()).flatten();
    let Ok(dump) = reader.read(Threads::All) else { return };
    let methods: Vec<String> = recorder.with_history(|history| {
        let open = history.halts.last().map(|halt| &halt.open[..]).unwrap_or_default().iter();
        let owed = open.chain(history.open.values()).filter(|(_, c)| c.process == id && c.direction == Direction::To);
        owed.map(|(_, call)| call.method.to_string()).collect()
    });
    let groups = if kind == Kind::Spin { typical.as_ref().unwrap_or(&dump).running() } else { dump.waiting(&methods) };
    let (mut lines, site) = dump.excerpt(&groups);
    if lines.is_empty() {
        return;
    }
    lines.extend(dump.is_cut_short.then(|| "(there were more stacks than it could print in time)".into()));
    let (title, name) = match (dump.language, kind) {
        (Language::Go, Kind::Spin) => ("running goroutines", "goroutines"),
        (Language::Go, _) => ("waiting goroutines", "goroutines"),
        _ => ("stack", "stacks"),
    };
    let lines = lines.iter().map(|line| printable(&recorder.mask(line))).collect();
    let file = recorder.save_evidence(&format!("{}-{name}.txt", process.0.name), &dump.to_string());
    recorder.record(EventKind::Evidence(Evidence {
        process: id,
        title: title.into(),
        lines,
        site,
        method: None,
        request: None,
        file,
    }));
}

/// `go run` only waits for the program that it built.
fn is_go(member: &Member) -> bool {
    stack_source::language(member) == Language::Go
        && !system::executable(member.pid).is_some_and(|it| it.ends_with("go"))
}
