//! The two kinds of filter, and the chain that runs a route's filters and calls its upstream.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use breakerbox::Timeout;
use breakerbox_tower::internals::AttemptFault;
use tokio::time::Instant;

use super::variables::Variables;
use crate::exchange::{
    Answer, Exchange, Failure, FailureKind, Reply, Request, within, within_timeout,
};
use crate::metrics::{Counters, RouteMetrics};
use crate::throttle::Throttle;
use crate::upstream::{Pools, Service};

/// `Ok(None)` passes the request on, `Ok(Some(_))` answers it, and `Err` refuses it.
pub(crate) type Edited = Result<Option<Reply>, Box<Failure>>;

/// A filter that never waits. It costs a request no future and no allocation.
pub(crate) trait Edit: Send + Sync {
    fn request(&self, _request: &mut Request, _context: &Context<'_>) -> Edited {
        Ok(None)
    }

    fn reply(&self, _answer: &mut Answer, _context: &Context<'_>) {}
}

/// A filter that only looks at the request can be a closure.
impl<F: Fn(&mut Request, &Context<'_>) -> Edited + Send + Sync> Edit for F {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        self(request, context)
    }
}

/// A filter that only changes the answer.
pub(super) struct OnReply<F>(pub(super) F);

impl<F: Fn(&mut Answer) + Send + Sync> Edit for OnReply<F> {
    fn reply(&self, answer: &mut Answer, _: &Context<'_>) {
        self.0(answer);
    }
}

pub(crate) type AnswerFuture<'a> = Pin<Box<dyn Future<Output = Answer> + 'a>>;

/// A filter that waits or repeats. It decides whether, when and how often the later filters run.
pub(crate) trait Wrap: Send + Sync {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a>;
}

/// Consecutive edits, followed by a wrapping filter or by the upstream.
#[derive(Default)]
struct ChainStage {
    edits: Vec<Arc<dyn Edit>>,
    wrap: Option<Box<dyn Wrap>>,
}

/// All that a route does with a request that it has matched.
pub(crate) struct Chain {
    pub(crate) id: String,
    /// The stages, outermost first. Every stage but the last has a `wrap`.
    stages: Vec<ChainStage>,
    /// The upstream, and the timeout for one attempt. Without an upstream, the answer is an empty 200.
    pub(crate) service: Option<(Service, Option<Timeout>)>,
    pub(crate) metrics: Arc<RouteMetrics>,
    /// Whether the route matches on the client's `Host`, or sends it upstream.
    pub(crate) depends_on_host: bool,
}

impl Chain {
    pub(crate) fn new(id: &str, metrics: Arc<RouteMetrics>) -> Self {
        Self {
            id: id.to_owned(),
            stages: vec![ChainStage::default()],
            service: None,
            metrics,
            depends_on_host: false,
        }
    }

    pub(crate) fn push_edit(&mut self, edit: Arc<dyn Edit>) {
        self.last_stage().edits.push(edit);
    }

    pub(crate) fn push_wrap(&mut self, wrap: Box<dyn Wrap>) {
        self.last_stage().wrap = Some(wrap);
        self.stages.push(ChainStage::default());
    }

    fn last_stage(&mut self) -> &mut ChainStage {
        self.stages.last_mut().expect("a chain starts with a stage")
    }
}

/// Finds what serves a `forward:` path. Routing implements it.
pub(crate) trait Resolve {
    fn resolve(
        &self,
        request: &Request,
        path: &str,
        is_eligible: &dyn Fn(&Chain) -> bool,
    ) -> Option<ForwardMatch<'_>>;
}

pub(crate) struct ForwardMatch<'a> {
    pub(crate) chain: &'a Chain,
    pub(crate) variables: Variables,
    /// Whether this is a fixed reply from `breakerbox.fallbacks`, which reads no request body.
    pub(crate) is_fixed: bool,
}

/// Why a request fell back.
pub(crate) struct FallbackCause {
    pub(super) kind: FailureKind,
    pub(super) message: String,
}

/// The state of one request in one route. A fallback or a `forward:` target gets a new context.
pub(crate) struct Context<'a> {
    pub(crate) exchange: &'a Rc<Exchange>,
    pub(crate) pools: &'a Pools,
    pub(crate) routes: &'a dyn Resolve,
    pub(crate) chain: &'a Chain,
    pub(crate) variables: Variables,
    /// The context of the route that forwarded the request.
    pub(crate) earlier: Option<&'a Context<'a>>,
    pub(crate) cause: Option<&'a FallbackCause>,
}

