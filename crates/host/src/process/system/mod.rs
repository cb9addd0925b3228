//! What the operating system tells about any process, without root.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
#[cfg(target_os = "linux")]
mod traffic;

use nix::sys::{
    resource::{Usage, UsageWho, getrusage},
    time::TimeValLike,
};
pub use os::*;
#[cfg(target_os = "linux")]
pub use traffic::traffic;

use model::Micros;

/// A process for all time: a pid alone may come to mean another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// In the system's own unit.
    pub started: u64,
    pub pid: i32,
}

#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub identity: Identity,
    pub parent: i32,
    pub group: i32,
    /// It has ended, and waits for its parent to notice.
    pub dead: bool,
    pub stopped: bool,
    pub cpu_us: Micros,
    /// Of the children that it has waited for.
    pub reaped_cpu_us: Micros,
    pub rss_bytes: u64,
    pub threads: u32,
}

/// How much CPU time a process uses or waits for.
#[derive(Debug, Default)]
pub struct Demand {
    pub runnable: bool,
    /// Each thread's time on the run queue, or the whole process's where the system counts only that.
    pub queued_us: Vec<(i32, Micros)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Descriptors {
    pub all: u32,
    pub sockets: u32,
}

/// What has gone over some connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct SocketTraffic {
    /// In both directions.
    pub bytes: u64,
    /// Since the last of them. None without a connection.
    pub silent_us: Option<Micros>,
}

/// Its parent, that one's parent, and so on.
pub fn ancestors(pid: i32) -> impl Iterator<Item = i32> {
    let parent = |pid: &i32| status(*pid).map(|status| status.parent).filter(|parent| *parent > 0);
    std::iter::successors(parent(&pid), parent)
}

/// Every process of the machine.
pub fn all() -> Vec<i32> {
    NewProcesses::after(None).candidates()
}

/// The harness's own CPU time and peak memory.
pub fn own_usage() -> (Micros, u64) {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok();
    (usage.as_ref().map_or(0, cpu_us), own_peak_rss_bytes().or(usage.as_ref().map(peak_rss_bytes)).unwrap_or(0))
}

pub fn cpu_us(usage: &Usage) -> Micros {
    (usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs()
}

pub fn peak_rss_bytes(usage: &Usage) -> u64 {
    usage.max_rss().unsigned_abs() * MAX_RSS_UNIT
}

fn is_current(identity: Identity) -> bool {
    status(identity.pid).is_some_and(|status| status.identity == identity)
}
