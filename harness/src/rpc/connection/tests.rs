//! The client against a server that writes HTTP/2 frames by hand, since no library would send these.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread::{self, JoinHandle},
};

use tonic::Code;

use super::*;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const GRPC: [(&str, &[u8]); 2] = [(":status", b"200"), ("content-type", b"application/grpc")];

/// The server's end of one connection.
struct Socket(TcpStream);

impl Socket {
    fn accept(listener: &TcpListener) -> Self {
        let mut socket = Self(listener.accept().unwrap().0);
        socket.0.read_exact(&mut [0; 24]).unwrap();
        socket.send(SETTINGS, 0, 0, &[]);
        socket
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        self.0.write_all(&[&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()).unwrap();
    }

    /// Reads up to the end of the next request, and gives its stream.
    fn request(&mut self) -> u32 {
        loop {
            let mut head = [0; 9];
            self.0.read_exact(&mut head).unwrap();
            let [a, b, c, kind, flags, stream @ ..] = head;
            self.0.read_exact(&mut vec![0; u32::from_be_bytes([0, a, b, c]) as usize]).unwrap();
            if kind == DATA && flags & END_STREAM != 0 {
                return u32::from_be_bytes(stream);
            }
        }
    }

    fn headers(&mut self, stream: u32, flags: u8, fields: &[(&str, &[u8])]) {
        let literal = |(name, value): &(&str, &[u8])| {
            [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value].concat()
        };
        self.send(HEADERS, flags | END_HEADERS, stream, &Vec::from_iter(fields.iter().flat_map(literal)));
    }

    fn respond(&mut self, stream: u32, message: &str) {
        self.headers(stream, 0, &GRPC);
        self.send(DATA, 0, stream, &[&[0, 0, 0, 0, message.len() as u8], message.as_bytes()].concat());
        self.headers(stream, END_STREAM, &[("grpc-status", b"0")]);
    }

    fn reset(&mut self, stream: u32, reason: Reason) {
        self.send(RST_STREAM, 0, stream, &u32::from(reason).to_be_bytes());
    }

    fn go_away(&mut self, last_stream: u32) {
        self.send(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat());
    }
}

/// What the server gives back lives as long as the handle, so that its sockets stay open.
async fn serve<T: Send + 'static>(
    server: impl FnOnce(TcpListener) -> T + Send + 'static,
) -> (Connection, JoinHandle<T>) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || server(listener));
    (Connection::open(address).await.unwrap(), server)
}

async fn call(connection: &Connection) -> Result<Bytes, CallFailure> {
    connection.unary("/test.Service/Method", Connection::frame(&())).await
}

/// One call, to a server that does `act` with its stream.
async fn outcome(act: impl FnOnce(&mut Socket, u32) + Send + 'static) -> Result<Bytes, CallFailure> {
    let (connection, _server) = serve(|listener| {
        let mut socket = Socket::accept(&listener);
        let stream = socket.request();
        act(&mut socket, stream);
        socket
    })
    .await;
    call(&connection).await
}

#[tokio::test]
async fn each_code_of_a_reset_has_its_status() {
    for (reason, code) in [
        (Reason::NO_ERROR, Code::Internal),
        (Reason::PROTOCOL_ERROR, Code::Internal),
        (Reason::INTERNAL_ERROR, Code::Internal),
        (Reason::FLOW_CONTROL_ERROR, Code::Internal),
        (Reason::CANCEL, Code::Cancelled),
        (Reason::ENHANCE_YOUR_CALM, Code::ResourceExhausted),
        (Reason::INADEQUATE_SECURITY, Code::PermissionDenied),
    ] {
        let failure = outcome(move |socket, stream| socket.reset(stream, reason)).await.unwrap_err();
        assert_eq!(
            (failure.status.code(), failure.cause, failure.was_reset),
            (code, Cause::Refused, true),
            "{reason:?}"
        );
    }
}

