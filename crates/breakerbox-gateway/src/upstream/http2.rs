//! HTTP/2 connections to upstreams, which many requests share.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use breakerbox_tower::BoxError;
use http::Request;
use http_body_util::BodyExt;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep};

use crate::exchange::{AttemptBody, Exchange, FailureKind, Reply, ReplyBody};
use crate::net::transport::{BUFFER_SIZE, LocalExecutor, STREAM_WINDOW, Transport};

/// This is far above a stream's window, so that clients which stop reading cannot hold up the other streams of a
/// shared connection.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// How many streams' windows fit in the connection's window.
const MAX_STREAMS: usize = (CONNECTION_WINDOW / STREAM_WINDOW) as usize;

/// The limit on streams until the upstream's settings arrive. No server is likely to choose this number, so a
/// change shows that the settings have arrived.
const ASSUMED_STREAMS: usize = 97;

/// A connection is retired if a request is given up after the connection has answered nothing for this long.
const LONG_SILENCE: Duration = Duration::from_secs(1);

/// A connection whose reference count counts its streams: the pool holds one reference, and each stream holds
/// another.
pub(super) struct Http2 {
    sender: SendRequest<AttemptBody>,
    /// The task that drives the connection owns it.
    connection: Weak<RefCell<Connection<TokioIo<Transport>, AttemptBody, LocalExecutor>>>,
    is_retired: Cell<bool>,
    /// Since when requests have been sent without any reply.
    unanswered_since: Cell<Option<Instant>>,
    pub(super) last_used: Cell<Instant>,
}

impl Http2 {
    pub(super) async fn handshake(transport: Transport) -> hyper::Result<Rc<Self>> {
        let (sender, connection) = Builder::new(LocalExecutor)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(ASSUMED_STREAMS)
            .max_send_buf_size(BUFFER_SIZE)
            .max_header_list_size(BUFFER_SIZE as u32)
            .handshake(TokioIo::new(transport))
            .await?;
        let driven = Rc::new(RefCell::new(connection));
        let connection = Rc::downgrade(&driven);
        tokio::task::spawn_local(poll_fn(move |cx| {
            Pin::new(&mut *driven.borrow_mut()).poll(cx)
        }));
        Ok(Rc::new(Self {
            sender,
            connection,
            is_retired: Cell::new(false),
            unanswered_since: Cell::new(None),
            last_used: Cell::new(Instant::now()),
        }))
    }

    pub(super) fn takes_requests(&self) -> bool {
        !self.is_retired.get() && !self.sender.is_closed()
    }

    /// Whether another stream fits. A stream beyond the upstream's limit would wait for other streams, which may
    /// never end.
    pub(super) fn has_room(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) <= self.max_streams().min(MAX_STREAMS)
    }

    fn max_streams(&self) -> usize {
        (self.connection.upgrade()).map_or(0, |it| it.borrow().current_max_send_streams())
    }

    /// Waits until the upstream's settings have arrived. This polls, because hyper has no event for that.
    pub(super) async fn has_settings(&self) {
        while self.max_streams() == ASSUMED_STREAMS {
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// If none of the request was sent, the error gives the request back.
    pub(super) async fn send(
        self: Rc<Self>,
        request: Request<AttemptBody>,
        exchange: &Exchange,
    ) -> Result<Reply, Box<TrySendError<Request<AttemptBody>>>> {
        let _guard = RetireIfSilent(&self, exchange);
        (self.unanswered_since).update(|since| since.or_else(|| Some(Instant::now())));
        let response = self.sender.clone().try_send_request(request).await;
        self.unanswered_since.set(None);
        let response = response.inspect_err(|error| {
            self.is_retired
                .update(|was| was || is_unprocessed(error.error()));
        })?;
        // The closure keeps the stream counted for as long as its body lasts.
        let stream = Rc::clone(&self);
        let keep = move |error| BoxError::from((&stream, error).1);
        Ok(response.map(|incoming| ReplyBody::new(incoming.map_err(keep))))
    }
}

/// Retires a connection that has gone silent, since all later requests on that connection would hang too.
struct RetireIfSilent<'a>(&'a Http2, &'a Exchange);

impl Drop for RetireIfSilent<'_> {
    fn drop(&mut self) {
        let Self(connection, exchange) = self;
        let since = connection.unanswered_since.get();
        let is_silent = since.is_some_and(|since| since.elapsed() >= LONG_SILENCE);
        let has_timed_out = exchange.timeout_kind().is_some_and(FailureKind::is_timeout);
        // A gRPC client's own deadline may be too short to say anything of the connection.
        let has_own_deadline = exchange.is_grpc && exchange.deadline.is_some();
        if is_silent || (has_timed_out && !has_own_deadline) {
            connection.is_retired.set(true);
        }
    }
}

/// Whether the upstream has promised that it did nothing with the stream (RFC 9113, section 8.7).
pub(super) fn is_unprocessed(error: &hyper::Error) -> bool {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<h2::Error>());
    // A GOAWAY with any code is the error only of streams above its last stream id, which were not processed.
    cause.is_some_and(|cause| {
        cause.is_remote()
            && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
