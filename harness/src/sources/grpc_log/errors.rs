//! What the errors in a log mean.

use model::{Method, timeline::Cause};

use super::{Entry, Service};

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
