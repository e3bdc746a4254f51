//! TCP sockets whose small writes go out together, once the worker's other ready tasks have run.
//!
//! Sending runs much of the kernel's network code, and often wakes the peer. A send after each request would push
//! the gateway's own code out of the CPU's caches, so several sends in a row cost less. A socket's owner treats the
//! held bytes as sent, like bytes in the kernel's buffer.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::descriptors::Descriptor;

/// The most bytes that a socket holds back. A write that does not fit is sent directly.
const MAX_HELD: usize = 4 << 10;

/// How long held bytes wait for a peer that does not read, once their socket has no owner.
const LINGER: Duration = Duration::from_secs(5);

/// Streams and tunnels may be silent forever, so only TCP keepalives can detect that the peer has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// The most unsent bytes that the kernel queues for a client.
#[cfg(target_os = "linux")]
const MAX_UNSENT: u32 = 128 << 10;

type SharedSocket = Rc<RefCell<SocketState>>;

#[derive(Default)]
struct Batch {
    sockets: Vec<SharedSocket>,
    sender: Option<Waker>,
}

thread_local! {
    static BATCH: RefCell<Batch> = RefCell::default();
}

/// Sends the held bytes of all sockets. Each worker runs this as a task, which a wake-up queues behind the tasks
/// that are already ready.
pub(crate) async fn send_batches() {
    let mut sockets = Vec::new();
    poll_fn(|cx| {
        BATCH.with_borrow_mut(|batch| {
            std::mem::swap(&mut batch.sockets, &mut sockets);
            batch.sender = Some(cx.waker().clone());
        });
        for socket in sockets.drain(..) {
            if !socket.borrow_mut().send_held() {
                tokio::task::spawn_local(send_when_writable(socket));
            }
        }
        Poll::Pending
    })
    .await
}

async fn send_when_writable(socket: SharedSocket) {
    let send = |cx: &mut Context<'_>| {
        let mut state = socket.borrow_mut();
        while ready!(state.stream.poll_write_ready(cx)).is_ok() && !state.send_held() {}
        Poll::Ready(())
    };
    while timeout(LINGER, poll_fn(send)).await.is_err() && Rc::strong_count(&socket) > 1 {}
}

struct SocketState {
    stream: TcpStream,
    _descriptor: Descriptor,
    /// The bytes that are held back. While there are any, only the batch or its retrying task writes to the stream.
    held: Vec<u8>,
    /// The error that lost held bytes. It is kept until the owner has been told.
    error: Option<io::Error>,
    /// Whether writes seem to succeed after the peer has reset the connection.
    reads_on: bool,
    /// The owner's waker, if the owner is waiting for the held bytes to be sent.
    waiting: Option<Waker>,
}

impl SocketState {
    /// Sends as many held bytes as the kernel accepts, and returns whether none are left.
    fn send_held(&mut self) -> bool {
        match self.stream.try_write(&self.held) {
            Ok(sent) => drop(self.held.drain(..sent)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => (self.held, self.error) = (Vec::new(), Some(error)),
        }
        if let Some(owner) = self.waiting.take_if(|_| self.held.is_empty()) {
            owner.wake();
        }
        self.held.is_empty()
    }

    fn take_error(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    fn poll_sent(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.held.is_empty() {
            return Poll::Ready(self.take_error());
        }
        self.waiting = Some(cx.waker().clone());
        Poll::Pending
    }
}

pub(crate) struct Socket(SharedSocket);

impl Socket {
    pub(crate) fn new(stream: TcpStream, descriptor: Descriptor) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self(Rc::new(RefCell::new(SocketState {
            stream,
            _descriptor: descriptor,
            held: Vec::new(),
            error: None,
            reads_on: false,
            waiting: None,
        }))))
    }

    /// Makes writes seem to succeed after a reset, which a read then reports. A server may refuse an upload and
    /// close at once. Its reply can still be read, but a failed write would end the request first.
    pub(crate) fn read_on_after_reset(&self) {
        self.0.borrow_mut().reads_on = true;
    }

    /// Makes the socket writable as soon as the peer has read a little. Otherwise Linux waits until a third of a
    /// buffer of megabytes is free, and a client that reads slowly seems not to read at all.
    pub(crate) fn show_slow_reads(&self) {
        // Some sandboxes lack this option, and the connection still works there.
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&self.0.borrow().stream).set_tcp_notsent_lowat(MAX_UNSENT);
    }

    /// Makes the socket send a reset when it is closed.
    pub(crate) fn abort(&self) {
        _ = self.0.borrow().stream.set_zero_linger();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut state, before) = (self.0.borrow_mut(), buffer.filled().len());
        ready!(Pin::new(&mut state.stream).poll_read(cx, buffer))?;
        // The kernel reports a reset only once. If a write got that error, a read would otherwise see a clean end.
        Poll::Ready(if buffer.filled().len() == before {
            state.take_error()
        } else {
            Ok(())
        })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.0.borrow_mut();
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        if state.held.len() + length > MAX_HELD || state.error.is_some() {
            let written = match ready!(state.poll_sent(cx)) {
                Ok(()) => ready!(Pin::new(&mut state.stream).poll_write_vectored(cx, slices)),
                Err(error) => Err(error),
            };
            return Poll::Ready(match written {
                Err(error)
                    if state.reads_on && matches!(error.kind(), BrokenPipe | ConnectionReset) =>
                {
                    state.error = Some(error);
                    Ok(length)
                }
                written => written,
            });
        }
        if state.held.is_empty() && length > 0 {
            BATCH.with_borrow_mut(|batch| {
                batch.sockets.push(Rc::clone(&self.0));
                if let Some(sender) = batch.sender.take() {
                    sender.wake();
                }
            });
        }
        slices
            .iter()
            .for_each(|slice| state.held.extend_from_slice(slice));
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.borrow_mut();
        ready!(state.poll_sent(cx))?;
        Pin::new(&mut state.stream).poll_shutdown(cx)
    }
}
