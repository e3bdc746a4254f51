//! The pipeline layer for HTTP and gRPC clients.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use breakerbox::adapter::{Permits, Start, Work, run_boxed};
use breakerbox::{KeyedPipeline, Pipeline};
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use tower::{Service, ServiceExt};

use super::attempts::{RequestWork, box_cause, fault_of, take_ready};
use super::{PipelineChoice, PipelineFuture, PipelineLayer, PipelineService};
use crate::http::options::{pass_on, with_options};
use crate::http::rules::HttpRules;
use crate::replay::{Replay, UploadStatus};
use crate::{BoxError, HttpClassifier, JudgedBody, Key, ReplayBody, is_idempotent};

/// Marks a [`PipelineLayer`] made by [`http`](PipelineLayer::http).
#[derive(Clone)]
pub struct HttpRequests {
    rules: HttpRules,
    repeat_if: Arc<dyn Fn(&Parts) -> bool + Send + Sync>,
}

impl HttpRequests {
    fn new(pipeline: &Pipeline) -> Self {
        Self {
            rules: HttpRules::new(pipeline),
            repeat_if: Arc::new(|head| is_idempotent(&head.method)),
        }
    }
}

impl PipelineLayer {
    /// For an HTTP or gRPC client. The inner service gets requests with a [`ReplayBody`].
    ///
    /// Failures and 429s are retried or hedged if the method [is idempotent](is_idempotent). When no
    /// attempt is left, the last response is returned as it came.
    ///
    /// A request's [`Priority`](breakerbox::Priority) or [`CallOptions`](breakerbox::CallOptions) go in
    /// its extensions. What remains of its deadline is sent as `grpc-timeout`.
    pub fn http(pipeline: Pipeline) -> Self {
        Self {
            requests: HttpRequests::new(&pipeline),
            policies: PipelineChoice::new(pipeline),
        }
    }

    /// Like [`http`](Self::http), with a pipeline for each request's [`Key`], such as
    /// [`PerHost`](crate::PerHost).
    pub fn http_per_key<K>(pipelines: KeyedPipeline, key: K) -> PipelineLayer<HttpRequests, K> {
        PipelineLayer {
            requests: HttpRequests::new(&pipelines.template()),
            policies: PipelineChoice::PerKey(pipelines, key),
        }
    }
}

impl<K> PipelineLayer<HttpRequests, K> {
    /// Replaces the rules for which responses are failures.
    pub fn with_classifier(mut self, classifier: HttpClassifier) -> Self {
        self.requests.rules.classifier = classifier;
        self
    }

    /// Says which requests are safe to send again, in place of the rule by method. Every gRPC call is
    /// a `POST`, so no gRPC call is repeated without this.
    pub fn repeat_if(mut self, is_safe: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.requests.repeat_if = Arc::new(is_safe);
        self
    }

    /// Sets the longest `Retry-After` to wait for, in place of the retry's own 30 s. A response that
    /// asks for more is returned at once.
    pub fn with_max_retry_after(mut self, limit: Duration) -> Self {
        self.requests.rules.max_retry_after = Some(limit);
        self
    }

    /// Fails any response body that keeps its reader waiting this long. `Duration::MAX` means never. By
    /// default the pipeline's timeout is the limit, and event streams and gRPC streams have no limit.
    ///
    /// # Panics
    ///
    /// If `limit` is zero, or the pipeline has no timer. With the `tokio` feature it always has a
    /// timer.
    #[track_caller]
    pub fn with_body_idle_timeout(mut self, limit: Duration) -> Self {
        self.requests.rules.set_body_idle_timeout(limit);
        self
    }

    /// Sets how many bytes of a request's body are kept for another attempt, 1 MiB by default. A
    /// longer body is sent once.
    pub fn with_replay_limit(mut self, bytes: usize) -> Self {
        self.requests.rules.replay_limit = bytes;
        self
    }
}

impl<S, K, B, Reply> Service<Request<B>> for PipelineService<S, HttpRequests, K>
where
    S: Service<Request<ReplayBody<B>>, Response = Response<Reply>> + Clone + Send + 'static,
    S::Error: Into<BoxError> + Send,
    S::Future: Send,
    K: Key<Request<B>>,
    B: Body<Error: Into<BoxError>> + Send + 'static,
    Reply: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<JudgedBody<Reply>>;
    type Error = BoxError;
    type Future = PipelineFuture<Self::Response, BoxError>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let policies = &self.layer.policies;
        let polled = policies.poll_ready(|| self.inner.poll_ready(cx));
        polled.map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let PipelineLayer { policies, requests } = &mut self.layer;
        let (pipeline, breaker) = policies.choose(&request);
        let (head, body) = request.into_parts();
        let pipeline = with_options(pipeline, &head.extensions, &head.headers);
        let upload = UploadStatus::of(&body);
        let (kept, body) = if pipeline.can_repeat() && (requests.repeat_if)(&head) {
            let (replay, body) = Replay::new(body, requests.rules.replay_limit, None);
            (Some((head.clone(), replay)), body)
        } else {
            (None, ReplayBody::from(body))
        };
        let again = move || {
            let (head, replay) = kept.as_ref().filter(|(_, replay)| replay.is_repeatable())?;
            Some(Request::from_parts(head.clone(), replay.again()?))
        };
        let first = Request::from_parts(head, body);
        let prepare = |start: &Start<'_>, head: &mut Parts| {
            pass_on(start, &mut head.extensions, &mut head.headers);
        };
        let (inner, rules) = (&mut self.inner, &requests.rules);
        let work = http_work(inner, rules, &pipeline, upload, first, again, prepare);
        PipelineFuture(run_boxed(pipeline, breaker, work, box_cause))
    }
}

/// The work of sending `first` and its copies to an HTTP service, while watching the bodies of the
/// request and the response. `prepare` adds the deadline or the call options to each attempt.
pub(crate) fn http_work<S, B, Reply, Again>(
    inner: &mut S,
    rules: &HttpRules,
    pipeline: &Pipeline,
    upload: UploadStatus,
    first: Request<ReplayBody<B>>,
    again: Again,
    prepare: fn(&Start<'_>, &mut Parts),
) -> impl Work<Value = Response<JudgedBody<Reply>>, Error = S::Error, Future: Send, Target: Send>
+ Send
+ use<S, B, Reply, Again>
where
    S: Service<Request<ReplayBody<B>>, Response = Response<Reply>> + Clone + Send,
    S::Error: 'static,
    S::Future: Send,
    B: Send,
    Reply: Body<Error: Into<BoxError>>,
    Again: FnMut() -> Option<Request<ReplayBody<B>>> + Send,
{
    let service = take_ready(inner).map_response(JudgedBody::wrap);
    let (own_rules, pipeline, reported) = (rules.clone(), pipeline.clone(), upload.clone());
    let prepare = move |request: Request<ReplayBody<B>>, start: &Start<'_>| {
        let (mut head, body) = request.into_parts();
        prepare(start, &mut head);
        Request::from_parts(head, body.reporting_to(&reported))
    };
    let settle = move |result: &mut Result<_, S::Error>, permits: &mut Permits| {
        let result = result.as_mut().map_err(|error| fault_of(error));
        own_rules.settle(&pipeline, result, &upload, permits)
    };
    RequestWork::new(service, first, again, prepare, settle).under(rules)
}

impl fmt::Debug for HttpRequests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpRequests")
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}