#[tokio::test]
async fn a_reset_after_the_response_changes_nothing() {
    let response = outcome(|socket, stream| {
        socket.respond(stream, "done");
        socket.reset(stream, Reason::NO_ERROR);
    });
    assert_eq!(response.await.unwrap(), "done");
}

#[tokio::test]
async fn a_refused_stream_is_sent_once_more() {
    let second_try = |is_refused: bool| {
        outcome(move |socket, first| {
            socket.reset(first, Reason::REFUSED_STREAM);
            let second = socket.request();
            if is_refused { socket.reset(second, Reason::REFUSED_STREAM) } else { socket.respond(second, "done") }
        })
    };
    assert_eq!(second_try(false).await.unwrap(), "done");
    let failure = second_try(true).await.unwrap_err();
    assert_eq!((failure.status.code(), failure.was_reset), (Code::Unavailable, false));
}

#[tokio::test]
async fn after_goaway_accepted_calls_finish_and_the_others_take_a_new_connection() {
    let (connection, _server) = serve(|listener| {
        let mut old = Socket::accept(&listener);
        let [accepted, _, _] = [(); 3].map(|()| old.request());
        old.go_away(accepted);
        let mut new = Socket::accept(&listener);
        let repeated = [(); 2].map(|()| new.request());
        repeated.into_iter().for_each(|stream| new.respond(stream, "new"));
        old.respond(accepted, "old");
        let later = new.request();
        new.respond(later, "later");
        (old, new)
    })
    .await;
    let responses = futures_util::future::try_join_all([(); 3].map(|()| call(&connection))).await;
    assert_eq!(responses.unwrap(), ["old", "new", "new"]);
    assert_eq!(call(&connection).await.unwrap(), "later");
}

#[tokio::test]
async fn a_call_after_an_idle_connection_was_retired_takes_a_new_one() {
    let (connection, _server) = serve(|listener| {
        let mut old = Socket::accept(&listener);
        old.go_away(0);
        _ = old.0.read_to_end(&mut Vec::new());
        let mut new = Socket::accept(&listener);
        let stream = new.request();
        new.respond(stream, "new");
        new
    })
    .await;
    while !connection.state.lock().drivers[0].is_finished() {
        tokio::task::yield_now().await;
    }
    assert_eq!(call(&connection).await.unwrap(), "new");
}

#[tokio::test]
async fn a_call_that_the_peer_may_have_processed_is_never_repeated() {
    let (connection, server) = serve(|listener| {
        let mut socket = Socket::accept(&listener);
        let stream = socket.request();
        socket.go_away(stream);
        socket.0.shutdown(std::net::Shutdown::Write).unwrap();
        listener.set_nonblocking(true).unwrap();
        (listener, socket)
    })
    .await;
    let failure = call(&connection).await.unwrap_err();
    assert_eq!((failure.status.code(), failure.cause), (Code::Unavailable, Cause::Lost));
    assert_eq!(server.join().unwrap().0.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_peer_that_goes_away_for_good_is_lost() {
    let (connection, _server) = serve(|listener| {
        let mut socket = Socket::accept(&listener);
        drop(listener);
        socket.request();
        socket.go_away(0);
        socket
    })
    .await;
    assert_eq!(call(&connection).await.unwrap_err().cause, Cause::Lost);
}

#[tokio::test]
async fn a_badly_encoded_message_keeps_its_code_and_its_readable_part() {
    let cases: [(&[u8], &str); 3] = [
        (b"caf%E9 failed", "caf\u{fffd} failed"),
        (b"caf\xe9 at 100% %zz", "caf\u{fffd} at 100% %zz"),
        (b"caf%C3%A9", "café"),
    ];
    for (sent, shown) in cases {
        let fields = [GRPC[0], GRPC[1], ("grpc-status", b"12"), ("grpc-message", sent)];
        let failure = outcome(move |socket, stream| socket.headers(stream, END_STREAM, &fields)).await.unwrap_err();
        assert_eq!((failure.status.code(), failure.status.message()), (Code::Unimplemented, shown));
    }
}
