//! Observes a real `pulumi` command, which may be deploying to production.
//!
//! The command is an ordinary child: it shares our terminal and process group, has no keeper, and outlives us if we
//! die. Nothing is signalled unless [`Watch::kill`] or [`Watch::signal_node`] allows it.

mod evidence;
mod log;
mod process_set;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use checks::stall;
use host::{
    process,
    profiler::{Members, Profiler},
    program::InjectedProbes,
    stack_source::Effect,
};
use model::{
    Error, Finding, Job, Kind, Limits, Role,
    result::RunResult,
    timeline::{CliEvent, ENGINE, EventKind, ProgramEvent, RunInfo, Stuck},
};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use recorder::Recorder;
use tokio::signal::unix::{SignalKind, signal};

use self::{evidence::StallEvidence, log::RawLog, process_set::ProcessSet};
use crate::{
    rpc,
    sources::{
        grpc_log::{Lines, Transcriber},
        run::{self, Suspicion, TICK},
    },
    store::ResultsFolder,
};

/// Stands for a limit that does not apply.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// How long the CLI gets to cancel its operation, or to follow a signal that we got too.
const GRACE: Duration = Duration::from_secs(2);
/// How long the CLI gets to save its state and release its lock, once nothing holds it up.
const WINDING_DOWN: Duration = Duration::from_secs(10);

pub struct Watch {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Those on the whole run and on a start do not apply.
    pub limits: Limits,
    pub kill: bool,
    /// Put the probes into Python and Node programs.
    pub probe: bool,
    /// Take CPU profiles of the CLI and of all that it starts.
    pub profile: bool,
    /// A busy Node process may get SIGUSR1, for its stack.
    pub signal_node: bool,
    /// Where the raw log is to stay.
    pub keep_log: Option<PathBuf>,
}

pub struct Watched {
    pub result: RunResult,
    pub interrupted: bool,
    /// There is a file at its path for as long as this lives.
    log: RawLog,
    pub has_stalled: bool,
}

impl Watched {
    /// It holds secrets in clear.
    pub fn log(&self) -> &Path {
        &self.log.path
    }
}

/// A stall that has just begun.
pub struct Alert<'a> {
    pub finding: Finding,
    pub pid: Option<i32>,
    /// The finding's evidence is below this.
    pub folder: &'a Path,
}

impl Watch {
    /// `alert` hears of each stall when it begins.
    pub fn run(&self, folder: &mut ResultsFolder, alert: &(dyn Fn(Alert) + Sync)) -> Result<Watched, Error> {
        let (cpu_before, _) = process::own_usage();
        let mut log = RawLog::open(self.keep_log.as_deref())?;
        let probes = self.probe.then(InjectedProbes::install).transpose()?;
        let limits = Limits { deadline: NEVER, start: NEVER, ..self.limits.clone() };
        let recording =
            folder.begin(RunInfo { limits, ..run::observed_info(model::Observation::Watch, &self.name()) })?;
        let (recorder, path) = (recording.recorder.clone(), folder.path().join(recording.folder()));

        let mut command = Command::new(&self.command[0]);
        let sampled = Arc::<Mutex<Members>>::default();
        let members = sampled.clone();
        let profiler = Profiler::start(&recorder, self.profile, move || members.lock().clone())
            .context("cannot start the profiler")?;
        let mut env = BTreeMap::from_iter(std::env::vars_os());
        env.extend(probes.iter().flat_map(InjectedProbes::environment).map(|(name, value)| (name.into(), value)));
        profiler.environment().add_to(&mut env);
        command.args(&self.command[1..]).envs(env).env(rpc::log::VARIABLE, &log.path);
        let interrupted = match host::open_files::restore_for(&mut command).spawn() {
            Ok(child) => {
                let mut watcher = Watcher::new(self, child, &mut log, probes, sampled, &recorder);
                let alert = |finding, pid| alert(Alert { finding, pid, folder: &path });
                if let Err(error) = run::block_on(|| watcher.follow(&alert)).flatten() {
                    recorder.record(EventKind::Inconclusive { reason: format!("{error:#}") });
                }
                watcher.finish()
            }
            Err(error) => {
                let reason = format!("cannot start {}: {error}", self.command[0].display());
                recorder.record(EventKind::Inconclusive { reason });
                false
            }
        };
        drop(profiler);
        run::record_own_usage(&recorder, cpu_before);
        let has_stalled = recorder.with_history(|history| !history.cli.stalls.is_empty());
        Ok(Watched { result: recording.end(), interrupted, log, has_stalled })
    }

    /// Such as "pulumi up". Further arguments may hold secrets.
    pub fn name(&self) -> String {
        let program = Path::new(&self.command[0]).file_name().unwrap_or_default().to_string_lossy();
        let verb = self.command.get(1).and_then(|word| word.to_str());
        match verb.filter(|verb| program == ENGINE && verb.chars().all(|c| c.is_ascii_lowercase())) {
            Some(verb) => format!("{program} {verb}"),
            None => program.into_owned(),
        }
    }
}

