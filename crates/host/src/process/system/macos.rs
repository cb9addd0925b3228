//! macOS, through libproc.

use std::{
    collections::HashSet,
    ffi::{OsString, c_int},
    mem::{self, MaybeUninit},
    net::SocketAddr,
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    ptr,
    sync::LazyLock,
};

use listeners::{Protocol, SocketState};
use model::Micros;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Demand, Descriptors, Identity, SocketTraffic, Status, is_current};

pub(super) const MAX_RSS_UNIT: u64 = 1;

unsafe extern "C" {
    /// Fills in a numerator and a denominator. The libc crate has deprecated its own declaration.
    fn mach_timebase_info(ratio: *mut [u32; 2]) -> c_int;
}

/// CPU times come in ticks, which are nanoseconds on Intel but not on Apple silicon.
fn micros(ticks: u64) -> Micros {
    static NANOSECONDS_PER_TICK: LazyLock<[u32; 2]> = LazyLock::new(|| {
        let mut ratio = [1, 1];
        // SAFETY: the array has the layout of the structure that the call fills.
        unsafe { mach_timebase_info(&mut ratio) };
        ratio
    });
    let [numerator, denominator] = NANOSECONDS_PER_TICK.map(u128::from);
    (u128::from(ticks) * numerator / denominator / 1000) as Micros
}

/// # Safety
/// `T` must be the structure that belongs to `flavor`.
unsafe fn info<T>(pid: i32, flavor: c_int, argument: u64) -> Option<T> {
    let (mut value, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: the buffer has that size, and is taken only if it was filled.
    unsafe {
        (libc::proc_pidinfo(pid, flavor, argument, value.as_mut_ptr().cast(), size) == size)
            .then(|| value.assume_init())
    }
}

fn task(pid: i32) -> Option<libc::proc_taskinfo> {
    // SAFETY: the flavor and the structure belong together.
    unsafe { info(pid, libc::PROC_PIDTASKINFO, 0) }
}

fn bsd(pid: i32) -> Option<libc::proc_bsdinfo> {
    // With 0 here, a zombie is not found, and a process that has ended could not be told from one that has gone.
    const ZOMBIES_TOO: u64 = 1;
    // SAFETY: the flavor and the structure belong together.
    unsafe { info(pid, libc::PROC_PIDTBSDINFO, ZOMBIES_TOO) }
}

/// All zero if it cannot be had.
fn usage(pid: i32) -> libc::rusage_info_v4 {
    // SAFETY: the structure is all integers, and is the one for this version.
    unsafe {
        let mut usage: libc::rusage_info_v4 = mem::zeroed();
        libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V4, (&raw mut usage).cast());
        usage
    }
}

pub fn status(pid: i32) -> Option<Status> {
    let (bsd, usage) = (bsd(pid)?, usage(pid));
    Some(Status {
        identity: Identity { pid, started: bsd.pbi_start_tvsec * 1_000_000 + bsd.pbi_start_tvusec },
        parent: bsd.pbi_ppid as i32,
        group: bsd.pbi_pgid as i32,
        dead: bsd.pbi_status == libc::SZOMB,
        stopped: bsd.pbi_status == libc::SSTOP,
        cpu_us: micros(usage.ri_user_time + usage.ri_system_time),
        reaped_cpu_us: micros(usage.ri_child_user_time + usage.ri_child_system_time),
        rss_bytes: usage.ri_resident_size,
        threads: task(pid).map_or(0, |task| task.pti_threadnum as u32),
    })
}

pub fn demand(pid: i32) -> Demand {
    // The system counts the time for which threads were runnable, which includes that for which they ran.
    let usage = Some(usage(pid)).filter(|usage| usage.ri_runnable_time > 0);
    let queued = usage.map(|usage| usage.ri_runnable_time.saturating_sub(usage.ri_user_time + usage.ri_system_time));
    let queued_us = queued.map(|ticks| (pid, micros(ticks))).into_iter().collect();
    Demand { runnable: task(pid).is_some_and(|task| task.pti_numrunning > 0), queued_us }
}

pub fn descriptors(pid: i32) -> Option<Descriptors> {
    const ENTRY: usize = size_of::<libc::proc_fdinfo>();
    // SAFETY: without a buffer, the call only tells the size that it needs.
    let size = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, ptr::null_mut(), 0) };
    let room = usize::try_from(size).ok().filter(|size| *size > 0)?.div_ceil(ENTRY);
    let mut list = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; room];
    // SAFETY: the list has at least that size.
    let filled = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, list.as_mut_ptr().cast(), size) };
    list.truncate(usize::try_from(filled).ok()? / ENTRY);
    let sockets = list.iter().filter(|entry| entry.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32).count();
    Some(Descriptors { all: list.len() as u32, sockets: sockets as u32 })
}

