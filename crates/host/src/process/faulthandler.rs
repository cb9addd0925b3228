//! The stacks that Python's `faulthandler` prints on a fatal signal.

use std::path::Path;

use stacks::{frames, goroutines::Excerpt, traces};

/// In a process's environment, this makes SIGABRT print every thread's stack. It costs nothing until then.
pub const SWITCH: (&str, &str) = ("PYTHONFAULTHANDLER", "1");

/// Each thread's stack follows this.
pub const BEFORE_STACK: &str = "(most recent call first):";

/// A thread whose innermost frame is in one of these is waiting.
pub const IDLE_FILES: [&str; 5] =
    ["threading.py", "selectors.py", "queue.py", "concurrent/futures/thread.py", "grpc/_channel.py"];
/// A provider also has a thread that waits for calls.
const SERVER_FILE: &str = "grpc/_server.py";

/// The frames of the thread that says most: one at work, or else one that waits in the middle of a call.
pub fn excerpt(dump: &str) -> Option<Excerpt> {
    let stacks = dump.split(BEFORE_STACK).skip(1);
    let mut stacks: Vec<Vec<_>> = stacks.map(|stack| stack.lines().filter_map(frames::python).collect()).collect();
    let is_idle = |frame: &frames::Frame| {
        IDLE_FILES.iter().chain([&SERVER_FILE]).any(|file| Path::new(&frame.file).ends_with(file))
    };
    let at_work = stacks.iter().position(|stack| stack.first().is_some_and(|frame| !is_idle(frame)));
    let in_call = || stacks.iter().position(|stack| stack.iter().any(|frame| frame.function == "_call_behavior"));
    let telling = at_work.or_else(in_call)?;
    Some(traces::innermost(stacks.swap_remove(telling), &traces::PYTHON_LIBRARIES))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAITING: &str = "  File \"/usr/lib/python3.11/threading.py\", line 320 in wait\n";
    const CALLED: &str = "  File \"/app/provider.py\", line 9 in Create
  File \"/app/venv/lib/python3.11/site-packages/grpc/_server.py\", line 609 in _call_behavior\n";

    fn dump(stacks: &[&str]) -> String {
        let main = format!("{WAITING}  File \"/app/provider.py\", line 30 in <module>\n");
        let stacks = [&[main.as_str()], stacks].concat();
        stacks.iter().fold("Fatal Python error: Aborted\n".into(), |dump, stack| {
            format!("{dump}\nThread 0x7f (most recent call first):\n{stack}")
        })
    }

    #[test]
    fn a_thread_at_work_comes_before_one_that_waits_in_a_call() {
        let (waiter, worker) = (format!("{WAITING}{CALLED}"), "  File \"/app/retry.py\", line 4 in again\n");
        assert_eq!(excerpt(&dump(&[&waiter, worker])).unwrap().0, ["again at /app/retry.py:4"]);
        assert_eq!(excerpt(&dump(&[&waiter])).unwrap().1.unwrap(), "/app/provider.py:9");
    }

    #[test]
    fn idle_threads_say_nothing() {
        assert_eq!(excerpt(&dump(&[WAITING])), None);
    }
}
