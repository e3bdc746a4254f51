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
use decode::{Framing, Head};
pub(super) use encode::Encoder;
pub(super) use idle::Idle;

/// How long an upload may go on after a successful reply has ended.
const UPLOAD_GRACE: Duration = Duration::from_secs(30);

/// A shorter read is copied out of the worker's buffer, so that a slow client cannot hold a whole
/// buffer with each few bytes.
const LARGE_READ: usize = BUFFER_SIZE / 4;

thread_local! {
    /// All of a worker's connections read into one buffer, which therefore stays in the cache.
    static BUFFER: RefCell<BytesMut> = RefCell::default();
}

/// The waker of an idle connection. It notes the time, which is when the upstream closed the connection.
#[derive(Default)]
struct Alarm(Mutex<Option<Instant>>);

impl Alarm {
    fn take_time(&self) -> Option<Instant> {
        lock(&self.0).take()
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        *lock(&self.0) = Some(Instant::now());
    }
}

pub(super) struct Http1 {
    transport: Transport,
    unread: Bytes,
    /// `None` once all of the request has been sent.
    request: Option<Encoder>,
    read_at: Instant,
    /// When the last reply's head came.
    answered_at: Instant,
    /// How long the upstream has said that it keeps the connection idle.
    keep_alive: Option<Duration>,
    alarm: Arc<Alarm>,
    waker: Waker,
}

impl Http1 {
    pub(super) fn new(transport: Transport) -> Box<Self> {
        let (now, alarm) = (Instant::now(), Arc::<Alarm>::default());
        Box::new(Self {
            transport,
            unread: Bytes::new(),
            request: None,
            read_at: now,
            answered_at: now,
            keep_alive: None,
            waker: Waker::from(Arc::clone(&alarm)),
            alarm,
        })
    }

    /// The connection has been idle until `now`, and goes to `idle` after the reply.
    /// Dropping the future closes the connection.
    pub(super) fn send(
        mut self: Box<Self>,
        request: Encoder,
        idle: &Rc<Idle>,
        now: Instant,
    ) -> impl Future<Output = Result<Reply, BoxError>> {
        let (is_head, is_last) = (request.is_head, request.is_last);
        self.request = Some(request);
        async move {
            let used_at = self.read_at;
            let head = poll_fn(|cx| self.poll_head(cx, is_head)).await;
            let head = head.inspect_err(|error| {
                // Without a byte of a reply, the request may have crossed the upstream's closing.
                if error.is::<io::Error>() && self.read_at == used_at {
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

    fn poll_head(&mut self, cx: &mut Context<'_>, is_head: bool) -> Poll<Result<Head, BoxError>> {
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

    /// Adds to `unread`. Gives false if the upstream has closed the connection.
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

    /// Whether the upstream has neither closed the idle connection nor sent anything unasked.
    /// If so, the alarm will ring when that changes.
    fn is_open(&mut self) -> bool {
        // Unconstrained, so that the answer is the state of the socket and not of tokio's budget.
        let read = pin!(unconstrained(self.transport.read_u8()));
        read.poll(&mut Context::from_waker(&self.waker))
            .is_pending()
    }

    /// An upstream may accept a request before it has all of it.
    async fn finish_upload(mut self: Box<Self>) {
        _ = timeout(UPLOAD_GRACE, poll_fn(|cx| self.poll_send(cx))).await;
    }
}

/// A reply's body with the connection that it arrives on.
struct Http1Body {
    /// `None` once the body has failed.
    connection: Option<Box<Http1>>,
    framing: Framing,
    /// Where the connection goes after the body, if it can be used again.
    idle: Option<Rc<Idle>>,
    is_success: bool,
}

impl Http1Body {
    /// Most bodies come with their head. The connection is then free at once, however slow the client is.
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
            // A body that nobody wants is skipped if the rest of it has arrived.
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
