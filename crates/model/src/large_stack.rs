//! Threads with room to recurse over a property tree.
//!
//! No tree is deeper than `MAX_TREE_DEPTH`, and on these threads that many levels fit, in a debug build too. Only the
//! pages that are touched cost memory.

pub const STACK_BYTES: usize = 128 << 20;

/// Does `work` on such a thread, and waits for it.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("cannot start a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
