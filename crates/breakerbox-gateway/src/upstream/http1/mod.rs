//! HTTP/1.1 connections to upstreams. The request that holds a connection reads and writes it, so
//! no connection has a task, and an idle connection has no buffer.

mod decode;
mod encode;
mod idle;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use breakerbox_tower::BoxError;
use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use tokio::io::AsyncReadExt;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};
use tokio_util::io::poll_read_buf;

use crate::exchange::{Reply, ReplyBody};
use crate::lock::lock;
use crate::net::transport::{BUFFER_SIZE, Transport};
use crate::net::tunnel::Tunnel;
pub(super) use decode::Malformed;
use decode::{Framing, ReplyHead};
pub(super) use encode::Encoder;
pub(super) use idle::IdleConnections;

/// How long an upload may go on after a successful reply has ended.
const UPLOAD_GRACE: Duration = Duration::from_secs(30);

/// A shorter read is copied out of the worker's buffer, so that a few bytes for a slow client cannot keep a whole
/// buffer alive.
const LARGE_READ: usize = BUFFER_SIZE / 4;

thread_local! {
    /// All of a worker's connections read into one buffer, which therefore stays in the CPU's cache.
    static BUFFER: RefCell<BytesMut> = RefCell::default();
}

/// The waker of an idle connection. It records when it was woken, which is when the upstream closed the connection.
#[derive(Default)]
struct IdleWaker(Mutex<Option<Instant>>);

impl IdleWaker {
    fn take_time(&self) -> Option<Instant> {
        lock(&self.0).take()
    }
}

impl Wake for IdleWaker {
    fn wake(self: Arc<Self>) {
        *lock(&self.0) = Some(Instant::now());
    }
}

/// A request that crosses the closing of an idle connection fails within a round trip.
const CROSSING_TIME: Duration = Duration::from_millis(500);

pub(super) struct Http1 {
    transport: Transport,
    unread: Bytes,
    /// This is `None` once all of the request has been sent.
    request: Option<Encoder>,
    read_at: Instant,
    /// When the last reply's head came.
    answered_at: Instant,
    /// How long the upstream has said that it keeps the connection idle.
    keep_alive: Option<Duration>,
    idle_waker: Arc<IdleWaker>,
    waker: Waker,
}

impl Http1 {
    pub(super) fn new(transport: Transport) -> Box<Self> {
        let (now, idle_waker) = (Instant::now(), Arc::<IdleWaker>::default());
        Box::new(Self {
            transport,
            unread: Bytes::new(),
            request: None,
            read_at: now,
            answered_at: now,
            keep_alive: None,
            waker: Waker::from(Arc::clone(&idle_waker)),
            idle_waker,
        })
    }

