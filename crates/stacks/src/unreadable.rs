//! Why a process's stacks could not be read, and what to run instead.

use serde::{Deserialize, Serialize};

use crate::Language;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unreadable {
    Exited,
    /// The system does not let us read it.
    Denied(Restriction),
    /// It runs under qemu-user, whose registers are not the program's.
    Emulated,
    /// Its runtime tells its stack only after a signal, which was not allowed.
    NeedsSignal,
    /// We cannot read this language on this system.
    NotOnThisSystem,
    /// A Go version whose memory layout we do not know.
    UnknownGo(String),
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restriction {
    OtherUser,
    /// The value of `kernel.yama.ptrace_scope`.
    Yama(u8),
    /// The pid of a debugger that is attached.
    Traced(i32),
    /// A container's or a security module's rules, or the process's own wish.
    Policy,
    MacOs,
}

impl Unreadable {
    /// The reason, and then what to run.
    pub fn advice(&self, pid: i32, language: Language) -> String {
        let as_root = format!("`sudo pulumi-stress inspect {pid}`");
        let other_tool = match language {
            Language::Go => format!("`kill -QUIT {pid}` makes it print its goroutines, but ends it"),
            Language::Python => format!("Run `sudo py-spy dump --pid {pid}`"),
            Language::Node => format!("Run `node inspect -p {pid}`, and type `pause`, `backtrace` and `cont`"),
            Language::Java => format!("Run `jcmd {pid} Thread.print`, which comes with a JDK"),
            Language::Native if cfg!(target_os = "macos") => format!("Run `sample {pid}`"),
            Language::Native => format!("Run `gdb -p {pid} -batch -ex 'thread apply all backtrace'`"),
        };
        match self {
            Self::Exited => "it has exited".into(),
            Self::Denied(Restriction::OtherUser) => format!("it belongs to another user. Run {as_root}"),
            Self::Denied(Restriction::Yama(1)) => format!(
                "kernel.yama.ptrace_scope is 1, so only its ancestors and root may read it. Run {as_root}, or start \
                 the command under `pulumi-stress watch`"
            ),
            Self::Denied(Restriction::Yama(2)) => {
                format!("kernel.yama.ptrace_scope is 2, so only root may read it. Run {as_root}")
            }
            Self::Denied(Restriction::Yama(scope)) => {
                let last_resort = if language == Language::Go { format!(". {other_tool}") } else { String::new() };
                format!("kernel.yama.ptrace_scope is {scope}, so no process may read another{last_resort}")
            }
            Self::Denied(Restriction::Traced(tracer)) => {
                format!("process {tracer} is tracing it. Detach that, and run `pulumi-stress inspect {pid}`")
            }
            Self::Denied(Restriction::Policy) => format!(
                "the system does not allow that. Run {as_root}. In a container, run `docker exec --privileged --user \
                 root CONTAINER pulumi-stress inspect {pid}`, or add the capability SYS_PTRACE"
            ),
            Self::Denied(Restriction::MacOs) => format!("macOS lets only root read another process. Run {as_root}"),
            Self::Emulated if language == Language::Go => {
                format!("it runs under an emulator, which hides its running goroutines. {other_tool}")
            }
            Self::Emulated => "it runs under an emulator. Run it on a machine of its own architecture".into(),
            Self::NeedsSignal => format!(
                "Node gives its stack only through its inspector, which SIGUSR1 opens. To allow that signal, run \
                 `pulumi-stress inspect --signal-node {pid}`"
            ),
            Self::NotOnThisSystem => format!("that is not supported on this system. {other_tool}"),
            Self::UnknownGo(version) => format!("the memory layout of {version} is not known. {other_tool}"),
            Self::Failed(reason) => format!("{reason}. {other_tool}"),
        }
    }
}
