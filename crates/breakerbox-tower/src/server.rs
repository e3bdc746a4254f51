//! A pipeline in front of a server's own handlers.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox::adapter::{Start, implied_breaker, run_boxed};
use breakerbox::{
    CallOptions, Error, KeyedPipeline, Mode, Pipeline, Priority, Registry, Rejected, RejectedKind,
    TimedOut,
};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use tower::{Layer, Service};

use crate::http::grpc;
use crate::http::options::with_options;
use crate::http::retry_after::format_retry_after;
use crate::http::rules::HttpRules;
use crate::pipeline::http::http_work;
use crate::pipeline::policies::PipelineChoice;
use crate::replay::UploadStatus;
use crate::{BoxError, HttpClassifier, JudgedBody, Key, PipelineFuture, ReplayBody, Unkeyed};

/// Guards the handlers of an axum, tonic or hyper server, and answers for them when a policy refuses.
///
/// | Cause | HTTP | gRPC |
/// |---|---|---|
/// | open circuit, full bulkhead | 503 with `Retry-After` | `UNAVAILABLE` |
/// | rate limit | 429 with `Retry-After` | `RESOURCE_EXHAUSTED` |
/// | timeout, deadline | 504 | `DEADLINE_EXCEEDED` |
///
/// These responses have no body, and carry the [`Rejected`] or [`TimedOut`] as an extension.
///
/// A request's `grpc-timeout` is its deadline, and a request whose time has passed is not started. Each
/// handler finds a [`CallOptions`] among the request's extensions, with the
/// priority and the time that remains, to pass on to its own calls.
///
/// An adaptive limit goes by load alone: by queues, timeouts and clients that leave, and not by the
/// statuses that handlers answer with.
///
/// A breaker does not count a client that leaves, or whose upload breaks off, so that clients
/// cannot open the circuit by hanging up. Give the pipeline a timeout for handlers that hang. A
/// handler never runs twice for one request, even if the pipeline has a retry or a hedge.
///
/// ```
/// use axum::{Router, routing::get};
/// use breakerbox::{Breaker, Pipeline};
/// use breakerbox_tower::ServerLayer;
///
/// let pipeline = Pipeline::builder().breaker(Breaker::new()).build()?;
/// let app: Router = Router::new()
///     .route("/", get("hello"))
///     .route_layer(ServerLayer::new(pipeline));
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ServerLayer<K = Unkeyed> {
    policies: PipelineChoice<K>,
    rules: HttpRules,
    priority: Option<PriorityOf>,
}

type PriorityOf = Arc<dyn Fn(&Parts) -> Priority + Send + Sync>;

impl ServerLayer {
    /// With the default [`HttpClassifier`]. The inner service gets requests with a [`ReplayBody`].
    ///
    /// A breaker that `adaptive()` added is set to [`Mode::MetricsOnly`], because all routes share
    /// that breaker, and one handler's errors must not cut off the others. A breaker that the user
    /// supplied is left as it is.
    pub fn new(pipeline: Pipeline) -> Self {
        if let Some(breaker) = implied_breaker(&pipeline).filter(|it| it.mode() == Mode::Auto) {
            breaker.set_mode(Mode::MetricsOnly);
        }
        Self {
            rules: HttpRules::for_server(&pipeline),
            policies: PipelineChoice::new(pipeline),
            priority: None,
        }
    }

    /// Like [`new`](Self::new), with a pipeline for each request's [`Key`], such as its route.
    pub fn per_key<K>(pipelines: KeyedPipeline, key: K) -> ServerLayer<K> {
        ServerLayer {
            rules: HttpRules::for_server(&pipelines.template()),
            policies: PipelineChoice::PerKey(pipelines, key),
            priority: None,
        }
    }

    /// Also puts each request through the breaker that `registry` keeps for its [`Key`]. The
    /// pipeline's own policies, its breaker included, stay shared by all keys. To keep keys apart,
    /// use [`per_key`](Self::per_key).
    pub fn keyed<K>(self, registry: Registry, key: K) -> ServerLayer<K> {
        ServerLayer {
            policies: self.policies.keyed(registry, key),
            rules: self.rules,
            priority: self.priority,
        }
    }
}

impl<K> ServerLayer<K> {
    /// Lets a function give each request its priority, in place of a [`Priority`] among the request's
    /// extensions. No header is read by default, so a client cannot raise its own priority.
    pub fn with_priority(
        mut self,
        priority: impl Fn(&Parts) -> Priority + Send + Sync + 'static,
    ) -> Self {
        self.priority = Some(Arc::new(priority));
        self
    }

