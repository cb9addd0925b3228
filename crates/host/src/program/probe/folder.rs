//! The folder of one process's probe.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use model::Kind;
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep};

use crate::process::Member;

/// Long enough for a hundred samples on a busy machine.
const SAMPLING: Duration = Duration::from_millis(1200);
const SAMPLE_GAP: Duration = Duration::from_millis(7);

pub struct Folder {
    pub pid: i32,
    path: PathBuf,
}

impl Folder {
    pub fn all_in(root: &Path) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(Self { pid: entry.file_name().to_str()?.parse().ok()?, path: entry.path() }))
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Removes a file, and tells whether it was there.
    pub fn take(&self, name: &str) -> bool {
        fs::remove_file(self.path.join(name)).is_ok()
    }

    /// Whether a module has been loaded since the last call of this, or is being compiled.
    pub fn is_loading(&self) -> bool {
        self.take("loaded") || self.has("compiling") || self.has("compiling-module")
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path.join(name)).unwrap_or_default()).into_owned()
    }

    /// Asks for a snapshot, and gives the probe time to take samples. `python` takes one for each signal.
    pub async fn ask(&self, kind: Kind, python: Option<&Member>, takes_samples: bool, timeout: Duration) {
        _ = fs::write(self.path.join("question"), "");
        let began = Instant::now();
        let wait_until = async |limit| {
            while !self.has("snapshot.json") && began.elapsed() < limit {
                sleep(SAMPLE_GAP).await;
            }
        };
        while kind == Kind::Spin && takes_samples && began.elapsed() < SAMPLING {
            python.inspect(|python| python.signal_running_threads(Signal::SIGURG));
            sleep(SAMPLE_GAP).await;
        }
        wait_until(SAMPLING).await;
        if kind != Kind::Spin && !self.has("snapshot.json") {
            python.inspect(|python| python.signal(Signal::SIGURG));
        }
        wait_until(timeout).await;
        self.take("question");
    }
}
