//! Which of the watched command's processes is the CLI, a provider or the program, and what each uses.

use std::collections::{BTreeMap, HashMap};

use host::process::{Member, Tree};
use model::{
    Micros, Role,
    timeline::{ENGINE, EventKind, PROGRAM, ProcessId, Sample},
};
use nix::sys::signal::Signal;
use recorder::Recorder;

use crate::sources::grpc_log::Transcriber;

const HOST_PREFIX: &str = "pulumi-language-";

/// A name and role on the timeline. Several processes may share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    pub role: Role,
}

impl Identity {
    pub fn engine() -> Self {
        Self { name: ENGINE.into(), role: Role::Engine }
    }

    pub fn is_language_host(&self) -> bool {
        self.name.starts_with(HOST_PREFIX)
    }

    /// A plugin is known by its file or folder, also behind an interpreter. Anything else works for its parent.
    fn of(arguments: &[String], parent: Option<&Identity>) -> Self {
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

struct Tracked {
    member: Member,
    identity: Identity,
    /// It alone: a child may have another identity.
    meter: Option<Tree>,
    queued_us: Micros,
}

pub struct ProcessSet {
    tree: Option<Tree>,
    tracked: HashMap<i32, Tracked>,
    /// The latest sample of each identity.
    identities: BTreeMap<Identity, Sample>,
}

impl ProcessSet {
    pub fn of(pid: i32) -> Self {
        Self { tree: Tree::of(pid), tracked: HashMap::new(), identities: BTreeMap::new() }
    }

    /// Records a sample for each identity.
    pub fn sample(&mut self, transcriber: &mut Transcriber, recorder: &Recorder) {
        for sample in self.identities.values_mut() {
            *sample = Sample { cpu_us: sample.cpu_us, queued_us: sample.queued_us, ..idle(sample.process) };
        }
        let mut earlier = std::mem::take(&mut self.tracked);
        for member in self.members() {
            let (before, arguments) = (earlier.remove(&member.pid), member.arguments());
            // The command line is read anew each time, since a process may exec. An orphan keeps its identity.
            let identity = match (self.tracked.get(&member.parent), &before) {
                (None, Some(before)) if before.identity.role != Role::Engine => before.identity.clone(),
                (_, Some(before)) if arguments.is_empty() => before.identity.clone(),
                (parent, _) => Identity::of(&arguments, parent.map(|parent| &parent.identity)),
            };
            let process = transcriber.process(&identity.name, identity.role);
            let total = self.identities.entry(identity.clone()).or_insert_with(|| idle(process));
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
            self.tracked.insert(member.pid, Tracked { member, identity, meter, queued_us });
        }
        self.identities.values().for_each(|sample| recorder.record(EventKind::Sample(*sample)));
    }

    /// Those alive now, the oldest first.
    pub fn members(&mut self) -> Vec<Member> {
        self.tree.as_mut().map(Tree::members).unwrap_or_default()
    }

    pub fn identities(&self) -> impl Iterator<Item = (&Identity, ProcessId)> {
        self.identities.iter().map(|(identity, sample)| (identity, sample.process))
    }

    /// Whether a provider or a program was alive at the last sample.
    pub fn has_plugins(&self) -> bool {
        self.tracked
            .values()
            .any(|tracked| tracked.identity.role != Role::Engine && !tracked.identity.is_language_host())
    }

    pub fn pids(&self, name: &str) -> Vec<i32> {
        let mut pids: Vec<_> = self.named(name).map(|member| member.pid).collect();
        pids.sort_unstable();
        pids
    }

    pub fn signal(&self, name: &str, signal: Signal) {
        self.named(name).for_each(|member| member.signal(signal));
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Member> {
        self.tracked.values().filter(move |tracked| tracked.identity.name == name).map(|tracked| &tracked.member)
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
        let identity = |line: &str, parent: Option<&Identity>| Identity::of(&shlex::split(line).unwrap(), parent);
        let (cli, host) = (Identity::engine(), identity("/bin/pulumi-language-python 127.0.0.1:1", None));
        let names = [
            identity("/p/resource-aws-v6.0.0/pulumi-resource-aws 127.0.0.1:1", Some(&cli)),
            identity("node --inspect /p/resource-azure-native-v2.1.0/index.js", Some(&host)),
            identity("python -u /bin/pulumi-language-python-exec --monitor x", Some(&host)),
            identity("git status", Some(&cli)),
            identity("sh -c 'ls bin/pulumi-resource-aws'", None),
        ];
        assert_eq!(names.map(|identity| identity.name), ["aws", "azure-native", "program", "pulumi", "pulumi"]);
    }
}
