//! The future of the keyed breaker layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use breakerbox::Breaker;
use pin_project_lite::pin_project;
use tower::Service;
use tower::util::Oneshot;

use super::BreakerFuture;
use crate::readiness::{poll_now, poll_unless_open};
use crate::{BoxError, Classify};

pin_project! {
    /// The response of a [`KeyedBreakerService`](crate::KeyedBreakerService). It is not boxed.
    pub struct KeyedBreakerFuture<S: Service<Request>, Request, C> {
        waiting: Option<UnreadyCall<S, Request, C>>,
        #[pin]
        call: Option<StartedCall<S, Request, C>>,
    }
}

type StartedCall<S, Request, C> = BreakerFuture<Oneshot<S, Request>, C>;

/// A call that waits for the inner service to be ready. The call has no permit yet. All keys share
/// the inner service, so one key's backlog would otherwise count against other keys' breakers.
struct UnreadyCall<S, Request, C> {
    inner: S,
    request: Request,
    breaker: Breaker,
    classifier: C,
}

impl<S: Service<Request, Error: Into<BoxError>>, Request, C> KeyedBreakerFuture<S, Request, C> {
    pub(super) fn new(inner: S, request: Request, breaker: Breaker, classifier: C) -> Self {
        let mut waiting = UnreadyCall {
            inner,
            request,
            breaker,
            classifier,
        };
        let (waiting, call) = match poll_now(|cx| waiting.poll_ready(cx)) {
            Poll::Ready(ready) => (None, Some(waiting.start(ready))),
            Poll::Pending => (Some(waiting), None),
        };
        Self { waiting, call }
    }
}

impl<S: Service<Request, Error: Into<BoxError>>, Request, C> UnreadyCall<S, Request, C> {
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        poll_unless_open(&self.breaker, &mut None, || self.inner.poll_ready(cx))
    }

    fn start(self, ready: Result<(), S::Error>) -> StartedCall<S, Request, C> {
        if let Err(error) = ready {
            return BreakerFuture::refused(error);
        }
        match self.breaker.try_acquire_owned() {
            Ok(permit) => {
                // `Oneshot` polls for readiness again, in case that was skipped while the circuit
                // was open.
                let future = Oneshot::new(self.inner, self.request);
                BreakerFuture::admitted(future, permit, self.classifier)
            }
            Err(rejected) => BreakerFuture::refused(rejected),
        }
    }
}

impl<S, Request, C> Future for KeyedBreakerFuture<S, Request, C>
where
    S: Service<Request, Error: Into<BoxError>>,
    C: Classify<S::Response, S::Error>,
{
    type Output = Result<C::Response, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(waiting) = this.waiting {
            let ready = ready!(waiting.poll_ready(cx));
            this.call
                .set(this.waiting.take().map(|waiting| waiting.start(ready)));
        }
        let call = this.call.as_pin_mut();
        call.expect("a call that is not waiting has started")
            .poll(cx)
    }
}

impl<S: Service<Request>, Request, C> fmt::Debug for KeyedBreakerFuture<S, Request, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedBreakerFuture").finish_non_exhaustive()
    }
}
