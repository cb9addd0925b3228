//! All the processes of one run.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    sync::{Arc, OnceLock},
    thread,
};

use model::{
    Kind, Role,
    timeline::{EventKind, ProcessId},
};
use parking_lot::Mutex;
use recorder::Recorder;

use super::{
    Attached, Launch, Measured, Process, Tree, emulation,
    handle::Shared,
    inspect,
    keeper::{Keeper, KeeperOptions},
    monitor::Monitor,
    newcomers, sandbox,
};
use crate::profiler::{Environment, Members, Profiler};

/// Up to this many processes, each is sampled on every tick.
const SAMPLES_PER_TICK: usize = 16;

/// Clones share the processes. Dropping the last one kills those that are left.
#[derive(Clone)]
pub struct Supervisor(Arc<Supervised>);

struct Supervised {
    recorder: Recorder,
    processes: Mutex<BTreeMap<ProcessId, Process>>,
    attached: Mutex<BTreeMap<ProcessId, Attached>>,
    /// What it needs in the environment of each process.
    profiling: OnceLock<Environment>,
}

impl Supervisor {
    pub fn new(recorder: Recorder) -> Self {
        Self(Arc::new(Supervised {
            recorder,
            processes: Mutex::default(),
            attached: Mutex::default(),
            profiling: OnceLock::new(),
        }))
    }

