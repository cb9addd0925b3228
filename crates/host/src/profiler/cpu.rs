//! CPU profiles, from the stacks of the threads that are running at each sample.

use std::{collections::HashMap, time::SystemTime};

use indexmap::IndexMap;
use model::timeline::{History, ProcessId, ProfilePart};
use recorder::{Recorder, Sampled};
use stacks::{Language, Stack, Unreadable, Weight};

use super::{Members, node::NodeProfiles};
use crate::{
    process::Member,
    stack_source::{Effect, StackReader, Threads},
};

/// A process whose CPU time has not risen in this many refreshes is sampled only once in each.
const IDLE_REFRESHES: u32 = 3;
/// A runtime that has only just started cannot be read yet, so a reader that fails is made anew this often.
const ATTEMPTS: u32 = 20;

/// The C library's and Python's functions in which a thread sleeps.
const WAITS: [&str; 8] = ["poll", "epoll_wait", "epoll_pwait", "select", "syscall", "nanosleep", "wait", "_worker"];

/// Launches with one name share their profiles, under the first one's ID.
type Key = (ProcessId, ProfilePart);

pub struct Profiles {
    recorder: Recorder,
    node: NodeProfiles,
    living: HashMap<i32, LiveProcess>,
    parts: IndexMap<Key, Sampled>,
    /// For each Node process, when each part of its life began.
    node_parts: HashMap<i32, Vec<(SystemTime, usize)>>,
}

struct LiveProcess {
    process: ProcessId,
    member: Member,
    executable: String,
    reader: StackReader,
    /// An index into the parts.
    part: usize,
    idle: u32,
    failures: u32,
    is_due: bool,
}

impl Profiles {
    pub fn new(recorder: Recorder, node: NodeProfiles) -> Self {
        Self { recorder, node, living: HashMap::new(), parts: IndexMap::new(), node_parts: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.living.is_empty()
    }

    pub fn refresh(&mut self, members: Members) {
        let mut before = std::mem::take(&mut self.living);
        for (process, member) in members {
            let (pid, Some(executable)) = (member.pid, member.executable_name()) else { continue };
            let Some(key) = self.recorder.with_history(|history| key_now(history, process, &executable)) else {
                continue;
            };
            let entry = self.parts.entry(key);
            let part = entry.index();
            entry.or_default();
            let known = before.remove(&pid);
            let used = member.cpu_us.saturating_sub(known.as_ref().map_or(0, |known| known.member.cpu_us));
            self.parts[known.as_ref().map_or(part, |known| known.part)].cpu_us += used;
            let reader = || StackReader::new(&member, None, Effect::None);
            let (reader, idle, failures) = match known.filter(|known| known.executable == executable) {
                Some(known) if (1..ATTEMPTS).contains(&known.failures) => (reader(), 0, known.failures),
                Some(known) => (known.reader, if used > 0 { 0 } else { known.idle + 1 }, known.failures),
                None => (reader(), 0, 0),
            };
            self.parts[part].language = Some(reader.language());
            if reader.language() == Language::Node {
                let parts = self.node_parts.entry(pid).or_default();
                parts.extend(parts.last().is_none_or(|(_, last)| *last != part).then(|| (SystemTime::now(), part)));
            }
            self.living
                .insert(pid, LiveProcess { process, member, executable, reader, part, idle, failures, is_due: true });
        }
    }

    pub fn sample(&mut self) {
        for one in self.living.values_mut().filter(|one| one.is_due && one.reader.language() != Language::Node) {
            // The watchdog reads a process that it is about to kill, and only one can pause a thread at a time.
            if self.recorder.with_history(|history| history.processes[&one.process].killed.is_some()) {
                continue;
            }
            let part = &mut self.parts[one.part];
            match one.reader.read(Threads::Running) {
                Ok(dump) => {
                    (one.failures, one.is_due) = (0, one.idle < IDLE_REFRESHES);
                    for group in dump.groups.into_iter().filter(|group| group.is_running && is_working(&group.stack)) {
                        let samples = group.count as u64;
                        part.profile.add(group.stack, Weight { samples, cpu_us: 0 });
                    }
                }
                Err(error) => {
                    (one.failures, one.is_due) = (one.failures + 1, false);
                    if error != Unreadable::Exited {
                        part.unreadable = Some((error, one.member.pid));
                    }
                }
            }
        }
    }

    pub fn save(mut self) {
        for (pid, parts) in &self.node_parts {
            for (at, stack) in self.node.samples(*pid) {
                let (_, part) = parts.iter().rfind(|(began, _)| *began <= at).unwrap_or(&parts[0]);
                self.parts[*part].profile.add(stack, Weight { samples: 1, cpu_us: 0 });
            }
        }
        // The first is recorded even if it is empty, to show that profiles were asked for.
        let parts = self.parts.into_iter().enumerate();
        for (_, ((process, part), sampled)) in parts.filter(|(at, (_, sampled))| *at == 0 || sampled.cpu_us > 0) {
            self.recorder.save_profile(process, part, sampled);
        }
    }
}

/// On a busy machine, a thread that has been woken is ready to run for long before it leaves its wait.
fn is_working(stack: &Stack) -> bool {
    let is_wait = |name: &str| WAITS.contains(&name.trim_start_matches("__").trim_start_matches("clock_"));
    stack.0.first().is_some_and(|frame| frame.is_own() || !is_wait(&frame.function))
}

fn key_now(history: &History, process: ProcessId, executable: &str) -> Option<Key> {
    let record = history.processes.get(&process)?;
    let (step, startup) = (history.timing.steps.len(), record.is_starting_up());
    let began = history.steps.get(step).map_or(0, |step| step.started).min(record.started);
    let (first, _) = history.processes.iter().find(|(_, one)| one.name == record.name && one.started >= began)?;
    Some((*first, ProfilePart { executable: executable.into(), step, startup, file: None }))
}
