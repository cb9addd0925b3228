//! Puts the Python and Node probes into the programs that somebody else starts, through their environment.

use std::{collections::HashMap, env, ffi::OsString, fs, os::unix::fs::PermissionsExt, path::PathBuf, time::Duration};

use anyhow::Context;
use model::{
    Kind,
    timeline::{EventKind, ProbeReport, ProcessId},
};
use recorder::Recorder;
use sha2::{Digest, Sha256};
use stacks::Sources;
use tempfile::TempDir;

use super::{VARIABLE, folder::Folder, report::Reader};
use crate::{
    process::{Member, system},
    program::{node, python},
};

/// A large program on a busy machine takes a while to describe itself.
const TIMEOUT: Duration = Duration::from_secs(8);

/// A probe whose folder has gone does nothing, so the programs may outlive this.
pub struct InjectedProbes {
    /// In the cache: Node would not start if a file that it must preload had gone.
    files: PathBuf,
    /// Reports may hold secrets in clear.
    reports: TempDir,
}

impl InjectedProbes {
    pub fn install() -> anyhow::Result<Self> {
        // On Python's path, the launcher would hide a module of the program's with that name.
        let files = || node::FILES.iter().chain(python::FILES).filter(|(name, _)| !name.starts_with("launch."));
        let digest = files().fold(Sha256::new(), |digest, (_, text)| digest.chain_update(text)).finalize();
        let files = cache::folder("probes", &hex::encode(&digest[..10]), |folder| {
            Ok(files().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
        })?;
        let private = fs::Permissions::from_mode(0o700);
        let reports = tempfile::Builder::new().prefix("pulumi-stress-probes").permissions(private).tempdir();
        Ok(Self { files: files.canonicalize()?, reports: reports.context("cannot make a temporary folder")? })
    }

    /// The variables to set. They keep the values that our own environment has.
    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        let before = |ours: OsString, separator: &str, name| {
            let theirs = env::var_os(name).filter(|value| !value.is_empty());
            (name, [ours].into_iter().chain(theirs).collect::<Vec<_>>().join(separator.as_ref()))
        };
        let preload = serde_json::Value::from(self.files.join("preload.cjs").to_string_lossy());
        [
            (VARIABLE, self.reports.path().into()),
            before(format!("--require {preload}").into(), " ", "NODE_OPTIONS"),
            before(self.files.clone().into(), ":", "PYTHONPATH"),
        ]
    }

    /// Records the versions that the probes report, and that a program is loading or declaring. `processes` is by pid.
    pub fn record_progress(&self, recorder: &Recorder, processes: &HashMap<i32, ProcessId>) {
        for folder in Folder::all_in(self.reports.path()) {
            let Some(&process) = processes.get(&folder.pid) else { continue };
            self.reader(recorder, process, folder.pid).record_facts(&folder);
            if folder.is_loading() | folder.take("declared") {
                recorder.record(EventKind::ProcessReady { process });
            }
        }
    }

    /// Asks the first of `members` that has a probe, and also gives its pid. It sends no signal.
    pub async fn ask(
        &self,
        recorder: &Recorder,
        process: ProcessId,
        members: &[Member],
        kind: Kind,
    ) -> Option<(i32, ProbeReport)> {
        let folder_of = |member: &Member| Folder::all_in(self.reports.path()).find(|folder| folder.pid == member.pid);
        let folder = members.iter().find_map(folder_of)?;
        // An earlier response may have come too late.
        _ = (folder.take("snapshot.json"), folder.take("samples.txt"));
        folder.ask(kind, None, true, TIMEOUT).await;
        Some((folder.pid, self.reader(recorder, process, folder.pid).snapshot(&folder, kind, false)?))
    }

    fn reader(&self, recorder: &Recorder, process: ProcessId, pid: i32) -> Reader {
        let program = system::folder(pid).or_else(|| env::current_dir().ok()).unwrap_or_default();
        Reader { process, recorder: recorder.clone(), sources: Sources { program, launcher: Some(self.files.clone()) } }
    }
}
