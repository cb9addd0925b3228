//! macOS, through a task port, which only root gets. Threads' registers are not read here.

use std::{
    ffi::{c_int, c_uint},
    path::Path,
};

use stacks::{Restriction, Unreadable};

use super::{Registers, Thread};

unsafe extern "C" {
    static mach_task_self_: c_uint;
    fn task_for_pid(own_task: c_uint, pid: c_int, task: *mut c_uint) -> c_int;
    fn mach_port_deallocate(own_task: c_uint, port: c_uint) -> c_int;
    fn mach_vm_read_overwrite(task: c_uint, address: u64, size: u64, into: u64, filled: *mut u64) -> c_int;
}

pub struct Memory(c_uint);

impl Memory {
    pub fn open(pid: i32) -> Result<Self, Unreadable> {
        let mut task = 0;
        // SAFETY: the port outlives the call.
        match unsafe { task_for_pid(mach_task_self_, pid, &mut task) } {
            0 => Ok(Self(task)),
            _ if nix::unistd::geteuid().is_root() => {
                Err(Unreadable::Failed("macOS does not allow reading a program that uses the hardened runtime".into()))
            }
            _ => Err(Unreadable::Denied(Restriction::MacOs)),
        }
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let (size, mut filled) = (into.len() as u64, 0);
        // SAFETY: the buffer has that size.
        let failed = unsafe { mach_vm_read_overwrite(self.0, address, size, into.as_mut_ptr() as u64, &mut filled) };
        failed == 0 && filled == size
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the port is ours, and is not used again.
        unsafe { mach_port_deallocate(mach_task_self_, self.0) };
    }
}

/// Where the first byte of the process's executable is: at its lowest region that can be executed.
pub fn load_address(pid: i32, _executable: &Path) -> Option<u64> {
    const PROC_PIDREGIONINFO: c_int = 7;
    /// `struct proc_regioninfo`.
    #[repr(C)]
    #[derive(Default)]
    struct Region {
        protection: c_int,
        unused: [u32; 19],
        address: u64,
        size: u64,
    }
    let first_from = |address: u64| {
        let (mut region, size) = (Region::default(), size_of::<Region>() as c_int);
        // SAFETY: the structure belongs to the flavor, and has that size.
        let filled = unsafe { libc::proc_pidinfo(pid, PROC_PIDREGIONINFO, address, (&raw mut region).cast(), size) };
        (filled == size).then_some(region)
    };
    let mut regions = std::iter::successors(first_from(0), |region| first_from(region.address + region.size));
    regions.find(|region| region.protection & libc::VM_PROT_EXECUTE != 0).map(|region| region.address)
}

pub fn threads(_pid: i32) -> Vec<Thread> {
    Vec::new()
}

pub fn thread_known_as(_pid: i32, _own_id: i32) -> Option<i32> {
    None
}

pub fn pause<T>(_pid: i32, _id: i32, _copy: impl FnOnce(&Registers) -> T) -> Result<Option<T>, Unreadable> {
    Err(Unreadable::NotOnThisSystem)
}
