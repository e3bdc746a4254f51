//! One request on its way through a pipeline.

use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox::adapter::{Permits, Start, Work};
use breakerbox::{Error, Judgement, Outcome, Rejected};

use super::sender::AttemptSender;
use crate::BoxError;
use crate::http::attempt::AttemptFault;
use crate::http::rules::Rules;

/// A request, and how to copy it, send it and judge what comes back.
pub(crate) struct RequestWork<Request, Again, To, Settle> {
    first: Option<Request>,
    /// A copy is made when the pipeline asks whether it may repeat. By the time that the attempt
    /// starts, after a backoff or a queue, copying might no longer be possible.
    copies: Vec<Request>,
    again: Again,
    to: To,
    settle: Settle,
    on_drop: Option<Outcome>,
    max_retry_after: Option<Duration>,
}

impl<Request, Again, To, Settle> RequestWork<Request, Again, To, Settle> {
    pub(crate) fn new<T, E>(first: Request, again: Again, to: To, settle: Settle) -> Self
    where
        Again: FnMut() -> Option<Request>,
        To: AttemptSender<Request, Value = T, Error = E>,
        Settle: FnMut(&mut Result<T, E>, &mut Permits) -> Judgement,
    {
        Self {
            first: Some(first),
            copies: Vec::new(),
            again,
            to,
            settle,
            on_drop: None,
            max_retry_after: None,
        }
    }

    pub(crate) fn under(mut self, rules: &Rules) -> Self {
        self.on_drop = (!rules.judges_drops).then_some(Outcome::Ignore);
        self.max_retry_after = rules.max_retry_after;
        self
    }
}

impl<T, E, Request, Again, To, Settle> Work for RequestWork<Request, Again, To, Settle>
where
    Again: FnMut() -> Option<Request>,
    To: AttemptSender<Request, Value = T, Error = E>,
    Settle: FnMut(&mut Result<T, E>, &mut Permits) -> Judgement,
{
    type Value = T;
    type Error = E;
    type Future = To::Future;
    type Target = To::Target;

    const MAY_BE_REJECTED: bool = true;

    fn target(&mut self) -> To::Target {
        self.to.target()
    }

    fn poll_ready(target: &mut To::Target, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        To::poll_ready(target, cx)
    }

    fn start(&mut self, target: To::Target, start: Start<'_>) -> To::Future {
        let request = self.first.take().or_else(|| self.copies.pop());
        let request = request.expect("`may_repeat` comes before every attempt but the first");
        self.to.start(target, request, &start)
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
