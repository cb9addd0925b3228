//! Measured gRPC calls, to processes and from them.

mod connection;
pub mod json;
pub mod log;
pub mod methods;
mod outbox;
mod peer;
mod response_rules;
mod status;

pub use connection::Connection;
pub use methods::Rpc;
use model::timeline::Cause;
pub use peer::{Encoded, Peer, Traffic, describe};
pub use response_rules::ResponseRules;
use tonic::Status;

/// A call without a response.
#[derive(Debug)]
pub struct CallFailure {
    pub cause: Cause,
    pub status: Status,
    /// The peer reset the stream, so the status does not say whether it had done the work.
    pub was_reset: bool,
}

impl CallFailure {
    fn new(cause: Cause, status: Status) -> Self {
        Self { cause, status, was_reset: false }
    }

    fn lost(cause: impl std::fmt::Display) -> Self {
        Self::new(Cause::Lost, Status::unavailable(format!("the connection was lost ({cause})")))
    }

    fn garbled(problem: impl ToString) -> Self {
        Self::new(Cause::Garbled, Status::internal(problem.to_string()))
    }
}

/// Room for a partial failure, which carries a resource's whole state in a trailer. Go's gRPC allows as much.
pub const MAX_HEADER_BYTES: u32 = 16 << 20;
/// Large enough that flow control never holds up a message on loopback.
pub const WINDOW_BYTES: u32 = 16 << 20;
