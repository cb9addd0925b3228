//! `run(scenario)`, over which every other command loops.

mod interrupts;
mod steps;
mod watchdog;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
pub use interrupts::Interrupts;
pub use watchdog::{Suspicion, TICK};

use host::{
    plugin::locate,
    process::{self, Platform, Sandbox},
    program::{self, Prepared, SourcePlugins},
};
use model::{
    Error, Role, large_stack,
    result::RunResult,
    timeline::{EventKind, History, ProcessExit, RunInfo},
};
use recorder::Recorder;
use scenario::{Bindings, Plan, Scenario, Variables};

use crate::engine::{Engine, EngineOptions};
use crate::store::ResultsFolder;

/// Is told how a run progresses. The harness itself never prints.
pub trait ProgressListener: Sync {
    /// Slow work before the run's clock starts, such as an installation.
    fn preparing(&self, _what: &str) {}

    /// Several times a second, and at the end of each step. `expected` is the step's number of resources, if known.
    fn progress(&self, _history: &History, _expected: Option<u64>) {}
}

impl ProgressListener for () {}

/// Runs scenarios in one results folder.
pub struct Runner {
    pub folder: ResultsFolder,
    pub interrupts: Interrupts,
    pub listener: Box<dyn ProgressListener>,
    /// The `pulumi-stress` executable, for the built-in providers; by default it is looked up on PATH.
    pub executable: Option<PathBuf>,
    /// Steps may change the resources of a scenario's `state`.
    pub allows_changes: bool,
    /// Takes CPU profiles of every process.
    pub profile: bool,
}

/// A plan with all that it needs.
struct Ready {
    plan: Plan,
    platform: Platform,
    /// For each step.
    programs: Vec<Option<Arc<Prepared>>>,
    source_plugins: SourcePlugins,
}

impl Runner {
    /// Runs a scenario once, with its events and evidence in the folder. The caller stores or discards the result.
    /// Whatever is missing makes that inconclusive; an error means bad input, or that the folder cannot be written.
    pub fn run(&mut self, scenario: &Scenario, variables: &Variables, seed: u64) -> Result<RunResult, Error> {
        self.run_adjusted(scenario, variables, seed, &|_| {})
    }

