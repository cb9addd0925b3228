//! A provider that somebody else started. It is measured, and never signalled.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use listeners::{Listener, Protocol, SocketState};
use model::timeline::{ProcessId, Sample};
use parking_lot::Mutex;

use super::{Measured, Member, Tree, system};

/// Clones refer to the same process.
#[derive(Clone)]
pub struct Attached {
    id: ProcessId,
    pub(super) pid: i32,
    /// As the system knows it, which shows whether it is the provider or something that forwards its port.
    pub(super) name: String,
    tree: Arc<Mutex<Tree>>,
    /// What it had used before we came is no cost of this run.
    before: Sample,
}

/// The pid and name of the oldest process that listens on a port of loopback.
pub fn listener_on(port: u16) -> Option<(i32, String)> {
    let is_dialled = |Listener { socket, protocol, state, .. }: &Listener| {
        let address = socket.ip().to_canonical();
        (socket.port(), *protocol, *state) == (port, Protocol::TCP, SocketState::Listen)
            && (address == IpAddr::V4(Ipv4Addr::LOCALHOST) || address.is_unspecified())
    };
    let holders = listeners::get_all().ok()?.into_iter().filter(is_dialled);
    let holders = holders
        .filter_map(|Listener { process, .. }| Some((system::status(process.pid as i32)?.identity, process.name)));
    holders.min().map(|(identity, name)| (identity.pid, name))
}

impl Attached {
    /// The process that listens on a port of loopback. None if it cannot be seen, or cannot be told apart from the
    /// harness, as when a provider's tests serve it from their own process.
    pub(super) fn find(id: ProcessId, port: u16) -> Option<Self> {
        let ((pid, name), own) = (listener_on(port)?, std::process::id() as i32);
        if pid == own || system::ancestors(own).any(|ancestor| ancestor == pid) {
            return None;
        }
        let mut tree = Tree::of(pid)?;
        let before = tree.sample(id)?;
        Some(Self { id, pid, name, tree: Arc::new(Mutex::new(tree)), before })
    }

    fn since_found(&self, now: Sample) -> Sample {
        let queued_us = now.queued_us.map(|queued| queued.saturating_sub(self.before.queued_us.unwrap_or(0)));
        Sample { cpu_us: now.cpu_us.saturating_sub(self.before.cpu_us), queued_us, ..now }
    }
}

impl Measured for Attached {
    fn members(&self) -> Vec<Member> {
        self.tree.lock().members()
    }

    fn id(&self) -> ProcessId {
        self.id
    }

    fn sample(&self) -> Option<Sample> {
        self.tree.lock().sample(self.id).map(|now| self.since_found(now))
    }

    fn holdings(&self) -> Option<Sample> {
        self.tree.lock().sample_with(self.id, false).map(|now| self.since_found(now))
    }
}
