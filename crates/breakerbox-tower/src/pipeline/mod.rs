//! A whole pipeline as a tower layer.

mod any;
pub(crate) mod attempts;
pub(crate) mod http;
pub(crate) mod policies;

use std::fmt;

use breakerbox::Registry;
use tower::Layer;

pub use self::http::HttpRequests;
use crate::Unkeyed;
pub use any::AnyRequests;
pub use attempts::PipelineFuture;
use policies::PipelineChoice;

/// Puts a [`Pipeline`](breakerbox::Pipeline) in front of a service. All its services and their clones
/// share the pipeline's state.
///
/// Make a layer with [`http`](Self::http) for an HTTP or gRPC client, or with [`new`](Self::new)
/// for any other service.
#[derive(Clone)]
#[must_use]
pub struct PipelineLayer<Requests = HttpRequests, K = Unkeyed> {
    policies: PipelineChoice<K>,
    requests: Requests,
}

impl<Requests> PipelineLayer<Requests> {
    /// Also puts each request through the breaker that `registry` keeps for its [`Key`](crate::Key). The
    /// pipeline's own policies, its breaker included, stay shared by all keys. To keep keys apart,
    /// use [`http_per_key`](PipelineLayer::http_per_key) or [`per_key`](PipelineLayer::per_key).
    pub fn keyed<K>(self, registry: Registry, key: K) -> PipelineLayer<Requests, K> {
        PipelineLayer {
            policies: self.policies.keyed(registry, key),
            requests: self.requests,
        }
    }
}

impl<Requests: fmt::Debug, K> fmt::Debug for PipelineLayer<Requests, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PipelineLayer")
            .field(&self.policies)
            .field(&self.requests)
            .finish()
    }
}

impl<S, Requests: Clone, K: Clone> Layer<S> for PipelineLayer<Requests, K> {
    type Service = PipelineService<S, Requests, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        PipelineService { inner, layer }
    }
}

/// The service of a [`PipelineLayer`].
///
/// The service is ready when the inner service is. It is ready at once while the circuit is open,
/// and always if the layer is keyed.
///
/// The first attempt goes to the instance that was made ready, unless the attempt has to queue for
/// the rate limiter or the bulkhead. Every other attempt waits for a clone to be ready, and calls
/// that clone. The breaker does not see that wait.
#[derive(Clone)]
pub struct PipelineService<S, Requests = HttpRequests, K = Unkeyed> {
    inner: S,
    layer: PipelineLayer<Requests, K>,
}

impl<S: fmt::Debug, Requests: fmt::Debug, K> fmt::Debug for PipelineService<S, Requests, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PipelineService")
            .field(&self.inner)
            .field(&self.layer)
            .finish()
    }
}
