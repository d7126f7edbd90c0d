//! A stream that follows the protocol just far enough to know whose turn it is, and
//! whether the server wants a password in clear text.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use crate::threads::lock;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What has passed over a [`Wire`].
#[derive(Clone, Default)]
pub(super) struct Traffic(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    bytes: u64,
    replies_due: u64,
    /// Unset while the caller has yet to take what was already read.
    read_blocked: bool,
    write_blocked: bool,
    sent: Messages,
    received: Messages,
    /// The server's first bytes, which say how it wants the client to log in.
    greeting: Vec<u8>,
    forbids_clear_password: bool,
}

impl Traffic {
    /// The bytes sent and received so far, if the connection is waiting for the server.
    pub(super) fn awaited(&self) -> Option<u64> {
        let state = self.state();
        (state.write_blocked || state.read_blocked && state.replies_due > 0).then_some(state.bytes)
    }

    /// Makes every write fail once the server has asked for the password in clear text.
    pub(super) fn forbid_clear_password(&self) {
        self.state().forbids_clear_password = true;
    }

    pub(super) fn withholds_password(&self) -> bool {
        let state = self.state();
        state.forbids_clear_password && state.greeting == CLEAR_PASSWORD_REQUEST
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

/// Finds the messages in one direction: each is a tag, a length that counts itself, and a body.
#[derive(Default)]
struct Messages {
    header: [u8; 5],
    header_filled: usize,
    body_left: usize,
}

impl Messages {
    /// Counts the messages with one of `tags` that begin in `bytes`.
    fn count(&mut self, mut bytes: &[u8], tags: &[u8]) -> u64 {
        let mut count = 0;
        loop {
            let skipped = self.body_left.min(bytes.len());
            self.body_left -= skipped;
            let Some((&byte, rest)) = bytes[skipped..].split_first() else { return count };
            bytes = rest;
            self.header[self.header_filled] = byte;
            self.header_filled = (self.header_filled + 1) % self.header.len();
            if self.header_filled == 0 {
                let [tag, length @ ..] = self.header;
                self.body_left = (u32::from_be_bytes(length) as usize).saturating_sub(length.len());
                count += u64::from(tags.contains(&tag));
            }
        }
    }
}

/// `AuthenticationCleartextPassword`. tokio-postgres heeds it only as the first message.
const CLEAR_PASSWORD_REQUEST: &[u8] = b"R\0\0\0\x08\0\0\0\x03";
/// `Query` and `Sync`.
const REQUESTS: &[u8] = b"QS";
/// `ReadyForQuery`, and `CopyInResponse`, after which the server drops the request's `Sync`.
const REPLIES: &[u8] = b"ZG";

/// It sits above TLS, where the messages can be read.
pub(super) struct Wire {
    stream: Box<dyn Stream>,
    traffic: Traffic,
    /// Handed out once, for the login.
    binding: Mutex<Option<ChannelBinding>>,
}

impl Wire {
    pub(super) fn new(stream: Box<dyn Stream>, binding: Option<ChannelBinding>) -> Self {
        // The start-up message lacks a tag.
        let sent = Messages { header_filled: 1, ..Messages::default() };
        let traffic = Traffic(Arc::new(Mutex::new(State { sent, ..State::default() })));
        Self { stream, traffic, binding: Mutex::new(binding) }
    }

    pub(super) fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.stream).poll_read(context, buffer);
        let (read, mut state) = (&buffer.filled()[before..], self.traffic.state());
        state.read_blocked = outcome.is_pending();
        state.bytes += read.len() as u64;
        let missing = CLEAR_PASSWORD_REQUEST.len() - state.greeting.len();
        state.greeting.extend(read.iter().take(missing));
        state.replies_due = state.replies_due.saturating_sub(state.received.count(read, REPLIES));
        outcome
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.traffic.withholds_password() {
            return Poll::Ready(Err(io::ErrorKind::PermissionDenied.into()));
        }
        let outcome = Pin::new(&mut self.stream).poll_write(context, bytes);
        let mut state = self.traffic.state();
        state.write_blocked = outcome.is_pending();
        if let Poll::Ready(Ok(written)) = outcome {
            state.bytes += written as u64;
            state.replies_due += state.sent.count(&bytes[..written], REQUESTS);
        }
        outcome
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_flush(context);
        self.traffic.state().write_blocked = outcome.is_pending();
        outcome
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl TlsStream for Wire {
    fn channel_binding(&self) -> ChannelBinding {
        let binding = self.binding.lock().ok().and_then(|mut binding| binding.take());
        binding.unwrap_or_else(ChannelBinding::none)
    }
}

/// Tells tokio-postgres that a [`Wire`] has had its handshake.
pub(super) struct Negotiated;

impl TlsConnect<Wire> for Negotiated {
    type Stream = Wire;
    type Error = io::Error;
    type Future = Ready<io::Result<Wire>>;

    fn connect(self, wire: Wire) -> Self::Future {
        ready(Ok(wire))
    }
}

#[cfg(test)]
mod tests {
    use super::{Messages, REPLIES};

    #[test]
    fn messages_are_counted_however_the_bytes_are_cut() {
        let bytes = b"D\0\0\0\x09Z\0\0\0\x04Z\0\0\0\x05I1\0\0\0\x04G\0\0\0\x06ZZ";
        for size in 1..=bytes.len() {
            let mut messages = Messages::default();
            let counts = bytes.chunks(size).map(|chunk| messages.count(chunk, REPLIES));
            assert_eq!(counts.sum::<u64>(), 2, "in pieces of {size}");
        }
    }
}
