//! The stack of a JavaScript error.

use crate::{Dump, Frame, Group, Language, Stack};

/// None also for a frame without a file, such as a built-in function's.
pub fn frame(text: &str) -> Option<Frame> {
    let frame = text.strip_prefix("    at ")?.trim_end_matches(" {").trim_start_matches("async ");
    let named = frame.strip_suffix(')').and_then(|frame| frame.split_once(" ("));
    let (function, place) = named.unwrap_or(("<anonymous>", frame));
    let (file, line) = place.trim_start_matches("file://").rsplit_once(':')?.0.rsplit_once(':')?;
    Some(Frame::script(function, file, line.parse().ok()?))
}

/// From the stack of an error that the inspector made on top of the main thread. An idle one has no frames.
pub fn dump(text: &str) -> Dump {
    let stack = Stack(text.lines().filter_map(frame).filter(|frame| frame.file != "<anonymous>").collect());
    Dump::new(Language::Node, [Group::thread(0, !stack.0.is_empty(), stack)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_providers_own_frames_are_shown() {
        let idle = "Error: stack\n    at <anonymous>:1:30\n";
        let busy = dump(&format!(
            "{idle}    at equal (/app/node_modules/deep/index.js:9:2)\n    at diff (/app/index.js:4:35)"
        ));
        let expected = (vec!["diff at /app/index.js:4".into()], Some("/app/index.js:4".into()));
        assert_eq!(busy.excerpt(&busy.running()), expected);
        assert!(dump(idle).running().is_empty());
    }
}
