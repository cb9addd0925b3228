//! CPython's threads, which py-spy reads from its memory without pausing it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use py_spy::{Config, PythonSpy, StackTrace, config::LockingStrategy};
use stacks::{Dump, Frame, Group, Language, Stack, Unreadable};

use super::{InspectedProcess, Opened, StackSource, Threads, remote::Memory};

/// A read fails if a thread leaves a frame just as that is being read.
const ATTEMPTS: usize = 10;

struct Interpreter(PythonSpy);

pub fn open(subject: &InspectedProcess) -> Opened {
    if subject.is_emulated {
        return Err(Unreadable::Emulated);
    }
    // Unlike py-spy's, this error says which of the system's rules is in the way.
    Memory::open(subject.member.pid)?;
    let config = Config { blocking: LockingStrategy::NonBlocking, collect_thread_names: false, ..Config::default() };
    Ok(Box::new(Interpreter(attempt(|| PythonSpy::retry_new(subject.member.pid, &config, 3))?)))
}

/// py-spy computes with whatever it finds in a running process's memory, and so may panic. That fails only this read.
fn attempt<T>(read: impl FnOnce() -> anyhow::Result<T>) -> Result<T, Unreadable> {
    let result = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow::anyhow!("py-spy panicked")));
    result.map_err(|error| Unreadable::Failed(format!("its interpreter could not be read ({error})")))
}

impl StackSource for Interpreter {
    fn read(&mut self, _: Threads) -> Result<Dump, Unreadable> {
        let mut read = || attempt(|| self.0.get_stack_traces());
        let traces = (1..ATTEMPTS).fold(read(), |traces, _| traces.or_else(|_| read()))?;
        // Before 3.11 a thread's state in the kernel cannot be looked up, but the one that holds the lock is running.
        let has_holder = traces.iter().any(|trace| trace.owns_gil);
        let is_running = |trace: &StackTrace| {
            trace.active && (trace.os_thread_id.is_some() || trace.owns_gil || !has_holder && self.is_busy())
        };
        let groups = traces.iter().map(|trace| {
            let frames = trace.frames.iter().map(|it| Frame::script(&it.name, &it.filename, it.line.max(0) as u32));
            Group::thread(trace.thread_id, is_running(trace), Stack(frames.collect()))
        });
        Ok(Dump::new(Language::Python, groups))
    }
}

impl Interpreter {
    fn is_busy(&self) -> bool {
        super::remote::threads(self.0.pid).iter().any(|thread| thread.is_running)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_read_is_a_failed_read() {
        let read = attempt::<()>(|| panic!("attempt to add with overflow"));
        assert!(matches!(read, Err(Unreadable::Failed(reason)) if reason.contains("py-spy panicked")));
    }
}
