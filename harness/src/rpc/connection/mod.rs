//! Unary gRPC over one HTTP/2 connection, which is replaced only if the peer asks for that with GOAWAY.
//!
//! This sits directly on h2. A tonic channel adds a queue, a task switch and a copy to each call, and reports a dead
//! peer, a foreign protocol and a refusal all as a status, where we must tell them apart.

use std::{io, net::SocketAddr};

use bytes::Bytes;
use h2::{
    Reason,
    client::{ResponseFuture, SendRequest},
};
use http::{
    HeaderValue, Request, Uri,
    header::{CONTENT_TYPE, TE},
    uri::{Authority, PathAndQuery, Scheme},
};
use model::{timeline::Cause, units};
use parking_lot::Mutex;
use prost::Message;
use pulumi_stress_proto::MAX_MESSAGE_BYTES;
use tokio::{io::BufReader, net::TcpStream, task::AbortHandle};
use tonic::Status;

use super::{CallFailure, MAX_HEADER_BYTES, WINDOW_BYTES, outbox::Outbox, status};

/// A flag for compression, and the length.
const PREFIX: usize = 5;
/// h2 by itself reads little more than a frame at a time, and Go's frames hold 16 KiB.
const READ_BYTES: usize = 256 << 10;

/// How often a call moves to a new connection, since the peer may retire each before the call gets through.
const MOST_MOVES: u32 = 5;

pub struct Connection {
    address: SocketAddr,
    authority: Authority,
    state: Mutex<ConnectionState>,
    /// Held while a retired connection is being replaced, so that all its calls share one new connection.
    replacing: tokio::sync::Mutex<()>,
}

struct ConnectionState {
    requests: SendRequest<Bytes>,
    /// How many connections were retired before this one.
    generation: u64,
    /// A retired connection runs until its calls have ended. Empty once we have closed them all.
    drivers: Vec<AbortHandle>,
}

async fn connect(address: SocketAddr) -> io::Result<(SendRequest<Bytes>, AbortHandle)> {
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
    Ok((requests, tokio::spawn(outbox.send_for(driver)).abort_handle()))
}

impl Connection {
    pub async fn open(address: SocketAddr) -> io::Result<Self> {
        let authority = address.to_string().parse().map_err(io::Error::other)?;
        let (requests, driver) = connect(address).await?;
        let state = Mutex::new(ConnectionState { requests, generation: 0, drivers: vec![driver] });
        Ok(Self { address, authority, state, replacing: Default::default() })
    }

    /// Another connection to the same peer.
    pub async fn reopened(&self) -> io::Result<Self> {
        Self::open(self.address).await
    }

    /// Closes the socket, whatever is in flight.
    pub fn close(&self) {
        self.state.lock().drivers.drain(..).for_each(|driver| driver.abort());
    }

    /// Opens a connection in place of that of `generation`, unless another call has done so.
    async fn replace(&self, generation: u64) -> io::Result<()> {
        let _turn = self.replacing.lock().await;
        if self.state.lock().generation != generation {
            return Ok(());
        }
        let (requests, driver) = connect(self.address).await?;
        let mut state = self.state.lock();
        if state.drivers.is_empty() {
            driver.abort();
            return Err(io::ErrorKind::NotConnected.into());
        }
        (state.requests, state.generation) = (requests, generation + 1);
        state.drivers.retain(|driver| !driver.is_finished());
        state.drivers.push(driver);
        Ok(())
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

    async fn send(
        &self,
        requests: SendRequest<Bytes>,
        path: &'static str,
        frame: Bytes,
    ) -> Result<ResponseFuture, h2::Error> {
        let (response, mut outgoing) = requests.ready().await?.send_request(self.head(path), false)?;
        // If the peer has responded already and closed the stream, its response says more than this error.
        let _ = outgoing.send_data(frame, true);
        Ok(response)
    }

    /// Sends a request until its response begins. Like every gRPC client, it repeats one that the peer says it has not
    /// processed: one that came after its GOAWAY, and once, one that it refused.
    async fn start(&self, path: &'static str, frame: Bytes) -> Result<http::Response<h2::RecvStream>, CallFailure> {
        let (mut moves, mut was_refused) = (0, false);
        loop {
            let (requests, generation) = {
                let state = self.state.lock();
                (state.requests.clone(), state.generation)
            };
            let error = match async { self.send(requests, path, frame.clone()).await?.await }.await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            if error.is_remote() && error.is_go_away() && moves < MOST_MOVES {
                moves += 1;
                let replaced = Box::pin(self.replace(generation)).await;
                replaced.map_err(|cause| CallFailure::lost(format!("{error}, and then {cause}")))?;
            } else if error.is_remote() && error.reason() == Some(Reason::REFUSED_STREAM) && !was_refused {
                was_refused = true;
            } else {
                return Err(error.into());
            }
        }
    }

    /// Sends one message and gives the encoded response. Dropping the future resets the stream.
    pub async fn unary(&self, path: &'static str, frame: Bytes) -> Result<Bytes, CallFailure> {
        let (head, mut incoming) = self.start(path, frame).await?.into_parts();
        let has_status = head.headers.contains_key(Status::GRPC_STATUS);
        if has_status {
            status::check(&head.headers)?;
        }
        let is_grpc =
            head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
        if !is_grpc && !has_status {
            return Err(CallFailure::garbled(format!("the response is HTTP {}, not gRPC", head.status)));
        }

        // Even a small response is copied: a bag kept in the state would otherwise pin the connection's whole buffer.
        let mut body = Vec::new();
        while let Some(chunk) = incoming.data().await {
            let chunk = chunk?;
            incoming.flow_control().release_capacity(chunk.len())?;
            let expected = declared_length(if body.is_empty() { &chunk } else { &body })?;
            if let Some(expected) = expected {
                let room = (PREFIX + expected).checked_sub(body.len()).filter(|&room| room >= chunk.len());
                body.reserve_exact(
                    room.ok_or_else(|| CallFailure::garbled("the response holds more than one message"))?,
                );
            }
            body.extend_from_slice(&chunk);
        }
        status::check(incoming.trailers().await?.as_ref().unwrap_or(&head.headers))?;
        match declared_length(&body)? {
            Some(length) if PREFIX + length == body.len() => Ok(Bytes::from(body).slice(PREFIX..)),
            _ => Err(CallFailure::garbled("the response ends before its message does")),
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
fn declared_length(body: &[u8]) -> Result<Option<usize>, CallFailure> {
    let Some([compressed, length @ ..]) = body.first_chunk::<PREFIX>() else { return Ok(None) };
    let length = u32::from_be_bytes(*length) as usize;
    if *compressed != 0 {
        return Err(CallFailure::garbled("the response is compressed, which the engine did not ask for"));
    }
    if length > MAX_MESSAGE_BYTES {
        let (size, most) = (units::bytes(length as u64), units::bytes(MAX_MESSAGE_BYTES as u64));
        let problem = format!("the response is {size}, and Pulumi accepts {most} at most");
        return Err(CallFailure::new(Cause::TooLarge, Status::resource_exhausted(problem)));
    }
    Ok(Some(length))
}

#[cfg(test)]
mod tests;