pub fn arguments(pid: i32) -> Vec<String> {
    let (mut strings, count) = initial_strings(pid);
    strings.truncate(count);
    strings
}

pub fn environment(pid: i32) -> Vec<String> {
    let (strings, count) = initial_strings(pid);
    strings.into_iter().skip(count).take_while(|entry| !entry.is_empty()).collect()
}

/// The arguments and then the environment, and how many of them are arguments.
fn initial_strings(pid: i32) -> (Vec<String>, usize) {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut block = vec![0_u8; 1 << 20];
    let mut size = block.len();
    // SAFETY: the name and the block have the lengths given.
    let failed =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) };
    let Some((count, rest)) = block[..size].split_first_chunk().filter(|_| failed == 0) else { return (Vec::new(), 0) };
    // The executable's path and some padding come before the arguments.
    let strings = rest.split(|byte| *byte == 0).skip(1).skip_while(|string| string.is_empty());
    (strings.map(|string| String::from_utf8_lossy(string).into()).collect(), u32::from_ne_bytes(*count) as usize)
}

pub fn executable(pid: i32) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer has the length given.
    let length = unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(usize::try_from(length).ok().filter(|length| *length > 0)?);
    Some(OsString::from_vec(path).into())
}

/// The user that it runs as.
pub fn user(pid: i32) -> Option<u32> {
    bsd(pid).map(|bsd| bsd.pbi_uid)
}

/// The system does not tell.
pub fn traffic(_port: u16) -> Option<SocketTraffic> {
    None
}

/// Its working directory.
pub fn folder(pid: i32) -> Option<PathBuf> {
    // SAFETY: the flavor and the structure belong together.
    let paths: libc::proc_vnodepathinfo = unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO, 0) }?;
    let bytes = paths.pvi_cdir.vip_path.as_flattened().iter().map(|byte| *byte as u8).take_while(|byte| *byte != 0);
    Some(OsString::from_vec(bytes.collect()).into())
}

pub fn listening(pid: i32) -> Vec<SocketAddr> {
    let all = listeners::get_all().unwrap_or_default().into_iter();
    let own =
        all.filter(|it| (it.process.pid, it.protocol, it.state) == (pid as u32, Protocol::TCP, SocketState::Listen));
    own.map(|listener| listener.socket).collect()
}

/// There is only one here.
pub fn shares_our_network(_pid: i32) -> bool {
    true
}

/// libproc does not tell, so it is taken to have the handlers that its runtime installs.
pub fn catches(_pid: i32, _signal: Signal) -> bool {
    true
}

/// Another process's limits cannot be set here, but a core dump takes an entitlement that interpreters lack.
pub fn forbid_core_dump(_pid: i32) {}

/// What the threads are doing, and how many do each.
pub fn thread_states(pid: i32) -> Vec<(String, usize)> {
    let Some((task, status)) = task(pid).zip(status(pid)) else { return Vec::new() };
    let idle = if status.stopped { "stopped by a signal" } else { "waiting" };
    let states = [("running", task.pti_numrunning), (idle, task.pti_threadnum - task.pti_numrunning)];
    states.into_iter().filter(|(_, count)| *count > 0).map(|(state, count)| (state.into(), count as usize)).collect()
}

/// Only a process's own threads can signal one another here.
pub fn signal_running_threads(identity: Identity, which: Signal) {
    signal(identity, which);
}

/// Signals that very process, or none.
pub fn signal(identity: Identity, signal: Signal) {
    if is_current(identity) {
        _ = kill(Pid::from_raw(identity.pid), signal);
    }
}

/// Orphans always go to launchd here.
pub fn adopt_orphans() -> bool {
    false
}

/// The system has no such thing.
pub fn die_with_parent() {}

/// The system keeps no better figure than `ru_maxrss`.
pub(super) fn own_peak_rss_bytes() -> Option<u64> {
    None
}

/// Finds new processes without asking about all the old ones.
#[derive(Debug)]
pub struct NewProcesses(HashSet<i32>);

impl NewProcesses {
    /// Finds at least those started after `_pid`.
    pub fn after(_pid: Option<i32>) -> Self {
        Self(HashSet::new())
    }

    /// Every pid that is new since the last call.
    pub fn candidates(&mut self) -> Vec<i32> {
        // SAFETY: without a buffer, the call only counts.
        let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
        let mut pids = vec![0_i32; count.max(0) as usize + 256];
        // SAFETY: the buffer has the size given.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
        pids.truncate(count.max(0) as usize);
        let known = mem::replace(&mut self.0, pids.iter().copied().collect());
        pids.retain(|pid| !known.contains(pid));
        pids
    }
}
