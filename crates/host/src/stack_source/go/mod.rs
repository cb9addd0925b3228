//! Every goroutine of a Go process, stripped or not, read from its memory.
//!
//! A goroutine that waits has saved its position, so it is read while the process runs on. For one that is running,
//! its thread alone is paused, for as long as it takes to copy its stack.

mod build_info;
mod layout;
mod runtime;
mod table;
mod unwind;

use std::collections::HashMap;

use indexmap::IndexMap;
use stacks::{Dump, Frame, Group, Language, Stack, Unreadable};

pub use self::build_info::BuildInfo;
use self::{
    runtime::{Goroutine, Position, Runtime, Status},
    unwind::Unwinder,
};
use super::{
    InspectedProcess, Opened, StackSource, Threads,
    remote::{self, Block, Registers},
};
use crate::process::Member;

/// How often a goroutine is read before it is given up as one that never stays still.
const ATTEMPTS: usize = 4;
/// Copying this much holds a thread for about a millisecond. Of a deeper stack, the outer frames are lost.
const MOST_STACK_BYTES: u64 = 2 << 20;
const MOST_SYSTEM_FRAMES: usize = 64;
/// Beyond this many records a count is estimated from as many, so that it takes about a millisecond.
const MOST_COUNTED: usize = 1000;

struct GoroutineSource {
    pid: i32,
    runtime: Runtime,
    /// Why the registers of its threads cannot be read, if that is known.
    no_registers: Option<Unreadable>,
    unwinder: Unwinder,
    /// Each thread's `runtime.m`.
    threads: HashMap<i32, u64>,
    frames: HashMap<u64, Vec<Frame>>,
}

/// A goroutine, and the addresses of its frames.
type Traced = (Goroutine, Vec<u64>);

/// What is copied while a thread is paused.
struct ThreadCopy {
    goroutine: Goroutine,
    /// Frames on the thread's own stack, where the runtime does some of a goroutine's work.
    system_frames: Vec<u64>,
    position: Position,
    is_interrupted: bool,
    stack: Block,
}

pub fn open(subject: &InspectedProcess) -> Opened {
    let elsewhere = cfg!(not(target_os = "linux")).then_some(Unreadable::NotOnThisSystem);
    Ok(Box::new(GoroutineSource {
        pid: subject.member.pid,
        runtime: Runtime::find(subject)?,
        no_registers: subject.is_emulated.then_some(Unreadable::Emulated).or(elsewhere),
        unwinder: Unwinder::default(),
        threads: HashMap::new(),
        frames: HashMap::new(),
    }))
}

impl StackSource for GoroutineSource {
    fn read(&mut self, threads: Threads) -> Result<Dump, Unreadable> {
        let addresses = || self.runtime.addresses();
        let traced: Vec<_> = match threads {
            Threads::All => addresses()?.into_iter().filter_map(|address| self.trace(address)).collect(),
            Threads::Running => {
                let running = remote::threads(self.pid).into_iter().filter(|thread| thread.is_running);
                let traced = running.filter_map(|thread| self.trace_thread(thread.id)).collect();
                self.no_registers.clone().map_or(Ok(traced), Err)?
            }
        };
        Ok(self.dump(traced))
    }
}

impl GoroutineSource {
    /// None if it has ended. It has no frames if it could not be caught.
    fn trace(&mut self, address: u64) -> Option<Traced> {
        let mut goroutine = self.runtime.goroutine(address)?;
        for _ in 0..ATTEMPTS {
            if goroutine.status == Status::Running {
                let traced = self.thread_of(&goroutine).and_then(|thread| self.trace_thread(thread));
                if let Some(traced) = traced.filter(|(found, _)| found.id == goroutine.id) {
                    return Some(traced);
                }
                goroutine = self.runtime.goroutine(address)?;
                continue;
            }
            let stack = copy_stack(&self.runtime, &goroutine, goroutine.saved.sp).unwrap_or_default();
            let before = std::mem::replace(&mut goroutine, self.runtime.goroutine(address)?);
            if before == goroutine {
                let walk = self.unwinder.walk(&self.runtime.table, &stack, goroutine.saved, false);
                if walk.is_whole || stack.bytes.len() as u64 == MOST_STACK_BYTES {
                    return Some((goroutine, walk.addresses));
                }
            }
        }
        Some((goroutine, Vec::new()))
    }

    fn thread_of(&mut self, goroutine: &Goroutine) -> Option<i32> {
        let own_id = self.runtime.memory.word(goroutine.thread.checked_add(self.runtime.layout.thread_id)?)?;
        let id = remote::thread_known_as(self.pid, own_id as i32)?;
        self.threads.insert(id, goroutine.thread);
        Some(id)
    }

