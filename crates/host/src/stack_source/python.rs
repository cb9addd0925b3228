//! CPython's threads, which py-spy reads from its memory without pausing it.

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
    Ok(Box::new(Interpreter(PythonSpy::retry_new(subject.member.pid, &config, 3).map_err(failed)?)))
}

fn failed(error: anyhow::Error) -> Unreadable {
    Unreadable::Failed(format!("its interpreter could not be read ({error})"))
}

impl StackSource for Interpreter {
    fn read(&mut self, _: Threads) -> Result<Dump, Unreadable> {
        let traces =
            (1..ATTEMPTS).fold(self.0.get_stack_traces(), |read, _| read.or_else(|_| self.0.get_stack_traces()));
        let traces = traces.map_err(failed)?;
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
