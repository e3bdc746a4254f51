//! A pipeline as a reqwest middleware.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::adapter::{Permits, Start, run_boxed};
use breakerbox::{Breaker, Error, KeyedPipeline, Pipeline, Registry, Rejected};
use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Middleware, Next};
use tower::service_fn;

use crate::http::attempt::AttemptFault;
use crate::http::options::{pass_on, with_options};
use crate::http::rules::HttpRules;
use crate::pipeline::attempts::{Boxed, RequestWork};
use crate::replay::UploadStatus;
use crate::{HttpClassifier, JudgedBody, Key, ReplayBody, is_idempotent};

type OfRequest<T> = Arc<dyn Fn(&Request) -> T + Send + Sync>;
type JudgedResponse = http::Response<JudgedBody<Body>>;
/// Each attempt has its own copy of the extensions, since hedged attempts run side by side.
type AttemptResult = Result<(JudgedResponse, Extensions), (reqwest_middleware::Error, Extensions)>;

/// Runs the requests of a [`reqwest_middleware`] client through a [`Pipeline`]. It judges responses as
/// [`PipelineLayer::http`](crate::PipelineLayer::http) does. Unlike that layer it knows its client's
/// errors, so a request that reqwest finds malformed is neither counted nor repeated.
///
/// A refusal or a timeout is a [`reqwest_middleware::Error::Middleware`], which
/// [`ErrorExt`](crate::ErrorExt) recognises. Middleware that is added after this middleware runs
/// for each attempt. Give a request its [`Priority`](breakerbox::Priority) or
/// [`CallOptions`](breakerbox::CallOptions) by `with_extension`.
///
/// ```
/// use breakerbox::{Pipeline, Registry, Retry};
/// use breakerbox_tower::{PerHost, PipelineMiddleware};
///
/// let hosts = Pipeline::builder().retry(Retry::new()).build_keyed(Registry::new())?;
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(PipelineMiddleware::per_key(hosts, PerHost))
///     .build();
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PipelineMiddleware {
    pipeline: OfRequest<Pipeline>,
    keyed_breaker: Option<OfRequest<Breaker>>,
    rules: HttpRules,
    repeat_if: OfRequest<bool>,
}

impl PipelineMiddleware {
    /// With the default [`HttpClassifier`], repeating only [idempotent](is_idempotent) requests.
    pub fn new(pipeline: Pipeline) -> Self {
        Self::assemble(
            HttpRules::new(&pipeline),
            Arc::new(move |_| pipeline.clone()),
        )
    }

    /// Like [`new`](Self::new), with a pipeline for each request's [`Key`], such as
    /// [`PerHost`](crate::PerHost).
    pub fn per_key(
        pipelines: KeyedPipeline,
        key: impl Key<Request> + Send + Sync + 'static,
    ) -> Self {
        let rules = HttpRules::new(&pipelines.template());
        Self::assemble(
            rules,
            Arc::new(move |request| pipelines.get(&key.key(request))),
        )
    }

    fn assemble(rules: HttpRules, pipeline: OfRequest<Pipeline>) -> Self {
        Self {
            pipeline,
            keyed_breaker: None,
            rules,
            repeat_if: Arc::new(|request| is_idempotent(request.method())),
        }
    }

    /// Also puts each request through the breaker that `registry` keeps for its [`Key`]. The
    /// pipeline's own policies, its breaker included, stay shared by all keys. To keep keys apart,
    /// use [`per_key`](Self::per_key).
    pub fn keyed(
        mut self,
        registry: Registry,
        key: impl Key<Request> + Send + Sync + 'static,
    ) -> Self {
        self.keyed_breaker = Some(Arc::new(move |request| registry.get(&key.key(request))));
        self
    }

    /// Replaces the rules for which responses are failures.
    pub fn with_classifier(mut self, classifier: HttpClassifier) -> Self {
        self.rules.classifier = classifier;
        self
    }

    /// Says which requests are safe to send again, in place of the rule by method.
    pub fn repeat_if(mut self, is_safe: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.repeat_if = Arc::new(is_safe);
        self
    }

    /// Sets the longest `Retry-After` to wait for, in place of the retry's own 30 s. A response that
    /// asks for more is returned at once.
    pub fn with_max_retry_after(mut self, limit: Duration) -> Self {
        self.rules.max_retry_after = Some(limit);
        self
    }

