//! Takes one request from a client's connection to the routes, and its reply back.

use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox_tower::BoxError;
use breakerbox_tower::internals::{grpc_status, has_grpc_failure, is_grpc};
use bytes::Bytes;
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use tokio::time::Instant;

use super::access_log;
use super::error_reply::{add_proxy_status, error_reply};
use super::orphans::Orphan;
use super::recipient;
use super::worker::{LocalPlan, Worker};
use crate::ending::Delivery;
use crate::exchange::attempts::Attempts;
use crate::exchange::request_id::X_REQUEST_ID;
use crate::exchange::{
    Answer, AttemptResult, Client, Ending, Exchange, FailureKind, PendingReply, Polled, Reply,
    ReplyBody, Request, grpc, within,
};
use crate::net::incoming::Incoming;
use crate::plan::Plan;

/// How long a call may go on after its client has left, on a route with no time limit.
const ORPHAN_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct ClientService {
    pub(super) client: Rc<Client>,
    pub(super) worker: Rc<Worker>,
}

impl hyper::service::Service<http::Request<hyper::body::Incoming>> for ClientService {
    type Response = Response<OutgoingBody>;
    type Error = Infallible;
    type Future = ReplyFuture;

    fn call(&self, request: http::Request<hyper::body::Incoming>) -> ReplyFuture {
        let (head, body) = request.into_parts();
        self.answer(head, Incoming::Http1(body))
    }
}

impl ClientService {
    pub(super) fn answer(&self, mut head: Parts, body: Incoming) -> ReplyFuture {
        let local = self.worker.local();
        let attempts = (local.plan.records_attempts).then(|| begin_record(&local.plan, &mut head));
        let exchange = Exchange::new(&self.client, &local.rules, &head, attempts);
        let mut pending = PendingReply::default();
        pending.begin(&self.client);
        if exchange.is_grpc {
            exchange.upload.allow_pauses();
        }
        let request = Request::admit(head, body, &exchange);
        let answer = Box::pin({
            let (local, exchange) = (Rc::clone(&local), Rc::clone(&exchange));
            async move {
                let mut request = request?;
                if recipient::ends_here(&mut request) {
                    return recipient::answer(&request);
                }
                let router = &local.plan.router;
                router.dispatch(request, &exchange, &local.pools).await
            }
        });
        ReplyFuture {
            answer: Some(answer),
            exchange,
            local,
            worker: Rc::clone(&self.worker),
            pending,
        }
    }
}

/// The reply that a client waits for. It is dropped if the client leaves.
pub(super) struct ReplyFuture {
    answer: Option<Pin<Box<dyn Future<Output = Answer>>>>,
    exchange: Rc<Exchange>,
    local: Rc<LocalPlan>,
    worker: Rc<Worker>,
    pending: PendingReply,
}

impl ReplyFuture {
    fn count(&mut self, Delivery { status, ending, .. }: &Delivery) {
        let (exchange, now) = (&self.exchange, Instant::now());
        self.pending.end(&exchange.client, now);
        let counters = self.local.counters_of(exchange);
        exchange.waited.set(now - exchange.started);
        counters.count_request(*status, exchange.waited.get());
        if let Ending::Refused(..) = ending {
            let route = self.local.route_of(exchange).map(|it| it.id.as_str());
            self.worker.shared.limit_log.note(ending, route, now);
        }
    }
}

impl Future for ReplyFuture {
    type Output = Result<Response<OutgoingBody>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The future is taken out while it is polled, so that `drop` does not poll it again after a panic.
        let mut running = self.answer.take().expect("polled after its end");
        let Poll::Ready(answer) = running.as_mut().poll(cx) else {
            self.answer = Some(running);
            return Poll::Pending;
        };
        drop(running);
        let exchange = Rc::clone(&self.exchange);
        let (mut reply, delivery) = conclude(answer, &exchange);
        let status = reply.status();
        (reply.headers_mut()).insert(X_REQUEST_ID, exchange.id.value.clone());
        self.count(&delivery);
        exchange.upload.allow_pauses();
        let ends_by_closing =
            exchange.version == Version::HTTP_10 && reply.size_hint().exact().is_none();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            exchange.client.tunnel.set(reply.body_mut().tunnel().take());
        } else if ends_by_closing
            || (exchange.version != Version::HTTP_2
                && (self.worker.is_draining() || exchange.upload.spoils_connection(status)))
        {
            reply
                .headers_mut()
                .append(CONNECTION, HeaderValue::from_static("close"));
            // hyper would add `keep-alive` to an HTTP/1.1 reply for an HTTP/1.0 client.
            *reply.version_mut() = exchange.version;
        } else if exchange.version == Version::HTTP_2 && exchange.method == Method::HEAD {
            // hyper leaves out the body for HTTP/1.1 only.
            *reply.body_mut() = ReplyBody::default();
        }
        let send_state = SendState::Sending;
        let is_grpc =
            exchange.is_grpc && is_grpc(reply.headers()) && reply.size_hint().exact().is_none();
        Poll::Ready(Ok(reply.map(|body| OutgoingBody {
            body,
            exchange,
            local: Rc::clone(&self.local),
            worker: Rc::clone(&self.worker),
            pending: PendingReply::default(),
            delivery,
            send_state,
            is_grpc,
        })))
    }
}

