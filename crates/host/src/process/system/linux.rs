//! Linux, through `/proc`.

use std::{
    collections::{HashMap, HashSet},
    fs,
    net::SocketAddr,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
    ptr,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::{
    Current, FromRead, LoadAverage,
    net::TcpState,
    process::{FDInfo, FDTarget, Process, Schedstat, Stat},
};

use super::{Demand, Descriptors, Identity, Status, is_current};

pub(super) const MAX_RSS_UNIT: u64 = 1024;

/// None for a thread, too.
pub fn status(pid: i32) -> Option<Status> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok().filter(|stat| stat.exit_signal != Some(-1))?;
    let micros = |ticks: u64| ticks * 1_000_000 / procfs::ticks_per_second();
    Some(Status {
        identity: Identity { pid, started: stat.starttime },
        parent: stat.ppid,
        group: stat.pgrp,
        // The first thread may end before the others.
        dead: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
        stopped: matches!(stat.state, 'T' | 't'),
        cpu_us: micros(stat.utime + stat.stime),
        reaped_cpu_us: micros((stat.cutime + stat.cstime).unsigned_abs()),
        rss_bytes: stat.rss * procfs::page_size(),
        threads: stat.num_threads as u32,
    })
}

fn numbers_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn demand(pid: i32) -> Demand {
    let mut demand = Demand::default();
    for thread in numbers_in(&format!("/proc/{pid}/task")) {
        let file = |name| format!("/proc/{pid}/task/{thread}/{name}");
        demand.runnable = demand.runnable || Stat::from_file(file("stat")).is_ok_and(|stat| stat.state == 'R');
        demand.queued_us.extend(Schedstat::from_file(file("schedstat")).map(|stat| (thread, stat.run_delay / 1000)));
    }
    demand
}

pub fn descriptors(pid: i32) -> Option<Descriptors> {
    let mut count = Descriptors::default();
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten() {
        let is_socket = fs::read_link(entry.path()).is_ok_and(|to| to.as_os_str().as_bytes().starts_with(b"socket:"));
        count.all += 1;
        count.sockets += u32::from(is_socket);
    }
    Some(count)
}

pub fn arguments(pid: i32) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|line| !line.is_empty());
    let line = line.or_else(|| fs::read(format!("/proc/{pid}/comm")).ok()).unwrap_or_default();
    String::from_utf8_lossy(&line).trim_end_matches(['\0', '\n']).split('\0').map(str::to_owned).collect()
}

pub fn executable(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub fn environment(pid: i32) -> Vec<String> {
    let block = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    String::from_utf8_lossy(&block).split_terminator('\0').map(str::to_owned).collect()
}

/// The user that it runs as.
pub fn user(pid: i32) -> Option<u32> {
    procfs::process::Status::from_file(format!("/proc/{pid}/status")).ok().map(|status| status.euid)
}

/// Its working directory.
pub fn folder(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn listening(pid: i32) -> Vec<SocketAddr> {
    let Ok(process) = Process::new(pid) else { return Vec::new() };
    let inode = |descriptor: FDInfo| if let FDTarget::Socket(inode) = descriptor.target { Some(inode) } else { None };
    let sockets: HashSet<_> = process.fd().into_iter().flatten().flatten().filter_map(inode).collect();
    if sockets.is_empty() {
        return Vec::new();
    }
    let entries = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
    let own = entries.filter(|entry| entry.state == TcpState::Listen && sockets.contains(&entry.inode));
    own.map(|entry| entry.local_address).collect()
}

/// Whether its loopback is ours, which in a container it is not.
pub fn shares_our_network(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/ns/net")).ok() == fs::read_link("/proc/self/ns/net").ok()
}

/// Whether it has a handler for the signal.
pub fn catches(pid: i32, signal: Signal) -> bool {
    let status = procfs::process::Status::from_file(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| status.sigcgt >> (signal as i32 - 1) & 1 == 1)
}

pub fn forbid_core_dump(pid: i32) {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the new limit outlives the call, and the old one is not asked for.
    unsafe { libc::prlimit(pid, libc::RLIMIT_CORE, &none, ptr::null_mut()) };
}

/// What the threads are doing, and how many do each, the commonest first.
pub fn thread_states(pid: i32) -> Vec<(String, usize)> {
    let mut counts = HashMap::new();
    for thread in numbers_in(&format!("/proc/{pid}/task")) {
        let file = |name| format!("/proc/{pid}/task/{thread}/{name}");
        let Ok(stat) = Stat::from_file(file("stat")) else { continue };
        let channel = fs::read_to_string(file("wchan")).ok().filter(|channel| channel.len() > 1);
        let place = channel.map(|channel| format!(" in {channel}")).unwrap_or_default();
        let state = match stat.state {
            'R' => "running".to_owned(),
            'T' | 't' => "stopped by a signal".to_owned(),
            'D' => format!("waiting uninterruptibly{place}"),
            'Z' | 'X' => "ended".to_owned(),
            _ => format!("waiting{place}"),
        };
        *counts.entry(state).or_insert(0) += 1;
    }
    let mut states: Vec<_> = counts.into_iter().collect();
    states.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    states
}

pub fn signal_running_threads(identity: Identity, signal: Signal) {
    let pid = identity.pid;
    let is_running =
        |thread: &i32| Stat::from_file(format!("/proc/{pid}/task/{thread}/stat")).is_ok_and(|s| s.state == 'R');
    let running: Vec<_> = numbers_in(&format!("/proc/{pid}/task")).filter(is_running).collect();
    for thread in running.into_iter().filter(|_| is_current(identity)) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, signal as i32) };
    }
}

