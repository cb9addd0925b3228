//! Runs the real binary in a scratch folder, and reads what it leaves.
// Each test crate uses its own part of this.
#![allow(dead_code)]

pub mod beside;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

/// Under `make test-aarch64`, a script that runs the binary in qemu.
pub const BINARY: &str = match option_env!("PULUMI_STRESS_TEST_BINARY") {
    Some(script) => script,
    None => env!("CARGO_BIN_EXE_pulumi-stress"),
};

/// Whether the binary runs in qemu, where its time limits are ten times as long.
pub const EMULATED: bool = option_env!("PULUMI_STRESS_TEST_BINARY").is_some();

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// A scratch folder to run commands in.
pub struct Bench(Arc<tempfile::TempDir>);

/// What a command did.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The command's `--out` folder, if that was `out`.
    pub out: PathBuf,
    /// The folder lasts for as long as this does.
    _folder: Arc<tempfile::TempDir>,
}

impl Bench {
    pub fn new() -> Self {
        Self(Arc::new(tempfile::tempdir().unwrap()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_executable(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::set_permissions(self.write(name, contents), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The whole events that the first run into `out` has written so far.
    pub fn events_so_far(&self) -> Vec<Value> {
        let run = fs::read_dir(self.path("out/runs")).into_iter().flatten().flatten().map(|run| run.path()).min();
        let log = run.and_then(|run| fs::read_to_string(run.join("events.jsonl")).ok()).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The binary, ready to run in this folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(args).current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        command
    }

    /// Writes a script that does `first`, and then becomes the reference provider.
    pub fn plugin(&self, name: &str, first: &str) {
        let serve = self.command(&["provider"]);
        let words = [serve.get_program()].into_iter().chain(serve.get_args()).map(|word| word.to_str().unwrap());
        self.write_executable(name, format!("#!/bin/sh\n{first}\nexec {} \"$@\"\n", shlex::try_join(words).unwrap()));
    }

    pub fn finish(&self, output: Output) -> Ran {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            _folder: self.0.clone(),
            out: self.path("out"),
        }
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        self.finish(self.command(args).output().unwrap())
    }

    /// Saves `scenario` as `scenario.yaml`, and runs it into `out`.
    pub fn run(&self, scenario: &str) -> Ran {
        self.write("scenario.yaml", scenario);
        self.cli(&["run", "scenario.yaml", "--out", "out"])
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn result(&self) -> Value {
        serde_json::from_slice(&fs::read(self.out.join("result.json")).unwrap()).unwrap()
    }

    /// The first run of `result.json`.
    pub fn first(&self) -> Value {
        self.result()["runs"][0].take()
    }

    /// The kinds of the first run's findings.
    pub fn kinds(&self) -> Vec<String> {
        self.first()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["kind"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The first run's finding, which must be its only one and of this kind.
    #[track_caller]
    pub fn only(&self, kind: &str) -> Value {
        assert_eq!(self.kinds(), [kind], "\n{}\n{}", self.stdout, self.stderr);
        self.first()["findings"][0].take()
    }

    /// The first run passed without a finding.
    #[track_caller]
    pub fn quiet(self) -> Self {
        let ran = self.exits(0);
        assert_eq!(ran.kinds(), [""; 0], "\n{}", ran.stdout);
        ran
    }

    /// The folder of the first run's events and evidence.
    pub fn folder(&self) -> PathBuf {
        self.out.join(self.first()["folder"].as_str().unwrap())
    }

    pub fn events(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder().join("events.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Fails unless `text`, a string or a JSON string, contains `part`.
#[track_caller]
pub fn assert_has(text: &(impl serde::Serialize + ?Sized), part: &str) {
    let text = serde_json::to_value(text).unwrap();
    let text = text.as_str().unwrap_or_else(|| panic!("{text} is no text"));
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A zombie is dead.
pub fn is_alive(pid: nix::unistd::Pid) -> bool {
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    nix::sys::signal::kill(pid, None).is_ok() && !is_zombie
}

/// Polls until `probe` gives something. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
