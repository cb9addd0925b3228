//! A thread's registers on Linux. No signal is sent, and the other threads go on.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use nix::{errno::Errno, sys::ptrace, unistd::Pid};
use stacks::Unreadable;

use super::{Registers, os::denial};

/// A thread that waits for a CPU, or for a disk, stops only once it has had it.
const TIMEOUT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_micros(20);

/// Calls `copy` while one thread is paused. None if the thread has ended, or did not stop in time.
pub fn pause<T: Send>(pid: i32, id: i32, copy: impl FnOnce(&Registers) -> T + Send) -> Result<Option<T>, Unreadable> {
    // The kernel releases a traced thread when its tracer ends, even one that has not stopped. So the tracer is a
    // thread of its own. It never calls `wait`, which could take an exit status from the process's parent.
    let trace = || {
        let traced = Pid::from_raw(id);
        match ptrace::seize(traced, ptrace::Options::empty()).and_then(|()| ptrace::interrupt(traced)) {
            Ok(()) => {}
            Err(Errno::ESRCH) => return Ok(None),
            Err(Errno::ENOSYS) => return Err(Unreadable::Emulated),
            Err(_) => return Err(denial(pid)),
        }
        let began = Instant::now();
        while began.elapsed() < TIMEOUT {
            if let Ok(registers) = ptrace::getregs(traced) {
                let copied = copy(&numbered(registers));
                release(traced);
                return Ok(Some(copied));
            }
            thread::sleep(POLL);
        }
        Ok(None)
    };
    thread::scope(|scope| scope.spawn(trace).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// If the thread stopped because a signal arrived just then, it gets that signal.
fn release(traced: Pid) {
    let arrived =
        ptrace::getsiginfo(traced).ok().filter(|info| info.si_code >> 8 != ptrace::Event::PTRACE_EVENT_STOP as i32);
    let signal = arrived.map_or(0, |info| info.si_signo as usize);
    // SAFETY: the call reads through no pointer. The nix crate has no type for real-time signals.
    unsafe { libc::ptrace(libc::PTRACE_DETACH, traced.as_raw(), 0_usize, signal) };
}

/// The little that the kernel tells of a thread in a system call, if pausing it could make that call fail with EINTR.
pub fn waiting_registers(pid: i32, id: i32) -> Option<Registers> {
    use libc::{SYS_clock_nanosleep, SYS_futex, SYS_nanosleep, SYS_ppoll, SYS_restart_syscall, SYS_wait4, SYS_waitid};
    const RESTARTED: [libc::c_long; 7] =
        [SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll, SYS_wait4, SYS_waitid, SYS_restart_syscall];
    let text = fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).ok()?;
    let [call, .., stack, pc] = text.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    call.parse().ok().filter(|call| !RESTARTED.contains(call))?;
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    let mut registers = Registers { pc: number(pc)?, ..Registers::default() };
    registers.numbered[Registers::STACK] = number(stack);
    Some(registers)
}

#[cfg(target_arch = "x86_64")]
fn numbered(r: libc::user_regs_struct) -> Registers {
    let values =
        [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15];
    Registers { pc: r.rip, numbered: std::array::from_fn(|number| values.get(number).copied()) }
}

#[cfg(target_arch = "aarch64")]
fn numbered(r: libc::user_regs_struct) -> Registers {
    Registers { pc: r.pc, numbered: std::array::from_fn(|number| Some(*r.regs.get(number).unwrap_or(&r.sp))) }
}
