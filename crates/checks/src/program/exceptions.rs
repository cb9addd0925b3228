//! An exception that ended a program, or that came before the symptom by which the program was noticed.

use model::{
    Finding,
    text::clipped,
    timeline::{Exception, HeldBy},
};
use stacks::{Author, Frame};

use super::{Explanation, listed};

const MOST_MESSAGE_LINES: usize = 6;
const FIRST_LINE_CHARS: usize = 300;
const MOST_OTHERS: usize = 3;

pub fn failed(exception: &Exception) -> Explanation {
    let at = users_frame(exception).map(|frame| format!(" ({})", frame.place())).unwrap_or_default();
    let object = if exception.is_plain_object { "it threw an object, not an Error: " } else { "" };
    with_details(format!("the program failed: {object}{}{at}", first_line(exception)), exception)
}

/// Puts the earliest of `raised` before all that `finding` says, and blames its line.
pub fn lead(mut finding: Finding, raised: &[Exception]) -> Finding {
    let Some((first, rest)) = raised.split_first() else { return finding };
    let mut cause = with_details(format!("the program already raised {}", placed(first)), first);
    cause.lines.extend(first.holder.map(|holder| match holder {
        HeldBy::Sdk => "the SDK is holding that exception, and has not reported it".into(),
        HeldBy::Task => "that exception ended a task which nothing has awaited".into(),
        HeldBy::Nobody => "nothing has handled that exception".into(),
    }));
    let cause = Explanation::joined([cause, others(rest)]);
    finding.message = format!("{}\n{}", cause.text(), finding.message);
    finding.site = cause.site.or(finding.site);
    finding
}

pub fn others(raised: &[Exception]) -> Explanation {
    let distinct = stacks::tally(raised.iter().map(placed)).into_iter().map(|(line, _)| line);
    Explanation { lines: listed(distinct, MOST_OTHERS), site: None }.titled("also raised")
}

/// "KeyError: 'owner' at __main__.py:9".
fn placed(exception: &Exception) -> String {
    let at = site(exception).map(|site| format!(" at {site}")).unwrap_or_default();
    format!("{}{at}", first_line(exception))
}

fn message_lines(exception: &Exception) -> impl Iterator<Item = &str> {
    exception.summary.lines().filter(|line| !line.trim().is_empty())
}

/// Short enough to leave room for the line of code after it.
fn first_line(exception: &Exception) -> String {
    clipped(message_lines(exception).next().unwrap_or_default(), FIRST_LINE_CHARS)
}

/// Where the stack has no frame of the user's, that of the declaration stands in.
fn users_frame(exception: &Exception) -> Option<&Frame> {
    exception.stack.nearest(Author::User).or(exception.declared.nearest(Author::User))
}

fn site(exception: &Exception) -> Option<String> {
    users_frame(exception).or(exception.stack.caller()).or(exception.declared.caller()).map(Frame::place)
}

fn with_details(headline: String, exception: &Exception) -> Explanation {
    let Exception { stack, declared, resource, field, .. } = exception;
    let mut lines = vec![headline];
    lines.extend(message_lines(exception).skip(1).take(MOST_MESSAGE_LINES).map(Into::into));
    lines.extend(field.iter().map(|field| match field.object.as_str() {
        "" => format!("`{}` is a key of the variable `{}`", field.key, field.variable),
        object => format!("`{}` is a field of {object}", field.key),
    }));
    let declaration = declared.whence().filter(|_| stack.nearest(Author::User).is_none());
    lines.extend(match (resource, declaration) {
        (Some(resource), Some(place)) => Some(format!("while registering {resource}, declared at {place}")),
        (Some(resource), None) => Some(format!("while registering {resource}")),
        (None, Some(place)) if place.contains(".py:") => {
            Some(format!("in an Output or a task that was made at {place}"))
        }
        (None, place) => place.map(|place| format!("while resolving the output declared at {place}")),
    });
    let raiser = stack.beyond_runtime().filter(|frame| !frame.is_own());
    lines.extend(raiser.map(|frame| format!("raised at {frame}")));
    Explanation { lines, site: site(exception) }
}
