//! Linux, through `/proc`.

use std::{
    fs::{self, File},
    io::ErrorKind,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;
use procfs::{
    FromRead,
    process::{Process, Status},
};
use stacks::{Restriction, Unreadable};

use super::Thread;

/// It stays with the program that was running when it was opened, so it never shows another's memory.
pub struct Memory(File);

pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub file: Option<PathBuf>,
}

impl Memory {
    pub fn open(pid: i32) -> Result<Self, Unreadable> {
        File::open(format!("/proc/{pid}/mem")).map(Self).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => denial(pid),
            _ => Unreadable::Exited,
        })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.0.read_exact_at(into, address).is_ok()
    }
}

/// Which rule keeps us from reading or pausing a process.
pub(super) fn denial(pid: i32) -> Unreadable {
    let Ok(status) = Status::from_file(format!("/proc/{pid}/status")) else { return Unreadable::Exited };
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|text| text.trim().parse().ok());
    let tracer = Some(status.tracerpid).filter(|tracer| *tracer > 0);
    Unreadable::Denied(restriction(geteuid().as_raw(), status.euid, scope.unwrap_or(0), tracer))
}

fn restriction(our_user: u32, its_user: u32, yama_scope: u8, tracer: Option<i32>) -> Restriction {
    match (yama_scope, tracer) {
        (3.., _) => Restriction::Yama(yama_scope),
        _ if our_user != 0 && our_user != its_user => Restriction::OtherUser,
        (1.., _) if our_user != 0 => Restriction::Yama(yama_scope),
        (_, Some(tracer)) => Restriction::Traced(tracer),
        _ => Restriction::Policy,
    }
}

/// In the order of their addresses.
pub fn mappings(pid: i32) -> Vec<Mapping> {
    let text = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mapping = |line: &str| {
        let fields: Vec<_> = line.splitn(6, ' ').collect();
        let (number, (start, end)) = (|text| u64::from_str_radix(text, 16).ok(), fields[0].split_once('-')?);
        let file = fields.get(5).map(|path| path.trim_start()).filter(|path| path.starts_with('/')).map(PathBuf::from);
        Some(Mapping { addresses: number(start)?..number(end)?, offset: number(fields.get(2)?)?, file })
    };
    String::from_utf8_lossy(&text).lines().filter_map(mapping).collect()
}

/// Where the first byte of the process's executable is.
pub fn load_address(pid: i32, executable: &Path) -> Option<u64> {
    let is_start = |mapping: &Mapping| mapping.offset == 0 && mapping.file.as_deref() == Some(executable);
    mappings(pid).into_iter().find(is_start).map(|mapping| mapping.addresses.start)
}

pub fn threads(pid: i32) -> Vec<Thread> {
    let tasks = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    tasks.filter_map(|task| Some(Thread { id: task.tid, is_running: task.stat().ok()?.state == 'R' })).collect()
}

/// Our number for the thread that the process itself, which may be in a container, knows as `own_id`.
pub fn thread_known_as(pid: i32, own_id: i32) -> Option<i32> {
    let is_it = |id: &i32| {
        let status = Status::from_file(format!("/proc/{pid}/task/{id}/status"));
        status.is_ok_and(|status| status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(*id) == own_id)
    };
    Some(own_id).filter(is_it).or_else(|| threads(pid).into_iter().map(|thread| thread.id).find(is_it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_restriction_named_is_one_that_its_advice_lifts() {
        assert_eq!(restriction(1000, 1001, 1, None), Restriction::OtherUser);
        assert_eq!(restriction(1000, 1000, 1, None), Restriction::Yama(1));
        assert_eq!(restriction(0, 1000, 3, None), Restriction::Yama(3));
        assert_eq!(restriction(0, 1000, 1, None), Restriction::Policy);
        assert_eq!(restriction(1000, 1000, 0, Some(7)), Restriction::Traced(7));
    }
}