    /// Replaces the rules for which responses are failures.
    pub fn with_classifier(mut self, classifier: HttpClassifier) -> Self {
        self.rules.classifier = classifier;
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
}

impl<K> fmt::Debug for ServerLayer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerLayer")
            .field(&self.policies)
            .field(&self.rules.classifier)
            .finish()
    }
}

impl<S, K: Clone> Layer<S> for ServerLayer<K> {
    type Service = ServerService<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        ServerService { inner, layer }
    }
}

/// The service of a [`ServerLayer`]. It adds no error to those of the inner service.
#[derive(Clone, Debug)]
pub struct ServerService<S, K = Unkeyed> {
    inner: S,
    layer: ServerLayer<K>,
}

impl<S, K, B, Reply> Service<Request<B>> for ServerService<S, K>
where
    S: Service<Request<ReplayBody<B>>, Response = Response<Reply>> + Clone + Send + 'static,
    S::Error: Send,
    S::Future: Send,
    K: Key<Request<B>>,
    B: Body + Send + 'static,
    Reply: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<JudgedBody<Reply>>;
    type Error = S::Error;
    type Future = PipelineFuture<Self::Response, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.layer.policies.poll_ready(|| self.inner.poll_ready(cx))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let ServerLayer {
            policies,
            rules,
            priority,
        } = &mut self.layer;
        let (pipeline, breaker) = policies.choose(&request);
        let (head, body) = request.into_parts();
        let mut pipeline = with_options(pipeline, &head.extensions, &head.headers);
        if let Some(priority) = priority {
            pipeline = pipeline.with(priority(&head));
        }
        let is_grpc = grpc::is_grpc(&head.headers);
        let upload = UploadStatus::of(&body);
        let first = Request::from_parts(head, ReplayBody::from(body));
        let (inner, never_again) = (&mut self.inner, || None);
        let work = http_work(
            inner,
            rules,
            &pipeline,
            upload,
            first,
            never_again,
            give_options,
        );
        let answer = move |result| match result {
            Ok(response) => Ok(response),
            Err(Error::Inner(error)) => Err(error),
            Err(Error::Rejected(rejected)) => Ok(refusal(rejected, is_grpc)),
            Err(Error::TimedOut(timed_out)) => Ok(timeout(timed_out, is_grpc)),
        };
        PipelineFuture(run_boxed(pipeline, breaker, work, answer))
    }
}

/// Gives the handler the call's options. A twentieth of the time is kept back, so that a handler
/// whose own call times out can still answer.
fn give_options(start: &Start<'_>, head: &mut Parts) {
    const MAX_RESERVE: Duration = Duration::from_millis(100);
    let options = CallOptions::from(start.attempt());
    let reserve = options.time_left().unwrap_or_default() / 20;
    head.extensions
        .insert(options.with_reserve(reserve.min(MAX_RESERVE)));
}

fn refusal<B: Default>(rejected: Rejected, is_grpc: bool) -> Response<B> {
    let (status, code) = match rejected.kind() {
        RejectedKind::RateLimited => (StatusCode::TOO_MANY_REQUESTS, grpc::RESOURCE_EXHAUSTED),
        _ => (StatusCode::SERVICE_UNAVAILABLE, grpc::UNAVAILABLE),
    };
    let mut response = answer(rejected, rejected.kind(), status, is_grpc.then_some(code));
    let wait = format_retry_after(rejected.retry_after());
    response.headers_mut().insert(RETRY_AFTER, wait);
    response
}

fn timeout<B: Default>(timed_out: TimedOut, is_grpc: bool) -> Response<B> {
    let code = is_grpc.then_some(grpc::DEADLINE_EXCEEDED);
    answer(timed_out, timed_out, StatusCode::GATEWAY_TIMEOUT, code)
}

/// `message` is for the client, so it names no breaker.
fn answer<B: Default>(
    cause: impl Clone + Send + Sync + 'static,
    message: impl fmt::Display,
    status: StatusCode,
    grpc_code: Option<i32>,
) -> Response<B> {
    let mut response = Response::<B>::default();
    if let Some(code) = grpc_code {
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(grpc::STATUS, code.into());
        // A limit under a millisecond displays with a "µ", and the header must be ASCII.
        if let Ok(message) = message.to_string().replace('µ', "u").try_into() {
            headers.insert(grpc::MESSAGE, message);
        }
    } else {
        *response.status_mut() = status;
    }
    response.extensions_mut().insert(cause);
    response
}
