//! What a pipeline sends its attempts to.

use std::task::{Context, Poll};

use breakerbox::adapter::Start;
use tower::Service;
use tower::util::Oneshot;

/// Where the attempts of a request go. The items mean the same as in
/// [`Work`](breakerbox::adapter::Work).
pub(crate) trait AttemptSender<Request> {
    type Value;
    type Error;
    type Future: Future<Output = Result<Self::Value, Self::Error>>;
    type Target;

    fn target(&mut self) -> Self::Target;

    fn poll_ready(_: &mut Self::Target, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn start(&mut self, target: Self::Target, request: Request, start: &Start<'_>) -> Self::Future;
}

/// A closure is always ready.
impl<Request, T, E, F, StartFn> AttemptSender<Request> for StartFn
where
    StartFn: FnMut(Request, &Start<'_>) -> F,
    F: Future<Output = Result<T, E>>,
{
    type Value = T;
    type Error = E;
    type Future = F;
    type Target = ();

    fn target(&mut self) {}

    fn start(&mut self, (): (), request: Request, start: &Start<'_>) -> F {
        self(request, start)
    }
}

/// The instances of a tower service. The first is the instance that `poll_ready` made ready, and
/// the rest are clones.
pub(crate) struct ServiceInstances<S>(S);

impl<S: Clone> ServiceInstances<S> {
    pub(crate) fn of(inner: &mut S) -> Self {
        Self(take_ready(inner))
    }
}

impl<S: Service<Request> + Clone, Request> AttemptSender<Request> for ServiceInstances<S> {
    type Value = S::Response;
    type Error = S::Error;
    type Future = Oneshot<S, Request>;
    type Target = S;

    fn target(&mut self) -> S {
        take_ready(&mut self.0)
    }

    fn poll_ready(target: &mut S, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        target.poll_ready(cx)
    }

    fn start(&mut self, target: S, request: Request, _: &Start<'_>) -> Self::Future {
        Oneshot::new(target, request)
    }
}

/// Takes the instance that `poll_ready` made ready, and leaves a clone.
fn take_ready<S: Clone>(inner: &mut S) -> S {
    std::mem::replace(inner, inner.clone())
}
