//! TCP sockets whose small writes go out together, once the worker's other ready tasks have run.
//!
//! Sending runs much of the kernel's network code, and often wakes the peer. Between every two
//! requests, that pushes the gateway's own code out of the caches; in a row it costs less.
//! To a socket's owner the held bytes are as good as sent, like those in the kernel's buffer.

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

/// A write that would take more goes out directly.
const MAX_HELD: usize = 4 << 10;

/// How long held bytes wait for a peer that does not read, once their socket has no owner.
const LINGER: Duration = Duration::from_secs(5);

/// Streams and tunnels may be silent for ever, so only TCP can tell that their peer has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

type Shared = Rc<RefCell<State>>;

#[derive(Default)]
struct Batch {
    sockets: Vec<Shared>,
    sender: Option<Waker>,
}

thread_local! {
    static BATCH: RefCell<Batch> = RefCell::default();
}

/// Each worker runs this as a task. Being woken puts it behind the tasks that are ready by then.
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

async fn send_when_writable(socket: Shared) {
    let send = |cx: &mut Context<'_>| {
        let mut state = socket.borrow_mut();
        while ready!(state.stream.poll_write_ready(cx)).is_ok() && !state.send_held() {}
        Poll::Ready(())
    };
    while timeout(LINGER, poll_fn(send)).await.is_err() && Rc::strong_count(&socket) > 1 {}
}

struct State {
    stream: TcpStream,
    _descriptor: Descriptor,
    /// While there are any, the batch or a task is sending them, and nobody else writes.
    held: Vec<u8>,
    /// Why held bytes were lost, until the owner has been told.
    error: Option<io::Error>,
    /// Whether writes that the peer has refused are discarded.
    reads_on: bool,
    /// The owner, if it waits for the held bytes to go.
    waiting: Option<Waker>,
}

impl State {
    /// Whether none are left.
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

pub(crate) struct Socket(Shared);

impl Socket {
    pub(crate) fn new(stream: TcpStream, descriptor: Descriptor) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self(Rc::new(RefCell::new(State {
            stream,
            _descriptor: descriptor,
            held: Vec::new(),
            error: None,
            reads_on: false,
            waiting: None,
        }))))
    }

    /// A server may refuse an upload and close at once. Its reply is there to be read, but the
    /// request would end at the write that fails. So writes seem to succeed, and the read reports the reset.
    pub(crate) fn read_on_after_reset(&self) {
        self.0.borrow_mut().reads_on = true;
    }

    /// Makes closing it a reset.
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
        // The kernel reports a reset once. After a write has had it, a read would see a clean end.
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