/// Not `Child::try_wait`, which takes the moment for which we pause a thread of the command for its end.
fn exit_status(child: &Child) -> Option<ExitStatus> {
    let mut raw = 0;
    // SAFETY: the call writes only `raw`. The nix crate has no type for real-time signals.
    let has_changed = unsafe { nix::libc::waitpid(child.id() as i32, &mut raw, nix::libc::WNOHANG) } > 0;
    Some(ExitStatus::from_raw(raw)).filter(|status| has_changed && status.stopped_signal().is_none())
}

struct Watcher<'a> {
    watch: &'a Watch,
    child: Child,
    status: Option<ExitStatus>,
    log: &'a mut RawLog,
    lines: Lines,
    probes: Option<InjectedProbes>,
    recorder: Recorder,
    transcriber: Transcriber,
    processes: ProcessSet,
    /// Those that the profiler reads.
    sampled: Arc<Mutex<Members>>,
    suspicion: Suspicion,
    interrupted: bool,
}

impl<'a> Watcher<'a> {
    fn new(
        watch: &'a Watch,
        child: Child,
        log: &'a mut RawLog,
        probes: Option<InjectedProbes>,
        sampled: Arc<Mutex<Members>>,
        recorder: &Recorder,
    ) -> Self {
        let (processes, mut transcriber) = (ProcessSet::of(child.id() as i32), Transcriber::new(recorder));
        transcriber.process(ENGINE, Role::Engine);
        Self {
            watch,
            child,
            status: None,
            log,
            lines: Lines::default(),
            probes,
            recorder: recorder.clone(),
            transcriber,
            processes,
            sampled,
            suspicion: Suspicion::default(),
            interrupted: false,
        }
    }