    /// Fails any response body that keeps its reader waiting this long, as
    /// [a layer does](crate::PipelineLayer::with_body_idle_timeout).
    ///
    /// # Panics
    ///
    /// If `limit` is zero, or the pipeline has no timer.
    #[track_caller]
    pub fn with_body_idle_timeout(mut self, limit: Duration) -> Self {
        self.rules.set_body_idle_timeout(limit);
        self
    }

    /// Sets the longest body that is sent again, 1 MiB by default. A stream, a file or a multipart
    /// form is always sent once.
    pub fn with_replay_limit(mut self, bytes: usize) -> Self {
        self.rules.replay_limit = bytes;
        self
    }

    fn keep(&self, pipeline: &Pipeline, request: &Request) -> Option<Request> {
        let bytes = request.body().and_then(Body::as_bytes).unwrap_or_default();
        let fits = bytes.len() <= self.rules.replay_limit;
        let may_repeat = pipeline.can_repeat() && fits && (self.repeat_if)(request);
        may_repeat.then(|| request.try_clone()).flatten()
    }
}

#[async_trait::async_trait]
impl Middleware for PipelineMiddleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let pipeline = &with_options((self.pipeline)(&request), extensions, request.headers());
        let breaker = self.keyed_breaker.as_ref().map(|find| find(&request));
        let upload = watch_stream(&mut request);
        let kept = self.keep(pipeline, &request);
        let given = &*extensions;
        let work = RequestWork::new(
            service_fn(move |(request, extensions)| attempt(next.clone(), request, extensions)),
            request,
            move || kept.as_ref()?.try_clone(),
            move |mut request: Request, start: &Start<'_>| {
                let mut extensions = given.clone();
                pass_on(start, &mut extensions, request.headers_mut());
                (request, extensions)
            },
            move |result: &mut AttemptResult, permits: &mut Permits| {
                let result = result.as_mut().map(|(reply, _)| reply);
                let result = result.map_err(|(error, _)| fault_of(error));
                self.rules.settle(pipeline, result, &upload, permits)
            },
        );
        let finished = run_boxed(
            pipeline.clone(),
            breaker,
            work.under(&self.rules),
            |result| result,
        );
        let (result, last) = match finished.await {
            Ok((reply, last)) => (Ok(reply.map(Body::wrap).into()), last),
            Err(Error::Inner((error, last))) => (Err(error), last),
            Err(Error::Rejected(cause)) => {
                return Err(reqwest_middleware::Error::middleware(cause));
            }
            Err(Error::TimedOut(cause)) => {
                return Err(reqwest_middleware::Error::middleware(cause));
            }
        };
        *extensions = last;
        result
    }
}

fn attempt(
    next: Next<'_>,
    request: Request,
    mut extensions: Extensions,
) -> Boxed<'_, AttemptResult> {
    Box::pin(async move {
        match next.run(request, &mut extensions).await {
            Ok(response) => Ok((into_reply(response), extensions)),
            Err(error) => Err((error, extensions)),
        }
    })
}

/// reqwest's conversion drops the URL, and its conversion back looks for it in an extension that only
/// a response builder can make.
fn into_reply(response: Response) -> JudgedResponse {
    let mut with_url = http::Response::builder().url(response.url().clone());
    let url = with_url.extensions_mut().map(std::mem::take);
    let mut response = http::Response::from(response);
    response.extensions_mut().extend(url.unwrap_or_default());
    JudgedBody::wrap(response)
}

/// Tracks the upload of a streaming body. A body in memory cannot fail, and is left as it is so
/// that it can be copied.
fn watch_stream(request: &mut Request) -> UploadStatus {
    let Some(stream) = request.body_mut().take_if(|body| body.as_bytes().is_none()) else {
        return UploadStatus::default();
    };
    let upload = UploadStatus::of(&stream);
    *request.body_mut() = Some(Body::wrap(ReplayBody::from(stream).reporting_to(&upload)));
    upload
}

fn fault_of(error: &reqwest_middleware::Error) -> AttemptFault {
    match error {
        reqwest_middleware::Error::Middleware(cause) if cause.is::<Rejected>() => {
            AttemptFault::Local
        }
        _ if error.is_builder() => AttemptFault::Local,
        _ => AttemptFault::Transport,
    }
}

impl fmt::Debug for PipelineMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineMiddleware")
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}
