//! Relays a WebSocket's bytes after the 101 reply.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, copy_bidirectional};

use super::transport::Transport;

/// One end of a connection that no longer speaks HTTP.
pub(crate) struct Tunnel {
    pub(crate) transport: Transport,
    /// The bytes that were read together with the end of the HTTP head.
    pub(crate) unread: Bytes,
    /// Counts the tunnel among its instance's WebSockets for as long as it lasts.
    pub(crate) counted: Option<Arc<()>>,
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
