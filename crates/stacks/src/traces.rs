//! The point of a panic or an exception, from its text in Go, Rust, Python or Node.

use crate::{Excerpt, Frame, Group, Stack, parse};

const MESSAGE_LINES: usize = 6;
const FRAMES_SHOWN: usize = 3;
const TRACEBACK: &str = "Traceback (most recent call last):";

/// The last panic or fatal error, and the goroutine that had it.
pub fn go(text: &str) -> Option<(Excerpt, Group)> {
    let starts = parse::go::DEATHS.iter().flat_map(|words| text.match_indices(words)).map(|(start, _)| start);
    let death = &text[starts.filter(|start| *start == 0 || text[..*start].ends_with('\n')).max()?..];
    let message = death.lines().take_while(|line| !line.is_empty() && !line.starts_with("goroutine "));
    let mut lines: Vec<_> = message.take(FRAMES_SHOWN).map(str::to_owned).collect();
    let culprit = parse::go::first(death)?;
    lines.extend(culprit.telling_frames().into_iter().map(|frame| format!("  {frame}")));
    Some(((lines, culprit.place()), culprit))
}

/// Of the traces in other languages, the one that begins last.
pub fn latest(text: &str) -> Option<Excerpt> {
    let lines: Vec<_> = text.lines().collect();
    (0..lines.len()).rev().find_map(|at| {
        rust(&lines[at..]).or_else(|| python(&lines[at..])).or_else(|| node(&lines, at)).or_else(|| v8(lines[at]))
    })
}

/// The exception and its place, if `text` begins with a Python traceback. Of a chain, the last.
pub fn python_exception(text: &str) -> Option<(String, Option<String>)> {
    let lines: Vec<_> = text.starts_with(TRACEBACK).then(|| text.lines().collect())?;
    let (shown, site) = (0..lines.len()).rev().find_map(|at| python(&lines[at..]))?;
    Some((shown.into_iter().next()?, site))
}

/// V8's reason to abort, if this line gives it. The native frames that follow are always the same.
pub fn v8_fatal_line(line: &str) -> Option<&str> {
    let is_fatal = ["FATAL ERROR: ", "# Check failed: ", "# Fatal JavaScript "].iter().any(|it| line.starts_with(it));
    is_fatal.then(|| line.trim_start_matches("# "))
}

fn v8(line: &str) -> Option<Excerpt> {
    v8_fatal_line(line).map(|fatal| (vec![fatal.to_owned()], None))
}

fn rust(lines: &[&str]) -> Option<Excerpt> {
    let (_, place) = lines[0].strip_prefix("thread '")?.split_once(" panicked at ")?;
    let is_message = |line: &&&str| !line.starts_with("note: ") && !line.starts_with("stack backtrace:");
    let shown = lines.iter().take_while(is_message).take(1 + FRAMES_SHOWN).map(|line| line.to_string());
    Some((shown.collect(), without_column(place.trim_end_matches(':'))))
}

fn python(lines: &[&str]) -> Option<Excerpt> {
    let rest = (lines[0] == TRACEBACK).then(|| &lines[1..])?;
    let depth = rest.iter().position(|line| !line.starts_with(' '))?;
    let frames = rest[..depth].iter().rev().filter_map(|line| parse::python::frame(line));
    Some(trace(rest[depth], frames.collect()))
}

/// Recognises the first frame of a stack, at `at`.
fn node(lines: &[&str], at: usize) -> Option<Excerpt> {
    let is_frame = |line: &str| line.starts_with("    at ");
    (is_frame(lines[at]) && at > 0 && !is_frame(lines[at - 1])).then_some(())?;
    // The message may have several lines, of which the first names the error.
    let message = lines[..at].iter().rev().take(MESSAGE_LINES).find(|line| line.contains("Error"));
    let frames = lines[at..].iter().take_while(|line| is_frame(line)).filter_map(|line| parse::node::frame(line));
    Some(trace(message.unwrap_or(&lines[at - 1]), frames.collect()))
}

fn trace(message: &str, frames: Vec<Frame>) -> Excerpt {
    let (shown, site) = innermost(&Stack(frames));
    ([message.to_owned()].into_iter().chain(shown.iter().map(|line| format!("  {line}"))).collect(), site)
}

/// The first few frames: only the user's, if there are any.
pub(crate) fn innermost(stack: &Stack) -> Excerpt {
    let has_own = stack.0.iter().any(Frame::is_own);
    let kept = || stack.0.iter().filter(|frame| frame.is_own() || !has_own);
    (kept().take(FRAMES_SHOWN).map(Frame::call).collect(), kept().next().map(Frame::place))
}

fn without_column(place: &str) -> Option<String> {
    let (line, column) = place.rsplit_once(':')?;
    column.parse::<u32>().ok().map(|_| line.to_owned())
}
