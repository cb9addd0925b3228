//! Threads with room to recurse over a property tree.
//!
//! No tree is deeper than `MAX_TREE_DEPTH`, and on these threads that many levels fit, in a debug build too. Only the
//! pages that are touched cost memory.

use std::cell::Cell;

pub const STACK_BYTES: usize = 128 << 20;

thread_local! {
    static IS_LARGE: Cell<bool> = const { Cell::new(false) };
}

/// Does `work` on such a thread, and waits for it. Staying on one also lets each part of a command reuse the memory
/// that the last part freed, since allocators keep that by thread.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if IS_LARGE.get() {
        return work();
    }
    let work = || {
        IS_LARGE.set(true);
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("cannot start a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
