//! The limit on open files. The harness holds several for each process, and the usual soft limit is 256 or 1,024.
//!
//! Its children keep the limit that the user set: a provider must run out of descriptors where it would without us, and
//! a program that uses `select` breaks above 1,024.

use std::{os::unix::process::CommandExt, process::Command, sync::OnceLock};

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use serde::{Deserialize, Serialize};

/// macOS refuses a soft limit above this, whatever the hard limit is.
const MOST_ON_MACOS: rlim_t = 10_240;

static ORIGINAL: OnceLock<Limit> = OnceLock::new();

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limit {
    soft: rlim_t,
    hard: rlim_t,
}

impl Limit {
    /// The user's, if [`raise`] has replaced it.
    pub fn original() -> Option<Self> {
        ORIGINAL.get().copied()
    }

    /// Makes it this process's.
    pub fn apply(self) -> nix::Result<()> {
        setrlimit(Resource::RLIMIT_NOFILE, self.soft, self.hard)
    }
}

/// Raises this process's soft limit to its hard limit, if the system allows that.
pub fn raise() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    let most = if cfg!(target_os = "macos") { hard.min(MOST_ON_MACOS) } else { hard };
    if soft < most && (Limit { soft: most, hard }).apply().is_ok() {
        _ = ORIGINAL.set(Limit { soft, hard });
    }
}

/// Gives a child the limit that the user set.
pub fn restore_for(command: &mut Command) -> &mut Command {
    let Some(limit) = Limit::original() else { return command };
    // SAFETY: `setrlimit` is a plain system call, and so is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(limit.apply()?)) }
}