impl Context<'_> {
    pub(crate) fn start(&self) -> Next<'_> {
        Next {
            context: self,
            stages: &self.chain.stages,
            time_limit: None,
        }
    }

    pub(super) fn counters(&self) -> &Counters {
        self.chain.metrics.of_worker(self.exchange.client.worker)
    }

    /// Logs an upstream's failure once, however many filters the failure passes through.
    pub(super) fn log_failure(&self, answer: &mut Answer) {
        static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::new);
        let Err(failure) = answer else {
            return;
        };
        let is_upstream_failure = match failure.kind {
            FailureKind::Overloaded | FailureKind::Declined => failure.detail.is_some(),
            kind => kind.fault() != AttemptFault::Local,
        };
        if is_upstream_failure
            && !std::mem::replace(&mut failure.is_logged, true)
            && THROTTLE.allows()
        {
            tracing::warn!(target: "breakerbox_gateway", route = self.chain.id, id = self.exchange.id.as_str(), error = failure.describe(), "upstream failed");
        }
    }
}

/// The rest of the chain after a filter: the later filters and the upstream.
#[derive(Clone, Copy)]
pub(crate) struct Next<'a> {
    pub(super) context: &'a Context<'a>,
    stages: &'a [ChainStage],
    /// The shortest time limit of the enclosing breakers, and the time at which that limit began.
    time_limit: Option<(Duration, Instant)>,
}

impl Next<'_> {
    /// Notes that the calling filter ends the call after `limit`.
    pub(super) fn limited_to(self, limit: Option<Duration>) -> Self {
        let own = limit.map(|limit| (limit, Instant::now()));
        let time_limit = self.time_limit.into_iter().chain(own).min();
        Self { time_limit, ..self }
    }

    /// Whether `wait` would end before the time limit does.
    pub(super) fn has_time_for(&self, wait: Duration) -> bool {
        self.time_limit.is_none_or(|(limit, began)| {
            let start = self.context.exchange.upload.start_of_limit(began);
            wait < limit.saturating_sub(start.elapsed())
        })
    }

    pub(crate) async fn run(self, mut request: Box<Request>) -> Answer {
        let context = self.context;
        let (stage, stages) = self
            .stages
            .split_first()
            .expect("only a stage with a wrap calls a later stage");
        let mut edits = &stage.edits[..];
        let mut answer = 'answer: {
            for (number, edit) in stage.edits.iter().enumerate() {
                match edit.request(&mut request, context) {
                    Ok(None) => {}
                    Ok(Some(reply)) => {
                        edits = &edits[..=number];
                        break 'answer Ok(reply);
                    }
                    Err(refusal) => break 'answer Err(refusal),
                }
            }
            match (&stage.wrap, &context.chain.service) {
                (Some(wrap), _) => wrap.call(request, Self { stages, ..self }).await,
                (None, Some((service, timeout))) => {
                    // Skip the response timeout if an enclosing breaker's time limit would expire first.
                    let is_first =
                        |it: &&Timeout| self.time_limit.is_none_or(|(outer, _)| it.limit() < outer);
                    let timeout = timeout.as_ref().filter(is_first);
                    let (exchange, kind) = (context.exchange, FailureKind::ResponseTimeout);
                    // Without the box, every wrapping filter's future would grow by the size of this future.
                    let sent = Box::pin(service.send(request, context.pools, exchange));
                    // A plain HTTP client must not be able to lift the timeout with a header.
                    let follows_deadline = |_: &_| exchange.is_grpc && service.follows_deadlines();
                    let answer = match exchange.deadline.filter(follows_deadline) {
                        Some(deadline) => within(exchange, Some(deadline), kind, sent),
                        None => within_timeout(exchange, timeout, kind, sent),
                    };
                    answer.await
                }
                (None, None) => Ok(Reply::default()),
            }
        };
        context.log_failure(&mut answer);
        // Every edit is applied to the gateway's own errors, even the edits that the request did
        // not reach, since a browser may need their headers to read the error.
        let is_new = answer
            .as_mut()
            .is_err_and(|it| !std::mem::replace(&mut it.is_edited, true));
        let unreached = stages.iter().filter(|_| is_new).flat_map(|it| &it.edits);
        for edit in edits.iter().chain(unreached).rev() {
            edit.reply(&mut answer, context);
        }
        answer
    }
}
