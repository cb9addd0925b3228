//! Stacks read from outside: Go's against its own dump, and Python's and Node's against their source.

use std::{
    env,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use host::{
    process::{Member, Tree},
    stack_source::{Effect, GoroutineCounter, StackReader, Threads},
};
use nix::sys::signal::Signal;
use stacks::{Dump, Group, Unreadable};

use crate::{
    support::{Bench, assert_has, repository, wait_for},
    tools,
};

/// A process that has printed its first line.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Self(child)
    }

    pub fn member(&self) -> Member {
        Tree::single(self.0.id() as i32).unwrap().members().remove(0)
    }

    fn reader(&self, allowed: Effect) -> StackReader {
        StackReader::new(&self.member(), None, allowed)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Those that `make test-go-versions` names, or else the one that is installed.
fn go_commands() -> Vec<PathBuf> {
    env::var_os("PULUMI_STRESS_TEST_GO").map_or_else(|| vec![tools::find("go")], |all| env::split_paths(&all).collect())
}

pub fn build_go(bench: &Bench, go: &Path, env: &[(&str, &str)]) -> PathBuf {
    let mut build = Command::new(go);
    build.current_dir(repository().join("harness/tests/real/fixtures/goroutines")).env_remove("GOROOT");
    build.args(["build", "-ldflags=-s -w", "-o"]).arg(bench.path("goroutines")).arg("main.go");
    bench.finish(build.env("CGO_ENABLED", "0").envs(env.iter().copied()).output().unwrap()).exits(0);
    bench.path("goroutines")
}

/// The fixture's own goroutines, in the order of their numbers.
fn own_goroutines(dump: Dump) -> Vec<Group> {
    let mut groups: Vec<_> = dump.groups.into_iter().filter(Group::has_own_code).collect();
    for group in &mut groups {
        group.ids.sort_unstable();
        group.waited_seconds = None;
        let frames = group.stack.0.iter_mut();
        frames.filter(|frame| frame.function == "runtime.gopanic").for_each(|frame| frame.function = "panic".into());
    }
    groups.sort_by_key(|group| group.ids[0]);
    groups
}

#[track_caller]
fn assert_agrees_with_sigquit(command: &mut Command, go: &Path) {
    let mut running = Running::start(command.arg("30").env("GOTRACEBACK", "system"));
    let mut reader = running.reader(Effect::None);
    let read = wait_for("the main goroutine to wait", || {
        let dump = reader.read(Threads::All).unwrap_or_else(|error| panic!("{go:?}: {error:?}"));
        let reads = |group: &Group| group.ids == [1] && group.stack.0.iter().any(|it| it.function == "syscall.Read");
        (dump.groups.iter().any(reads) && dump.groups.iter().all(|group| !group.is_running)).then_some(dump)
    });
    assert_eq!(GoroutineCounter::open(&running.member()).unwrap().count(), Some(read.count() as u32));

    running.member().signal(Signal::SIGQUIT);
    let mut printed = String::new();
    running.0.stderr.take().unwrap().read_to_string(&mut printed).unwrap();
    let (read, printed) = (own_goroutines(read), own_goroutines(stacks::parse::go::dump(&printed)));
    assert_eq!((read.len(), printed.len()), (9, 9), "{go:?}");
    read.iter().zip(&printed).for_each(|(read, printed)| assert_eq!(read, printed, "{go:?}"));
    let idle = read.iter().find(|group| group.count == 30).unwrap();
    assert_eq!(idle.site().unwrap().function, "main.innerInlined");
}

#[test]
fn goroutines_read_from_memory_are_those_that_sigquit_prints() {
    for go in go_commands() {
        let bench = Bench::new();
        assert_agrees_with_sigquit(&mut Command::new(build_go(&bench, &go, &[])), &go);
    }
}

#[test]
fn goroutines_of_a_relocated_executable_that_was_deleted_are_read() {
    let (bench, go) = (Bench::new(), tools::find("go"));
    let binary = build_go(&bench, &go, &[("GOFLAGS", "-buildmode=pie")]);
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec 3< "$0"; rm "$0"; exec /proc/self/fd/3 "$1""#]).arg(binary);
    assert_agrees_with_sigquit(&mut shell, &go);
}

#[test]
#[ignore = "needs qemu-user; run it with `make test-go-versions`"]
fn goroutines_of_the_other_architecture_are_those_that_sigquit_prints() {
    let (arch, qemu) = if cfg!(target_arch = "aarch64") { ("amd64", "qemu-x86_64") } else { ("arm64", "qemu-aarch64") };
    for go in go_commands() {
        let bench = Bench::new();
        assert_agrees_with_sigquit(
            Command::new(tools::find(qemu)).arg(build_go(&bench, &go, &[("GOARCH", arch)])),
            &go,
        );
    }
}

#[test]
fn goroutines_that_run_are_found_in_their_own_code_in_the_kernels_clock_and_in_the_allocator() {
    for go in go_commands() {
        let bench = Bench::new();
        let binary = build_go(&bench, &go, &[]);
        for how in ["compute", "clock", "allocate"] {
            let running = Running::start(Command::new(&binary).args(["3", how]));
            let mut reader = running.reader(Effect::None);
            let is_spin = |dump: &Dump| {
                let mut frames = dump.running().into_iter().filter(|group| group.is_running).flat_map(|it| &it.stack.0);
                frames.any(|frame| frame.function == "main.spin")
            };
            wait_for(&format!("{go:?} to spin in {how}"), || reader.read_spin().unwrap().filter(is_spin));
            wait_for("a whole dump to have it too", || reader.read(Threads::All).ok().filter(is_spin));
            assert!(running.member().is_alive() && reader.effect() == Effect::None);
        }
    }
}

#[test]
fn a_go_version_whose_layout_is_not_known_is_refused() {
    let bench = Bench::new();
    let mut bytes = std::fs::read(build_go(&bench, &tools::find("go"), &[])).unwrap();
    let version = bytes.windows(14).position(|window| window == b"\xff Go buildinf:").unwrap() + 33;
    bytes[version..version + 6].copy_from_slice(b"go1.99");
    bench.write_executable("future", bytes);
    let running = Running::start(Command::new("sh").args(["-c", "exec \"$0\" 1"]).arg(bench.path("future")));
    let error = running.reader(Effect::Signal).read(Threads::All).unwrap_err();
    assert!(matches!(&error, Unreadable::UnknownGo(version) if version.starts_with("go1.99")), "{error:?}");
}

pub const PYTHON_SPIN: &str = "import threading, time
def crunch():
    while True: pass
def doze():
    time.sleep(3600)
threading.Thread(target=doze, daemon=True).start()
threading.Thread(target=crunch, daemon=True).start()
print('ready', flush=True)
input()
";

#[test]
fn pythons_running_thread_is_told_from_those_that_wait() {
    let bench = Bench::new();
    let running = Running::start(Command::new(tools::find("python3")).arg(bench.write("work.py", PYTHON_SPIN)));
    let mut reader = running.reader(Effect::None);
    let dump = wait_for("a running thread", || reader.read_spin().unwrap());
    assert_has(&dump.running()[0].place(), "work.py:3");
    assert_has(&dump.to_string(), "[waiting]\n  doze\n");
}

pub const NODE_SPIN: &str = "const fs = require('fs');
function crunch() {
    while (!fs.existsSync(__filename + '.stop'));
}
fs.writeSync(1, 'ready\\n');
crunch();
process.exitCode = Error.stackTraceLimit;
";

fn node(bench: &Bench, option: &str) -> Running {
    Running::start(Command::new(tools::find("node")).arg(option).arg(bench.write("work.js", NODE_SPIN)))
}

#[test]
fn nodes_inspector_is_opened_only_if_allowed_and_is_closed_afterwards() {
    let bench = Bench::new();
    let mut running = node(&bench, "--inspect-port=0");
    assert_eq!(running.reader(Effect::None).read(Threads::All).unwrap_err(), Unreadable::NeedsSignal);
    assert_eq!(running.member().listening(), []);
    for _ in 0..2 {
        let mut reader = running.reader(Effect::Signal);
        assert_has(&reader.read_spin().unwrap().unwrap().running()[0].place(), "work.js:3");
        assert!(matches!(running.member().listening()[..], [address] if address.ip().is_loopback()));
        drop(reader);
        assert_eq!(running.member().listening(), []);
    }
    bench.write("work.js.stop", "");
    assert_eq!(running.0.wait().unwrap().code(), Some(10));
}

#[test]
fn node_gets_no_signal_if_its_inspector_could_not_be_closed_or_would_be_open_to_others() {
    for option in ["--inspect-port=0.0.0.0:0", "--inspect-publish-uid=stderr"] {
        let bench = Bench::new();
        let running = node(&bench, option);
        let mut reader = running.reader(Effect::Signal);
        assert_has(&reader.read(Threads::All).unwrap_err().advice(1, reader.language()), "no signal was sent");
        assert_eq!(running.member().listening(), []);
    }
}
