//! Gathers what a connection has to send, so that it takes one system call and wakes the peer once.
//!
//! By itself h2 writes each message apart, and each acknowledgement of the ping that Go sends with every response. For
//! small calls, those writes cost more than all the rest.

use std::{
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, BufWriter},
    net::tcp::OwnedWriteHalf,
};

const CAPACITY: usize = 128 << 10;
/// So few bytes are no request, only an acknowledgement or the like.
const CONTROL_BYTES: usize = 32;

/// Clones share it. Nothing is sent, unless it overflows, but by [`Outbox::send_for`].
#[derive(Clone)]
pub struct Outbox(Arc<Mutex<BufWriter<OwnedWriteHalf>>>);

impl Outbox {
    pub fn new(socket: OwnedWriteHalf) -> Self {
        Self(Arc::new(Mutex::new(BufWriter::with_capacity(CAPACITY, socket))))
    }

    /// Runs `writer`, and sends what it has written whenever it waits.
    pub async fn send_for<T>(self, writer: impl Future<Output = T>) -> T {
        let (mut writer, mut has_yielded) = (pin!(writer), false);
        std::future::poll_fn(|context| {
            let outcome = writer.as_mut().poll(context);
            let mut socket = self.0.lock();
            // The response that came with a ping is about to lead to the next request, which can take the acknowledgement
            // along. Yielding gives its task a turn first.
            has_yielded = !has_yielded && outcome.is_pending() && (1..=CONTROL_BYTES).contains(&socket.buffer().len());
            if has_yielded {
                _ = pin!(tokio::task::yield_now()).poll(context);
            } else {
                // A broken socket shows in reading, after whatever the peer had still sent.
                _ = Pin::new(&mut *socket).poll_flush(context);
            }
            outcome
        })
        .await
    }
}

impl AsyncWrite for Outbox {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write(context, bytes)
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
