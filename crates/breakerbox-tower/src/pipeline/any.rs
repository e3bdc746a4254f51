//! The pipeline layer for requests of any type.

use std::sync::Arc;
use std::task::{Context, Poll};

use breakerbox::adapter::{Permits, Start, run_boxed};
use breakerbox::{CallOptions, Judgement, KeyedPipeline, Outcome, Pipeline};
use tower::Service;

use super::attempts::{RequestWork, box_cause, fault_of, take_ready};
use super::{PipelineChoice, PipelineFuture, PipelineLayer, PipelineService};
use crate::http::attempt::AttemptFault;
use crate::local::Local;
use crate::{BoxError, Key};

type CopyRequest<Request> = Arc<dyn Fn(&Request) -> Option<Request> + Send + Sync>;
type OptionsOf<Request> = Arc<dyn Fn(&Request) -> CallOptions + Send + Sync>;
type JudgeResult<T, E> = Arc<dyn Fn(&Result<T, E>) -> Judgement + Send + Sync>;

/// Marks a [`PipelineLayer`] made by [`new`](PipelineLayer::new), for a service from `Request` to
/// `Result<T, E>`.
pub struct AnyRequests<Request, T, E>(Local<Arc<Closures<Request, T, E>>>);

struct Closures<Request, T, E> {
    again: CopyRequest<Request>,
    classify: JudgeResult<T, E>,
    options: Option<OptionsOf<Request>>,
}

impl<Request, T, E> Clone for Closures<Request, T, E> {
    fn clone(&self) -> Self {
        Self {
            again: Arc::clone(&self.again),
            classify: Arc::clone(&self.classify),
            options: self.options.clone(),
        }
    }
}

impl<Request, T, E> AnyRequests<Request, T, E> {
    fn new(again: CopyRequest<Request>, classify: JudgeResult<T, E>) -> Self {
        Self(Local::new(Arc::new(Closures {
            again,
            classify,
            options: None,
        })))
    }

    fn closures_mut(&mut self) -> &mut Closures<Request, T, E> {
        Arc::make_mut(&mut self.0.value)
    }

    fn for_call(&mut self) -> Arc<Closures<Request, T, E>> {
        Arc::clone(self.0.for_call(|shared| Arc::new(Closures::clone(shared))))
    }
}

impl<Request, T: 'static, E: 'static> PipelineLayer<AnyRequests<Request, T, E>> {
    /// For any service: an error is a failure. `again` copies a request for a retry or a backup, and
    /// returns `None` for a request that must be sent only once.
    ///
    /// ```
    /// use breakerbox::{Breaker, Pipeline, Retry};
    /// use breakerbox_tower::PipelineLayer;
    /// use tower::{ServiceBuilder, ServiceExt};
    ///
    /// #[derive(Clone)]
    /// enum Command { Get, Increment }
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), breakerbox::ConfigError> {
    /// let breaker = Breaker::new();
    /// let pipeline = Pipeline::builder().retry(Retry::new()).breaker(breaker.clone()).build()?;
    /// let reads_only = |command: &Command| matches!(command, Command::Get).then(|| command.clone());
    /// let store = ServiceBuilder::new()
    ///     .layer(PipelineLayer::new(pipeline, reads_only))
    ///     .service_fn(|_: Command| async { Err::<u64, _>("connection reset") });
    ///
    /// store.clone().oneshot(Command::Increment).await.unwrap_err();
    /// assert_eq!(breaker.failures(), 1);
    /// store.oneshot(Command::Get).await.unwrap_err();
    /// assert_eq!(breaker.snapshot().total_failures, 1 + 4);
    /// # Ok(()) }
    /// ```
    pub fn new(
        pipeline: Pipeline,
        again: impl Fn(&Request) -> Option<Request> + Send + Sync + 'static,
    ) -> Self {
        Self {
            policies: PipelineChoice::new(pipeline),
            requests: AnyRequests::new(Arc::new(again), Arc::new(any_error)),
        }
    }

    /// Like [`new`](Self::new), with a pipeline for each request's [`Key`].
    pub fn per_key<K>(
        pipelines: KeyedPipeline,
        key: K,
        again: impl Fn(&Request) -> Option<Request> + Send + Sync + 'static,
    ) -> PipelineLayer<AnyRequests<Request, T, E>, K> {
        PipelineLayer {
            policies: PipelineChoice::PerKey(pipelines, key),
            requests: AnyRequests::new(Arc::new(again), Arc::new(any_error)),
        }
    }
}

fn any_error<T, E: 'static>(result: &Result<T, E>) -> Judgement {
    match result.as_ref().map_err(|error| fault_of(error)) {
        Err(AttemptFault::Local) => Outcome::Ignore.into(),
        _ => Outcome::of(result).into(),
    }
}

impl<Request, T, E, K> PipelineLayer<AnyRequests<Request, T, E>, K> {
    /// Lets a closure give each result an [`Outcome`] or a [`Judgement`].
    pub fn classify<J: Into<Judgement>>(
        mut self,
        classify: impl Fn(&Result<T, E>) -> J + Send + Sync + 'static,
    ) -> Self {
        let classify = Arc::new(move |result: &_| classify(result).into());
        self.requests.closures_mut().classify = classify;
        self
    }

    /// Lets a closure give each request a [`Priority`](breakerbox::Priority), or other [`CallOptions`].
    pub fn with_options<O: Into<CallOptions>>(
        mut self,
        options: impl Fn(&Request) -> O + Send + Sync + 'static,
    ) -> Self {
        let options = Arc::new(move |request: &_| options(request).into());
        self.requests.closures_mut().options = Some(options);
        self
    }
}

impl<S, K, Request, T, E> Service<Request> for PipelineService<S, AnyRequests<Request, T, E>, K>
where
    S: Service<Request, Response = T, Error = E, Future: Send> + Clone + Send + 'static,
    K: Key<Request>,
    Request: Send + 'static,
    T: Send + 'static,
    E: Into<BoxError> + Send + 'static,
{
    type Response = T;
    type Error = BoxError;
    type Future = PipelineFuture<T, BoxError>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let policies = &self.layer.policies;
        let polled = policies.poll_ready(|| self.inner.poll_ready(cx));
        polled.map_err(Into::into)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (mut pipeline, breaker) = self.layer.policies.choose(&request);
        let closures = self.layer.requests.for_call();
        if let Some(options) = &closures.options {
            pipeline = pipeline.with(options(&request));
        }
        let again = pipeline.can_repeat().then(|| &closures.again);
        let kept = again.and_then(|again| Some((again(&request)?, Arc::clone(again))));
        let work = RequestWork::new(
            take_ready(&mut self.inner),
            request,
            move || kept.as_ref().and_then(|(request, again)| again(request)),
            |request: Request, _: &Start<'_>| request,
            move |result: &mut Result<T, E>, permits: &mut Permits| {
                let judged = (closures.classify)(result);
                permits.record(judged);
                judged
            },
        );
        PipelineFuture(run_boxed(pipeline, breaker, work, box_cause))
    }
}

impl<Request, T, E> Clone for AnyRequests<Request, T, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

opaque_debug!(AnyRequests<Request, T, E>);
