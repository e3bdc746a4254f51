//! HTTP/1.1 connections to upstreams.
//!
//! hyper expects each to have a task of its own, and a request then crosses between tasks four
//! times. Here the request that holds a connection drives it, and an idle one is driven by nobody.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use atomic_waker::AtomicWaker;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};

use super::outgoing::{Outgoing, Received};
use crate::exchange::{AttemptBody, ReplyBody, hop_by_hop};
use crate::net::descriptors;
use crate::net::transport::{BUFFER_SIZE, Transport};
use crate::net::tunnel::Tunnel;

/// With the time that each came back. The newest is used first, so that spare ones expire.
pub(super) type Idle = Rc<RefCell<Vec<(Box<Http1>, Instant)>>>;

/// How often a connection is polled in a row before other tasks get their turn.
const MAX_TURNS: usize = 8;

/// How long an upload may go on after a successful reply has ended.
const UPLOAD_GRACE: Duration = Duration::from_secs(30);

/// How long before an upstream would close a connection it is last used, or half of a shorter time.
const KEEP_ALIVE_MARGIN: Duration = Duration::from_secs(1);

/// The connection's waker. It notes that there is work, and wakes a task only if one is waiting,
/// so that hyper's signals from the connection to the request cost no trip through the scheduler.
struct Relay {
    has_work: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_work.store(true, Release);
        self.task.wake();
    }
}

pub(super) struct Http1 {
    sender: SendRequest<AttemptBody>,
    /// `None` once hyper is done with it.
    connection: Option<Connection<TokioIo<Transport>, AttemptBody>>,
    /// What hyper left, which matters after an upgrade.
    remains: Option<Box<Tunnel>>,
    relay: Arc<Relay>,
    waker: Waker,
    /// How long the upstream has said that it keeps the connection idle, less the margin.
    keep_alive: Option<Duration>,
    /// That long after the last reply's head. Its end may have waited in the kernel for a slow client.
    expires: Option<Instant>,
}

impl Http1 {
    pub(super) async fn handshake(transport: Transport) -> hyper::Result<Box<Self>> {
        let handshake = Builder::new()
            .max_buf_size(BUFFER_SIZE)
            .handshake(TokioIo::new(transport));
        let (sender, connection) = handshake.await?;
        let relay = Arc::new(Relay {
            has_work: AtomicBool::new(true),
            task: AtomicWaker::new(),
        });
        let waker = Waker::from(Arc::clone(&relay));
        Ok(Box::new(Self {
            sender,
            connection: Some(connection),
            remains: None,
            relay,
            waker,
            keep_alive: None,
            expires: None,
        }))
    }

    /// Polls the connection if it has asked for that, and says whether it had.
    fn turn(&mut self) -> bool {
        if !self.relay.has_work.swap(false, Acquire) {
            return false;
        }
        // Unconstrained, so that what it reports is the state of the socket and not of tokio's
        // budget. The client's side of the copy still spends that budget.
        let cx = &mut Context::from_waker(&self.waker);
        let finished = self
            .connection
            .take_if(|open| Pin::new(&mut unconstrained(open)).poll(cx).is_ready());
        if let Some(parts) = finished.map(Connection::into_parts) {
            self.remains = Some(Box::new(Tunnel {
                counted: None,
                transport: parts.io.into_inner(),
                unread: parts.read_buf,
            }));
        }
        true
    }

    /// Drives the connection until `poll`, which waits for something from it, is ready.
    fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Self) -> Poll<T>,
    ) -> Poll<T> {
        for _ in 0..MAX_TURNS {
            if let Poll::Ready(value) = poll(self) {
                return Poll::Ready(value);
            }
            if !self.turn() {
                self.relay.task.register(cx.waker());
                if !self.relay.has_work.load(Acquire) {
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Catches up with what has happened, such as the upstream closing it, and says whether it can
    /// take a request.
    pub(super) fn is_usable(&mut self) -> bool {
        for _ in 0..MAX_TURNS {
            if !self.turn() {
                break;
            }
        }
        self.connection.is_some()
            && self.sender.is_ready()
            && self.expires.is_none_or(|at| Instant::now() < at)
    }

    fn poll_finished(&mut self) -> Poll<()> {
        if self.connection.is_none() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Dropping the future closes the connection.
    pub(super) fn send(
        mut self: Box<Self>,
        request: Outgoing,
        idle: &Idle,
    ) -> impl Future<Output = Received> {
        let response = self.sender.try_send_request(request);
        async move {
            let mut response = pin!(response);
            let response =
                poll_fn(|cx| self.drive(cx, |this| response.as_mut().poll(&mut this.context())))
                    .await?;
            let status = response.status();
            if status == StatusCode::SWITCHING_PROTOCOLS {
                poll_fn(|cx| self.drive(cx, Self::poll_finished)).await;
                let mut reply = response.map(|_| ReplyBody::default());
                *reply.body_mut().tunnel() = self.remains.take();
                return Ok(reply);
            }
            self.keep_alive = keep_alive(response.headers()).or(self.keep_alive);
            self.expires = (self.keep_alive).map(|time| Instant::now() + time);
            Ok(response.map(|incoming| {
                let is_over = incoming.is_end_stream();
                let lease = Lease {
                    connection: Some(self),
                    idle: Rc::clone(idle),
                    is_success: status.is_success(),
                    is_over,
                };
                ReplyBody::new(Http1Body { incoming, lease })
            }))
        }
    }

    /// An upstream may accept a request before it has all of it.
    async fn finish_upload(mut self: Box<Self>) {
        let is_done = |this: &mut Self| match this
            .sender
            .poll_ready(&mut Context::from_waker(&this.waker))
        {
            Poll::Ready(_) => Poll::Ready(()),
            Poll::Pending => this.poll_finished(),
        };
        _ = timeout(UPLOAD_GRACE, poll_fn(|cx| self.drive(cx, is_done))).await;
    }
}

/// From `Keep-Alive: timeout=N`. A request that met the upstream's closing could not be sent again.
fn keep_alive(headers: &HeaderMap) -> Option<Duration> {
    let name = headers.keys().find(|name| name.as_str() == "keep-alive")?;
    let seconds: u32 = hop_by_hop::items(headers, name.clone()).find_map(|item| {
        let (name, value) = str::from_utf8(item).ok()?.split_once('=')?;
        let is_timeout = name.trim().eq_ignore_ascii_case("timeout");
        is_timeout.then(|| value.trim().trim_matches('"').parse().ok())?
    })?;
    let time = Duration::from_secs(seconds.into());
    Some(time - KEEP_ALIVE_MARGIN.min(time / 2))
}

/// A reply's body with the connection that it arrives on.
struct Http1Body {
    /// Dropped first. hyper then skips what is left of it if that has arrived, and closes if not.
    incoming: Incoming,
    lease: Lease,
}

impl Body for Http1Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { incoming, lease } = self.get_mut();
        let connection = lease.connection.as_mut().expect("held until dropped");
        let polled = connection.drive(cx, |connection| {
            Pin::new(&mut *incoming).poll_frame(&mut connection.context())
        });
        lease.is_over = matches!(polled, Poll::Ready(None)) || incoming.is_end_stream();
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

struct Lease {
    connection: Option<Box<Http1>>,
    idle: Idle,
    is_success: bool,
    is_over: bool,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else {
            return;
        };
        connection.relay.task.take();
        if connection.is_usable() && !descriptors::are_scarce() {
            self.idle.borrow_mut().push((connection, Instant::now()));
        } else if self.is_success && self.is_over && connection.connection.is_some() {
            tokio::task::spawn_local(connection.finish_upload());
        }
    }
}
