//! The harness's end of the probe inside a program.
//!
//! The two talk through files, which leaves the program's pipes and descriptors alone. The probe makes a folder that
//! is named after its process ID, within the one that `PULUMI_STRESS_PROBE` names:
//!
//! | File | Means |
//! |---|---|
//! | `facts.json` | The runtime's and the SDK's versions |
//! | `loaded` | Another module has been loaded; the harness removes it |
//! | `declared` | Resources are being declared or prepared; the harness removes it |
//! | `compiling`, `compiling-module` | TypeScript is being compiled, for as long as either exists |
//! | `finished` | Nothing is left to do, for as long as it exists |
//! | `question` | From the harness: the program is stuck. It is removed once the harness has read the report |
//! | `snapshot.json` | The response: a [`ProbeReport`], with its stacks as text |
//! | `raised.json` | From Node, ahead of the snapshot: a report of the exceptions alone |
//! | `samples.txt` | Stack samples, which need no help from a blocked interpreter |
//! | `crash.txt` | Python's stack at a fatal signal |
//! | `exit.json` | A report of the exception, or of what is unsettled, as the program ends |

mod folder;
mod injected;
mod logged;
mod report;

use std::{ffi::OsString, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::future::BoxFuture;
use model::{
    Kind, Micros,
    spec::Runtime,
    timeline::{EventKind, ProbeReport, ProcessId, ProgramEvent},
};
use parking_lot::Mutex;
use recorder::Recorder;
use stacks::Sources;
use tokio::time::timeout;

pub use self::injected::InjectedProbes;
use self::{folder::Folder, logged::Printed, report::Reader};
use super::{Hosting, Probed};
use crate::process::{Inspector, LineListener, Process, Stream};

const VARIABLE: &str = "PULUMI_STRESS_PROBE";
const POLL: Duration = Duration::from_millis(100);
/// Within the 3 s that an inspector has.
const TIMEOUT: Duration = Duration::from_millis(2300);
/// By now, a `finished` from before the program's last call has been taken back.
const QUIET_BEFORE_FINISHED: Micros = 500_000;

#[derive(Clone)]
pub struct Probe {
    folder: PathBuf,
    runtime: Runtime,
    reader: Reader,
    printed: Arc<Mutex<Printed>>,
}

impl Probe {
    /// Writes a launcher's `files` into a new folder. `sources` is where the program's own files are.
    pub fn install(
        hosting: &Hosting,
        runtime: Runtime,
        sources: PathBuf,
        files: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let probed = Probed { id: hosting.id, recorder: &hosting.recorder, scratch: &hosting.scratch };
        let probe = Self::install_for(&probed, runtime, sources, files)?;
        hosting.recorder.locate_program(probe.reader.sources.clone());
        Ok(probe)
    }

    /// The same, for a program or a provider.
    pub fn install_for(
        probed: &Probed,
        runtime: Runtime,
        sources: PathBuf,
        files: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let root = probed.scratch.join(format!("probe-{}", probed.id.0));
        fs::create_dir_all(&root)
            .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(root.join(name), text)))
            .with_context(|| format!("cannot write the launcher to {}", root.display()))?;
        let sources = Sources { program: sources, launcher: Some(root.clone()) };
        let reader = Reader { process: probed.id, recorder: probed.recorder.clone(), sources };
        Ok(Self { folder: root, runtime, reader, printed: Arc::default() })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn variable(&self) -> (&'static str, OsString) {
        (VARIABLE, self.folder.clone().into())
    }

    pub fn listener(&self) -> LineListener {
        let printed = self.printed.clone();
        Box::new(move |stream, line| {
            if stream == Stream::Err {
                printed.lock().add(line);
            }
        })
    }

    /// None until the probe has started.
    fn folder(&self) -> Option<Folder> {
        Folder::all_in(&self.folder).next()
    }

    /// Passes on what the probe says of a running program.
    pub async fn follow(self, process: Process) {
        let mut folder = None;
        while timeout(POLL, process.exited()).await.is_err() {
            folder = folder.or_else(|| self.folder());
            if let Some(folder) = &folder {
                self.reader.record_facts(folder);
                record_progress(&self.reader.recorder, self.reader.process, folder);
            }
        }
    }

    async fn explain(self, process: Process, kind: Kind) -> bool {
        // A process that is growing cannot wait, and only Node's stack is quicker to get from inside.
        let is_quick_enough = kind != Kind::Memory || self.runtime == Runtime::Nodejs;
        let Some(folder) = self.folder().filter(|_| is_quick_enough) else { return false };
        let python = process.members().into_iter().find(|one| one.pid == folder.pid && self.runtime == Runtime::Python);
        folder.ask(kind, python.as_ref(), self.runtime != Runtime::Go, TIMEOUT).await;
        let Some(report) = self.reader.snapshot(&folder, kind, python.is_some()) else { return false };
        // If a spin gave no samples, something else in the program's tree is spinning.
        let has_stacks = self.runtime != Runtime::Go && (kind != Kind::Spin || !report.samples.is_empty());
        self.reader.record(ProgramEvent::Snapshot { process: self.reader.process, report: Box::new(report) });
        has_stacks
    }
}

fn record_progress(recorder: &Recorder, process: ProcessId, folder: &Folder) {
    let is_loading = folder.is_loading();
    let (is_declaring, is_finished, now) = (folder.take("declared"), folder.has("finished"), recorder.now());
    let news = recorder.with_history(|history| {
        let record = history.processes.get(&process)?;
        if is_finished {
            let is_quiet = now.saturating_sub(record.progress) > QUIET_BEFORE_FINISHED
                && history.open.values().all(|(_, call)| call.process != process);
            (is_quiet && record.finished.is_none()).then_some(EventKind::ProcessFinished { process })
        } else {
            // Until the program has begun, `limits.start` applies instead.
            (is_declaring || is_loading && record.ready.is_some()).then_some(EventKind::ProcessReady { process })
        }
    });
    news.into_iter().for_each(|event| recorder.record(event));
}

impl Inspector for Probe {
    fn inspect(&self, process: Process, kind: Kind) -> BoxFuture<'static, bool> {
        Box::pin(self.clone().explain(process, kind))
    }

    fn examine_exit(&self) {
        let Reader { process, recorder, sources } = &self.reader;
        if self.runtime == Runtime::Go {
            return;
        }
        let mut report = ProbeReport::default();
        if let Some(folder) = self.folder() {
            self.reader.record_facts(&folder);
            report = self.reader.ending(&folder);
        }
        let Printed { has_leaked, fatal_line } = self.printed.lock().clone();
        (report.has_leaked, report.fatal_line) = (has_leaked, fatal_line.map(|line| recorder.mask(&line)));
        let logged = recorder.with_history(|history| history.processes.get(process)?.logged_errors.first().cloned());
        if let Some(logged) = logged.filter(|_| report.failure.is_none()) {
            report.failure = Some(logged::failure(&logged, &mut report.raised, sources));
            report.file = report.file.or_else(|| self.reader.save(&logged));
        }
        if report.file.is_some() || report.has_leaked || report.fatal_line.is_some() {
            self.reader.record(ProgramEvent::Ending { process: *process, report: Box::new(report) });
        }
    }
}