    /// The goroutine that a thread is running now, if there is one.
    fn trace_thread(&mut self, id: i32) -> Option<Traced> {
        self.no_registers.is_none().then_some(())?;
        let (runtime, known) = (&self.runtime, self.threads.get(&id).copied());
        let paused = remote::pause(self.pid, id, |registers| {
            // Assembly and C may use the register for something else.
            let from_register = || {
                let goroutine = registers.numbered[Registers::GOROUTINE]?;
                runtime.current_goroutine(runtime.memory.word(goroutine.checked_add(layout::THREAD as u64)?)?)
            };
            let goroutine = known.and_then(|thread| runtime.current_goroutine(thread)).or_else(from_register)?;
            ThreadCopy::take(runtime, goroutine, registers)
        });
        let ThreadCopy { goroutine, system_frames, position, is_interrupted, stack } =
            paused.map_err(|error| self.no_registers = Some(error)).ok()???;
        self.threads.insert(id, goroutine.thread);
        let walk = self.unwinder.walk(&self.runtime.table, &stack, position, is_interrupted);
        let is_usable = walk.is_whole || stack.bytes.len() as u64 == MOST_STACK_BYTES;
        is_usable
            .then(|| (Goroutine { status: Status::Running, ..goroutine }, [system_frames, walk.addresses].concat()))
    }

    fn dump(&mut self, traced: Vec<Traced>) -> Dump {
        let mut alike = IndexMap::<_, Vec<Goroutine>>::new();
        for (goroutine, addresses) in traced {
            // The main goroutine's creator is the runtime's start-up code.
            let creator = Some(goroutine.creator).filter(|_| goroutine.id != 1);
            alike.entry((goroutine.status, addresses, creator)).or_default().push(goroutine);
        }
        let now = monotonic_ns();
        let (table, known) = (&self.runtime.table, &mut self.frames);
        let groups = alike.into_iter().map(|((status, addresses, creator), goroutines)| {
            let mut stack = Stack::default();
            for address in addresses {
                let look_up = || table.function(address).map(|function| function.frames(address)).unwrap_or_default();
                stack.0.extend_from_slice(known.entry(address).or_insert_with(look_up));
            }
            let creator = creator.and_then(|after| {
                let function = table.function(after)?;
                Some(function.frame(&function.name()?, after - 1))
            });
            let waiting = goroutines.iter().filter(|_| matches!(status, Status::Waiting(_) | Status::Syscall));
            let since = waiting.map(|goroutine| goroutine.waiting_since_ns).filter(|since| *since > 0).min();
            let waited_seconds = now.zip(since).and_then(|(now, since)| Some(now.checked_sub(since)? / 1_000_000_000));
            let group = Group { waited_seconds, ..Group::goroutine(0, self.runtime.state(status), stack, creator) };
            group.shared_by(goroutines.iter().map(|goroutine| goroutine.id).collect())
        });
        Dump::new(Language::Go, groups)
    }
}

impl ThreadCopy {
    fn take(runtime: &Runtime, goroutine: Goroutine, registers: &Registers) -> Option<Self> {
        let (sp, mut system_frames) = (registers.numbered[Registers::STACK]?, Vec::new());
        let is_interrupted = goroutine.stack.contains(&sp);
        let position = if is_interrupted {
            Position { pc: registers.pc, sp, lr: registers.numbered[Registers::LINK] }
        } else if goroutine.status == Status::Running {
            system_frames.push(registers.pc);
            leave_system_stack(runtime, &goroutine, registers.numbered[Registers::FRAME]?, &mut system_frames)?
        } else {
            goroutine.saved
        };
        let stack = copy_stack(runtime, &goroutine, position.sp)?;
        Some(Self { goroutine, system_frames, position, is_interrupted, stack })
    }
}

/// Follows frame pointers from the thread's own stack, where it reads the clock or collects garbage, to the goroutine's.
fn leave_system_stack(
    runtime: &Runtime,
    goroutine: &Goroutine,
    mut frame: u64,
    passed: &mut Vec<u64>,
) -> Option<Position> {
    while passed.len() < MOST_SYSTEM_FRAMES {
        let record = runtime.memory.block(frame, 16)?;
        let (outer, pc) = (record.word(frame)?, record.word(frame + 8)?);
        if goroutine.stack.contains(&frame) {
            let sp = if cfg!(target_arch = "aarch64") { outer.checked_add(8)? } else { frame + 16 };
            return Some(Position { pc, sp, lr: None });
        }
        passed.push(pc.checked_sub(1)?);
        frame = outer;
    }
    None
}

/// The clock by which Go notes when a wait began.
fn monotonic_ns() -> Option<u64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the structure outlives the call.
    let is_read = cfg!(target_os = "linux") && unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) } == 0;
    is_read.then(|| now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

fn copy_stack(runtime: &Runtime, goroutine: &Goroutine, sp: u64) -> Option<Block> {
    goroutine.stack.contains(&sp).then(|| runtime.memory.block(sp, (goroutine.stack.end - sp).min(MOST_STACK_BYTES)))?
}

/// Counts a process's goroutines without reading their stacks.
pub struct GoroutineCounter(Runtime);

impl GoroutineCounter {
    /// None unless it is a Go process that can be read.
    pub fn open(member: &Member) -> Option<Self> {
        let subject = Some(InspectedProcess::new(member, None)).filter(|subject| subject.language == Language::Go)?;
        Runtime::find(&subject).ok().map(Self)
    }

    pub fn count(&self) -> Option<u32> {
        let all = self.0.addresses().ok()?;
        // Steps of a large prime visit the list evenly, and do not fall in with a pattern in it.
        let read = (0..all.len().min(MOST_COUNTED)).map(|index| all[index * 1_000_003 % all.len()]);
        let (read, living) = (read.len(), read.filter(|address| self.0.goroutine(*address).is_some()).count());
        (living * all.len()).checked_div(read)?.try_into().ok()
    }
}
