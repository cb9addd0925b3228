//! Child processes, from their environment to their last descendant: starting, measuring, inspecting and ending them.
//!
//! Each child is started by a [`keeper`], a small process that outlives the harness just long enough to end the child's
//! whole tree. A [`monitor`] thread listens to the keeper and drains the child's output, so nothing here needs a turn on
//! the engine's runtime.

mod attached;
pub mod binary;
pub mod emulation;
mod handle;
mod inspect;
mod keeper;
mod last_words;
mod monitor;
mod newcomers;
mod output;
mod sandbox;
mod supervisor;
pub(crate) mod system;
#[cfg(test)]
mod tests;
mod tree;

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Arc};

use futures_util::future::BoxFuture;

pub use attached::{Attached, listener_on};
pub use emulation::Platform;
pub use handle::Process;
pub use inspect::goroutines;
pub use sandbox::{Sandbox, secrets_in};
pub use supervisor::Supervisor;
pub use system::{SocketTraffic, own_usage, traffic};
pub use tree::{Member, Tree};

use model::{
    Kind, Role,
    timeline::{ProcessId, Sample},
};

/// What to start.
pub struct Launch {
    pub id: ProcessId,
    pub name: String,
    pub role: Role,
    /// A bare name is looked up in the `PATH` of `env`. A binary of another architecture is run under an emulator.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// Gets each line, on another thread, and all of them before the exit is recorded.
    pub on_line: Option<LineListener>,
    pub inspector: Option<Arc<dyn Inspector>>,
}

pub type LineListener = Box<dyn FnMut(Stream, &str) + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// A process with its descendants, whoever started it.
pub trait Measured: Send + Sync {
    fn id(&self) -> ProcessId;

    /// How it stands now. Nothing is recorded.
    fn sample(&self) -> Option<Sample>;

    /// The same, without whether it waits for a CPU, which takes two files for each thread.
    fn holdings(&self) -> Option<Sample>;

    /// The process and its descendants, as far as they are alive, the oldest first.
    fn members(&self) -> Vec<Member>;
}

/// Knows how to ask a runtime what it is doing, and records the response as evidence.
pub trait Inspector: Send + Sync {
    /// Tells whether that has shown the process's stacks. If not, they are then read from outside.
    fn inspect(&self, process: Process, kind: Kind) -> BoxFuture<'static, bool>;

    /// Called on another thread when the process has ended by itself, before its exit is recorded.
    fn examine_exit(&self) {}
}
