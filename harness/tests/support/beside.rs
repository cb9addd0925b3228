//! A command that runs in the background, for `inspect` to look at.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use host::process::{Member, Tree};
use model::timeline::ProcessId;
use nix::sys::signal::Signal;

use super::{BINARY, Bench, Ran, wait_for};

/// The shell that starts the command later becomes `inspect`, since Yama lets only an ancestor read a process.
pub struct Beside<'a> {
    bench: &'a Bench,
    shell: Option<Child>,
    tree: Tree,
}

impl Bench {
    pub fn shell(&self) -> Command {
        let mut shell = Command::new("sh");
        shell.current_dir(self.path("")).env("XDG_STATE_HOME", self.path("state"));
        shell
    }
}

impl<'a> Beside<'a> {
    /// In `command`, `$0` is the binary.
    pub fn start(bench: &'a Bench, shell: Command, command: &str) -> Self {
        Self::start_with(bench, shell, command, BINARY)
    }

    pub fn start_with(bench: &'a Bench, mut shell: Command, command: &str, binary: &str) -> Self {
        let background = format!("({command}; echo $? > status) < /dev/null > log 2>&1 &");
        shell.args(["-c", &format!("{background} read -r args && exec \"$0\" inspect --out out $args"), binary]);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { bench, tree: Tree::of(shell.id() as i32).unwrap(), shell: Some(shell) }
    }

    /// Waits for the process that has this argument, or this path as one.
    pub fn pid_of(&mut self, argument: &str) -> i32 {
        let has_it = |member: &Member| member.arguments().iter().any(|word| word.rsplit('/').next() == Some(argument));
        let (bench, tree) = (self.bench, &mut self.tree);
        wait_while_running(bench, argument, || tree.members().into_iter().find(has_it)).pid
    }

    /// Fails at once if the command ends first.
    pub fn wait_for<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        wait_while_running(self.bench, what, probe)
    }

    /// Waits until none of the processes wants the CPU.
    pub fn await_rest(&mut self) {
        let mut rests = 0;
        wait_for("the processes to rest", || {
            rests = if self.tree.sample(ProcessId(0)).unwrap().runnable { 0 } else { rests + 1 };
            (rests == 5).then_some(())
        });
    }

    /// Can be done once.
    pub fn inspect(&mut self, args: &str) -> Ran {
        self.tree.members();
        let mut shell = self.shell.take().unwrap();
        writeln!(shell.stdin.as_mut().unwrap(), "{args}").unwrap();
        self.bench.finish(shell.wait_with_output().unwrap())
    }

    /// Waits for the command to succeed, and gives its output.
    pub fn succeeds(self) -> String {
        let read = || fs::read_to_string(self.bench.path("status")).ok().filter(|text| text.ends_with('\n'));
        assert_eq!(wait_for("the command to end", read), "0\n", "{}", log(self.bench));
        log(self.bench)
    }
}

fn wait_while_running<T>(bench: &Bench, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    wait_for(what, || {
        assert!(!bench.path("status").exists(), "it has ended:\n{}", log(bench));
        probe()
    })
}

fn log(bench: &Bench) -> String {
    fs::read_to_string(bench.path("log")).unwrap_or_default()
}

impl Drop for Beside<'_> {
    fn drop(&mut self) {
        self.tree.members().iter().for_each(|member| member.signal(Signal::SIGKILL));
        self.shell.iter_mut().for_each(|shell| _ = shell.wait());
    }
}
