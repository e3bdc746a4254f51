//! The two kinds of filter, and the chain that runs a route's filters and calls its upstream.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use breakerbox::Timeout;
use breakerbox_tower::internals::AttemptFault;

use super::handover::Handover;
use super::variables::Variables;
use crate::exchange::{
    Answer, Exchange, Failure, FailureKind, Reply, Request, within, within_timeout,
};
use crate::lock::lock;
use crate::metrics::{Counters, Describe, RouteMetrics, RoutePolicies, SharedPolicies};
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

pub(crate) type AnswerFuture<'a> = Pin<Box<dyn Future<Output = Answer> + 'a>>;

/// A filter that waits or repeats. It decides whether, when and how often the later filters run.
pub(crate) trait Wrap: Send + Sync {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a>;

    /// Connects the filter to the running gateway's state, which the filter must not touch earlier.
    fn commit(&mut self, _route: &str, _handover: &mut Handover<'_>) {}

    /// Lists the filter's policies for the admin port.
    fn list_policies(&self, _policies: &mut RoutePolicies) {}
}

pub(crate) enum Step {
    Edit(Arc<dyn Edit>),
    Wrap(Box<dyn Wrap>),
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
    service: Option<(Service, Option<Timeout>)>,
    pub(crate) metrics: Arc<RouteMetrics>,
    /// Whether the route matches on the client's `Host`, or sends it upstream.
    pub(crate) depends_on_host: bool,
    /// Describes the route's policies for the dashboard.
    pub(crate) describe: Option<Describe>,
}

impl Chain {
    pub(crate) fn new(
        id: &str,
        steps: Vec<Step>,
        service: Option<(Service, Option<Duration>)>,
    ) -> Self {
        let (mut stages, mut last) = (Vec::new(), ChainStage::default());
        for step in steps {
            match step {
                Step::Edit(edit) => last.edits.push(edit),
                Step::Wrap(wrap) => {
                    last.wrap = Some(wrap);
                    stages.push(std::mem::take(&mut last));
                }
            }
        }
        stages.push(last);
        Self {
            id: id.to_owned(),
            stages,
            service: service.map(|(service, limit)| (service, timeout(limit))),
            metrics: Arc::default(),
            depends_on_host: false,
            describe: None,
        }
    }

    pub(crate) fn commit(&mut self, handover: &mut Handover<'_>) {
        for wrap in self.stages.iter_mut().flat_map(|stage| &mut stage.wrap) {
            wrap.commit(&self.id, handover);
        }
        let mut policies = SharedPolicies::default();
        handover.share(("policies", &self.id), &mut policies, |_, _| ());
        self.list_policies(&mut lock(&policies), handover);
        self.metrics.set_policies(policies);
    }

    fn list_policies(&mut self, policies: &mut RoutePolicies, handover: &mut Handover<'_>) {
        policies.describe = self.describe.take();
        for wrap in self.stages.iter().flat_map(|stage| &stage.wrap) {
            wrap.list_policies(policies);
        }
        let cluster = self.service.as_ref().map(|(service, _)| service.cluster);
        policies.cluster = cluster.map(|number| Arc::clone(&handover.upstreams.clusters[number]));
        if let Some((_, Some(timeout))) = &mut self.service {
            // A breaker's time limit has the route's name by default, and two timeouts must not share a name.
            let name = match policies.timeouts.iter().any(|it| it.name() == self.id) {
                true => format!("{}/response", self.id),
                false => self.id.clone(),
            };
            handover.keep_totals(&name, timeout);
            policies.others.push(Box::new(timeout.clone()));
        }
    }
}

/// Makes the policy in which [`within_timeout`] counts calls and timeouts.
pub(super) fn timeout(limit: Option<Duration>) -> Option<Timeout> {
    limit.and_then(|limit| Timeout::new(limit).ok())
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
    /// The shortest time limit of the enclosing breakers.
    time_limit: Option<Duration>,
}

impl Next<'_> {
    /// Notes that the calling filter ends the call after `limit`.
    pub(super) fn limited_to(self, limit: Option<Duration>) -> Self {
        let time_limit = self.time_limit.into_iter().chain(limit).min();
        Self { time_limit, ..self }
    }

    pub(crate) async fn run(self, mut request: Box<Request>) -> Answer {
        let context = self.context;
        let (stage, stages) = self.stages.split_first().expect("the last calls no other");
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
                        |it: &&Timeout| self.time_limit.is_none_or(|outer| it.limit() < outer);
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
