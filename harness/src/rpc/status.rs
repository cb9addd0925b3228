//! The status of a call, from its trailers or from what became of its stream, as gRPC's specification has it.

use base64::prelude::*;
use h2::Reason;
use http::HeaderMap;
use model::timeline::Cause;
use percent_encoding::percent_decode;
use tonic::{Code, Status};

use super::CallFailure;

pub fn check(trailers: &HeaderMap) -> Result<(), CallFailure> {
    let field = |name| trailers.get(name).map(|value| value.as_bytes());
    let code = field(Status::GRPC_STATUS).ok_or_else(|| CallFailure::garbled("the response has no gRPC status"))?;
    if code == b"0" {
        return Ok(());
    }
    let details = field(Status::GRPC_STATUS_DETAILS).unwrap_or_default();
    let details = BASE64_STANDARD.decode(details).or_else(|_| BASE64_STANDARD_NO_PAD.decode(details));
    let details = details.map_err(|_| CallFailure::garbled("the details of the error are not base64"))?;
    // A message that is badly encoded must neither fail the call nor be dropped.
    let message = percent_decode(field(Status::GRPC_MESSAGE).unwrap_or_default()).decode_utf8_lossy();
    Err(CallFailure::new(Cause::Refused, Status::with_details(Code::from_bytes(code), message, details.into())))
}

impl From<h2::Error> for CallFailure {
    fn from(error: h2::Error) -> Self {
        if error.is_library() {
            return Self::garbled(format!("the response is not HTTP/2 as gRPC uses it ({error})"));
        }
        let Some(reason) = error.reason().filter(|_| error.is_reset()) else { return Self::lost(error) };
        let code = match reason {
            Reason::REFUSED_STREAM => Code::Unavailable,
            Reason::CANCEL => Code::Cancelled,
            Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
            Reason::INADEQUATE_SECURITY => Code::PermissionDenied,
            _ => Code::Internal,
        };
        let status = Status::new(code, format!("the stream was reset with {reason:?} ({error})"));
        Self { was_reset: reason != Reason::REFUSED_STREAM, ..Self::new(Cause::Refused, status) }
    }
}
