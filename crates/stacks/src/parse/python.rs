//! Python's tracebacks, and the stacks that its `faulthandler` prints.

use std::path::Path;

use crate::{Dump, Frame, Group, Language, Stack};

/// In `faulthandler`'s output, each thread's stack follows this.
pub const BEFORE_STACK: &str = "(most recent call first):";

/// A thread whose innermost frame is in one of these is waiting.
pub const IDLE_FILES: [&str; 5] =
    ["threading.py", "selectors.py", "queue.py", "concurrent/futures/thread.py", "grpc/_channel.py"];
/// A provider also has a thread that waits for calls.
const SERVER_FILE: &str = "grpc/_server.py";

/// From a traceback, or from `faulthandler`, which leaves out a comma.
pub fn frame(text: &str) -> Option<Frame> {
    let (file, rest) = text.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
    let (line, function) = rest.split_once(" in ").unwrap_or((rest, "<module>"));
    Some(Frame::script(function, file, line.trim_end_matches(',').parse().ok()?))
}

/// Whether a thread with this innermost frame waits for work, or for another thread.
pub fn is_idle(frame: &Frame) -> bool {
    IDLE_FILES.iter().chain([&SERVER_FILE]).any(|file| Path::new(&frame.file).ends_with(file))
}

/// What `faulthandler` printed. It does not say which threads run, so all count that are not idle.
pub fn dump(text: &str) -> Dump {
    let threads = text.split(BEFORE_STACK).skip(1).map(|thread| {
        let stack = Stack(thread.lines().filter_map(frame).collect());
        Group::thread(0, stack.0.first().is_some_and(|frame| !is_idle(frame)), stack)
    });
    Dump::new(Language::Python, threads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Excerpt;

    const WAITING: &str = "  File \"/usr/lib/python3.11/threading.py\", line 320 in wait\n";
    const CALLED: &str = "  File \"/app/provider.py\", line 9 in Create
  File \"/app/venv/lib/python3.11/site-packages/grpc/_server.py\", line 609 in _call_behavior\n";

    fn excerpt(stacks: &[&str]) -> Excerpt {
        let main = format!("{WAITING}  File \"/app/provider.py\", line 30 in <module>\n");
        let stacks = [&[main.as_str()], stacks].concat();
        let dump = dump(&stacks.iter().fold("Fatal Python error: Aborted\n".into(), |dump: String, stack| {
            format!("{dump}\nThread 0x7f (most recent call first):\n{stack}")
        }));
        dump.excerpt(&dump.running())
    }

    #[test]
    fn a_thread_at_work_comes_before_one_that_waits_in_a_call() {
        let (waiter, worker) = (format!("{WAITING}{CALLED}"), "  File \"/app/retry.py\", line 4 in again\n");
        assert_eq!(excerpt(&[&waiter, worker]).0, ["again at /app/retry.py:4"]);
        assert_eq!(excerpt(&[&waiter]).1.unwrap(), "/app/provider.py:9");
    }

    #[test]
    fn idle_threads_say_nothing() {
        assert_eq!(excerpt(&[WAITING]), Excerpt::default());
    }
}
