//! Typed details inside a gRPC status.

use bytes::Bytes;
use prost::Message;
use tonic::{Code, Status};

/// The wire shape of `google.rpc.Status`.
#[derive(Message)]
struct Envelope {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Tagged>,
}

/// The wire shape of `google.protobuf.Any`.
#[derive(Message)]
struct Tagged {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

fn type_url<M>() -> String {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    format!("type.googleapis.com/pulumirpc.{name}")
}

/// The first detail of type `M`, one of the messages of `errors.proto`.
pub fn detail<M: Message + Default>(status: &Status) -> Option<M> {
    let wanted = type_url::<M>();
    let found = Envelope::decode(status.details()).ok()?.details.into_iter().find(|any| any.type_url == wanted)?;
    M::decode(found.value).ok()
}

/// A status that carries `detail`, one of the messages of `errors.proto`.
pub fn with_detail<M: Message>(code: Code, message: &str, detail: &M) -> Status {
    let details = vec![Tagged { type_url: type_url::<M>(), value: detail.encode_to_vec().into() }];
    let envelope = Envelope { code: code.into(), message: message.to_owned(), details };
    Status::with_details(code, message, envelope.encode_to_vec().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rpc::{ErrorCause, ErrorResourceInitFailed};

    #[test]
    fn a_detail_comes_back_under_its_own_type_only() {
        let sent = ErrorResourceInitFailed { id: "half-made".into(), ..Default::default() };
        let status = with_detail(Code::Unknown, "not ready", &sent);
        assert_eq!(detail::<ErrorResourceInitFailed>(&status), Some(sent));
        assert_eq!(detail::<ErrorCause>(&status), None);
        assert_eq!(type_url::<ErrorCause>(), "type.googleapis.com/pulumirpc.ErrorCause");
    }
}