    /// Starts a process in a group of its own, and records that.
    pub fn spawn(&self, launch: Launch) -> io::Result<Process> {
        let Launch { id, name, role, program, args, cwd, mut env, on_line, inspector } = launch;
        let recorder = self.0.recorder.clone();
        if !cwd.is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("there is no folder {}", cwd.display())));
        }
        self.0.profiling.get().inspect(|profiling| profiling.add_to(&mut env));
        let mut command = emulation::command(&program)?;
        if command.len() > 1 && !recorder.with_history(|history| history.info.emulated) {
            let text = format!(
                "{name} ran under an emulator. List it under `providers`, so that the run's time limits allow for that"
            );
            recorder.record(EventKind::Note { text });
        }
        command.extend(args);
        let keeper = Keeper::start(&KeeperOptions {
            command,
            cwd: cwd.into(),
            env: env.into_iter().collect(),
            open_files: crate::open_files::Limit::original(),
            grace: recorder.with_history(|history| orphan_grace(&history.info)),
            sandboxes: sandbox::live().into_iter().map(Into::into).collect(),
        })?;
        let pid = keeper.child;
        let process = Process(Arc::new(Shared {
            id,
            pid,
            name: name.clone(),
            recorder,
            inspector,
            keeper: Mutex::new(Some(keeper.socket.try_clone()?)),
            tree: Mutex::new(Tree::kept_by(keeper.process.id() as i32, pid)),
            output: Mutex::default(),
            interrupted: false.into(),
            life: Default::default(),
        }));
        self.0.recorder.record(EventKind::ProcessStarted { process: id, name, role, pid: Some(pid) });
        let monitor = Monitor::new(process.clone(), keeper, on_line);
        thread::Builder::new().name("monitor".into()).spawn(|| monitor.run()).inspect_err(|_| process.kill())?;
        self.0.processes.lock().insert(id, process.clone());
        Ok(process)
    }

    /// Records that a provider is already running on `port`, and measures it until [`Self::detach`], if it can be seen.
    pub fn attach(&self, id: ProcessId, name: &str, port: u16) -> Option<Attached> {
        let (recorder, attached) = (&self.0.recorder, Attached::find(id, port));
        let pid = attached.as_ref().map(|attached| attached.pid);
        recorder.record(EventKind::ProcessStarted { process: id, name: name.into(), role: Role::Provider, pid });
        let attached = attached?;
        recorder
            .record(EventKind::Facts { process: id, facts: [("attached to".into(), attached.name.clone())].into() });
        self.0.attached.lock().insert(id, attached.clone());
        Some(attached)
    }

    pub fn detach(&self, id: ProcessId) {
        self.0.attached.lock().remove(&id);
        self.0.recorder.record(EventKind::ProcessDetached { process: id });
    }

    pub fn get(&self, id: ProcessId) -> Option<Process> {
        self.0.processes.lock().get(&id).cloned()
    }

    /// Records a sample of each running process's tree.
    pub fn sample(&self) {
        self.sample_those(|_| true);
    }

    pub fn sample_one(&self, id: ProcessId) {
        self.sample_those(|other| other == id);
    }

    /// [`Self::sample`] for the `tick`th tick of a clock. Among many processes, idle providers are left out of some.
    pub fn sample_on_tick(&self, tick: usize) {
        let live = self.0.remaining().len();
        if tick.is_multiple_of(live.div_ceil(SAMPLES_PER_TICK).max(1)) {
            return self.sample();
        }
        let busy: HashSet<_> = self.0.recorder.with_history(|history| {
            let programs = history.processes.iter().filter(|(_, record)| record.role != Role::Provider);
            let in_calls = history.open.values().map(|(_, call)| call.process);
            programs.map(|(id, _)| *id).chain(in_calls).chain(history.still_starting()).collect()
        });
        self.sample_those(|id| busy.contains(&id));
    }

    fn sample_those(&self, is_wanted: impl Fn(ProcessId) -> bool) {
        let samples = newcomers::with_cached_status(|| {
            let started = self.0.remaining().into_iter().filter(|one| is_wanted(one.id()));
            let mut samples: Vec<_> = started.filter_map(|one| one.sample()).collect();
            let attached = self.0.attached.lock();
            samples.extend(attached.iter().filter(|(id, _)| is_wanted(**id)).filter_map(|(_, one)| one.sample()));
            samples
        });
        samples.into_iter().for_each(|sample| self.0.recorder.record(EventKind::Sample(sample)));
    }

    /// Records evidence of what a stuck process is doing. A provider that we started may not survive that.
    pub async fn inspect(&self, id: ProcessId, kind: Kind) {
        let attached = self.0.attached.lock().get(&id).cloned();
        if let Some(process) = self.get(id) {
            inspect::started(process, kind).await;
        } else if let Some(attached) = attached {
            inspect::attached(&self.0.recorder, &attached, kind).await;
        }
    }

    /// Samples the stacks of all processes until the result is dropped. Call it before any is started.
    pub fn start_profiler(&self, profile: bool) -> io::Result<Profiler> {
        let supervisor = self.clone();
        let profiler = Profiler::start(&self.0.recorder, profile, move || supervisor.members())?;
        _ = self.0.profiling.set(profiler.environment());
        Ok(profiler)
    }

    fn members(&self) -> Members {
        let started = self.0.remaining().into_iter().map(|process| (process.id(), process.members()));
        let attached = Vec::from_iter(self.0.attached.lock().iter().map(|(id, one)| (*id, one.members())));
        started.chain(attached).flat_map(|(id, members)| members.into_iter().map(move |member| (id, member))).collect()
    }

    pub fn kill_all(&self) {
        self.0.remaining().iter().for_each(Process::kill);
    }

    pub async fn all_gone(&self) {
        while let Some(process) = self.0.remaining().pop() {
            process.gone().await;
        }
    }
}

/// How long descendants may outlive their process. Where orphans are waived, only as long as exiting takes.
fn orphan_grace(info: &model::timeline::RunInfo) -> std::time::Duration {
    let is_waived = info.waivers.iter().any(|waiver| waiver.covers_all(Kind::Orphan));
    info.limits.exit.min(if is_waived { std::time::Duration::from_millis(20) } else { std::time::Duration::MAX })
}

impl Supervised {
    fn remaining(&self) -> Vec<Process> {
        self.processes.lock().values().filter(|process| !process.is_gone()).cloned().collect()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.remaining().iter().for_each(Process::kill);
    }
}
