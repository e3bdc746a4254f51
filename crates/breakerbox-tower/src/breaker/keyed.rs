//! A breaker for each key of a request.

use std::fmt;
use std::task::{Context, Poll};

use breakerbox::{Outcome, Registry};
use tower::{Layer, Service};

use super::KeyedBreakerFuture;
use crate::{AnyError, BoxError, Classify, ClassifyFn, HttpClassifier, Key, PerHost};

/// Gives each request the breaker that a [`Registry`] keeps for its [`Key`], so that one host or
/// tenant can be down while the others are served. The registry bounds the number of breakers.
///
/// ```
/// use breakerbox::Registry;
/// use breakerbox_tower::KeyedBreakerLayer;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// struct Query { shard: u32 }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let registry = Registry::new();
/// let by_shard = |query: &Query| format!("shard-{}", query.shard);
/// let database = ServiceBuilder::new()
///     .layer(KeyedBreakerLayer::new(registry.clone(), by_shard))
///     .service_fn(|_: Query| async { Err::<(), _>("disk full") });
///
/// database.oneshot(Query { shard: 7 }).await.unwrap_err();
/// assert_eq!(registry.get("shard-7").failures(), 1);
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct KeyedBreakerLayer<K, C = AnyError> {
    registry: Registry,
    key: K,
    classifier: C,
}

impl<K> KeyedBreakerLayer<K> {
    /// For any service: an error is a failure.
    pub fn new(registry: Registry, key: K) -> Self {
        Self {
            registry,
            key,
            classifier: AnyError,
        }
    }
}

impl KeyedBreakerLayer<PerHost, HttpClassifier> {
    /// For an HTTP or gRPC client: a breaker [per host](PerHost), and the default [`HttpClassifier`].
    /// A tonic client's requests have a host only if it is made by `with_origin`.
    pub fn per_host(registry: Registry) -> Self {
        KeyedBreakerLayer::new(registry, PerHost).with_classifier(HttpClassifier::new())
    }
}

impl<K, C> KeyedBreakerLayer<K, C> {
    /// Lets a closure say what each result counts as.
    pub fn classify<T, E, F>(self, classify: F) -> KeyedBreakerLayer<K, ClassifyFn<F>>
    where
        F: Fn(&Result<T, E>) -> Outcome + Clone,
    {
        self.with_classifier(ClassifyFn(classify))
    }

    /// Replaces the classifier, as with an [`HttpClassifier`].
    pub fn with_classifier<D>(self, classifier: D) -> KeyedBreakerLayer<K, D> {
        KeyedBreakerLayer {
            registry: self.registry,
            key: self.key,
            classifier,
        }
    }
}

impl<K, C: fmt::Debug> fmt::Debug for KeyedBreakerLayer<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedBreakerLayer")
            .field("registry", &self.registry)
            .field("classifier", &self.classifier)
            .finish_non_exhaustive()
    }
}

impl<S, K: Clone, C: Clone> Layer<S> for KeyedBreakerLayer<K, C> {
    type Service = KeyedBreakerService<S, K, C>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        KeyedBreakerService { inner, layer }
    }
}

/// The service of a [`KeyedBreakerLayer`].
///
/// The service is always ready, since only the request shows which circuit applies. Unless that
/// circuit is open, the call waits for a clone of the inner service to be ready, and only then asks
/// the breaker.
#[derive(Clone)]
pub struct KeyedBreakerService<S, K, C = AnyError> {
    inner: S,
    layer: KeyedBreakerLayer<K, C>,
}

impl<S, K, C, Request> Service<Request> for KeyedBreakerService<S, K, C>
where
    S: Service<Request, Error: Into<BoxError>> + Clone,
    K: Key<Request>,
    C: Classify<S::Response, S::Error>,
{
    type Response = C::Response;
    type Error = BoxError;
    type Future = KeyedBreakerFuture<S, Request, C>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let layer = &self.layer;
        let breaker = layer.registry.get(&layer.key.key(&request));
        KeyedBreakerFuture::new(
            self.inner.clone(),
            request,
            breaker,
            layer.classifier.clone(),
        )
    }
}

impl<S: fmt::Debug, K, C: fmt::Debug> fmt::Debug for KeyedBreakerService<S, K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedBreakerService")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}
