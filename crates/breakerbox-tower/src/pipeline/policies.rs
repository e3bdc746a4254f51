//! A pipeline, and where its breaker comes from.

use std::fmt;
use std::task::Poll;

use breakerbox::{Breaker, Pipeline, Registry};

use crate::readiness::Readiness;
use crate::{Key, Unkeyed};

#[derive(Clone)]
pub(crate) struct Policies<K> {
    pub(crate) pipeline: Pipeline,
    keyed: Option<(Registry, K)>,
}

impl Policies<Unkeyed> {
    pub(crate) fn new(pipeline: Pipeline) -> Self {
        let keyed = None;
        Self { pipeline, keyed }
    }

    pub(crate) fn keyed<K>(self, registry: Registry, key: K) -> Policies<K> {
        Policies {
            pipeline: self.pipeline,
            keyed: Some((registry, key)),
        }
    }
}

impl<K> Policies<K> {
    /// The breaker that stands in for the pipeline's own, if requests have keys.
    pub(crate) fn keyed_breaker<Request>(&self, request: &Request) -> Option<Breaker>
    where
        K: Key<Request>,
    {
        let (registry, key) = self.keyed.as_ref()?;
        Some(registry.get(&key.key(request)))
    }

    /// Every attempt polls its instance again before calling it, so skipping one here is safe.
    pub(crate) fn poll_ready<E>(
        &self,
        poll_inner: impl FnOnce() -> Poll<Result<(), E>>,
    ) -> Poll<Result<(), E>> {
        match (&self.keyed, self.pipeline.breaker()) {
            // Only the request shows whether its circuit is open.
            (Some(_), _) => Poll::Ready(Ok(())),
            (None, Some(breaker)) => Readiness::default().poll(breaker, poll_inner),
            (None, None) => poll_inner(),
        }
    }
}

impl<K> fmt::Debug for Policies<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registry = self.keyed.as_ref().map(|(registry, _)| registry);
        f.debug_struct("Policies")
            .field("pipeline", &self.pipeline)
            .field("registry", &registry)
            .finish()
    }
}
