//! A process and its descendants, followed over time.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
};

use model::{
    Micros,
    timeline::{ExecutableUsage, ProcessId, Sample},
};
use nix::sys::signal::Signal;

use super::system::{self, Descriptors, Identity, NewProcesses, Status};

/// With more descriptors than this, a process's are counted again by the clock only once it has used some CPU.
const MANY_DESCRIPTORS: u32 = 200;

/// A living process of a tree.
#[derive(Clone, Debug)]
pub struct Member {
    pub pid: i32,
    pub parent: i32,
    pub cpu_us: Micros,
    pub rss_bytes: u64,
    identity: Identity,
}

impl Member {
    /// Its command line as it is now, the program first.
    pub fn arguments(&self) -> Vec<String> {
        system::arguments(self.pid)
    }

    /// The name by which its program was started, without the folder.
    pub fn command_name(&self) -> String {
        self.arguments().first().and_then(|program| program.rsplit('/').next()).unwrap_or_default().to_owned()
    }

    /// As it was when its program started. Empty for another user's process.
    pub fn environment(&self) -> HashMap<String, String> {
        let entries = system::environment(self.pid).into_iter();
        entries.filter_map(|entry| entry.split_once('=').map(|(name, value)| (name.into(), value.into()))).collect()
    }

    /// The name of the file that it runs now.
    pub fn executable_name(&self) -> Option<String> {
        executable_name(self.pid)
    }

    /// The TCP addresses that it listens on.
    pub fn listening(&self) -> Vec<SocketAddr> {
        system::listening(self.pid)
    }

    /// When it started, in the system's own unit.
    pub fn started(&self) -> u64 {
        self.identity.started
    }

    pub fn is_alive(&self) -> bool {
        system::status(self.pid).is_some_and(|status| status.identity == self.identity && !status.dead)
    }

    /// Does nothing if it has gone, even if another process has its pid.
    pub fn signal(&self, signal: Signal) {
        system::signal(self.identity, signal);
    }

    /// Signals each of its threads that is running or ready to. Where a thread cannot be picked, any one gets it.
    pub fn signal_running_threads(&self, signal: Signal) {
        system::signal_running_threads(self.identity, signal);
    }
}

/// Once seen, a descendant belongs to the tree until it exits, even if its parent changes.
#[derive(Debug)]
pub struct Tree {
    members: BTreeMap<i32, Tracked>,
    /// None if descendants do not count.
    new_processes: Option<NewProcesses>,
    /// No member itself, but all its children are.
    keeper: Option<Identity>,
    /// The process group that the root created.
    group: Option<i32>,
    /// What each member was itself seen to use, added up.
    seen_cpu_us: Micros,
    cpu_us: Micros,
    queued_us: Option<Micros>,
    /// In the order in which they were first seen.
    executables: Vec<ExecutableUsage>,
}

#[derive(Debug)]
struct Tracked {
    status: Status,
    queued_us: HashMap<i32, Micros>,
    /// With the CPU time at which they were counted.
    descriptors: Option<(Micros, Descriptors)>,
    /// The part of its CPU time that has been added to an executable's.
    counted_cpu_us: Micros,
}

impl Tree {
    /// Any process with its descendants. None if there is no such process.
    pub fn of(pid: i32) -> Option<Self> {
        Some(Self { new_processes: Some(NewProcesses::after(None)), ..Self::single(pid)? })
    }

    /// Any process, without its living descendants.
    pub fn single(pid: i32) -> Option<Self> {
        let mut tree = Self::empty();
        tree.admit(system::status(pid)?);
        Some(tree)
    }

    /// All that descends from `keeper`, whose first child was `root`.
    pub(super) fn kept_by(keeper: i32, root: i32) -> Self {
        let keeper = system::status(keeper).map(|status| status.identity);
        Self { new_processes: Some(NewProcesses::after(Some(root - 1))), keeper, group: Some(root), ..Self::empty() }
    }

    fn empty() -> Self {
        let members = BTreeMap::new();
        Self {
            members,
            new_processes: None,
            keeper: None,
            group: None,
            seen_cpu_us: 0,
            cpu_us: 0,
            queued_us: None,
            executables: Vec::new(),
        }
    }

    /// Those alive now, the oldest first.
    pub fn members(&mut self) -> Vec<Member> {
        self.refresh();
        let living = self.members.values().map(|tracked| tracked.status).filter(|status| !status.dead);
        let mut members: Vec<_> = living
            .map(|Status { identity, parent, cpu_us, rss_bytes, .. }| Member {
                pid: identity.pid,
                parent,
                cpu_us,
                rss_bytes,
                identity,
            })
            .collect();
        members.sort_by_key(|member| member.identity);
        members
    }

    /// Makes the next look consider every process of the machine.
    pub(super) fn search_everywhere(&mut self) {
        self.new_processes = Some(NewProcesses::after(None));
    }

    /// Signals those that are still in the root's process group.
    pub(super) fn signal_group(&mut self, signal: Signal) {
        self.refresh();
        let in_group = self.members.values().filter(|tracked| Some(tracked.status.group) == self.group);
        in_group.for_each(|tracked| system::signal(tracked.status.identity, signal));
    }

    /// None once no process is left.
    pub fn sample(&mut self, process: ProcessId) -> Option<Sample> {
        self.sample_with(process, true)
    }

