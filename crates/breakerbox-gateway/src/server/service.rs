//! One request, between hyper and the routes.

use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox_tower::BoxError;
use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Response, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::Client;
use super::client::Debt;
use crate::exchange::Exchange;
use crate::reply::{Answer, FailureKind, ReplyBody};
use crate::request::Request;
use crate::{filter, log};

/// nginx's status for a client that left before its reply. It appears in logs and metrics only.
const CLIENT_LEFT: u16 = 499;

/// How long a breaker waits for the answer to a client that has left, on a route with no time limit.
const ORPHAN_LIMIT: Duration = Duration::from_secs(30);

/// How many such answers a worker waits for at once. No limit on connections covers these calls,
/// and a breaker learns enough from this many.
const MAX_ORPHANS: usize = 512;

pub(super) struct Service(pub(super) Rc<Client>);

impl hyper::service::Service<http::Request<Incoming>> for Service {
    type Response = Response<Delivery>;
    type Error = Infallible;
    type Future = Awaited;

    fn call(&self, request: http::Request<Incoming>) -> Awaited {
        let (head, body) = request.into_parts();
        let exchange = Exchange::new(&self.0, &head);
        let mut debt = Debt::default();
        debt.incur(&self.0);
        if exchange.is_grpc {
            exchange.upload.allow_pauses();
        }
        let request = Request::admit(head, body, &exchange);
        let shared = Rc::clone(&exchange);
        let answer = Box::pin(async move { filter::dispatch(request?, &shared).await });
        Awaited {
            answer: Some(answer),
            exchange,
            debt,
        }
    }
}

/// The reply that a client waits for. hyper drops it if the client leaves.
pub(super) struct Awaited {
    answer: Option<Pin<Box<dyn Future<Output = Answer>>>>,
    exchange: Rc<Exchange>,
    debt: Debt,
}

impl Awaited {
    fn count(&mut self, status: u16) {
        let (exchange, now) = (&self.exchange, Instant::now());
        self.debt.settle(&exchange.client, now);
        let plan = &exchange.site.plan;
        let metrics = exchange
            .route
            .get()
            .map_or(&plan.unrouted, |place| &plan.routes[place].metrics);
        metrics.count_request(status, now - exchange.started);
    }
}

impl Future for Awaited {
    type Output = Result<Response<Delivery>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // Out of its place meanwhile, so that one that panics is not polled again by `drop`.
        let mut running = self.answer.take().expect("polled after its end");
        let Poll::Ready(answer) = running.as_mut().poll(cx) else {
            self.answer = Some(running);
            return Poll::Pending;
        };
        drop(running);
        let exchange = Rc::clone(&self.exchange);
        let mut reply = answer.unwrap_or_else(|failure| failure.into_reply(&exchange));
        let status = reply.status();
        self.count(status.as_u16());
        exchange.upload.allow_pauses();
        let ends_by_closing =
            exchange.version == Version::HTTP_10 && reply.size_hint().exact().is_none();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            exchange.client.tunnel.set(reply.body_mut().take_tunnel());
        } else if ends_by_closing
            || (exchange.version != Version::HTTP_2 && exchange.upload.spoils_connection(status))
        {
            reply
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
            // To an HTTP/1.1 reply for an HTTP/1.0 client, hyper would add `keep-alive`.
            *reply.version_mut() = exchange.version;
        } else if exchange.version == Version::HTTP_2 && exchange.method == Method::HEAD {
            // hyper leaves out the body for HTTP/1.1 only.
            *reply.body_mut() = ReplyBody::default();
        }
        let progress = Progress::Sending;
        Poll::Ready(Ok(reply.map(|body| Delivery {
            body,
            exchange,
            debt: Debt::default(),
            status,
            sent: 0,
            progress,
        })))
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if !self.debt.is_owed() {
            return;
        }
        self.count(CLIENT_LEFT);
        log::access(&self.exchange, CLIENT_LEFT, 0, false);
        self.exchange.has_client_left.set(true);
        // If breakers learned nothing from such calls, impatient clients would hide a hang.
        let orphans = &self.exchange.client.worker.orphans;
        if self.exchange.has_onlookers()
            && Rc::strong_count(orphans) <= MAX_ORPHANS
            && let Some(answer) = self.answer.take()
        {
            let (exchange, counted) = (Rc::clone(&self.exchange), Rc::clone(orphans));
            tokio::task::spawn_local(async move {
                let _counted = counted;
                let limit = (!exchange.has_time_limit()).then_some(ORPHAN_LIMIT);
                _ = exchange.within(limit, FailureKind::TimeLimit, answer).await;
            });
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Sending,
    Complete,
    Broken,
}

/// A reply's body on its way to the client.
pub(super) struct Delivery {
    body: ReplyBody,
    exchange: Rc<Exchange>,
    debt: Debt,
    status: StatusCode,
    sent: u64,
    progress: Progress,
}

impl Body for Delivery {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let client = &this.exchange.client;
        if this.progress == Progress::Broken {
            client
                .needs_reset
                .set(this.exchange.version == Version::HTTP_10);
            // Not the upstream's own error, whose HTTP/2 code hyper would pass on, even "no error".
            return Poll::Ready(Some(Err("the upstream broke off".into())));
        }
        this.debt.incur(client);
        let polled = ready!(Pin::new(&mut this.body).poll_frame(cx));
        this.debt.settle(client, Instant::now());
        if !matches!(polled, Some(Err(_))) || this.exchange.upload.failure().is_none() {
            this.body.show_judges(&polled);
        }
        let Ok(frame) = polled.transpose() else {
            // One more turn lets hyper flush what did arrive.
            this.progress = Progress::Broken;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        };
        match frame.as_ref().and_then(Frame::data_ref) {
            Some(data) => this.sent += data.len() as u64,
            None => this.progress = Progress::Complete,
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.progress != Progress::Broken && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.debt.is_owed() {
            self.debt.settle(&self.exchange.client, Instant::now());
        }
        let is_complete = self.progress == Progress::Complete
            || self.is_end_stream()
            || self.exchange.method == Method::HEAD;
        log::access(&self.exchange, self.status.as_u16(), self.sent, is_complete);
    }
}
