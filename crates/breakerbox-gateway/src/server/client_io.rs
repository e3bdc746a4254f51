//! A client's socket, as hyper and h2 use it.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::exchange::Client;
use crate::net::transport::Transport;

/// hyper doubles its buffer whenever a read fills the buffer, and never shrinks it. So reads stay just below the
/// size that an idle connection may keep, until an upload has proved to be large.
const SMALL_READ: usize = (16 << 10) - 1;
const LARGE_UPLOAD: usize = 256 << 10;

/// Replays the bytes that were read to detect the HTTP version, and tells `client` of all input and output.
pub(super) struct ClientIo {
    pub(super) transport: Transport,
    pub(super) start: Bytes,
    /// This is `None` for HTTP/2, where incoming bytes need not be a request.
    client: Option<Rc<Client>>,
    read_since_write: usize,
}

impl ClientIo {
    pub(super) fn new(transport: Transport, start: Bytes, client: Option<Rc<Client>>) -> Self {
        Self {
            transport,
            start,
            client,
            read_since_write: 0,
        }
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if !self.start.is_empty() {
            let length = self.start.len().min(buffer.remaining());
            buffer.put_slice(&self.start.split_to(length));
        } else if buffer.remaining() > SMALL_READ
            && (self.client.is_none() || self.read_since_write <= LARGE_UPLOAD)
        {
            ready!(pin!((&mut self.transport).take(SMALL_READ as u64)).poll_read(cx, buffer))?;
        } else {
            ready!(Pin::new(&mut self.transport).poll_read(cx, buffer))?;
        }
        let read = &buffer.filled()[before..];
        self.read_since_write = self.read_since_write.saturating_add(read.len());
        if let Some(client) = &self.client {
            (client.has_large_buffer).update(|had| had || read.len() > SMALL_READ);
            // Some clients send a line break after a body. That line break does not start a request.
            if !read.trim_ascii_start().is_empty() {
                client.note_input();
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.transport).poll_write_vectored(cx, slices);
        self.read_since_write = 0;
        if let Some(client) = &self.client {
            client.is_flushed.set(false);
            client.note_output(written.is_ready());
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.transport).poll_flush(cx))?;
        (self.client.iter()).for_each(|client| client.is_flushed.set(true));
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        (self.client.iter()).for_each(|client| client.is_flushed.set(false));
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
