//! What Node and its SDK print and log as a program fails.

use model::{text::printable, timeline::Exception};
use regex_lite::Regex;
use stacks::{Sources, parse};

use super::report::abridged;

/// What a program's stderr has shown so far.
#[derive(Clone, Default)]
pub struct Printed {
    pub has_leaked: bool,
    pub fatal_line: Option<String>,
}

impl Printed {
    pub fn add(&mut self, line: &str) {
        self.has_leaked |= reports_a_leak(line);
        if let Some(fatal) = stacks::traces::v8_fatal_line(line) {
            self.fatal_line = Some(fatal.into());
        }
    }
}

/// The SDK's message has a count, or pending registrations, or its debug form.
fn reports_a_leak(line: &str) -> bool {
    let said = line.split_once("The Pulumi runtime detected that ").map_or("", |(_, rest)| rest);
    said.ends_with("still active") || said.starts_with("the program exited before") || line == "Promise leak detected:"
}

/// The error that the program logged, with what the probe knows of it. That one is taken out of `raised`.
pub fn failure(logged: &str, raised: &mut Vec<Exception>, sources: &Sources) -> Exception {
    let logged = printable(logged);
    let (summary, stack) = (with_short_paths(&message(&logged), sources), abridged(&sources.stack(&logged)));
    let is_the_same = |one: &Exception| {
        let first_line = printable(one.summary.lines().next().unwrap_or_default());
        one.is_plain_object || summary.contains(first_line.split_once(": ").map_or(&*first_line, |(_, text)| text))
    };
    match raised.iter().position(is_the_same).map(|at| raised.remove(at)) {
        // The SDK logs it as "[object Object]".
        Some(known) if known.is_plain_object => known,
        Some(known) if stack.0.is_empty() => Exception { summary, ..known },
        known => Exception { summary, stack, ..known.unwrap_or_default() },
    }
}

/// The SDK may log a line of its own, and Node the source line with a caret. Then come the message and the stack.
fn message(logged: &str) -> String {
    let lines = logged.lines().filter(|line| !line.ends_with("failed with an unhandled exception:"));
    let lines: Vec<_> = lines.take_while(|line| parse::node::frame(line).is_none()).collect();
    let names_an_error =
        |line: &&str| line.split(':').next().is_some_and(|name| name.ends_with("Error") && !name.contains(' '));
    lines[lines.iter().position(names_an_error).unwrap_or(0)..].join("\n")
}

/// Makes the paths of the program's files relative to its folder. TypeScript gives them from the working directory.
pub fn with_short_paths(message: &str, sources: &Sources) -> String {
    let last_folders = Vec::from_iter(sources.program.iter().rev().take(2).map(|name| name.to_string_lossy()));
    let folder = last_folders.iter().rev().map(|name| regex_lite::escape(name) + "/").collect::<String>();
    let relative = Regex::new(&format!(r"(\.\./)+(\S*/)?{folder}")).expect("the names are escaped");
    relative.replace_all(message, "").replace(&format!("{}/", sources.program.display()), "")
}

#[cfg(test)]
mod tests {
    use super::{super::report::tests::sources, *};

    const LOGGED: &str = "Running program '/app/' failed with an unhandled exception:
/app/node_modules/lib/index.js:3
    throw new RangeError(why);
    ^
RangeError: too many
    at check (/app/node_modules/lib/index.js:3:11)
    at Object.<anonymous> (/app/index.js:8:1)";

    #[test]
    fn a_logged_error_gives_its_message_and_frames_and_is_not_listed_twice() {
        let exception = |summary: &str| Exception { summary: summary.into(), ..Exception::default() };
        let mut raised = vec![exception("Error: another"), exception("RangeError: too many")];
        let failure = failure(LOGGED, &mut raised, &sources());
        assert_eq!(failure.summary, "RangeError: too many");
        assert_eq!(failure.stack.whence().unwrap(), "lib/index.js:3, from index.js:8");
        assert_eq!(Vec::from_iter(raised.iter().map(|one| &one.summary)), ["Error: another"]);
    }

    #[test]
    fn knows_each_wording_of_a_leak() {
        assert!(reports_a_leak("The Pulumi runtime detected that 1 promise was still active"));
        assert!(reports_a_leak("The Pulumi runtime detected that 703 promises were still active"));
        assert!(reports_a_leak("The Pulumi runtime detected that the program exited before the following resource"));
        assert!(reports_a_leak("Promise leak detected:"));
        assert!(!reports_a_leak("3 connections are still active"));
    }
}
