//! Chooses the pipeline of a request, and any breaker that applies in addition to the pipeline's own.

use std::fmt;
use std::task::Poll;

use breakerbox::adapter::local_pipeline;
use breakerbox::{Breaker, KeyedPipeline, Pipeline, Registry};

use crate::local::Local;
use crate::readiness::poll_unless_open;
use crate::{Key, Unkeyed};

#[derive(Clone)]
pub(crate) enum PipelineChoice<K> {
    Shared(Local<Pipeline>),
    BreakerPerKey(Local<Pipeline>, Registry, K),
    PerKey(KeyedPipeline, K),
}

impl PipelineChoice<Unkeyed> {
    pub(crate) fn new(pipeline: Pipeline) -> Self {
        Self::Shared(Local::new(pipeline))
    }

    pub(crate) fn keyed<K>(self, registry: Registry, key: K) -> PipelineChoice<K> {
        let Self::Shared(pipeline) = self;
        PipelineChoice::BreakerPerKey(pipeline, registry, key)
    }
}

impl<K> PipelineChoice<K> {
    pub(crate) fn choose<Request>(&mut self, request: &Request) -> (Pipeline, Option<Breaker>)
    where
        K: Key<Request>,
    {
        match self {
            Self::Shared(pipeline) => (pipeline.for_call(local_pipeline).clone(), None),
            Self::BreakerPerKey(pipeline, registry, key) => (
                pipeline.for_call(local_pipeline).clone(),
                Some(registry.get(&key.key(request))),
            ),
            Self::PerKey(pipelines, key) => (pipelines.get(&key.key(request)), None),
        }
    }

    /// Every attempt polls its instance again before calling it, so skipping the inner service here
    /// is safe.
    pub(crate) fn poll_ready<E>(
        &self,
        poll_inner: impl FnOnce() -> Poll<Result<(), E>>,
    ) -> Poll<Result<(), E>> {
        // With keys, only the request shows whether its circuit is open.
        let Self::Shared(pipeline) = self else {
            return Poll::Ready(Ok(()));
        };
        match pipeline.value.breaker() {
            Some(breaker) => poll_unless_open(breaker, &mut None, poll_inner),
            None => poll_inner(),
        }
    }
}

impl<K> fmt::Debug for PipelineChoice<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(pipeline) => pipeline.value.fmt(f),
            Self::BreakerPerKey(pipeline, registry, _) => (&pipeline.value, registry).fmt(f),
            Self::PerKey(pipelines, _) => pipelines.fmt(f),
        }
    }
}
