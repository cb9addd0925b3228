//! A process that we started.

use std::{
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use model::timeline::{EventKind, ProcessExit, ProcessId, Sample};
use nix::sys::signal::Signal;
use parking_lot::{Mutex, MutexGuard};
use recorder::Recorder;
use tokio::sync::watch;

use super::{
    Inspector, Measured, Member, Tree,
    keeper::{self, Order},
    output::Output,
};

/// Clones refer to the same process.
#[derive(Clone)]
pub struct Process(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub id: ProcessId,
    pub pid: i32,
    pub name: String,
    pub recorder: Recorder,
    pub inspector: Option<Arc<dyn Inspector>>,
    /// None once the keeper has gone.
    pub keeper: Mutex<Option<UnixStream>>,
    pub tree: Mutex<Tree>,
    pub output: Mutex<Output>,
    pub interrupted: AtomicBool,
    pub life: watch::Sender<Lifecycle>,
}

#[derive(Default)]
pub(super) struct Lifecycle {
    /// The outer None until it is known.
    pub first_line: Option<Option<String>>,
    /// Its end is known, but perhaps not yet recorded.
    pub ending: bool,
    pub exit: Option<ProcessExit>,
    pub gone: bool,
}

impl Process {
    pub fn id(&self) -> ProcessId {
        self.0.id
    }

    pub fn pid(&self) -> i32 {
        self.0.pid
    }

    /// The first line of its stdout. None if it exits, or closes stdout, without printing anything.
    pub async fn first_line(&self) -> Option<String> {
        self.until(|life| life.first_line.clone()).await
    }

    /// Resolves once the exit is recorded, even while descendants hold its pipes.
    pub async fn exited(&self) -> ProcessExit {
        self.until(|life| life.exit.clone()).await
    }

    pub fn has_exited(&self) -> bool {
        self.0.life.borrow().exit.is_some()
    }

    /// Resolves once its descendants have gone too: at most `limits.exit` after it, when they are killed as orphans.
    pub async fn gone(&self) {
        self.until(|life| life.gone.then_some(())).await
    }

    /// Sends SIGINT to its process group.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Relaxed);
        self.order(&Order::SignalGroup(Signal::SIGINT as i32));
    }

    pub fn close_input(&self) {
        self.order(&Order::CloseInput);
    }

    /// Kills the whole tree. A process that has already died keeps the blame for that.
    pub fn kill(&self) {
        self.record_kill();
        self.order(&Order::Kill);
    }

    /// Records that its coming end is our doing.
    pub(crate) fn record_kill(&self) {
        if !self.0.life.borrow().ending && !self.is_killed() {
            self.0.recorder.record(EventKind::ProcessKilled { process: self.id() });
        }
    }

    pub(crate) fn output(&self) -> MutexGuard<'_, Output> {
        self.0.output.lock()
    }

    /// The process and its descendants, as far as they are alive, the oldest first.
    pub fn members(&self) -> Vec<Member> {
        if self.is_gone() { Vec::new() } else { self.0.tree.lock().members() }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.0.life.borrow().gone
    }

    pub(super) fn is_killed(&self) -> bool {
        self.0.recorder.with_history(|history| history.processes.get(&self.id()).is_some_and(|p| p.killed.is_some()))
    }

    fn order(&self, order: &Order) {
        if let Some(socket) = &*self.0.keeper.lock() {
            // It fails only if the keeper has gone, and the tree with it.
            _ = keeper::send(socket, order);
        }
    }

    async fn until<T>(&self, look: impl Fn(&Lifecycle) -> Option<T>) -> T {
        let mut life = self.0.life.subscribe();
        loop {
            if let Some(found) = look(&life.borrow_and_update()) {
                return found;
            }
            // The sender lives as long as `self`.
            _ = life.changed().await;
        }
    }
}

impl Measured for Process {
    fn members(&self) -> Vec<Member> {
        self.members()
    }

    fn id(&self) -> ProcessId {
        self.0.id
    }

    fn sample(&self) -> Option<Sample> {
        if self.has_exited() { None } else { self.0.tree.lock().sample(self.0.id) }
    }

    fn holdings(&self) -> Option<Sample> {
        if self.has_exited() { None } else { self.0.tree.lock().sample_with(self.0.id, false) }
    }
}
