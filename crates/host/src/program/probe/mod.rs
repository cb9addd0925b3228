//! The harness's end of the probe that our launchers put inside a Python or Node program.
//!
//! The two talk through files in a folder of their own, which leaves the program's pipes and descriptors alone:
//!
//! | File | Means |
//! |---|---|
//! | `facts.json` | The runtime's and the SDK's versions |
//! | `loaded` | Another module has been loaded; the harness removes it |
//! | `declared` | Resources are being declared or prepared; the harness removes it |
//! | `compiling` | TypeScript is being compiled, for as long as it exists |
//! | `finished` | Nothing is left to do, for as long as it exists |
//! | `question` | From the harness: the program is stuck |
//! | `snapshot.json` | The answer: a [`Report`] |
//! | `samples.txt` | Stack samples, which need no help from a blocked interpreter |
//! | `crash.txt` | Python's stack at a fatal signal |
//! | `exit.json` | A [`Report`] of the exception, or of what is unsettled, as the program ends |

mod failure;
mod leak;
mod report;
mod spin;
mod stack;
mod waits;

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use futures_util::future::BoxFuture;
use model::{
    Kind, Micros,
    spec::Runtime,
    text::{clipped, printable},
    timeline::{EventKind, Evidence, FAILURE, LEAK, ProcessId},
};
use nix::sys::signal::Signal;
use recorder::Recorder;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use self::{
    report::Report,
    stack::{Sources, Stack},
};
use super::Hosting;
use crate::process::{Inspector, LineListener, Process, Stream};

const POLL: Duration = Duration::from_millis(100);
/// By now, a `finished` from before the program's last call has been taken back.
const QUIET_BEFORE_FINISHED: Micros = 500_000;
/// Long enough for a hundred samples on a busy machine.
const SAMPLING: Duration = Duration::from_millis(1200);
const SAMPLE_GAP: Duration = Duration::from_millis(7);
/// Within the 3 s that an inspector has.
const PATIENCE: Duration = Duration::from_millis(2300);
const LINE_CHARS: usize = 400;

const PURE_PROTOBUF: &str = "Python's protobuf is the pure one, whose time to encode a message doubles with each level \
    of nesting. Install a protobuf that has a native wheel for this platform, and leave \
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION unset.";

#[derive(Clone)]
pub struct Probe {
    id: ProcessId,
    recorder: Recorder,
    runtime: Runtime,
    folder: PathBuf,
    sources: Sources,
    /// The SDK has said that promises leaked.
    leaked: Arc<AtomicBool>,
}

/// One piece of evidence, before it is recorded.
#[derive(Default)]
struct Account {
    lines: Vec<String>,
    site: Option<String>,
    /// What is too much for a message.
    whole: String,
}