    /// [`Self::run`], with a change to the plan that no scenario could express.
    pub(crate) fn run_adjusted(
        &mut self,
        scenario: &Scenario,
        variables: &Variables,
        seed: u64,
        adjust: &(dyn Fn(&mut Plan) + Sync),
    ) -> Result<RunResult, Error> {
        let (cpu_before, _) = process::own_usage();
        let sandbox = Sandbox::create().context("cannot make a temporary folder")?;
        let bindings = Bindings { variables: variables.clone(), seed, tmp: sandbox.tmp().to_owned() };
        let (listener, allows_changes) = (&*self.listener, self.allows_changes);
        let ready = match large_stack::run(|| prepare(scenario, &bindings, adjust, listener, allows_changes)) {
            Err(error @ Error::BadInput(_)) => return Err(error),
            ready => ready,
        };
        let (file, memory_available) = (scenario.file().cloned(), host::memory::available(0));
        let mut info = RunInfo { seed, file, memory_available, ..run_info(scenario.name()) };
        match &ready {
            Ok(Ready { plan, platform, .. }) => {
                (info.target, info.emulated) = (platform.target.to_string(), platform.emulated);
                (info.scenario, info.variables) = (plan.name.clone(), plan.variables.clone());
                (info.budget, info.waivers, info.strict) = (plan.budget.clone(), plan.waivers.clone(), plan.strict);
                (info.limits, info.expect) = (plan.limits.clone(), plan.expect.clone());
            }
            Err(_) => info.variables = scenario.shown(variables),
        }

        let recording = self.folder.begin(info)?;
        let recorder = &recording.recorder;
        scenario.secrets(variables).iter().for_each(|secret| recorder.add_secret(secret));
        match ready {
            Ok(ready) => {
                let project = ready
                    .programs
                    .iter()
                    .flatten()
                    .find_map(|program| program.project())
                    .or_else(|| ready.plan.steps.iter().find_map(|step| step.stack.project.as_deref()))
                    .unwrap_or(&ready.plan.name)
                    .to_owned();
                let options = EngineOptions {
                    recorder: recorder.clone(),
                    sandbox,
                    seed,
                    project,
                    executable: self.executable.clone(),
                    source_plugins: ready.source_plugins.clone(),
                };
                let stand_ins: indexmap::IndexSet<_> =
                    ready.plan.steps.iter().flat_map(|step| &step.stack.stand_ins).collect();
                stand_ins.into_iter().for_each(|fact| recorder.record(EventKind::StandIn(fact.clone())));
                let (interrupts, listener) = (&self.interrupts, &*self.listener);
                let profile = self.profile;
                block_on(move || async move {
                    let engine = Engine::new(&ready.plan, options);
                    let _profiler = engine.supervisor.start_profiler(profile).context("cannot start the profiler")?;
                    steps::run(&engine, &ready, interrupts, listener).await;
                    engine.record_fakes();
                    anyhow::Ok(())
                })??;
            }
            Err(_) if self.interrupts.happened() => recorder.record(EventKind::Interrupted),
            Err(error) => recorder.record(EventKind::Inconclusive { reason: error.to_string() }),
        }
        record_own_usage(recorder, cpu_before);
        Ok(recording.end())
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// For a run that begins now, on this machine.
pub fn run_info(scenario: &str) -> RunInfo {
    let Platform { target, emulated } = Platform::of(&[]);
    RunInfo {
        release: Some(env!("CARGO_PKG_VERSION").into()),
        scenario: scenario.to_owned(),
        target: target.to_string(),
        emulated,
        machine: Some(host::machine::own()),
        started: format!("{:.0}", jiff::Timestamp::now()),
        ..RunInfo::default()
    }
}

/// For a run that begins now, and only observes.
pub fn observed_info(observed: model::Observation, name: &str) -> RunInfo {
    RunInfo { observed: Some(observed), ..run_info(name) }
}

/// Runs a future on a thread of its own, which has a deep stack and is the only one of its runtime: with all calls on
/// one thread, none of them pays for waking another.
pub fn block_on<Work: Future<Output: Send>>(work: impl FnOnce() -> Work + Send) -> anyhow::Result<Work::Output> {
    large_stack::run(|| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the runtime")?;
        Ok(runtime.block_on(work()))
    })
}

fn prepare(
    scenario: &Scenario,
    bindings: &Bindings,
    adjust: &dyn Fn(&mut Plan),
    listener: &dyn ProgressListener,
    allows_changes: bool,
) -> Result<Ready, Error> {
    let mut plan = scenario.plan(bindings)?;
    adjust(&mut plan);
    plan.state_change().map_or(Ok(()), |change| change.check(scenario.origin(), allows_changes))?;
    let providers = plan.steps.iter().flat_map(|step| &step.stack.providers);
    let platform = locate::prepare(providers, &plan.dir, &|what| listener.preparing(what))?;
    platform.scale(&mut plan.limits);
    let mut programs: Vec<Option<Arc<Prepared>>> = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let earlier = plan.steps[..index].iter().position(|earlier| earlier.stack.program == step.stack.program);
        programs.push(match (earlier, &step.stack.program) {
            (Some(earlier), _) => programs[earlier].clone(),
            (None, Some(spec)) => Some(Arc::new(program::prepare(spec, &|what| listener.preparing(what))?)),
            (None, None) => None,
        });
    }
    let source_plugins = SourcePlugins::prepare(plan.source_folders(), &|what| listener.preparing(what))?;
    Ok(Ready { plan, platform, programs, source_plugins })
}

/// Puts the harness itself on the timeline, so that its cost stands beside that of what it observed.
pub fn record_own_usage(recorder: &Recorder, cpu_before: u64) {
    let (process, (cpu_us, rss_bytes)) = (recorder.new_process_id(), process::own_usage());
    recorder.record(EventKind::ProcessStarted {
        process,
        name: "pulumi-stress".into(),
        role: Role::Harness,
        pid: None,
    });
    let (cpu_us, peak_rss_bytes) = (Some(cpu_us.saturating_sub(cpu_before)), Some(rss_bytes));
    recorder.record(EventKind::ProcessExited(ProcessExit {
        process,
        code: Some(0),
        signal: None,
        cpu_us,
        peak_rss_bytes,
    }));
}
