//! What counts as a fault in a log: which errors, calls without an end, and operations that just stop.

use checks::call_name;
use indexmap::IndexSet;
use model::{
    Finding, Kind, Method, Micros, Severity,
    timeline::{CallStart, Cause, Direction, History},
    units,
};
use serde_json::Value;

use super::{ENGINE, Entry, PROGRAM, Service};

/// A call that was interrupted sooner than this had no time to hang.
const HUNG: Micros = 1_000_000;
const BUSY_OR_IDLE: &str = "A log cannot tell a spin from a wait. `pulumi-stress watch -- pulumi …` can.";

/// The engine cannot do without these, so UNIMPLEMENTED is an error like any other.
const ESSENTIAL: [Method; 10] = [
    Method::Configure,
    Method::Check,
    Method::Diff,
    Method::Create,
    Method::Read,
    Method::Update,
    Method::Delete,
    Method::Construct,
    Method::Invoke,
    Method::Call,
];
/// The engine ignores or retries any error of these.
const BEST_EFFORT: [Method; 5] = [
    Method::Cancel,
    Method::Handshake,
    Method::Other("About"),
    Method::Other("GetMapping"),
    Method::Other("GetMappings"),
];

/// A call that got no answer.
pub struct Unanswered {
    pub start: CallStart,
    /// How long it was seen to wait, if the log has times.
    pub waited: Option<Micros>,
    /// It ended because the operation was cancelled.
    pub interrupted: bool,
}

/// One finding for all of an operation's unanswered calls, oldest first. It blames the one that the others wait for.
pub fn calls(history: &History, calls: &[Unanswered]) -> Option<Finding> {
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_by_key(|call| (call.start.direction == Direction::From, call.start.method.waits_for_other_calls()));
    let Unanswered { start, waited, interrupted } = calls.first()?;
    let name = if start.direction == Direction::To { history.name_of(start.process) } else { ENGINE };
    let headline = if *interrupted {
        format!("{name} had not answered {} when the operation was interrupted", start.method)
    } else {
        format!("{name} never answered {}", start.method)
    };
    let mut finding = Finding::new(Kind::Blocked, headline).with_process(Some(name.into())).during(start);
    if *interrupted && waited.is_some_and(|waited| waited < HUNG) {
        finding.severity = Severity::Warning;
    }
    let line = |call: &&Unanswered| match call.waited.filter(|waited| *waited > 0) {
        Some(waited) => format!("{}, for at least {}", call_name(&call.start), units::time(waited)),
        None => call_name(&call.start),
    };
    finding.add_list("in flight", calls.iter().map(line));
    finding.add_line(BUSY_OR_IDLE);
    Some(finding)
}

/// The program was started, and neither ended nor waited for anything.
pub fn program() -> Finding {
    let message = format!("the program never finished, although no call was in flight\n{BUSY_OR_IDLE}");
    Finding::new(Kind::Blocked, message).with_process(Some(PROGRAM.into())).with_method(Some(Method::Run))
}

/// In a log without starts, a hang shows only as resources that were checked and never settled.
pub fn resources(unsettled: &IndexSet<String>) -> Option<Finding> {
    let message = "the operation stops in the middle of a resource; the call after its last logged one may have hung";
    let (urn, severity) = (Some(unsettled.first()?.clone()), Severity::Warning);
    let mut finding = Finding::new(Kind::Blocked, message).with_urn(urn).with_severity(severity);
    finding.add_list("unfinished", unsettled.iter().cloned());
    Some(finding)
}

/// What an error means. `was_cancelled` says that the provider was sent Cancel during the call.
pub fn cause(entry: &Entry, code: &str, message: &str, was_cancelled: bool) -> Cause {
    let method = entry.method();
    let is_needed = entry.service() == Service::Provider && ESSENTIAL.contains(&method);
    let is_disconnection =
        ["error reading from server", "connection error", "transport is closing", "connection reset"];
    match code {
        _ if BEST_EFFORT.contains(&method) => Cause::Tolerated,
        "Unimplemented" if !is_needed => Cause::Tolerated,
        _ if was_cancelled => Cause::Abandoned,
        "Canceled" => Cause::Abandoned,
        "Unavailable" if is_needed && is_disconnection.iter().any(|sign| message.contains(sign)) => Cause::Lost,
        "ResourceExhausted" if message.contains("larger than max") => Cause::TooLarge,
        _ => Cause::Refused,
    }
}

/// The `failures` of a Check, which stop the operation as an error does.
pub fn rejection(provider: String, call: &CallStart, answer: &Value) -> Option<Finding> {
    let failures = answer["failures"].as_array()?;
    let text = |failure: &Value, key: &str| failure[key].as_str().unwrap_or_default().to_owned();
    let path = Some(text(failures.first()?, "property")).filter(|path| !path.is_empty());
    let finding = Finding::new(Kind::Error, format!("{provider} rejected the inputs in {}", call.method));
    let mut finding = finding.with_process(Some(provider)).with_path(path).during(call);
    finding.add_list("failures", failures.iter().map(|failure| text(failure, "reason")));
    Some(finding)
}
