//! Observes a real `pulumi` command, which may be deploying to production.
//!
//! The command is an ordinary child: it shares our terminal and process group, has no keeper, and outlives us if we
//! die. Only [`Watcher::kill`] signals anything.

mod log;
mod process_set;

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::Context;
use checks::stall;
use host::process;
use model::{
    Error, Finding, Kind, Limits, Role,
    result::RunResult,
    timeline::{CliEvent, ENGINE, EventKind, RunInfo},
};
use nix::sys::signal::Signal;
use recorder::Recorder;
use tokio::signal::unix::{SignalKind, signal};

use self::{
    log::RawLog,
    process_set::{Identity, ProcessSet},
};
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
    /// Where the raw log is to stay.
    pub keep_log: Option<PathBuf>,
}

pub struct Watched {
    pub result: RunResult,
    pub interrupted: bool,
}

impl Watch {
    /// `alert` hears of each stall when it begins.
    pub fn run(&self, folder: &mut ResultsFolder, alert: &(dyn Fn(&Finding) + Sync)) -> Result<Watched, Error> {
        let (cpu_before, _) = process::own_usage();
        let log = RawLog::open(self.keep_log.as_deref())?;
        let limits = Limits { deadline: NEVER, start: NEVER, ..self.limits.clone() };
        let recording = folder.begin(RunInfo { limits, ..run::run_info(&self.name()) })?;
        let recorder = recording.recorder.clone();
        let interrupted = match host::open_files::restore_for(&mut Command::new(&self.command[0]))
            .args(&self.command[1..])
            .env(rpc::log::VARIABLE, &log.path)
            .spawn()
        {
            Ok(child) => {
                let mut watcher = Watcher::new(child, log, &recorder);
                let followed = run::block_on(|| watcher.follow(self.kill, alert)).flatten();
                if let Err(error) = followed {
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
        run::record_own_usage(&recorder, cpu_before);
        Ok(Watched { result: recording.end(), interrupted })
    }

    /// Such as "pulumi up". Further arguments may hold secrets.
    fn name(&self) -> String {
        let program = Path::new(&self.command[0]).file_name().unwrap_or_default().to_string_lossy();
        let verb = self.command.get(1).and_then(|word| word.to_str());
        match verb.filter(|verb| program == ENGINE && verb.chars().all(|c| c.is_ascii_lowercase())) {
            Some(verb) => format!("{program} {verb}"),
            None => program.into_owned(),
        }
    }
}

struct Watcher {
    child: Child,
    status: Option<ExitStatus>,
    log: RawLog,
    lines: Lines,
    recorder: Recorder,
    transcriber: Transcriber,
    processes: ProcessSet,
    suspicion: Suspicion,
    interrupted: bool,
}

impl Watcher {
    fn new(child: Child, log: RawLog, recorder: &Recorder) -> Self {
        let (processes, mut transcriber) = (ProcessSet::of(child.id() as i32), Transcriber::new(recorder));
        transcriber.process(ENGINE, Role::Engine);
        let (lines, recorder) = (Lines::default(), recorder.clone());
        Self {
            child,
            status: None,
            log,
            lines,
            recorder,
            transcriber,
            processes,
            suspicion: Suspicion::default(),
            interrupted: false,
        }
    }

    /// Until the command ends, or we are told to leave it.
    async fn follow(&mut self, kill: bool, alert: &(dyn Fn(&Finding) + Sync)) -> anyhow::Result<()> {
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
            if !has_ended && let Some(finding) = self.record_stall() {
                alert(&finding);
                if kill {
                    self.kill();
                    return Ok(());
                }
            }
        }
    }

    /// Reads the log and samples the processes. Tells whether the command has ended.
    fn look(&mut self) -> bool {
        self.status = self.status.or_else(|| self.child.try_wait().ok().flatten());
        self.transcriber.advance();
        let mut has_moved = false;
        let read = self.lines.read(&mut self.log.reader, &mut |entry| has_moved |= self.transcriber.add(&entry));
        self.processes.sample(&mut self.transcriber, &self.recorder);
        if has_moved {
            // Every call passes through these, and so is their progress.
            let engine = self.transcriber.process(ENGINE, Role::Engine);
            let hosts = self
                .processes
                .identities()
                .filter(|(identity, _)| Identity::is_language_host(identity))
                .map(|(_, process)| process);
            hosts.chain([engine]).for_each(|process| self.recorder.record(EventKind::ProcessReady { process }));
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

    /// Records the start or the end of a stall. Gives the finding of one that has just begun.
    fn record_stall(&mut self) -> Option<Finding> {
        let (recorder, log, now) = (&self.recorder, &self.transcriber, self.recorder.now());
        if self.interrupted || log.is_cancelling() && self.is_stalled() {
            return None;
        }
        if recorder.with_history(|history| history.cli.current_stall().is_some_and(|it| stall::is_over(history, it))) {
            recorder.record(EventKind::Cli(CliEvent::Resumed));
        }
        // Outside an operation the CLI may wait for its user, and a script around it may do anything.
        let is_at_work = log.is_at_work() || !log.has_starts() && self.processes.has_plugins();
        let found = recorder.with_history(|history| stall::find(history, now));
        let found = found.filter(|stuck| is_at_work || stuck.kind != Kind::Blocked && !log.is_empty());
        let stuck = self.suspicion.confirm(found, now)?;
        recorder.with_history(|history| stall::is_news(history, &stuck)).then_some(())?;
        let pids = recorder.with_history(|history| Some(self.processes.pids(history.name_of(stuck.process?))))?;
        recorder.record(EventKind::Cli(CliEvent::Stalled { stuck, pids, logs_starts: log.has_starts() }));
        let finding = recorder.with_history(|history| Some(stall::finding(history, history.cli.current_stall()?)))?;
        Some(recorder.secrets().masker().mask_fields(&finding).unwrap_or(finding))
    }

    /// If the command did not get past its stall, the calls that it leaves unfinished are no other finding.
    fn blame_stall(&mut self) {
        self.transcriber.is_explained |= self.is_stalled();
    }

    /// Ends the command in the order that gives the CLI the best chance to leave its stack in good order.
    fn kill(&mut self) {
        let culprit = self
            .recorder
            .with_history(|history| Some(history.name_of(history.cli.current_stall()?.halt.stuck.process?).to_owned()));
        self.blame_stall();
        self.recorder.record(EventKind::CleanupStarted);
        self.processes.signal(ENGINE, Signal::SIGINT);
        self.wait(GRACE);
        culprit.inspect(|name| self.processes.signal(name, Signal::SIGKILL));
        self.wait(WINDING_DOWN);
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
            None => {
                recorder.record(EventKind::Note { text: format!("the command still runs, as pid {}", self.child.id()) })
            }
        }
        if !self.processes.members().is_empty() {
            self.log.discard_from_now_on();
        }
        self.interrupted
    }
}
