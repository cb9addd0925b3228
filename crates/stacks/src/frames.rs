//! Single lines of Python's and Node's stack traces.

pub struct Frame<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
}

/// From a traceback, or from `faulthandler`, which leaves out a comma.
pub fn python(text: &str) -> Option<Frame<'_>> {
    let (file, rest) = text.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
    let (line, function) = rest.split_once(" in ").unwrap_or((rest, "<module>"));
    Some(Frame { function, file, line: line.trim_end_matches(',').parse().ok()? })
}

/// None also for a frame without a file, such as a built-in function's.
pub fn node(text: &str) -> Option<Frame<'_>> {
    let frame = text.strip_prefix("    at ")?.trim_end_matches(" {").trim_start_matches("async ");
    let named = frame.strip_suffix(')').and_then(|frame| frame.split_once(" ("));
    let (function, place) = named.unwrap_or(("<anonymous>", frame));
    let (file, line) = place.trim_start_matches("file://").rsplit_once(':')?.0.rsplit_once(':')?;
    Some(Frame { function, file, line: line.parse().ok()? })
}
