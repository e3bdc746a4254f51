//! What the filters, the attempts and the bodies of one request share.

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox::internals::rejection;
use breakerbox::{Breaker, Outcome, OwnedPermit};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{BodyJudge, is_grpc};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Version};
use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use crate::reply::{Answer, Failure, FailureKind};
use crate::request::{self, Upload};
use crate::server::{Client, Site};

/// Names a request in error replies and logs: its connection's number, and its own within that.
#[derive(Clone, Copy)]
pub(crate) struct RequestId(pub(crate) u64, pub(crate) u64);

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{}", self.0, self.1)
    }
}

pub(crate) struct Exchange {
    pub(crate) id: RequestId,
    pub(crate) client: Rc<Client>,
    /// The configuration at the request's start, which it keeps through a reload.
    pub(crate) site: Rc<Site>,
    pub(crate) started: Instant,
    pub(crate) method: Method,
    pub(crate) version: Version,
    /// As the client sent it.
    pub(crate) target: PathAndQuery,
    pub(crate) host: Option<HeaderValue>,
    pub(crate) is_from_trusted_proxy: bool,
    pub(crate) is_grpc: bool,
    pub(crate) upload: Upload,
    /// The place of the route that matched.
    pub(crate) route: Cell<Option<usize>>,
    pub(crate) has_client_left: Cell<bool>,
    /// Breakers that want to learn how the call ends even if the client leaves.
    onlookers: Cell<u32>,
    has_time_limit: Cell<bool>,
    queued: Cell<u32>,
    /// Set while a call that ran out of time is being dropped.
    is_timing_out: Cell<bool>,
}

impl Exchange {
    pub(crate) fn new(client: &Rc<Client>, head: &Parts) -> Rc<Self> {
        let site = client.worker.site();
        Rc::new(Self {
            id: client.begin_request(),
            client: Rc::clone(client),
            started: Instant::now(),
            method: head.method.clone(),
            version: head.version,
            target: head
                .uri
                .path_and_query()
                .cloned()
                .unwrap_or(PathAndQuery::from_static("/")),
            host: request::host(head),
            is_from_trusted_proxy: site.plan.trusted_proxies.contains(client.address.ip()),
            is_grpc: head.version == Version::HTTP_2 && is_grpc(&head.headers),
            site,
            upload: Upload::default(),
            route: Cell::new(None),
            has_client_left: Cell::new(false),
            onlookers: Cell::new(0),
            has_time_limit: Cell::new(false),
            queued: Cell::new(0),
            is_timing_out: Cell::new(false),
        })
    }

    pub(crate) fn has_onlookers(&self) -> bool {
        self.onlookers.get() > 0
    }

    pub(crate) fn has_time_limit(&self) -> bool {
        self.has_time_limit.get()
    }

    pub(crate) fn is_timing_out(&self) -> bool {
        self.is_timing_out.get()
    }

    /// Drops a call that has run out of time, in a way that the breakers inside it can tell from a
    /// cancellation. Returns a failure if the time went on waiting for the client or in a queue.
    fn time_out(&self, drop_call: impl FnOnce()) -> Option<Box<Failure>> {
        self.upload.blame_if_silent();
        let is_queued = self.queued.get() > 0;
        let excuse = self.upload.failure();
        let excuse = excuse.or_else(|| is_queued.then(|| Failure::new(FailureKind::Overloaded)));
        self.is_timing_out.set(excuse.is_none());
        drop_call();
        self.is_timing_out.set(false);
        excuse
    }

    /// Runs a wait for which no upstream is to blame.
    pub(crate) async fn in_queue<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Place<'a>(&'a Cell<u32>);

        impl Drop for Place<'_> {
            fn drop(&mut self) {
                self.0.update(|queued| queued - 1);
            }
        }

        self.queued.update(|queued| queued + 1);
        let _place = Place(&self.queued);
        wait.await
    }

    /// Fails `call` as `kind` if `limit` passes with neither its answer nor more of the request's
    /// body, nor a wait for that. So a long upload is not taken for a slow upstream.
    pub(crate) fn within<F>(
        &self,
        limit: Option<Duration>,
        kind: FailureKind,
        call: F,
    ) -> Within<'_, F> {
        self.has_time_limit.update(|had| had || limit.is_some());
        Within {
            call: Some(call),
            timer: None,
            exchange: self,
            limit,
            kind,
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.client.end_request();
    }
}

