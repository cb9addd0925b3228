//! The watched command's processes under the names that its log uses, and what each name's processes use.

use std::collections::{BTreeMap, HashMap};

use host::{
    identify::{Component, Identified, Identifier},
    process::{Member, Tree},
};
use model::{
    Job, Micros,
    timeline::{Direction, ENGINE, EventKind, ProcessId, Sample},
};
use recorder::Recorder;

use crate::sources::grpc_log::Transcriber;

struct Tracked {
    identified: Identified,
    process: ProcessId,
    /// It alone: a child may have another name.
    meter: Option<Tree>,
    queued_us: Micros,
}

pub struct ProcessSet {
    tree: Option<Tree>,
    identifier: Identifier,
    /// The oldest first.
    tracked: Vec<Tracked>,
    /// The latest sample of each name. The log tells no launch of a provider from another.
    totals: BTreeMap<ProcessId, Sample>,
    /// By their outermost pid, the providers whose name only the log has told.
    named_by_log: HashMap<i32, String>,
    has_seen_cli: bool,
}

impl ProcessSet {
    pub fn of(pid: i32) -> Self {
        Self {
            tree: Tree::of(pid),
            identifier: Identifier::default(),
            tracked: Vec::new(),
            totals: BTreeMap::new(),
            named_by_log: HashMap::new(),
            has_seen_cli: false,
        }
    }

    /// Records a sample for each name.
    pub fn sample(&mut self, transcriber: &mut Transcriber, recorder: &Recorder) {
        for sample in self.totals.values_mut() {
            *sample = Sample { cpu_us: sample.cpu_us, queued_us: sample.queued_us, ..idle(sample.process) };
        }
        let members = self.members();
        let all = self.identifier.identify(&members);
        self.has_seen_cli |= all.iter().any(|one| one.component.job == Job::Cli);
        self.name_by_log(&all, recorder);
        let mut earlier: HashMap<_, _> = self.tracked.drain(..).map(|one| (one.identified.member.pid, one)).collect();
        for mut identified in all {
            let Identified { member, component, .. } = &mut identified;
            match component.job {
                // Whatever writes the log is the CLI, even if nothing else says so.
                Job::Other if !self.has_seen_cli && !transcriber.is_empty() => {
                    (component.job, component.name) = (Job::Cli, ENGINE.into());
                }
                // A script around the CLI may do anything.
                Job::Other => continue,
                _ => {}
            }
            let name = self.named_by_log.get(&component.root).unwrap_or(&component.name);
            let process = transcriber.process(name, component.job.role());
            let total = self.totals.entry(process).or_insert_with(|| idle(process));
            let (cpu_before, mut queued_us, mut meter) = match earlier.remove(&member.pid) {
                Some(before) => (before.identified.member.cpu_us, before.queued_us, before.meter),
                None => (0, 0, Tree::single(member.pid)),
            };
            total.cpu_us += member.cpu_us.saturating_sub(cpu_before);
            if let Some(own) = meter.as_mut().and_then(|meter| meter.sample(process)) {
                if let Some(queued) = own.queued_us {
                    *total.queued_us.get_or_insert(0) +=
                        queued.saturating_sub(std::mem::replace(&mut queued_us, queued));
                }
                add_gauges(total, &own);
            }
            self.tracked.push(Tracked { identified, process, meter, queued_us });
        }
        self.totals.values().for_each(|sample| recorder.record(EventKind::Sample(*sample)));
    }

    /// Each process that has a name, as it was at the last sample.
    pub fn all(&self) -> Vec<(ProcessId, Member)> {
        self.tracked.iter().map(|one| (one.process, one.identified.member.clone())).collect()
    }

    /// If one provider has no name, and one name in the calls in flight has no process, they belong together.
    fn name_by_log(&mut self, all: &[Identified], recorder: &Recorder) {
        let providers = all.iter().filter(|one| one.is_principal && one.component.job == Job::Provider);
        let is_nameless = |one: &&Component| one.is_name_a_guess && !self.named_by_log.contains_key(&one.root);
        let (nameless, named): (Vec<_>, Vec<_>) = providers.map(|one| &one.component).partition(is_nameless);
        let [nameless] = nameless[..] else { return };
        let is_taken =
            |name: &str| named.iter().any(|one| self.named_by_log.get(&one.root).unwrap_or(&one.name) == name);
        let unclaimed = recorder.with_history(|history| {
            let calls = history.open.values().map(|(_, call)| call).filter(|call| call.direction == Direction::To);
            let providers = calls.filter_map(|call| history.processes.get(&call.process));
            let providers = providers.filter(|it| it.role == Job::Provider.role() && !is_taken(&it.name));
            let mut names = providers.map(|provider| &provider.name);
            names.next().filter(|first| names.all(|name| name == *first)).cloned()
        });
        self.named_by_log.extend(unclaimed.map(|name| (nameless.root, name)));
    }

    /// Those alive now, the oldest first.
    pub fn members(&mut self) -> Vec<Member> {
        self.tree.as_mut().map(Tree::members).unwrap_or_default()
    }

    /// Those of the last sample that do one of these jobs, each with its name on the timeline.
    pub fn doing(&self, jobs: &[Job]) -> impl Iterator<Item = (&Member, ProcessId)> {
        let doing = self.tracked.iter().filter(|one| jobs.contains(&one.identified.component.job));
        doing.map(|one| (&one.identified.member, one.process))
    }

    /// The CLI, and whatever is around it and might start it again.
    pub fn clis_and_scripts(&mut self) -> Vec<Member> {
        let mut members = self.members();
        let others = self.tracked.iter().map(|one| &one.identified).filter(|one| one.component.job != Job::Cli);
        let others: Vec<_> = others.map(|one| one.member.pid).collect();
        members.retain(|member| !others.contains(&member.pid));
        members
    }

    /// Those of the last sample that have one name. Wrappers and children come after the processes that do the work.
    pub fn named(&self, process: ProcessId) -> Vec<Member> {
        let mut named: Vec<_> =
            self.tracked.iter().filter(|one| one.process == process).map(|one| &one.identified).collect();
        named.sort_by_key(|one| !one.is_principal);
        named.into_iter().map(|one| one.member.clone()).collect()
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
