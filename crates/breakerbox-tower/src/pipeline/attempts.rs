//! One request on its way through a pipeline.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use breakerbox::internals::{Held, Work, run_work};
use breakerbox::{Breaker, Error, Judgement, Outcome, Pipeline, Rejected};
use tower::Service;
use tower::util::Oneshot;

use crate::BoxError;
use crate::http::rules::Fault;

/// A request, and how to copy it, send it and judge what comes back.
pub(crate) struct Attempts<Request, Again, Start, Settle> {
    first: Option<Request>,
    /// A copy is made when the pipeline asks whether it may repeat. By the time that the attempt
    /// starts, after a backoff or a queue, it might be too late to make one.
    copies: Vec<Request>,
    again: Again,
    start: Start,
    settle: Settle,
    on_drop: Option<Outcome>,
}

impl<Request, Again, Start, Settle> Attempts<Request, Again, Start, Settle> {
    pub(crate) fn new<T, E, F>(first: Request, again: Again, start: Start, settle: Settle) -> Self
    where
        Again: FnMut() -> Option<Request>,
        Start: FnMut(Request) -> F,
        F: Future<Output = Result<T, E>>,
        Settle: FnMut(&mut Result<T, E>, Held) -> Judgement,
    {
        Self {
            first: Some(first),
            copies: Vec::new(),
            again,
            start,
            settle,
            on_drop: None,
        }
    }

    /// Has the breaker ignore a call that is dropped, however long it ran.
    pub(crate) fn ignoring_drops(mut self) -> Self {
        self.on_drop = Some(Outcome::Ignore);
        self
    }
}

impl<T, E, F, Request, Again, Start, Settle> Work for Attempts<Request, Again, Start, Settle>
where
    Again: FnMut() -> Option<Request>,
    Start: FnMut(Request) -> F,
    F: Future<Output = Result<T, E>>,
    Settle: FnMut(&mut Result<T, E>, Held) -> Judgement,
{
    type Value = T;
    type Error = E;
    type Attempt = F;

    fn start(&mut self) -> F {
        let request = self.first.take().or_else(|| self.copies.pop());
        (self.start)(request.expect("`may_repeat` comes before every attempt but the first"))
    }

    fn settle(&mut self, result: &mut Result<T, E>, held: Held) -> Judgement {
        (self.settle)(result, held)
    }

    fn may_repeat(&mut self) -> bool {
        (self.again)().map(|copy| self.copies.push(copy)).is_some()
    }

    fn on_drop(&mut self) -> Option<Outcome> {
        self.on_drop
    }
}

/// Takes the instance that `poll_ready` made ready, and leaves a clone.
pub(crate) fn take_ready<S: Clone>(inner: &mut S) -> S {
    std::mem::replace(inner, inner.clone())
}

/// Sends the first attempt to `next`. Each further one waits for a clone of its own to be ready.
pub(crate) fn instances<S: Service<Request> + Clone, Request>(
    mut next: S,
) -> impl FnMut(Request) -> Oneshot<S, Request> {
    move |request| Oneshot::new(take_ready(&mut next), request)
}

/// Tells a transport error from the rejection of a layer further in.
pub(crate) fn fault_of(error: &dyn Any) -> Fault {
    match error.downcast_ref::<BoxError>() {
        Some(error) if error.is::<Rejected>() => Fault::Local,
        _ => Fault::Transport,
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

/// Runs `work`, under `breaker` if there is one and else under the pipeline's own.
pub(crate) fn run<'a, T, E, F, W, Output>(
    pipeline: Pipeline,
    breaker: Option<Breaker>,
    work: W,
    finish: impl FnOnce(Result<T, Error<E>>) -> Output + Send + 'a,
) -> Boxed<'a, Output>
where
    T: Send + 'a,
    E: Send + 'a,
    F: Future<Output = Result<T, E>> + Send + 'a,
    W: Work<Value = T, Error = E, Attempt = F> + Send + 'a,
{
    Box::pin(async move { finish(run_work(&pipeline, breaker.as_ref(), work).await) })
}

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

impl<T, E> fmt::Debug for PipelineFuture<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineFuture").finish_non_exhaustive()
    }
}
