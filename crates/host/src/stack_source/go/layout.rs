//! Where each version of Go's runtime keeps what we read. The offsets are the same on x86_64 and aarch64.

/// Offsets that no supported version has moved: of `runtime.g`, in bytes.
pub const STACK_LOW: usize = 0;
pub const STACK_HIGH: usize = 8;
pub const THREAD: usize = 48;
pub const SAVED_SP: usize = 56;
pub const SAVED_PC: usize = 64;
pub const SELF: usize = 72;
/// Covers every field that is read.
pub const GOROUTINE_BYTES: usize = 320;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// `g.sched.lr`.
    pub saved_lr: usize,
    /// `g.syscallsp`, which `syscallpc` follows.
    pub syscall_sp: usize,
    /// `g.atomicstatus`. At 8, 24 and 32 bytes from it are `goid`, `waitsince` and `waitreason`.
    pub status: usize,
    /// `g.gopc`. `startpc` is 16 bytes from it.
    pub creator: usize,
    /// `m.procid`. On Linux, `curg` is 120 bytes from it.
    pub thread_id: u64,
    /// The index of `gofunc` among the words of `runtime.moduledata`.
    pub function_data: usize,
    /// Go 1.20 changed the table of functions, and that of inlined calls.
    pub has_start_lines: bool,
}

impl Layout {
    /// None for a version that has not been checked against its own dump. A new one needs only an arm here.
    pub fn of(version: &str) -> Option<Self> {
        let minor = version.strip_prefix("go1.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()?;
        let (saved_lr, syscall_sp, status, creator, thread_id, function_data) = match minor {
            19 => (96, 112, 144, 296, 72, 38),
            20 => (96, 112, 144, 296, 72, 40),
            21 | 22 => (96, 112, 144, 280, 72, 40),
            23 | 24 => (96, 112, 152, 288, 72, 40),
            25 => (88, 104, 144, 280, 64, 40),
            26 => (88, 104, 144, 288, 64, 40),
            27 => (88, 104, 144, 288, 64, 43),
            _ => return None,
        };
        Some(Self { saved_lr, syscall_sp, status, creator, thread_id, function_data, has_start_lines: minor >= 20 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_was_not_checked_is_refused() {
        for version in ["go1.19", "go1.24.13 X:boringcrypto", "go1.27rc1"] {
            assert!(Layout::of(version).is_some(), "{version}");
        }
        for version in ["go1.18.10", "go1.99.0", "go1.2", "go2.24", "devel go1.25-abcdef", ""] {
            assert!(Layout::of(version).is_none(), "{version}");
        }
    }
}
