//! Reading the processes of a tree that is stuck, for the record.

use std::{cmp::Reverse, thread::sleep, time::Duration};

use model::{
    Kind,
    timeline::{ProcessId, StackReading},
};
use recorder::Recorder;
use stacks::{Dump, Group, Language, Unreadable};

use super::{Effect, StackReader, Threads};
use crate::process::{Member, Process, Tree};

const MOST_PROCESSES: usize = 12;
const GROUPS_KEPT: usize = 3;
const IDS_KEPT: usize = 20;
/// Long enough to tell which process of a tree is using the CPU now.
const CPU_WINDOW: Duration = Duration::from_millis(150);

/// What to find out about a provider, a program or the CLI, with its wrappers and children.
pub struct StackQuery<'a> {
    pub recorder: &'a Recorder,
    pub process: ProcessId,
    /// `spin` asks where the CPU goes, `memory` the same at one instant, and any other where it waits.
    pub kind: Kind,
    /// The methods of the calls that it is serving.
    pub methods: &'a [String],
}

impl StackQuery<'_> {
    /// One reading for each of `members` that has something to show, the most telling first. It blocks.
    ///
    /// The first member is the process itself. `started` and `allowed` are as for [`StackReader::new`].
    pub fn read_tree(&self, members: &[Member], started: Option<&Process>, mut allowed: Effect) -> Vec<StackReading> {
        let chosen = match self.kind {
            Kind::Spin => Vec::from_iter(busiest(members)),
            Kind::Memory => Vec::from_iter(members.iter().max_by_key(|member| member.rss_bytes)),
            _ => members.iter().take(MOST_PROCESSES).collect(),
        };
        let mut readings = Vec::new();
        for member in chosen {
            let mut reader = StackReader::new(member, started, allowed);
            // Node keeps no stack while it waits, and `go run` only waits for the program that it built.
            if !self.is_of_running() && (reader.language() == Language::Node || reader.executable() == "go") {
                continue;
            }
            let (mut reading, _) = self.read(&mut reader);
            reading.child = (member.pid != members[0].pid).then(|| reader.executable());
            if reader.effect() == Effect::Fatal {
                // The others would show only how they react to its exit.
                allowed = Effect::None;
            }
            let is_expected = !self.is_of_running() && reading.language == Language::Native;
            let has_frames = reading.dump.as_ref().is_some_and(|dump| !dump.groups.is_empty());
            if has_frames || reading.unreadable.as_ref().is_some_and(|why| !is_expected && *why != Unreadable::Exited) {
                readings.push(reading);
            }
        }
        // A parent that serves a call is waiting for its child, if that serves one too.
        let serves =
            |reading: &StackReading| reading.dump.iter().flat_map(|it| &it.groups).any(|it| it.method().is_some());
        let (mut serving, others): (Vec<_>, Vec<_>) = readings.into_iter().partition(serves);
        serving.reverse();
        [serving, others].concat()
    }

    /// Reads one process, and saves all its stacks. Also gives them.
    pub fn read(&self, reader: &mut StackReader) -> (StackReading, Option<Dump>) {
        let typical = if self.kind == Kind::Spin { reader.read_spin() } else { Ok(None) };
        let whole = reader.read(Threads::All);
        let chosen = whole.as_ref().ok().map(|whole| {
            let groups = match &typical {
                Ok(Some(typical)) => typical.running(),
                _ if self.is_of_running() => whole.running(),
                _ => whole.waiting(self.methods),
            };
            let brief =
                |group: &Group| Group { ids: group.ids.iter().copied().take(IDS_KEPT).collect(), ..group.clone() };
            Dump { groups: groups.into_iter().take(GROUPS_KEPT).map(brief).collect(), ..*whole }
        });
        let save = |whole: &Dump| {
            let contents = if whole.language == Language::Go { "goroutines" } else { "stacks" };
            let name =
                self.recorder.with_history(|history| format!("{}-{contents}.txt", history.name_of(self.process)));
            self.recorder.save_evidence(&name, &whole.to_string())
        };
        let reading = StackReading {
            process: self.process,
            pid: reader.pid(),
            child: None,
            language: reader.language(),
            is_of_running: self.is_of_running(),
            was_signalled: reader.effect() == Effect::Signal,
            file: whole
                .as_ref()
                .ok()
                .filter(|_| chosen.as_ref().is_some_and(|it| !it.groups.is_empty()))
                .and_then(save),
            dump: chosen,
            unreadable: whole.as_ref().err().or(typical.as_ref().err()).cloned(),
        };
        (reading, whole.ok())
    }

    fn is_of_running(&self) -> bool {
        matches!(self.kind, Kind::Spin | Kind::Memory)
    }
}

/// The one that is using, or waiting for, the most CPU now. Another may have used more in its life.
fn busiest(members: &[Member]) -> Option<&Member> {
    if members.len() < 2 {
        return members.first();
    }
    let mut meters: Vec<_> = members.iter().map(|member| Tree::single(member.pid)).collect();
    let mut wanted = || -> Vec<_> {
        let samples = meters.iter_mut().map(|meter| meter.as_mut()?.sample(ProcessId(0)));
        samples.map(|sample| sample.map_or(0, |sample| sample.cpu_us + sample.queued_us.unwrap_or(0))).collect()
    };
    let before = wanted();
    sleep(CPU_WINDOW);
    let lately = wanted().into_iter().zip(before).map(|(after, before)| after.saturating_sub(before));
    members
        .iter()
        .zip(lately)
        .min_by_key(|(member, lately)| Reverse((*lately, member.cpu_us)))
        .map(|(member, _)| member)
}