    /// Until the command ends, or we are told to leave it.
    async fn follow(&mut self, alert: &(dyn Fn(Finding, Option<i32>) + Sync)) -> anyhow::Result<()> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        let (mut interrupt, mut child) = (listen(SignalKind::interrupt())?, listen(SignalKind::child())?);
        let (mut terminate, mut hangup, mut quit) =
            (listen(SignalKind::terminate())?, listen(SignalKind::hangup())?, listen(SignalKind::quit())?);
        let mut has_ended = false;
        loop {
            // The terminal sends Ctrl-C to the command too, which then takes its time to stop cleanly.
            let (is_signal, must_leave) = tokio::select! {
                biased;
                _ = interrupt.recv() => (true, self.interrupted),
                _ = terminate.recv() => (true, true),
                _ = hangup.recv() => (true, true),
                _ = quit.recv() => (true, true),
                _ = child.recv() => (false, false),
                () = tokio::time::sleep(if has_ended { Duration::from_millis(1) } else { TICK }) => (false, false),
            };
            if is_signal && !std::mem::replace(&mut self.interrupted, true) {
                self.blame_stall();
                self.recorder.record(EventKind::Interrupted);
            }
            if must_leave || has_ended {
                self.wait(GRACE);
                return Ok(());
            }
            // One more turn follows the end, for the signal that may have caused it.
            has_ended = self.look();
            if !has_ended && let Some(stuck) = self.new_stall() {
                let (finding, pid) = self.record_stall(stuck).await;
                finding.into_iter().for_each(|finding| alert(finding, pid));
                if self.watch.kill {
                    self.kill();
                    return Ok(());
                }
            }
        }
    }

    /// Reads the log and samples the processes. Tells whether the command has ended.
    fn look(&mut self) -> bool {
        self.status = self.status.or_else(|| exit_status(&self.child));
        self.transcriber.advance();
        let mut has_moved = false;
        let read = self.lines.read(&mut self.log.reader, &mut |entry| has_moved |= self.transcriber.add(&entry));
        self.processes.sample(&mut self.transcriber, &self.recorder);
        *self.sampled.lock() = self.processes.all();
        if has_moved {
            // Every call passes through these, and so is their progress.
            let engine = self.transcriber.process(ENGINE, Role::Engine);
            let hosts = self.processes.doing(&[Job::LanguageHost]).map(|(_, process)| process);
            hosts.chain([engine]).for_each(|process| self.recorder.record(EventKind::ProcessReady { process }));
        }
        if let Some(probes) = &self.probes {
            let probed = self.processes.doing(&[Job::Program, Job::Provider]);
            probes.record_progress(&self.recorder, &probed.map(|(member, process)| (member.pid, process)).collect());
        }
        // Our own trouble is no reason to abandon a deployment.
        if let Err(error) = read.context("cannot read the gRPC log").and_then(|()| self.recorder.flush()) {
            self.recorder.record(EventKind::Inconclusive { reason: format!("{error:#}") });
        }
        self.status.is_some()
    }

    fn is_stalled(&self) -> bool {
        self.recorder.with_history(|history| history.cli.current_stall().is_some())
    }

    /// Records the end of a stall, and gives one that has just begun.
    fn new_stall(&mut self) -> Option<Stuck> {
        let (recorder, log, now) = (&self.recorder, &self.transcriber, self.recorder.now());
        if self.interrupted || log.is_cancelling() && self.is_stalled() {
            return None;
        }
        if recorder.with_history(|history| history.cli.current_stall().is_some_and(|it| stall::is_over(history, it))) {
            recorder.record(EventKind::Cli(CliEvent::Resumed));
        }
        // Outside an operation the CLI may wait for its user, and an inline program's host may do anything.
        let has = |jobs| self.processes.doing(jobs).next().is_some();
        let is_working =
            log.is_working() || !log.has_starts() && has(&[Job::Cli]) && has(&[Job::Provider, Job::Program]);
        let may_be_busy = !log.is_empty() && has(&[Job::Cli]);
        let found = recorder.with_history(|history| stall::find(history, now));
        let found = found.filter(|stuck| is_working || stuck.kind != Kind::Blocked && may_be_busy);
        self.suspicion
            .confirm(found, now)
            .filter(|stuck| recorder.with_history(|history| stall::is_new_stall(history, stuck)))
    }

    /// Takes a stall's evidence. Gives its finding, and the pid that matters.
    async fn record_stall(&mut self, stuck: Stuck) -> (Option<Finding>, Option<i32>) {
        let (recorder, Some(process)) = (&self.recorder, stuck.process) else { return (None, None) };
        let allowed = if self.watch.kill || self.watch.signal_node { Effect::Signal } else { Effect::None };
        let members = self.processes.named(process);
        let StallEvidence { pid, stacks, report } =
            evidence::collect(recorder, (process, stuck.kind), &members, self.probes.as_ref(), allowed).await;
        let logs_starts = self.transcriber.has_starts();
        recorder.record(EventKind::Cli(CliEvent::Stalled { stuck, pids: Vec::from_iter(pid), logs_starts, stacks }));
        if let Some(report) = report {
            recorder.record(EventKind::Program(ProgramEvent::Snapshot { process, report: Box::new(report) }));
        }
        let finding = recorder.with_history(|history| Some(stall::finding(history, history.cli.current_stall()?)));
        (finding.map(|finding| recorder.secrets().masker().mask_fields(&finding).unwrap_or(finding)), pid)
    }

    /// If the command did not get past its stall, the calls that it leaves unfinished are no other finding.
    fn blame_stall(&mut self) {
        self.transcriber.is_explained |= self.is_stalled();
    }

    /// Ends the command in the order that gives the CLI the best chance to leave its stack in good order.
    fn kill(&mut self) {
        let culprit = self.recorder.with_history(|history| history.cli.current_stall()?.halt.stuck.process);
        self.blame_stall();
        self.recorder.record(EventKind::CleanupStarted);
        self.processes.clis_and_scripts().iter().for_each(|member| member.signal(Signal::SIGINT));
        self.wait(GRACE);
        culprit.into_iter().flat_map(|it| self.processes.named(it)).for_each(|member| member.signal(Signal::SIGKILL));
        // An inline program's host is the CLI's parent, so the command may end while the CLI still saves its state.
        let began = Instant::now();
        while !(self.look() && self.processes.doing(&[Job::Cli]).next().is_none()) && began.elapsed() < WINDING_DOWN {
            std::thread::sleep(TICK / 2);
        }
        let began = Instant::now();
        while let (members @ [_, ..], true) = (&self.processes.members()[..], began.elapsed() < WINDING_DOWN) {
            members.iter().for_each(|member| member.signal(Signal::SIGKILL));
            std::thread::sleep(TICK / 10);
        }
        self.wait(GRACE);
    }

    fn wait(&mut self, most: Duration) {
        let began = Instant::now();
        while !self.look() && began.elapsed() < most {
            std::thread::sleep(TICK / 2);
        }
    }

    /// Tells whether we were interrupted.
    fn finish(mut self) -> bool {
        let (recorder, succeeded) = (self.recorder.clone(), self.status.is_some_and(|status| status.success()));
        if succeeded && self.is_stalled() {
            recorder.record(EventKind::Cli(CliEvent::Resumed));
        }
        self.blame_stall();
        let damage = self.lines.finish(&mut |entry| _ = self.transcriber.add(&entry));
        if self.transcriber.is_empty() {
            let text = format!("the command logged no calls to the file that {} named", rpc::log::VARIABLE);
            recorder.record(EventKind::Note { text });
        }
        self.transcriber.finish(&damage);

        match self.status {
            Some(status) if !succeeded => {
                let signal = status.signal().and_then(|number| Signal::try_from(number).ok()).map(|it| it.to_string());
                recorder.record(EventKind::Cli(CliEvent::CommandFailed { code: status.code(), signal }));
            }
            Some(_) => {}
            None => recorder
                .record(EventKind::Note { text: format!("the command is still running, as pid {}", self.child.id()) }),
        }
        self.log.is_still_written = !self.processes.members().is_empty();
        self.interrupted
    }
}
