//! Relays a WebSocket's bytes after the 101 reply.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, copy_bidirectional};

use super::transport::Transport;

/// A WebSocket that closes sooner than this is short-lived.
const SHORT_LIFE: Duration = Duration::from_secs(5);

/// An instance is taken to drop its WebSockets if this many of its latest eight events, which are openings and
/// closes of short-lived WebSockets, are closes.
const MANY_EARLY_CLOSES: u32 = 3;

/// What is known of one instance's WebSockets. Each open WebSocket holds a reference to this record.
#[derive(Default)]
pub(crate) struct WebSockets {
    /// One bit for each of the latest events: clear for an opening, and set for the close of a short-lived WebSocket.
    events: AtomicU8,
}

impl WebSockets {
    /// Whether new WebSockets close about as fast as they open.
    pub(crate) fn are_short_lived(&self) -> bool {
        self.events.load(Relaxed).count_ones() >= MANY_EARLY_CLOSES
    }

    fn add_event(&self, is_early_close: bool) {
        let events = self.events.load(Relaxed) << 1 | u8::from(is_early_close);
        self.events.store(events, Relaxed);
    }
}

/// Counts a WebSocket among those of its instance until this is dropped.
pub(crate) struct OpenWebSocket(Arc<WebSockets>, Instant);

impl OpenWebSocket {
    pub(crate) fn new(sockets: Arc<WebSockets>) -> Self {
        sockets.add_event(false);
        Self(sockets, Instant::now())
    }
}

impl Drop for OpenWebSocket {
    fn drop(&mut self) {
        if self.1.elapsed() < SHORT_LIFE {
            self.0.add_event(true);
        }
    }
}

/// One end of a connection that no longer speaks HTTP.
pub(crate) struct Tunnel {
    pub(crate) transport: Transport,
    /// The bytes that were read together with the end of the HTTP head.
    pub(crate) unread: Bytes,
    pub(crate) counted: Option<OpenWebSocket>,
}

impl Tunnel {
    /// Copies both ways until both ends have closed, or either breaks.
    pub(crate) async fn join(mut self, mut other: Self) -> io::Result<()> {
        self.transport.write_all(&other.unread).await?;
        self.transport.flush().await?;
        other.transport.write_all(&self.unread).await?;
        other.transport.flush().await?;
        drop((self.unread, other.unread));
        copy_bidirectional(&mut self.transport, &mut other.transport)
            .await
            .map(drop)
    }
}
