//! A pipeline in front of a server's own handlers.

use std::fmt;
use std::task::{Context, Poll};

use breakerbox::{Error, Pipeline, Registry, Rejected, RejectedKind, TimedOut};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use tower::{Layer, Service};

use crate::http::grpc;
use crate::http::retry_after::format_retry_after;
use crate::http::rules::Rules;
use crate::pipeline::attempts::{Attempts, run};
use crate::pipeline::http::{settle_by, start_on};
use crate::pipeline::policies::Policies;
use crate::replay::Upload;
use crate::{HttpClassifier, JudgedBody, Key, PipelineFuture, ReplayBody, Unkeyed};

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
/// A client that leaves, or whose upload breaks off, is not counted, so that clients cannot open the
/// circuit by hanging up. Give the pipeline a timeout for handlers that hang. A handler never runs twice
/// for one request, even if the pipeline has a retry or a hedge.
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
    policies: Policies<K>,
    rules: Rules,
}

impl ServerLayer {
    /// With the default [`HttpClassifier`]. The inner service gets requests with a [`ReplayBody`].
    pub fn new(pipeline: Pipeline) -> Self {
        Self {
            policies: Policies::new(pipeline),
            rules: Rules::default(),
        }
    }

    /// Gives each request the breaker that `registry` keeps for its [`Key`], such as its route, in
    /// place of the pipeline's own.
    pub fn keyed<K>(self, registry: Registry, key: K) -> ServerLayer<K> {
        ServerLayer {
            policies: self.policies.keyed(registry, key),
            rules: self.rules,
        }
    }
}

impl<K> ServerLayer<K> {
    /// Replaces the rules for which responses are failures.
    pub fn with_classifier(mut self, classifier: HttpClassifier) -> Self {
        self.rules.classifier = classifier;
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
    Reply: Body + Send + 'static,
{
    type Response = Response<JudgedBody<Reply>>;
    type Error = S::Error;
    type Future = PipelineFuture<Self::Response, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.layer.policies.poll_ready(|| self.inner.poll_ready(cx))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let ServerLayer { policies, rules } = &self.layer;
        let (pipeline, breaker) = (policies.pipeline.clone(), policies.keyed_breaker(&request));
        let is_grpc = grpc::is_grpc(request.headers());
        let upload = Upload::of(request.body());
        let work = Attempts::new(
            request.map(ReplayBody::from),
            || None,
            start_on(&mut self.inner, upload.clone()),
            settle_by(rules.clone(), upload),
        );
        let answer = move |result| match result {
            Ok(response) => Ok(response),
            Err(Error::Inner(error)) => Err(error),
            Err(Error::Rejected(rejected)) => Ok(refusal(rejected, is_grpc)),
            Err(Error::TimedOut(timed_out)) => Ok(timeout(timed_out, is_grpc)),
        };
        PipelineFuture(run(pipeline, breaker, work.ignoring_drops(), answer))
    }
}

fn refusal<B: Default>(rejected: Rejected, is_grpc: bool) -> Response<B> {
    let (status, code) = match rejected.kind() {
        RejectedKind::RateLimited => (StatusCode::TOO_MANY_REQUESTS, grpc::RESOURCE_EXHAUSTED),
        _ => (StatusCode::SERVICE_UNAVAILABLE, grpc::UNAVAILABLE),
    };
    let mut response = answer(rejected, status, is_grpc.then_some(code));
    let wait = format_retry_after(rejected.retry_after());
    response.headers_mut().insert(RETRY_AFTER, wait);
    response
}

fn timeout<B: Default>(timed_out: TimedOut, is_grpc: bool) -> Response<B> {
    let code = is_grpc.then_some(grpc::DEADLINE_EXCEEDED);
    answer(timed_out, StatusCode::GATEWAY_TIMEOUT, code)
}

fn answer<B: Default>(
    cause: impl fmt::Display + Clone + Send + Sync + 'static,
    status: StatusCode,
    grpc_code: Option<i32>,
) -> Response<B> {
    let mut response = Response::<B>::default();
    if let Some(code) = grpc_code {
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(grpc::STATUS, code.into());
        // A limit under a millisecond displays with a "µ", and the header must be ASCII.
        if let Ok(message) = cause.to_string().replace('µ', "u").try_into() {
            headers.insert(grpc::MESSAGE, message);
        }
    } else {
        *response.status_mut() = status;
    }
    response.extensions_mut().insert(cause);
    response
}
