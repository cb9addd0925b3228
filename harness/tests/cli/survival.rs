//! However the harness ends, the processes that it started end too.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Stdio},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use crate::support::{BINARY, Bench, EMULATED, assert_has, is_alive, wait_for};

/// Deaf to polite signals, with one child in its group and, where there is `setsid`, one that hides.
const PROVIDER: &str = r#"
trap '' INT TERM HUP
echo "$HOME" > home
echo $$ >> pids
sleep 600 &
echo $! >> pids
if [ "$HIDE" = true ]; then
    (env -i setsid sleep 600 >&- 2>&- & echo $! >> pids)
fi
exec "$HARNESS" provider "$@"
"#;

/// A harness whose provider is stuck in Create.
struct Stuck {
    bench: Bench,
    harness: Child,
}

impl Stuck {
    fn new() -> Self {
        let bench = Bench::new();
        // Only Linux lets a keeper adopt, and qemu-user does not pass that on.
        let hide = cfg!(target_os = "linux") && !EMULATED;
        bench.write("provider.sh", PROVIDER);
        let scenario = serde_json::json!({
            "version": 1,
            "providers": {"reference": {
                "command": ["sh", "provider.sh"],
                "env": {"HARNESS": BINARY, "HIDE": hide.to_string()},
                "config": {"faults": [{"fault": "block"}, {"fault": "keep-alive"}]},
            }},
            "resources": {"thing": {"type": "reference:index:Thing"}},
            "steps": ["up"],
            "limits": {"exit": "500ms"},
        });
        bench.write("scenario.yaml", scenario.to_string());
        let mut command = bench.command(&["run", "scenario.yaml", "--out", "out"]);
        let harness = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the Create", || bench.events_so_far().into_iter().find(|event| event["method"] == "Create"));
        Self { bench, harness }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.harness.id() as i32)
    }

    fn survivors(&self) -> Vec<Pid> {
        let pids = fs::read_to_string(self.bench.path("pids")).unwrap();
        assert!(pids.lines().count() >= 2);
        pids.lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).filter(|pid| is_alive(*pid)).collect()
    }

    fn home(&self) -> PathBuf {
        fs::read_to_string(self.bench.path("home")).unwrap().trim_end().into()
    }

    fn leaves_nothing(mut self) {
        self.harness.wait().unwrap();
        wait_for("every process to end", || self.survivors().is_empty().then_some(()));
        wait_for("the sandbox to go", || (!self.home().parent().unwrap().exists()).then_some(()));
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        _ = self.harness.kill();
        _ = self.harness.wait();
    }
}

/// In a container, nobody may be reaping the dead.
#[test]
fn nothing_survives_ctrl_c() {
    let mut stuck = Stuck::new();
    killpg(stuck.pid(), Signal::SIGINT).unwrap();
    assert_eq!(stuck.harness.wait().unwrap().code(), Some(130));
    assert_eq!(stuck.survivors(), []);
    assert!(stuck.bench.path("out/result.json").exists());
    stuck.leaves_nothing();
}

#[test]
fn nothing_survives_sigkill_of_the_harness() {
    let stuck = Stuck::new();
    assert!(stuck.survivors().len() >= 2 && stuck.home().exists());
    kill(stuck.pid(), Signal::SIGKILL).unwrap();
    stuck.leaves_nothing();
}

#[test]
fn a_killed_run_is_reported_without_a_count_that_was_never_taken() {
    let mut stuck = Stuck::new();
    stuck.harness.kill().unwrap();
    stuck.harness.wait().unwrap();
    let report = stuck.bench.cli(&["report", "out", "--format", "html"]).stdout;
    ["during Create", "cut short"].iter().for_each(|part| assert_has(&report, part));
    assert!(!report.contains("0 resources"), "{report}");
    stuck.leaves_nothing();
}

#[test]
fn nothing_survives_sigkill_of_its_whole_group() {
    let stuck = Stuck::new();
    killpg(stuck.pid(), Signal::SIGKILL).unwrap();
    stuck.leaves_nothing();
}
