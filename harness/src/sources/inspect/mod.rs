//! Looks at a command that is already running, which may be deploying to production.
//!
//! Nothing is written to it, and it gets no signal unless [`Inspect::signal_node`] allows one.

mod command;
mod observed;

use std::time::{Duration, Instant};

use host::{
    identify::{self, Identified, Identifier},
    process::{self, Tree},
    stack_source::Effect,
};
use indexmap::IndexMap;
use model::{
    Error, Job, Limits, micros,
    result::RunResult,
    timeline::{EventKind, Inspection, RunInfo},
};
use recorder::Recorder;

use self::observed::Observed;
use crate::{
    sources::run::{self, Interrupts, TICK},
    store::ResultsFolder,
};

/// Of more, the youngest are left out.
const MOST_PROCESSES: usize = 200;
/// The fewest samples from which a spin can be told, however short the time.
const LEAST_SAMPLES: u32 = 10;

pub struct Inspect {
    pub span: Duration,
    pub signal_node: bool,
}

/// A process with its descendants, and those that work for it elsewhere.
pub struct Target {
    pid: i32,
    trees: Vec<Tree>,
    identifier: Identifier,
}

impl Target {
    /// The process with this pid, or else each of the user's `pulumi` commands.
    pub fn find(pid: Option<i32>) -> Result<Vec<Self>, Error> {
        if let Some(pid) = pid {
            let missing = || Error::BadInput(format!("there is no process {pid}"));
            return Self::new(pid).map(|target| vec![target]).ok_or_else(missing);
        }
        let own = nix::unistd::geteuid();
        let before_sudo = std::env::var("SUDO_UID").ok().and_then(|user| user.parse().ok()).filter(|_| own.is_root());
        let users: Vec<_> = [own.as_raw()].into_iter().chain(before_sudo).collect();
        let found: Vec<_> = identify::running_commands(&users).into_iter().filter_map(Self::new).collect();
        if found.is_empty() {
            let advice = "To look at another user's, or at a provider or program, give its process ID";
            return Err(Error::Inconclusive(format!("no `pulumi` command of yours is running. {advice}")));
        }
        Ok(found)
    }

    fn new(pid: i32) -> Option<Self> {
        let mut target = Self { pid, trees: vec![Tree::of(pid)?], identifier: Identifier::default() };
        let inside = target.processes();
        let clis = inside.iter().filter(|process| process.component.job == Job::Cli && process.is_principal);
        let external_processes = clis.flat_map(|cli| identify::external_processes(&cli.member));
        // An inline program's host may be running other commands too.
        target.trees.extend(external_processes.filter_map(Tree::single));
        (!inside.is_empty()).then_some(target)
    }

    /// Those alive now, each parent before its children. We may be among its descendants, but are no part of it.
    fn processes(&mut self) -> Vec<Identified> {
        let mut members: Vec<_> = self.trees.iter_mut().flat_map(Tree::members).collect();
        members.retain(|member| member.pid != std::process::id() as i32);
        members.sort_by_key(|member| (member.started(), member.pid));
        members.dedup_by_key(|member| member.pid);
        members.truncate(MOST_PROCESSES);
        self.identifier.identify(&members)
    }
}

impl Inspect {
    pub fn run(
        &self,
        mut target: Target,
        folder: &mut ResultsFolder,
        interrupts: &Interrupts,
    ) -> Result<RunResult, Error> {
        let (cpu_before, _) = process::own_usage();
        let first = target.processes();
        let name = first.iter().find(|process| process.member.pid == target.pid).map(command::title);
        // A process's history keeps its samples for as long as this limit.
        let limits = Limits { spin: self.span.saturating_mul(2), ..Limits::default() };
        let recording = folder.begin(RunInfo {
            limits,
            ..run::observed_info(model::Observation::Inspect, &name.unwrap_or_else(|| target.pid.to_string()))
        })?;
        let recorder = &recording.recorder;
        match self.observe(&mut target, first, recorder, interrupts) {
            Some(inspection) => recorder.record(EventKind::Inspection(Box::new(inspection))),
            None => recorder.record(EventKind::Interrupted),
        }
        run::record_own_usage(recorder, cpu_before);
        Ok(recording.end())
    }

    /// None if we were interrupted.
    fn observe(
        &self,
        target: &mut Target,
        first: Vec<Identified>,
        recorder: &Recorder,
        interrupts: &Interrupts,
    ) -> Option<Inspection> {
        let allowed = if self.signal_node { Effect::Signal } else { Effect::None };
        let mut all: IndexMap<_, _> =
            first.into_iter().map(|it| (it.member.pid, Observed::new(it, recorder, allowed))).collect();
        all.values_mut().for_each(Observed::take_first_look);
        let began = Instant::now();
        let span = loop {
            let span = began.elapsed();
            for now in target.processes() {
                let has_room = all.len() < 2 * MOST_PROCESSES;
                match all.get_mut(&now.member.pid) {
                    Some(observed) => observed.identified = now,
                    None if has_room => _ = all.insert(now.member.pid, Observed::new(now, recorder, allowed)),
                    None => {}
                }
            }
            all.values_mut().for_each(Observed::sample);
            if span >= self.span || !all.values().any(|observed| observed.identified.member.is_alive()) {
                break span;
            }
            if interrupts.happened() {
                return None;
            }
            std::thread::sleep(TICK.min(self.span / LEAST_SAMPLES).min(self.span - span));
        };
        let principals = all.values().filter(|observed| observed.identified.is_principal);
        let principals: IndexMap<_, _> = principals.map(|it| (it.identified.component.root, it.process)).collect();
        let processes = all.into_values().map(|observed| {
            let principal = principals.get(&observed.identified.component.root).copied().unwrap_or(observed.process);
            observed.take_last_look(principal)
        });
        Some(Inspection { span: micros(span), processes: processes.collect() })
    }
}
