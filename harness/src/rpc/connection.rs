//! Unary gRPC over one HTTP/2 connection.
//!
//! This sits directly on h2. A tonic channel adds a queue, a task switch and a copy to each call, and reports a dead
//! peer, a foreign protocol and a refusal all as a status, where we must tell them apart.

use std::{io, net::SocketAddr};

use base64::prelude::*;
use bytes::Bytes;
use h2::client::SendRequest;
use http::{
    HeaderMap, HeaderValue, Request, Uri,
    header::{CONTENT_TYPE, TE},
    uri::{Authority, PathAndQuery, Scheme},
};
use model::{timeline::Cause, units};
use prost::Message;
use pulumi_stress_proto::MAX_MESSAGE_BYTES;
use tokio::{io::BufReader, net::TcpStream, task::AbortHandle};
use tonic::{Code, Status};

use super::{MAX_HEADER_BYTES, Unanswered, WINDOW_BYTES, outbox::Outbox};

/// A flag for compression, and the length.
const PREFIX: usize = 5;
/// h2 by itself reads little more than a frame at a time, and Go's frames hold 16 KiB.
const READ_BYTES: usize = 256 << 10;

pub struct Connection {
    requests: SendRequest<Bytes>,
    authority: Authority,
    driver: AbortHandle,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (incoming, outgoing) = socket.into_split();
        let outbox = Outbox::new(outgoing);
        let (requests, driver) = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .enable_push(false)
            .handshake(tokio::io::join(BufReader::with_capacity(READ_BYTES, incoming), outbox.clone()))
            .await
            .map_err(io::Error::other)?;
        let authority = address.to_string().parse().map_err(io::Error::other)?;
        Ok(Self { requests, authority, driver: tokio::spawn(outbox.send_for(driver)).abort_handle() })
    }

    /// Another connection to the same peer.
    pub async fn reopened(&self) -> io::Result<Self> {
        Self::open(self.authority.as_str().parse().map_err(io::Error::other)?).await
    }

    /// Closes the socket, whatever is in flight.
    pub fn close(&self) {
        self.driver.abort();
    }

    /// A message as it is sent.
    pub fn frame(message: &impl Message) -> Bytes {
        let length = message.encoded_len();
        let mut frame = Vec::with_capacity(PREFIX + length);
        frame.push(0);
        frame.extend((length as u32).to_be_bytes());
        message.encode_raw(&mut frame);
        frame.into()
    }

    /// Sends one message and gives the encoded answer. Dropping the future resets the stream.
    pub async fn unary(&self, path: &'static str, frame: Bytes) -> Result<Bytes, Unanswered> {
        let (response, mut outgoing) = self.requests.clone().ready().await?.send_request(self.head(path), false)?;
        // If the peer has answered already and closed the stream, its answer says more than this error.
        let _ = outgoing.send_data(frame, true);
        let (head, mut incoming) = response.await?.into_parts();
        let is_grpc =
            head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
        if !is_grpc && !head.headers.contains_key(Status::GRPC_STATUS) {
            return Err(Unanswered::garbled(format!("the answer is HTTP {}, not gRPC", head.status)));
        }

        // Even a small answer is copied: a bag kept in the state would otherwise pin the connection's whole buffer.
        let mut body = Vec::new();
        while let Some(chunk) = incoming.data().await {
            let chunk = chunk?;
            incoming.flow_control().release_capacity(chunk.len())?;
            let expected = declared_length(if body.is_empty() { &chunk } else { &body })?;
            if let Some(expected) = expected {
                let room = (PREFIX + expected).checked_sub(body.len()).filter(|&room| room >= chunk.len());
                body.reserve_exact(room.ok_or_else(|| Unanswered::garbled("the answer holds more than one message"))?);
            }
            body.extend_from_slice(&chunk);
        }
        check_status(incoming.trailers().await?.as_ref().unwrap_or(&head.headers))?;
        match declared_length(&body)? {
            Some(length) if PREFIX + length == body.len() => Ok(Bytes::from(body).slice(PREFIX..)),
            _ => Err(Unanswered::garbled("the answer ends before its message does")),
        }
    }

    fn head(&self, path: &'static str) -> Request<()> {
        let uri = Uri::builder().scheme(Scheme::HTTP).authority(self.authority.clone());
        let mut head = Request::new(());
        *head.method_mut() = http::Method::POST;
        *head.uri_mut() = uri.path_and_query(PathAndQuery::from_static(path)).build().expect("all parts are given");
        head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        head.headers_mut().insert(TE, HeaderValue::from_static("trailers"));
        head
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

/// The length that a message's prefix announces, once the prefix is whole.
fn declared_length(body: &[u8]) -> Result<Option<usize>, Unanswered> {
    let Some([compressed, length @ ..]) = body.first_chunk::<PREFIX>() else { return Ok(None) };
    let length = u32::from_be_bytes(*length) as usize;
    if *compressed != 0 {
        return Err(Unanswered::garbled("the answer is compressed, which nobody asked for"));
    }
    if length > MAX_MESSAGE_BYTES {
        let (size, most) = (units::bytes(length as u64), units::bytes(MAX_MESSAGE_BYTES as u64));
        let problem = format!("the answer is {size}, and Pulumi accepts {most} at most");
        return Err(Unanswered::new(Cause::TooLarge, Status::resource_exhausted(problem)));
    }
    Ok(Some(length))
}

fn check_status(trailers: &HeaderMap) -> Result<(), Unanswered> {
    if trailers.get(Status::GRPC_STATUS).is_some_and(|status| status == "0") {
        return Ok(());
    }
    // tonic panics on these.
    let is_base64 =
        |details: &HeaderValue| BASE64_STANDARD.decode(details).or(BASE64_STANDARD_NO_PAD.decode(details)).is_ok();
    if !trailers.get(Status::GRPC_STATUS_DETAILS).is_none_or(is_base64) {
        return Err(Unanswered::garbled("the details of the error are not base64"));
    }
    let status =
        Status::from_header_map(trailers).ok_or_else(|| Unanswered::garbled("the answer has no gRPC status"))?;
    Err(Unanswered::new(Cause::Refused, status))
}

impl From<h2::Error> for Unanswered {
    fn from(error: h2::Error) -> Self {
        if error.is_library() {
            Self::garbled(format!("the answer is not HTTP/2 as gRPC uses it ({error})"))
        } else if error.is_reset() {
            Self::new(Cause::Refused, Status::new(Code::Internal, error.to_string()))
        } else {
            Self::new(Cause::Lost, Status::unavailable(format!("the connection was lost ({error})")))
        }
    }
}
