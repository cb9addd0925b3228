//! The exception that ended a program.

use model::text::printable;
use regex_lite::Regex;
use stacks::parse;

use super::{
    Account,
    report::Failure,
    stack::{Author, Sources, Stack},
};

const MOST_MESSAGE_LINES: usize = 6;

/// An error as Node's SDK logs it: perhaps a line of its own, then the message, then the stack.
pub fn from_log(logged: &str) -> Failure {
    let logged = printable(logged);
    let lines = logged.lines().filter(|line| !line.ends_with("failed with an unhandled exception:"));
    let mut message: Vec<_> = lines.take_while(|line| parse::node::frame(line).is_none()).collect();
    // The source line and a caret may come first.
    let start = message
        .iter()
        .position(|line| line.split(':').next().is_some_and(|name| name.ends_with("Error") && !name.contains(' ')));
    message.drain(..start.unwrap_or(0));
    Failure { summary: message.join("\n"), stack: logged.clone(), ..Failure::default() }
}

pub fn account(failure: &Failure, logged: Option<&str>, sources: &Sources) -> Account {
    let stack = sources.stack(&failure.stack);
    // TypeScript gives the way there from the working directory.
    let last_folders = Vec::from_iter(sources.program.iter().rev().take(2).map(|name| name.to_string_lossy()));
    let folder = last_folders.iter().rev().map(|name| regex_lite::escape(name) + "/").collect::<String>();
    let relative = Regex::new(&format!(r"(\.\./)+(\S*/)?{folder}")).expect("the names are escaped");
    let summary = relative.replace_all(&failure.summary, "").replace(&format!("{}/", sources.program.display()), "");
    let mut message = summary.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned);
    let user = stack.nearest(Author::User);
    let at = user.map(|user| format!(" ({})", user.place())).unwrap_or_default();
    let mut lines = vec![format!("the program failed: {}{at}", message.next().unwrap_or_default())];
    lines.extend(message.take(MOST_MESSAGE_LINES));
    lines.extend(failure.subject.iter().map(|subject| match subject.object.as_str() {
        "" => format!("`{}` is a key of the variable `{}`", subject.field, subject.variable),
        object => format!("`{}` is a field of {object}", subject.field),
    }));
    lines.extend(failure.resource.iter().map(|resource| format!("while registering {resource}")));
    let raiser = stack.beyond_runtime().filter(|frame| Some(*frame) != user);
    lines.extend(raiser.map(|frame| format!("raised at {frame}")));
    Account { lines, site: stack.site(), whole: logged.unwrap_or(&failure.stack).to_owned() }
}

/// Where a fatal signal found the program: the innermost frame, and the user's.
pub fn crash(stack: &Stack) -> Account {
    let mut frames: Vec<_> = stack.0.first().into_iter().chain(stack.nearest(Author::User)).collect();
    frames.dedup();
    Account { lines: frames.iter().map(ToString::to_string).collect(), site: stack.site(), whole: stack.to_string() }
}

#[cfg(test)]
mod tests {
    use super::{super::stack::tests::sources, *};

    #[test]
    fn a_logged_node_error_leads_with_its_message_and_the_users_line() {
        let logged = "Running program '/app/' failed with an unhandled exception:
/app/node_modules/lib/index.js:3
    throw new RangeError(why);
    ^
RangeError: too many
    at check (/app/node_modules/lib/index.js:3:11)
    at Object.<anonymous> (/app/index.js:8:1)";
        let account = account(&from_log(logged), Some(logged), &sources());
        assert_eq!(
            account.lines,
            ["the program failed: RangeError: too many (index.js:8)", "raised at lib/index.js:3 in check"]
        );
    }
}