pin_project! {
    pub(crate) struct Within<'a, F> {
        #[pin]
        call: Option<F>,
        #[pin]
        timer: Option<Sleep>,
        exchange: &'a Exchange,
        limit: Option<Duration>,
        kind: FailureKind,
    }
}

impl<F: Future<Output = Answer>> Future for Within<'_, F> {
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let mut this = self.project();
        let call = this
            .call
            .as_mut()
            .as_pin_mut()
            .expect("polled after its end");
        if let Poll::Ready(answer) = call.poll(cx) {
            return Poll::Ready(answer);
        }
        let limit = *this.limit;
        let deadline_from = |start: Instant| start.checked_add(limit?);
        if this.timer.is_none() {
            this.timer
                .set(deadline_from(Instant::now()).map(sleep_until));
        }
        let Some(mut timer) = this.timer.as_pin_mut() else {
            return Poll::Pending;
        };
        loop {
            ready!(timer.as_mut().poll(cx));
            let upload = &this.exchange.upload;
            let start = upload
                .is_paused()
                .then(Instant::now)
                .or(upload.progressed_at());
            match start.and_then(deadline_from) {
                Some(later) if later > timer.deadline() => timer.as_mut().reset(later),
                _ => break,
            }
        }
        let excuse = this.exchange.time_out(|| this.call.set(None));
        Poll::Ready(Err(excuse.unwrap_or_else(|| Failure::new(*this.kind))))
    }
}

/// A call that a breaker has admitted. Dropped unfinished, it is a failure if its time ran out,
/// and otherwise, as a hedge's loser for one, it is ignored.
pub(crate) struct Admitted<'a> {
    permit: Option<OwnedPermit>,
    exchange: &'a Exchange,
    is_onlooker: bool,
}

impl<'a> Admitted<'a> {
    /// With `is_onlooker`, the call goes on when the client leaves.
    pub(crate) fn new(permit: OwnedPermit, exchange: &'a Exchange, is_onlooker: bool) -> Self {
        exchange
            .onlookers
            .update(|count| count + u32::from(is_onlooker));
        Self {
            permit: Some(permit),
            exchange,
            is_onlooker,
        }
    }

    /// Awaits `call`, but gives the permit back if the client is still uploading after `patience`.
    /// The answer is then judged on a new one, so a slow client is no slow call and holds no probe.
    pub(crate) async fn during_upload(
        &mut self,
        breaker: &Breaker,
        patience: Duration,
        mut call: Pin<&mut impl Future<Output = Answer>>,
    ) -> Answer {
        if let Ok(answer) = timeout(patience, call.as_mut()).await {
            return answer;
        }
        let Some(permit) = self.permit.take_if(|_| !self.exchange.upload.has_ended()) else {
            return call.await;
        };
        permit.record(Outcome::Ignore);
        let answer = call.await;
        if rejection(breaker).is_none() {
            self.permit = breaker.try_acquire_owned().ok();
        }
        answer
    }

    /// Records what is known by now, and leaves the rest to the reply's body.
    pub(crate) fn judge(mut self, classifier: &HttpClassifier, answer: &mut Answer) {
        let Some(permit) = self.permit.take() else {
            return;
        };
        match answer {
            Ok(reply) => {
                let judge = BodyJudge::new(classifier, reply, permit);
                reply.body_mut().add_judge(judge);
            }
            Err(failure) => permit.record(failure.kind.outcome()),
        }
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.exchange
            .onlookers
            .update(|count| count - u32::from(self.is_onlooker));
        if let Some(permit) = self.permit.take() {
            permit.record(if self.exchange.is_timing_out() {
                Outcome::Failure
            } else {
                Outcome::Ignore
            });
        }
    }
}