    /// A sample that is not by the clock leaves out the demand for CPU, and counts every descriptor anew: a hundred calls
    /// may pass within one tick of CPU time.
    pub(super) fn sample_with(&mut self, process: ProcessId, is_by_clock: bool) -> Option<Sample> {
        // The order of reading may miss a process that is just being reaped, but does not count it twice.
        let reaped = self.keeper_status().map_or(0, |keeper| keeper.reaped_cpu_us);
        self.refresh();
        let counted: Micros = self.members.values().map(|m| m.status.cpu_us + m.status.reaped_cpu_us).sum();
        // The kernel's count has the children that were too brief to see, and ours those that nobody waited for.
        self.cpu_us = self.cpu_us.max(reaped + counted).max(self.seen_cpu_us);
        self.count_executables();

        let (mut runnable, mut stopped, mut rss_bytes, mut threads) = (false, false, 0, 0);
        let (mut descriptors, mut is_alive) = (None::<Descriptors>, false);
        for (pid, tracked) in self.members.iter_mut().filter(|(_, tracked)| !tracked.status.dead) {
            if is_by_clock {
                let demand = system::demand(*pid);
                for (thread, queued) in &demand.queued_us {
                    let before = tracked.queued_us.get(thread).unwrap_or(&0);
                    *self.queued_us.get_or_insert(0) += queued.saturating_sub(*before);
                }
                tracked.queued_us = demand.queued_us.into_iter().collect();
                runnable |= demand.runnable;
            }
            if let Some(count) = tracked.count_descriptors(is_by_clock) {
                let total = descriptors.get_or_insert_default();
                total.all += count.all;
                total.sockets += count.sockets;
            }
            is_alive = true;
            stopped |= tracked.status.stopped;
            rss_bytes += tracked.status.rss_bytes;
            threads += tracked.status.threads;
        }
        is_alive.then_some(Sample {
            process,
            cpu_us: self.cpu_us,
            queued_us: self.queued_us,
            runnable,
            stopped,
            rss_bytes,
            threads,
            descriptors: descriptors.map(|count| count.all),
            sockets: descriptors.map(|count| count.sockets),
        })
    }

    /// What each executable was seen to use, over all samples.
    pub fn executables(&self) -> &[ExecutableUsage] {
        &self.executables
    }

    fn count_executables(&mut self) {
        let mut members = Vec::from_iter(self.members.values_mut());
        members.sort_by_key(|tracked| tracked.status.identity);
        let mut held = HashMap::new();
        for Tracked { status, counted_cpu_us, .. } in members {
            let Some(name) = executable_name(status.identity.pid) else { continue };
            let index = self.executables.iter().position(|usage| usage.name == name).unwrap_or_else(|| {
                self.executables.push(ExecutableUsage { name, ..ExecutableUsage::default() });
                self.executables.len() - 1
            });
            let (usage, held) = (&mut self.executables[index], held.entry(index).or_insert(0));
            usage.cpu_us += status.cpu_us.saturating_sub(std::mem::replace(counted_cpu_us, status.cpu_us));
            *held += status.rss_bytes;
            usage.peak_rss_bytes = usage.peak_rss_bytes.max(*held);
        }
    }

    fn keeper_status(&self) -> Option<Status> {
        system::status(self.keeper?.pid).filter(|status| Some(status.identity) == self.keeper)
    }

    fn refresh(&mut self) {
        self.members.retain(|pid, tracked| {
            let Some(now) = system::status(*pid).filter(|now| now.identity == tracked.status.identity) else {
                return false;
            };
            self.seen_cpu_us += now.cpu_us.saturating_sub(tracked.status.cpu_us);
            tracked.status = now;
            true
        });
        let candidates = self.new_processes.as_mut().map(NewProcesses::candidates).unwrap_or_default();
        let unknown = candidates.into_iter().filter(|pid| !self.members.contains_key(pid));
        let mut strangers: Vec<Status> = unknown.filter_map(super::newcomers::status).collect();
        let keeper = self.keeper_status().map(|status| status.identity.pid);
        if strangers.iter().any(|status| Some(status.identity.pid) == self.group && Some(status.parent) != keeper) {
            // The root's pid has gone to someone else, so its group has ended.
            self.group = None;
        }
        loop {
            let belongs = |status: &mut Status| {
                Some(status.parent) == keeper
                    || Some(status.group) == self.group
                    || self.members.contains_key(&status.parent)
            };
            let relatives: Vec<_> = strangers.extract_if(.., belongs).collect();
            if relatives.is_empty() {
                break;
            }
            relatives.into_iter().for_each(|status| self.admit(status));
        }
        if !self.members.values().any(|tracked| Some(tracked.status.group) == self.group) {
            self.group =
                self.group.filter(|group| nix::sys::signal::killpg(nix::unistd::Pid::from_raw(*group), None).is_ok());
        }
    }

    fn admit(&mut self, status: Status) {
        self.seen_cpu_us += status.cpu_us;
        self.members.insert(
            status.identity.pid,
            Tracked { status, queued_us: HashMap::new(), descriptors: None, counted_cpu_us: 0 },
        );
    }
}

fn executable_name(pid: i32) -> Option<String> {
    Some(system::executable(pid)?.file_name()?.to_string_lossy().into_owned())
}

impl Tracked {
    fn count_descriptors(&mut self, may_reuse: bool) -> Option<Descriptors> {
        let Status { identity, cpu_us, .. } = self.status;
        if !self.descriptors.is_some_and(|(at, count)| may_reuse && at == cpu_us && count.all > MANY_DESCRIPTORS) {
            self.descriptors = system::descriptors(identity.pid).map(|count| (cpu_us, count));
        }
        self.descriptors.map(|(_, count)| count)
    }
}
