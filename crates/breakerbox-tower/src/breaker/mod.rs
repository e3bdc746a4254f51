//! A circuit breaker as a tower layer.

mod future;
mod keyed;
mod keyed_future;

use std::task::{Context, Poll};

use breakerbox::adapter::local_breaker;
use breakerbox::{Breaker, Outcome, Rejected};
use tower::{Layer, Service};

use crate::local::Local;
use crate::readiness::{poll_now, poll_unless_open};
use crate::{AnyError, BoxError, Classify, ClassifyFn, HttpClassifier};

pub use future::BreakerFuture;
pub use keyed::{KeyedBreakerLayer, KeyedBreakerService};
pub use keyed_future::KeyedBreakerFuture;

/// Puts a [`Breaker`] in front of a service. All its services and their clones share that breaker.
///
/// ```
/// use breakerbox::{Breaker, Mode, Rejected};
/// use breakerbox_tower::BreakerLayer;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let breaker = Breaker::new();
/// let double = ServiceBuilder::new()
///     .layer(BreakerLayer::new(breaker.clone()))
///     .service_fn(|n: u32| async move { Ok::<_, std::io::Error>(n * 2) });
/// assert_eq!(double.clone().oneshot(21).await.unwrap(), 42);
///
/// breaker.set_mode(Mode::ForcedOpen);
/// assert!(double.oneshot(21).await.unwrap_err().is::<Rejected>());
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BreakerLayer<C = AnyError> {
    breaker: Breaker,
    classifier: C,
}

impl BreakerLayer {
    /// For any service: an error is a failure. HTTP and gRPC need [`http`](Self::http) instead,
    /// since a 500 is no error to tower.
    pub fn new(breaker: Breaker) -> Self {
        let classifier = AnyError;
        Self {
            breaker,
            classifier,
        }
    }
}

impl BreakerLayer<HttpClassifier> {
    /// For an HTTP or gRPC client, with the default [`HttpClassifier`].
    pub fn http(breaker: Breaker) -> Self {
        BreakerLayer::new(breaker).with_classifier(HttpClassifier::new())
    }
}

impl<C> BreakerLayer<C> {
    /// Lets a closure say what each result counts as.
    pub fn classify<T, E, F>(self, classify: F) -> BreakerLayer<ClassifyFn<F>>
    where
        F: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        self.with_classifier(ClassifyFn(classify))
    }

    /// Replaces the classifier, as with an [`HttpClassifier`] that has other rules.
    pub fn with_classifier<D>(self, classifier: D) -> BreakerLayer<D> {
        BreakerLayer {
            breaker: self.breaker,
            classifier,
        }
    }
}

impl<S, C: Clone> Layer<S> for BreakerLayer<C> {
    type Service = BreakerService<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService {
            inner,
            breaker: Local::new(self.breaker.clone()),
            skipped_for: None,
            classifier: self.classifier.clone(),
        }
    }
}

/// The service of a [`BreakerLayer`].
///
/// The service is ready when the inner service is, and at once while the circuit is open. It
/// refuses from `call`, with a [`Rejected`], because tower treats an error from `poll_ready` as the
/// end of the service.
///
/// After a refusal, the service keeps any capacity that the inner service has reserved for it,
/// until it makes a call or is dropped. So put a concurrency limit or a buffer outside this layer,
/// or use a clone for each call.
#[derive(Clone, Debug)]
pub struct BreakerService<S, C = AnyError> {
    inner: S,
    breaker: Local<Breaker>,
    /// The refusal for which the last `poll_ready` skipped the inner service, if it did.
    skipped_for: Option<Rejected>,
    classifier: C,
}

impl<S, C, Request> Service<Request> for BreakerService<S, C>
where
    S: Service<Request, Error: Into<BoxError>>,
    C: Classify<S::Response, S::Error>,
{
    type Response = C::Response;
    type Error = BoxError;
    type Future = BreakerFuture<S::Future, C>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let poll_inner = || self.inner.poll_ready(cx);
        poll_unless_open(&self.breaker.value, &mut self.skipped_for, poll_inner).map_err(Into::into)
    }

    // Inlining is forced so that the permit is built in place. Moving the permit would cost as much
    // as the rest of the breaker.
    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let skipped_for = self.skipped_for.take();
        let permit = match self.breaker.for_call(local_breaker).try_acquire_owned() {
            Ok(permit) => permit,
            Err(rejected) => return BreakerFuture::refused(rejected),
        };
        if let Some(rejected) = skipped_for
            && let Err((outcome, error)) = ready_after_all(&mut self.inner, rejected)
        {
            permit.record(outcome);
            return BreakerFuture::refused(error);
        }
        let future = self.inner.call(request);
        BreakerFuture::admitted(future, permit, self.classifier.clone())
    }
}

/// Polls the inner service, which `poll_ready` skipped because the circuit was still open then.
#[cold]
fn ready_after_all<Request>(
    inner: &mut impl Service<Request, Error: Into<BoxError>>,
    rejected: Rejected,
) -> Result<(), (Outcome, BoxError)> {
    match poll_now(|cx| inner.poll_ready(cx)) {
        Poll::Ready(ready) => ready.map_err(|error| (Outcome::Failure, error.into())),
        Poll::Pending => Err((Outcome::Ignore, rejected.into())),
    }
}