impl Probe {
    /// Writes a launcher's `files` into a new folder. `sources` is where the program's own files are.
    pub fn install(
        hosting: &Hosting,
        runtime: Runtime,
        sources: PathBuf,
        files: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let folder = hosting.scratch.join(format!("probe-{}", hosting.id.0));
        fs::create_dir_all(&folder)
            .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)))
            .with_context(|| format!("cannot write the launcher to {}", folder.display()))?;
        let sources = Sources { program: sources, launcher: folder.clone() };
        Ok(Self {
            id: hosting.id,
            recorder: hosting.recorder.clone(),
            runtime,
            folder,
            sources,
            leaked: Arc::default(),
        })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn listener(&self) -> LineListener {
        let leaked = self.leaked.clone();
        Box::new(move |stream, line| {
            if stream == Stream::Err && leak::is_announced_by(line) {
                leaked.store(true, Ordering::Relaxed);
            }
        })
    }

    /// Passes on what the probe says of a running program.
    pub async fn follow(self, process: Process) {
        while timeout(POLL, process.exited()).await.is_err() {
            self.record_facts();
            let is_loading = fs::remove_file(self.file("loaded")).is_ok() || self.file("compiling").exists();
            let is_declaring = fs::remove_file(self.file("declared")).is_ok();
            let (is_finished, now) = (self.file("finished").exists(), self.recorder.now());
            let news = self.recorder.with_history(|history| {
                let record = history.processes.get(&self.id)?;
                let is_quiet = now.saturating_sub(record.progress) > QUIET_BEFORE_FINISHED
                    && history.open.values().all(|(_, call)| call.process != self.id);
                if is_finished {
                    (is_quiet && record.finished.is_none()).then_some(EventKind::ProcessFinished { process: self.id })
                } else {
                    // Until the program has begun, `limits.start` applies instead.
                    (is_declaring || is_loading && record.ready.is_some())
                        .then_some(EventKind::ProcessReady { process: self.id })
                }
            });
            news.into_iter().for_each(|what| self.recorder.record(what));
        }
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        // Masking comes before anything that could cut a secret in two.
        let mut tree = serde_json::from_slice(&fs::read(self.file(name)).ok()?).ok()?;
        self.recorder.mask_tree(&mut tree);
        serde_json::from_value(tree).ok()
    }

    fn record_facts(&self) {
        let Some(facts) = self.read::<BTreeMap<String, String>>("facts.json") else { return };
        _ = fs::remove_file(self.file("facts.json"));
        if is_pure_protobuf(&facts) {
            self.recorder.record(EventKind::Note { text: PURE_PROTOBUF.into() });
        }
        self.recorder.record(super::fingerprint(self.id, facts));
    }

    fn record(&self, title: &str, Account { lines, site, whole }: Account) {
        if lines.is_empty() {
            return;
        }
        let name = format!("program-{title}.txt");
        let file = (!whole.is_empty()).then(|| self.recorder.save_evidence(&name, &printable(&whole))).flatten();
        let lines = lines.iter().map(|line| clipped(&printable(&self.recorder.mask(line)), LINE_CHARS)).collect();
        self.recorder.record(EventKind::Evidence(Evidence {
            process: self.id,
            title: title.into(),
            lines,
            site,
            method: None,
            file,
        }));
    }

    /// Asks the probe, and collects stack samples meanwhile.
    async fn question(&self, process: &Process, kind: Kind) -> (Option<Report>, String) {
        _ = fs::write(self.file("question"), "");
        let began = Instant::now();
        let itself = process.members().into_iter().find(|member| member.pid == process.pid());
        let python = itself.filter(|_| self.runtime == Runtime::Python);
        let has_answered = || self.file("snapshot.json").exists();
        while kind == Kind::Spin && began.elapsed() < SAMPLING {
            python.iter().for_each(|python| python.signal_running_threads(Signal::SIGURG));
            sleep(SAMPLE_GAP).await;
        }
        while !has_answered() && began.elapsed() < SAMPLING {
            sleep(SAMPLE_GAP).await;
        }
        if !has_answered() && kind != Kind::Spin {
            python.iter().for_each(|python| python.signal(Signal::SIGURG));
        }
        // A spinning event loop never answers, while a spinning Python only takes its time.
        let patience = if kind == Kind::Spin && python.is_none() { SAMPLING } else { PATIENCE };
        while !has_answered() && began.elapsed() < patience {
            sleep(SAMPLE_GAP).await;
        }
        let samples = fs::read(self.file("samples.txt")).unwrap_or_default();
        (self.read("snapshot.json"), String::from_utf8_lossy(&samples).into_owned())
    }

    async fn explain(self, process: Process, kind: Kind) {
        let (report, samples) = self.question(&process, kind).await;
        let samples = spin::samples(&samples, &self.sources);
        // The signal that takes a sample may also end the call that held Python up. The answer is then of what came next.
        let was_held_up = self.runtime == Runtime::Python && samples.last().and_then(Stack::caller).is_some();
        match report {
            report if kind == Kind::Spin && !samples.is_empty() => {
                let mut account = spin::account(&samples, &report.unwrap_or_default(), &self.sources);
                let is_pure = |history: &model::timeline::History| is_pure_protobuf(&history.processes[&self.id].facts);
                if spin::is_in_protobuf(&samples) && self.recorder.with_history(is_pure) {
                    account
                        .lines
                        .push("protobuf is the pure one, which each level of nesting makes twice as slow".into());
                }
                self.record("hottest frames", account);
            }
            // Something else in its tree is spinning, which the supervisor can name.
            _ if kind == Kind::Spin => {}
            _ if was_held_up => self.record("waiting", waits::unresponsive(&samples)),
            Some(report) if kind == Kind::KeepAlive => self.record("held by", waits::holders(&report, &self.sources)),
            Some(report) => self.record("waiting", waits::account(&report, &self.sources)),
            None => self.record("waiting", waits::unresponsive(&samples)),
        }
    }
}

fn is_pure_protobuf(facts: &BTreeMap<String, String>) -> bool {
    facts.get("protobuf").is_some_and(|protobuf| protobuf.contains("pure"))
}

impl Inspector for Probe {
    fn inspect(&self, process: Process, kind: Kind) -> BoxFuture<'static, ()> {
        Box::pin(self.clone().explain(process, kind))
    }

    fn examine_exit(&self) {
        self.record_facts();
        let crash = fs::read_to_string(self.file("crash.txt")).unwrap_or_default();
        self.record("stack", failure::crash(&self.sources.stack(&crash)));
        let report: Report = self.read("exit.json").unwrap_or_default();
        let logged =
            self.recorder.with_history(|history| history.processes.get(&self.id)?.logged_errors.first().cloned());
        if self.leaked.load(Ordering::Relaxed) {
            self.record(LEAK, leak::account(&report, &self.sources));
        } else if let Some(failure) = report.failure.or_else(|| logged.as_deref().map(failure::from_log)) {
            self.record(FAILURE, failure::account(&failure, logged.as_deref(), &self.sources));
        }
    }
}