impl Drop for ReplyFuture {
    fn drop(&mut self) {
        if !self.pending.is_pending() {
            return;
        }
        let refusal = self.exchange.refusal_by_queue();
        let ending = refusal.map_or(Ending::Failed(FailureKind::ClientLeft), |it| it.ending);
        let delivery = Delivery::new(Delivery::CLIENT_LEFT, ending);
        self.count(&delivery);
        (self.local.counters_of(&self.exchange)).count_ending(&delivery.ending);
        self.exchange.has_client_left.set(true);
        // A gRPC server must learn that a call is cancelled, so a gRPC call ends here and is judged by the client's wait.
        let needs_verdict = self.exchange.waiting_breakers.get() > 0 && !self.exchange.is_grpc;
        if (needs_verdict || self.exchange.authorizing.any())
            && let Some(orphan) = Orphan::admit(&self.local, &self.worker)
            && let Some(answer) = self.answer.take()
        {
            let (exchange, local) = (Rc::clone(&self.exchange), Rc::clone(&self.local));
            tokio::task::spawn_local(async move {
                let limit = (!exchange.has_time_limit.get()).then_some(ORPHAN_LIMIT);
                let answer = within(&exchange, limit, FailureKind::TimeLimit, answer);
                orphan.run(answer).await;
                report(&exchange, &local, &delivery);
            });
        } else {
            self.answer = None;
            report(&self.exchange, &self.local, &delivery);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SendState {
    Sending,
    Complete,
    Broken,
}

/// A reply's body on its way to the client.
pub(super) struct OutgoingBody {
    body: ReplyBody,
    exchange: Rc<Exchange>,
    local: Rc<LocalPlan>,
    worker: Rc<Worker>,
    pending: PendingReply,
    delivery: Delivery,
    send_state: SendState,
    /// Whether this is a gRPC stream, whose trailers can report that the body broke off.
    is_grpc: bool,
}

impl OutgoingBody {
    /// Records that the client has read part of a frame, so that its connection is not taken for idle.
    pub(super) fn note_reading(&mut self) {
        self.pending.end(&self.exchange.client, Instant::now());
    }

    /// Records that the client will not get all of the body.
    pub(super) fn abandon(&mut self) {
        self.send_state = SendState::Broken;
    }
}

/// Records what only the end of the body shows. With a `reason`, the request has failed after all.
fn amend(
    exchange: &Exchange,
    delivery: &mut Delivery,
    result: AttemptResult,
    reason: Option<FailureKind>,
) {
    if let Some(attempts) = &exchange.attempts {
        attempts.amend(result);
    }
    if let (Ending::Served, Some(reason)) = (&delivery.ending, reason) {
        delivery.ending = Ending::Failed(reason);
    }
}

/// Passes the result of `poll_frame` to the breakers and the log, unless it is an error that the client's upload caused.
fn observe(body: &mut ReplyBody, polled: &Polled, exchange: &Exchange, delivery: &mut Delivery) {
    if matches!(polled, Some(Err(_))) {
        if exchange.upload.failure().is_some() {
            return;
        }
        let reason = body.failure();
        amend(
            exchange,
            delivery,
            AttemptResult::Failed(reason),
            Some(reason),
        );
    }
    body.show_judges(polled);
}

impl Body for OutgoingBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let client = &this.exchange.client;
        if this.send_state == SendState::Broken {
            client
                .needs_reset
                .set(this.exchange.version == Version::HTTP_10);
            return Poll::Ready(Some(Err("the upstream broke off".into())));
        }
        let Poll::Ready(polled) = Pin::new(&mut this.body).poll_frame(cx) else {
            this.pending.begin(client);
            return Poll::Pending;
        };
        // A first frame that arrived with the head needs no new timestamp, which saves reading the clock.
        if this.pending.is_pending() || this.delivery.bytes > 0 {
            this.pending.end(client, Instant::now());
        }
        observe(&mut this.body, &polled, &this.exchange, &mut this.delivery);
        let frame = match polled.transpose() {
            Ok(frame) => frame,
            Err(error) => {
                this.send_state = SendState::Broken;
                if this.is_grpc {
                    let clients_fault = this.exchange.upload.failure();
                    let trailers =
                        grpc::broken_off(clients_fault.as_deref(), &*BoxError::from(error));
                    this.delivery.grpc_status = grpc_status(&trailers);
                    return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
                }
                // The error is returned at the next poll, so that hyper first flushes the data that did arrive.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        };
        if this.is_grpc
            && let Some(trailers) = frame.as_ref().and_then(Frame::trailers_ref)
            && let Some(result) = AttemptResult::of_grpc(trailers)
        {
            let reason = has_grpc_failure(trailers).then_some(FailureKind::ErrorStatus);
            this.delivery.grpc_status = grpc_status(trailers);
            amend(&this.exchange, &mut this.delivery, result, reason);
        }
        match frame.as_ref().and_then(Frame::data_ref) {
            Some(data) => this.delivery.bytes += data.len() as u64,
            None => this.send_state = SendState::Complete,
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.send_state != SendState::Broken && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for OutgoingBody {
    fn drop(&mut self) {
        if self.pending.is_pending() {
            self.pending.end(&self.exchange.client, Instant::now());
        }
        let has_sent_all = self.body.is_end_stream() || self.size_hint().exact() == Some(0);
        self.delivery.is_complete = self.send_state == SendState::Complete
            || (self.send_state == SendState::Sending && has_sent_all)
            || self.exchange.method == Method::HEAD;
        let needs_verdict = !self.delivery.is_complete && self.body.outlives_client();
        if needs_verdict && let Some(orphan) = Orphan::admit(&self.local, &self.worker) {
            let (mut body, mut delivery) = (std::mem::take(&mut self.body), self.delivery.clone());
            let (exchange, local) = (Rc::clone(&self.exchange), Rc::clone(&self.local));
            tokio::task::spawn_local(async move {
                if let Some(polled) = orphan.run(body.end_of_silence()).await {
                    observe(&mut body, &polled, &exchange, &mut delivery);
                }
                finish(&exchange, &local, &delivery);
            });
        } else {
            // A worker waits for only so many bodies whose clients have left. The heads of the other replies have
            // counted as successes, so those replies would hide an outage if their bodies never counted as stalled.
            if needs_verdict && let Some(error) = self.body.presume_stall() {
                let polled = Some(Err(error));
                observe(&mut self.body, &polled, &self.exchange, &mut self.delivery);
            }
            finish(&self.exchange, &self.local, &self.delivery);
        }
    }
}

/// Counts and reports a request whose reply has ended.
fn finish(exchange: &Exchange, local: &LocalPlan, delivery: &Delivery) {
    local.counters_of(exchange).count_ending(&delivery.ending);
    report(exchange, local, delivery);
}

/// Turns an answer into the client's reply, and records how the request ended.
fn conclude(answer: Answer, exchange: &Exchange) -> (Reply, Delivery) {
    let (mut reply, mut got) = match answer {
        Ok(reply) => {
            let (status, hidden) = (reply.status(), reply.extensions().get::<Ending>());
            let has_failed =
                status.is_server_error() || (exchange.is_grpc && has_grpc_failure(reply.headers()));
            let ending = hidden.cloned().unwrap_or(match has_failed {
                true => Ending::Failed(FailureKind::ErrorStatus),
                false => Ending::Served,
            });
            let mut got = Delivery::new(status.as_u16(), ending);
            got.is_fallback = hidden.is_some();
            (reply, got)
        }
        Err(failure) => {
            let mut got = Delivery::new(failure.status.as_u16(), failure.ending.clone());
            got.is_fallback = failure.is_fallbacks;
            got.fallback_failure = failure.is_fallbacks.then_some(failure.kind);
            (error_reply(*failure, exchange), got)
        }
    };
    if got.is_fallback || reply.body().is_own() {
        add_proxy_status(reply.headers_mut(), got.ending.reason());
    }
    if exchange.is_grpc {
        (got.sent_status, got.grpc_status) =
            (reply.status().as_u16(), grpc_status(reply.headers()));
    }
    (reply, got)
}

#[cfg_attr(not(feature = "traces"), expect(unused_variables, unused_mut))]
fn begin_record(plan: &Plan, head: &mut Parts) -> Box<Attempts> {
    let mut attempts = Box::<Attempts>::default();
    #[cfg(feature = "traces")]
    if let Some(tracer) = &plan.tracer {
        attempts.spans = Some(crate::traces::Spans::begin(tracer, head).into());
    }
    attempts
}

/// Writes a finished request to the access log, and ends its spans.
fn report(exchange: &Exchange, local: &LocalPlan, delivery: &Delivery) {
    let Some(attempts) = &exchange.attempts else {
        return;
    };
    let route = local.route_of(exchange).map(|route| route.id.as_str());
    if local.plan.access_log {
        access_log::write(exchange, attempts, route, delivery);
    }
    #[cfg(feature = "traces")]
    super::request_span::end(exchange, attempts, route, delivery);
}
