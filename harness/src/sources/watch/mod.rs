//! Observes a real `pulumi` command, which may be deploying to production.
//!
//! The command is an ordinary child: it shares our terminal and process group, has no keeper, and outlives us if we
//! die. Only [`Watcher::kill`] signals anything.

mod cast;
mod log;
mod stall;

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::Context;
use host::process;
use model::{
    Error, Finding, Kind, Limits, Role, Severity,
    result::RunResult,
    timeline::{EventKind, ProcessId, RunInfo},
};
use nix::sys::signal::Signal;
use recorder::Recorder;
use tokio::signal::unix::{SignalKind, signal};

use self::{
    cast::{Cast, Part},
    log::RawLog,
    stall::Stall,
};
use crate::{
    rpc,
    sources::{
        grpc_log::{ENGINE, Lines, Transcriber},
        run::{self, TICK},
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
    pub stall: Duration,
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
        let limits = Limits { deadline: NEVER, start: NEVER, stall: self.stall, spin: self.stall, ..Limits::default() };
        let recorder = folder.begin(RunInfo { limits, ..run::run_info(&self.name()) })?;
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
        Ok(Watched { result: folder.end(&recorder)?, interrupted })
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
    cast: Cast,
    stall: Option<Stall>,
    /// A verdict must hold for two ticks. If we were suspended with the command, its answers come in between.
    suspected: Option<(Kind, Option<ProcessId>)>,
    interrupted: bool,
}

impl Watcher {
    fn new(child: Child, log: RawLog, recorder: &Recorder) -> Self {
        let (cast, mut transcriber) = (Cast::of(child.id() as i32), Transcriber::new(recorder));
        transcriber.process(ENGINE, Role::Engine);
        let (lines, recorder) = (Lines::default(), recorder.clone());
        Self {
            child,
            status: None,
            log,
            lines,
            recorder,
            transcriber,
            cast,
            stall: None,
            suspected: None,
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
            if let Some(stall) = self.judge().filter(|_| !has_ended) {
                alert(&stall.finding);
                self.stall = Some(stall);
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
        self.cast.sample(&mut self.transcriber, &self.recorder);
        if has_moved {
            // Every call passes through these, and so is their progress.
            let engine = self.transcriber.process(ENGINE, Role::Engine);
            let hosts = self.cast.parts().filter(|(part, _)| Part::is_language_host(part)).map(|(_, process)| process);
            hosts.chain([engine]).for_each(|process| self.recorder.record(EventKind::ProcessReady { process }));
        }
        // Our own trouble is no reason to abandon a deployment.
        if let Err(error) = read.context("cannot read the gRPC log").and_then(|()| self.recorder.flush()) {
            self.recorder.record(EventKind::Inconclusive { reason: format!("{error:#}") });
        }
        self.status.is_some()
    }

    /// Gives a stall that has just begun.
    fn judge(&mut self) -> Option<Stall> {
        let (recorder, now) = (&self.recorder, self.recorder.now());
        if self.interrupted || self.transcriber.is_cancelling() && self.stall.is_some() {
            return None;
        }
        if let Some(over) = self.stall.take_if(|stall| recorder.with_history(|history| stall.is_over(history))) {
            recorder.record(EventKind::Fault(Box::new(over.into_warning(now))));
        }
        let found = recorder.with_history(|history| Stall::find(history, now, &self.transcriber, &self.cast));
        let suspect = found.as_ref().map(|stall| (stall.stuck.kind, stall.stuck.process));
        let is_confirmed = std::mem::replace(&mut self.suspected, suspect) == suspect;
        // A wait that turns out to be somebody's spin is news.
        let is_news = |new: &Stall| {
            self.stall.as_ref().is_none_or(|old| old.stuck.kind != Kind::Spin && new.stuck.kind == Kind::Spin)
        };
        found.filter(|stall| is_confirmed && is_news(stall))
    }

    /// The command did not get past its stall, so that is the finding, and what it left unanswered is no other.
    fn blame_stall(&mut self) {
        if let Some(stall) = self.stall.take() {
            self.recorder.record(EventKind::Fault(Box::new(stall.finding)));
            self.transcriber.is_explained = true;
        }
    }

    /// Ends the command in the order that gives the CLI the best chance to leave its stack in good order.
    fn kill(&mut self) {
        let culprit = self.stall.as_ref().and_then(|stall| stall.finding.process.clone()).unwrap_or_default();
        self.blame_stall();
        self.recorder.record(EventKind::CleanupStarted);
        self.cast.signal(ENGINE, Signal::SIGINT);
        self.wait(GRACE);
        self.cast.signal(&culprit, Signal::SIGKILL);
        self.wait(WINDING_DOWN);
        let began = Instant::now();
        while let (members @ [_, ..], true) = (&self.cast.members()[..], began.elapsed() < WINDING_DOWN) {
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
        if let Some(stall) = self.stall.take_if(|_| succeeded) {
            recorder.record(EventKind::Fault(Box::new(stall.into_warning(recorder.now()))));
        }
        self.blame_stall();
        let damage = self.lines.finish(&mut |entry| _ = self.transcriber.add(&entry));
        if self.transcriber.is_empty() {
            let text = format!("the command logged no calls to the file that {} named", rpc::log::VARIABLE);
            recorder.record(EventKind::Note { text });
        }
        self.transcriber.finish(&damage);

        let has_cause = || {
            let findings = recorder.with_history(checks::findings);
            findings.iter().any(|finding| finding.severity == Severity::Error)
        };
        match self.status {
            Some(status) if !succeeded && !has_cause() => recorder.record(EventKind::Fault(Box::new(failure(status)))),
            Some(_) => {}
            None => {
                recorder.record(EventKind::Note { text: format!("the command still runs, as pid {}", self.child.id()) })
            }
        }
        if !self.cast.members().is_empty() {
            self.log.discard_from_now_on();
        }
        self.interrupted
    }
}

fn failure(status: ExitStatus) -> Finding {
    let finding = match status.signal().and_then(|number| Signal::try_from(number).ok()) {
        Some(signal) => Finding::new(Kind::Crash, format!("the command died of {signal}")),
        None => Finding::new(Kind::Error, format!("the command exited with code {}", status.code().unwrap_or(-1))),
    };
    finding.with_process(Some(ENGINE.into()))
}