    /// Sends a request on a connection that has been idle until `now`. The connection returns to `idle` after the
    /// reply. Dropping the future closes the connection.
    pub(super) fn send(
        mut self: Box<Self>,
        request: Encoder,
        idle: &Rc<IdleConnections>,
        now: Instant,
    ) -> impl Future<Output = Result<Reply, BoxError>> {
        let (is_head, is_last) = (request.is_head, request.is_last);
        self.request = Some(request);
        async move {
            let used_at = self.read_at;
            let head = poll_fn(|cx| self.poll_head(cx, is_head)).await;
            let head = head.inspect_err(|error| {
                // If the connection broke at once, with no byte of a reply, the upstream may have been closing it as idle.
                if error.is::<io::Error>()
                    && self.read_at == used_at
                    && now.elapsed() < CROSSING_TIME
                {
                    idle.note_crossing(now - used_at);
                }
            })?;
            (self.answered_at, self.keep_alive) =
                (self.read_at, head.keep_alive.or(self.keep_alive));
            let mut reply = Reply::new(if head.status == StatusCode::SWITCHING_PROTOCOLS {
                poll_fn(|cx| self.poll_send(cx)).await?;
                ReplyBody::of_tunnel(Tunnel {
                    transport: self.transport,
                    unread: self.unread,
                    counted: None,
                })
            } else {
                let is_reusable = head.allows_reuse && !is_last;
                let body = Http1Body {
                    connection: Some(self),
                    framing: head.framing,
                    idle: is_reusable.then(|| Rc::clone(idle)),
                    is_success: head.status.is_success(),
                };
                body.into_reply_body()
            });
            (*reply.status_mut(), *reply.headers_mut()) = (head.status, head.headers);
            Ok(reply)
        }
    }

    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        is_head: bool,
    ) -> Poll<Result<ReplyHead, BoxError>> {
        // The upstream may answer before it has all of the request.
        _ = self.poll_send(cx)?;
        loop {
            if !ready!(self.poll_read(cx))? {
                let error = io::Error::other("the connection closed before a whole reply");
                return Poll::Ready(Err(error.into()));
            }
            if let Some(head) = decode::head(&mut self.unread, is_head)? {
                return Poll::Ready(Ok(head));
            }
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        if let Some(request) = &mut self.request {
            ready!(request.poll_send(&mut self.transport, cx))?;
            self.request = None;
        }
        Poll::Ready(Ok(()))
    }

    /// Reads more bytes into `unread`. Returns false if the upstream has closed the connection.
    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if self.unread.is_empty() {
            // Even an empty slice would keep the worker's buffer from being used again.
            self.unread = Bytes::new();
        }
        BUFFER.with_borrow_mut(|buffer| {
            buffer.reserve(BUFFER_SIZE);
            match ready!(poll_read_buf(Pin::new(&mut self.transport), cx, buffer))? {
                0 => return Poll::Ready(Ok(false)),
                LARGE_READ.. if self.unread.is_empty() => self.unread = buffer.split().freeze(),
                _ => self.unread = [&self.unread[..], buffer].concat().into(),
            }
            buffer.clear();
            self.read_at = Instant::now();
            Poll::Ready(Ok(true))
        })
    }

    /// Whether the upstream has neither closed the idle connection nor sent unexpected bytes. If the connection is
    /// open, the `IdleWaker` records when that changes.
    fn is_open(&mut self) -> bool {
        // The read is unconstrained, so that `Pending` reflects the socket and not tokio's task budget.
        let read = pin!(unconstrained(self.transport.read_u8()));
        read.poll(&mut Context::from_waker(&self.waker))
            .is_pending()
    }

    /// Sends the rest of the body, since an upstream may send a successful reply before it has the whole request.
    async fn finish_upload(mut self: Box<Self>) {
        _ = timeout(UPLOAD_GRACE, poll_fn(|cx| self.poll_send(cx))).await;
    }
}

/// A reply's body with the connection that it arrives on.
struct Http1Body {
    /// This is `None` once the body has failed.
    connection: Option<Box<Http1>>,
    framing: Framing,
    /// The pool that gets the connection after the body, if the connection can be reused.
    idle: Option<Rc<IdleConnections>>,
    is_success: bool,
}

impl Http1Body {
    /// Most bodies arrive together with their head. The connection is then free at once, however slow the client
    /// is.
    fn into_reply_body(mut self) -> ReplyBody {
        if let Some(connection) = &mut self.connection
            && connection.request.is_none()
            && self.framing == Framing::Length(connection.unread.len() as u64)
        {
            self.framing = Framing::OVER;
            return ReplyBody::whole(std::mem::take(&mut connection.unread));
        }
        ReplyBody::new(self)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>, BoxError>> {
        let connection = self.connection.as_mut().ok_or("the body has failed")?;
        _ = connection.poll_send(cx)?;
        loop {
            let frame = self.framing.next(&mut connection.unread)?;
            if frame.is_some() || self.framing == Framing::OVER {
                return Poll::Ready(Ok(frame));
            }
            match (ready!(connection.poll_read(cx))?, self.framing) {
                (true, _) => {}
                (false, Framing::UntilClosed) => self.framing = Framing::OVER,
                (false, _) => return Poll::Ready(Err("the body was cut short".into())),
            }
        }
    }
}

impl Body for Http1Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let next = ready!(self.poll_next(cx));
        self.connection.take_if(|_| next.is_err());
        Poll::Ready(next.transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.framing == Framing::OVER
    }

    fn size_hint(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::default(),
        }
    }
}

impl Drop for Http1Body {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else {
            return;
        };
        if connection.request.is_some() {
            if self.is_success && self.is_end_stream() {
                tokio::task::spawn_local(connection.finish_upload());
            }
            return;
        }
        let Some(idle) = &self.idle else { return };
        if !self.is_end_stream() {
            // An unwanted body is skipped if the rest of it has arrived, so that the connection can be reused.
            _ = connection.poll_read(&mut Context::from_waker(Waker::noop()));
            while let Ok(Some(_)) = self.framing.next(&mut connection.unread) {}
        }
        let has_surplus = !std::mem::take(&mut connection.unread).is_empty();
        if self.is_end_stream()
            && !has_surplus
            && !connection.is_about_to_close(connection.keep_alive)
        {
            idle.put(connection);
        }
    }
}
