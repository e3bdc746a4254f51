//! One request on its way through a pipeline.

use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox::adapter::{Permits, Start, Work};
use breakerbox::{Error, Judgement, Outcome, Rejected};
use tower::Service;
use tower::util::Oneshot;

use crate::BoxError;
use crate::http::attempt::AttemptFault;
use crate::http::rules::HttpRules;

/// A request, and how to copy it, send it and judge what comes back.
pub(crate) struct RequestWork<S, Request, Again, Prepare, Settle> {
    /// The first attempt gets the instance that `poll_ready` made ready, and the others get clones.
    service: S,
    first: Option<Request>,
    /// A copy is made when the pipeline asks whether it may repeat. By the time that the attempt
    /// starts, after a backoff or a queue, copying might no longer be possible.
    copies: Vec<Request>,
    again: Again,
    /// Adds to a request what is known only when its attempt starts, such as the time left.
    prepare: Prepare,
    settle: Settle,
    on_drop: Option<Outcome>,
    max_retry_after: Option<Duration>,
}

impl<S, Request, Again, Prepare, Settle> RequestWork<S, Request, Again, Prepare, Settle> {
    pub(crate) fn new(
        service: S,
        first: Request,
        again: Again,
        prepare: Prepare,
        settle: Settle,
    ) -> Self {
        Self {
            service,
            first: Some(first),
            copies: Vec::new(),
            again,
            prepare,
            settle,
            on_drop: None,
            max_retry_after: None,
        }
    }

    pub(crate) fn under(mut self, rules: &HttpRules) -> Self {
        self.on_drop = rules.is_server.then_some(Outcome::Ignore);
        self.max_retry_after = rules.max_retry_after;
        self
    }
}

impl<S, Request, Sent, T, E, Again, Prepare, Settle> Work
    for RequestWork<S, Request, Again, Prepare, Settle>
where
    S: Service<Sent, Response = T, Error = E> + Clone,
    Again: FnMut() -> Option<Request>,
    Prepare: FnMut(Request, &Start<'_>) -> Sent,
    Settle: FnMut(&mut Result<T, E>, &mut Permits) -> Judgement,
{
    type Value = T;
    type Error = E;
    type Future = Oneshot<S, Sent>;
    type Target = S;

    const MAY_BE_REJECTED: bool = true;

    fn target(&mut self) -> S {
        take_ready(&mut self.service)
    }

    fn poll_ready(target: &mut S, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        target.poll_ready(cx)
    }

    fn start(&mut self, target: S, start: Start<'_>) -> Self::Future {
        let request = self.first.take().or_else(|| self.copies.pop());
        let request = request.expect("`may_repeat` comes before every attempt but the first");
        Oneshot::new(target, (self.prepare)(request, &start))
    }

    fn settle(&mut self, result: &mut Result<T, E>, permits: &mut Permits) -> Judgement {
        (self.settle)(result, permits)
    }

    fn may_repeat(&mut self) -> bool {
        (self.again)().map(|copy| self.copies.push(copy)).is_some()
    }

    fn max_retry_after(&self) -> Option<Duration> {
        self.max_retry_after
    }

    fn on_drop(&mut self) -> Option<Outcome> {
        self.on_drop
    }
}

/// Takes the instance that `poll_ready` made ready, and leaves a clone.
pub(crate) fn take_ready<S: Clone>(service: &mut S) -> S {
    std::mem::replace(service, service.clone())
}

/// Tells a transport error from the refusal of a layer further in.
pub(crate) fn fault_of(error: &dyn Any) -> AttemptFault {
    match error.downcast_ref::<BoxError>() {
        Some(error) if error.is::<Rejected>() => AttemptFault::Local,
        _ => AttemptFault::Transport,
    }
}

/// Boxes the cause itself, so that callers can downcast to it.
pub(crate) fn box_cause<T, E: Into<BoxError>>(result: Result<T, Error<E>>) -> Result<T, BoxError> {
    result.map_err(|error| match error {
        Error::Rejected(rejected) => rejected.into(),
        Error::TimedOut(timed_out) => timed_out.into(),
        Error::Inner(error) => error.into(),
    })
}

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The response of a [`PipelineService`](crate::PipelineService) or a
/// [`ServerService`](crate::ServerService). It is `Send`.
#[must_use = "futures do nothing unless they are polled"]
pub struct PipelineFuture<T, E>(pub(crate) Boxed<'static, Result<T, E>>);

impl<T, E> Future for PipelineFuture<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

opaque_debug!(PipelineFuture<T, E>);