/// Signals that very process, or none.
pub fn signal(identity: Identity, signal: Signal) {
    // SAFETY: the call takes no pointers.
    let opened = unsafe { libc::syscall(libc::SYS_pidfd_open, identity.pid, 0) };
    // SAFETY: a result that is no error is a new descriptor, which nothing else owns.
    let handle = (opened >= 0).then(|| unsafe { OwnedFd::from_raw_fd(opened as i32) });
    if !is_current(identity) {
        return;
    }
    let no_details = ptr::null::<libc::siginfo_t>();
    // SAFETY: the descriptor is open, and the details may be null.
    let send = |fd: OwnedFd| unsafe {
        libc::syscall(libc::SYS_pidfd_send_signal, fd.as_raw_fd(), signal as i32, no_details, 0)
    };
    if handle.map(send) != Some(0) && is_current(identity) {
        _ = kill(Pid::from_raw(identity.pid), signal);
    }
}

/// Makes this process the parent of all its descendants that lose theirs. Tells whether that was granted.
pub fn adopt_orphans() -> bool {
    nix::sys::prctl::set_child_subreaper(true).is_ok()
}

/// Safe between fork and exec.
pub fn die_with_parent() {
    _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
}

/// Unlike `ru_maxrss`, this does not count what the process was before its exec.
pub(super) fn own_peak_rss_bytes() -> Option<u64> {
    Some(procfs::process::Status::from_file("/proc/self/status").ok()?.vmhwm? * 1024)
}

/// Finds new processes without reading about all the old ones: the kernel hands out pids in order, and tells the last.
#[derive(Debug)]
pub struct NewProcesses {
    /// Pids up to this one have been seen.
    seen: Option<i32>,
    latest: i32,
    surveyed: Instant,
}

impl NewProcesses {
    /// A pid is handed out a moment before its process shows, so this many of the latest are checked again.
    const RECHECKED_PIDS: i32 = 32;
    /// In case the last pid misleads, as in some containers, all are listed now and then. A look at one takes about
    /// 20 µs, so this pause for each task on the machine keeps that to a thousandth of a core.
    const PAUSE_PER_TASK: Duration = Duration::from_millis(20);

    /// Finds those started after `pid`, or all.
    pub fn after(pid: Option<i32>) -> Self {
        Self { seen: pid, latest: pid.unwrap_or(0), surveyed: Instant::now() }
    }

    /// Every pid that is new since the last call, among others.
    pub fn candidates(&mut self) -> Vec<i32> {
        let (last, tasks) = LoadAverage::current().map_or((0, 0), |load| (load.latest_pid as i32, load.max));
        let is_recent = self.surveyed.elapsed() < Self::PAUSE_PER_TASK * tasks;
        let is_cheaper = |seen: &i32| last > 0 && (0..=4 * tasks as i32).contains(&(last - seen));
        let candidates = match self.seen.filter(is_cheaper) {
            Some(seen) if is_recent => (seen + 1..=last).collect(),
            _ => {
                self.surveyed = Instant::now();
                numbers_in("/proc").collect()
            }
        };
        self.seen = Some(self.latest.clamp(last - Self::RECHECKED_PIDS, last));
        self.latest = last;
        candidates
    }
}
