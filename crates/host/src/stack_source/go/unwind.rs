//! Walking a copy of a goroutine's stack, by the frame sizes in the table of functions.

use std::collections::HashMap;

use super::{runtime::Position, table::Table};
use crate::stack_source::remote::Block;

/// Of a deeper stack, this many frames are kept from each end.
const FRAMES_AT_EACH_END: usize = 100;

/// Remembers what it has looked up, since most goroutines share their frames with others.
#[derive(Default)]
pub struct Unwinder(HashMap<u64, Option<UnwindRule>>);

/// How to get from an address to its caller.
#[derive(Clone, Copy)]
struct UnwindRule {
    frame_size: u64,
    is_entry: bool,
    is_outermost: bool,
    /// A signal handler made it look as if this function had been called, at an instruction that is no call.
    is_injected: bool,
}

/// For each frame, the innermost first, an address within the instruction that it is at.
pub struct Walk {
    pub addresses: Vec<u64>,
    /// It reached the goroutine's first frame, which a copy of a stack that was changing seldom does.
    pub is_whole: bool,
}

impl Unwinder {
    /// `is_interrupted` says that `from` is the next instruction to run, rather than the one after a call.
    pub fn walk(&mut self, table: &Table, stack: &Block, from: Position, mut is_interrupted: bool) -> Walk {
        let (mut addresses, mut at, is_arm) = (Vec::new(), from, table.instruction_bytes() == 4);
        let is_whole = loop {
            let Some(step) = *self.0.entry(at.pc).or_insert_with(|| UnwindRule::at(table, at.pc)) else { break false };
            addresses.push(if is_interrupted || step.is_entry { at.pc } else { at.pc - 1 });
            if step.is_outermost {
                break true;
            }
            let Some(caller) = (if is_arm { step.on_arm(stack, at) } else { step.on_x86(stack, at) }) else {
                break false;
            };
            (at, is_interrupted) = (caller, step.is_injected);
        };
        if addresses.len() > 2 * FRAMES_AT_EACH_END {
            addresses.drain(FRAMES_AT_EACH_END..addresses.len() - FRAMES_AT_EACH_END);
        }
        Walk { addresses, is_whole }
    }
}

impl UnwindRule {
    fn at(table: &Table, pc: u64) -> Option<Self> {
        let function = table.function(pc)?;
        Some(Self {
            frame_size: function.frame_size(pc)?,
            is_entry: pc == function.entry,
            is_outermost: function.is_outermost(),
            is_injected: matches!(&*function.name()?, "runtime.asyncPreempt" | "runtime.sigpanic"),
        })
    }

    /// The return address is just above the frame.
    fn on_x86(self, stack: &Block, at: Position) -> Option<Position> {
        let top = at.sp + self.frame_size;
        Some(Position { pc: stack.word(top)?, sp: top + 8, lr: None })
    }

    /// The return address is at the bottom of the frame, or still in its register if there is no frame.
    fn on_arm(self, stack: &Block, at: Position) -> Option<Position> {
        let pc = if self.frame_size == 0 { at.lr? } else { stack.word(at.sp)? };
        let sp = at.sp + self.frame_size;
        // The handler pushed the interrupted function's link register.
        Some(if self.is_injected {
            Position { pc, sp: sp + 16, lr: stack.word(sp) }
        } else {
            Position { pc, sp, lr: None }
        })
    }
}
