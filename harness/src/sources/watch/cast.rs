//! Who is who among the watched command's processes, and what each uses.

use std::collections::{BTreeMap, HashMap};

use host::process::{Member, Tree};
use model::{
    Micros, Role,
    timeline::{EventKind, ProcessId, Sample},
};
use nix::sys::signal::Signal;
use recorder::Recorder;

use crate::sources::grpc_log::{ENGINE, PROGRAM, Transcriber};

const HOST_PREFIX: &str = "pulumi-language-";

/// A name and role on the timeline. Several processes may play it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub name: String,
    pub role: Role,
}

impl Part {
    pub fn engine() -> Self {
        Self { name: ENGINE.into(), role: Role::Engine }
    }

    pub fn is_language_host(&self) -> bool {
        self.name.starts_with(HOST_PREFIX)
    }

    /// A plugin is known by its file or folder, also behind an interpreter. Anything else works for its parent.
    fn of(arguments: &[String], parent: Option<&Part>) -> Self {
        let named = arguments.iter().filter(|word| !word.starts_with('-')).take(2).find_map(|word| {
            let file = word.rsplit('/').next().unwrap_or_default();
            let in_folder =
                || word.split('/').find_map(|folder| Some(folder.strip_prefix("resource-")?.rsplit_once("-v")?.0));
            match file.strip_prefix("pulumi-resource-").or_else(in_folder) {
                _ if word.contains(char::is_whitespace) && !word.starts_with('/') => None,
                Some(package) => Some((package.split('.').next().unwrap_or(package), Role::Provider)),
                None if file.starts_with(HOST_PREFIX) && !file.ends_with("-exec") => Some((file, Role::Program)),
                None => (file == ENGINE).then_some((ENGINE, Role::Engine)),
            }
        });
        match (named, parent) {
            (Some((name, role)), _) => Self { name: name.into(), role },
            (None, Some(parent)) if parent.is_language_host() => Self { name: PROGRAM.into(), role: Role::Program },
            (None, parent) => parent.cloned().unwrap_or_else(Self::engine),
        }
    }
}

struct Player {
    member: Member,
    part: Part,
    /// It alone: a child may play another part.
    meter: Option<Tree>,
    queued_us: Micros,
}

pub struct Cast {
    tree: Option<Tree>,
    players: HashMap<i32, Player>,
    /// The latest sample of each part.
    parts: BTreeMap<Part, Sample>,
}

impl Cast {
    pub fn of(pid: i32) -> Self {
        Self { tree: Tree::of(pid), players: HashMap::new(), parts: BTreeMap::new() }
    }

    /// Records a sample for each part.
    pub fn sample(&mut self, transcriber: &mut Transcriber, recorder: &Recorder) {
        for sample in self.parts.values_mut() {
            *sample = Sample { cpu_us: sample.cpu_us, queued_us: sample.queued_us, ..idle(sample.process) };
        }
        let mut earlier = std::mem::take(&mut self.players);
        for member in self.members() {
            let (before, arguments) = (earlier.remove(&member.pid), member.arguments());
            // The command line is read anew each time, since a process may exec. An orphan keeps its part.
            let part = match (self.players.get(&member.parent), &before) {
                (None, Some(before)) if before.part.role != Role::Engine => before.part.clone(),
                (_, Some(before)) if arguments.is_empty() => before.part.clone(),
                (parent, _) => Part::of(&arguments, parent.map(|parent| &parent.part)),
            };
            let process = transcriber.process(&part.name, part.role);
            let total = self.parts.entry(part.clone()).or_insert_with(|| idle(process));
            let (cpu_before, mut queued_us, mut meter) = match before {
                Some(before) => (before.member.cpu_us, before.queued_us, before.meter),
                None => (0, 0, Tree::single(member.pid)),
            };
            if total.process != process {
                *total = idle(process);
            }
            total.cpu_us += member.cpu_us.saturating_sub(cpu_before);
            if let Some(own) = meter.as_mut().and_then(|meter| meter.sample(process)) {
                if let Some(queued) = own.queued_us {
                    *total.queued_us.get_or_insert(0) +=
                        queued.saturating_sub(std::mem::replace(&mut queued_us, queued));
                }
                add_gauges(total, &own);
            }
            self.players.insert(member.pid, Player { member, part, meter, queued_us });
        }
        self.parts.values().for_each(|sample| recorder.record(EventKind::Sample(*sample)));
    }

    /// Those alive now, the oldest first.
    pub fn members(&mut self) -> Vec<Member> {
        self.tree.as_mut().map(Tree::members).unwrap_or_default()
    }

    pub fn parts(&self) -> impl Iterator<Item = (&Part, ProcessId)> {
        self.parts.iter().map(|(part, sample)| (part, sample.process))
    }

    /// Whether a provider or a program was alive at the last sample.
    pub fn has_plugins(&self) -> bool {
        self.players.values().any(|player| player.part.role != Role::Engine && !player.part.is_language_host())
    }

    pub fn pids(&self, name: &str) -> Vec<i32> {
        let mut pids: Vec<_> = self.playing(name).map(|member| member.pid).collect();
        pids.sort_unstable();
        pids
    }

    pub fn signal(&self, name: &str, signal: Signal) {
        self.playing(name).for_each(|member| member.signal(signal));
    }

    fn playing(&self, name: &str) -> impl Iterator<Item = &Member> {
        self.players.values().filter(move |player| player.part.name == name).map(|player| &player.member)
    }
}

fn idle(process: ProcessId) -> Sample {
    let (queued_us, descriptors, sockets) = (None, None, None);
    Sample {
        process,
        cpu_us: 0,
        queued_us,
        runnable: false,
        stopped: false,
        rss_bytes: 0,
        threads: 0,
        descriptors,
        sockets,
    }
}

fn add_gauges(total: &mut Sample, own: &Sample) {
    let sum = |a: Option<u32>, b: Option<u32>| a.into_iter().chain(b).reduce(|a, b| a + b);
    total.runnable |= own.runnable;
    total.stopped |= own.stopped;
    total.rss_bytes += own.rss_bytes;
    total.threads += own.threads;
    (total.descriptors, total.sockets) = (sum(total.descriptors, own.descriptors), sum(total.sockets, own.sockets));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_known_by_its_command_line_or_else_its_parent() {
        let part = |line: &str, parent: Option<&Part>| Part::of(&shlex::split(line).unwrap(), parent);
        let (cli, host) = (Part::engine(), part("/bin/pulumi-language-python 127.0.0.1:1", None));
        let names = [
            part("/p/resource-aws-v6.0.0/pulumi-resource-aws 127.0.0.1:1", Some(&cli)),
            part("node --inspect /p/resource-azure-native-v2.1.0/index.js", Some(&host)),
            part("python -u /bin/pulumi-language-python-exec --monitor x", Some(&host)),
            part("git status", Some(&cli)),
            part("sh -c 'ls bin/pulumi-resource-aws'", None),
        ];
        assert_eq!(names.map(|part| part.name), ["aws", "azure-native", "program", "pulumi", "pulumi"]);
    }
}
