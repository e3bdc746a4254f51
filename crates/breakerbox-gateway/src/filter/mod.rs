//! A request's way through a route: the filters as they nest, then the target.

mod breaker;
mod bulkhead;
mod edit;
mod forward;
mod hedge;
mod rate_limit;
mod retry;

use std::pin::Pin;
use std::time::Duration;

use breakerbox_config::gateway::Variables;

use crate::exchange::Exchange;
use crate::plan::{Policy, Route, Stage, Target};
use crate::reply::{Answer, Failure, FailureKind, Reply};
use crate::request::Request;
use crate::upstream::{self, Service};
pub(crate) use breaker::BreakerPolicy;
pub(crate) use bulkhead::BulkheadPolicy;
use forward::Cause;
pub(crate) use hedge::HedgePolicy;
pub(crate) use rate_limit::RateLimitPolicy;
pub(crate) use retry::RetryPolicy;

/// Answers a request by the first route that matches it.
pub(crate) async fn dispatch(request: Box<Request>, exchange: &Exchange) -> Answer {
    let mut variables = Variables::new();
    let routes = &exchange.site.plan.routes;
    let place = routes
        .find(&request, request.path(), &mut variables, |_| true)
        .ok_or_else(Failure::no_route)?;
    exchange.route.set(Some(place));
    let visit = Visit {
        exchange,
        route: &routes[place],
        variables,
        earlier: None,
        cause: None,
    };
    visit.start().run(request).await
}

/// A request's stay in one route. A fallback or a `forward:` target leads to another.
struct Visit<'a> {
    exchange: &'a Exchange,
    route: &'a Route,
    variables: Variables,
    earlier: Option<&'a Visit<'a>>,
    /// What went wrong, if this is a fallback.
    cause: Option<&'a Cause>,
}

impl Visit<'_> {
    fn start(&self) -> Next<'_> {
        Next {
            visit: self,
            stages: &self.route.stages,
            time_limit: None,
        }
    }
}

/// What lies inside a filter: the later ones, and the target.
#[derive(Clone, Copy)]
struct Next<'a> {
    visit: &'a Visit<'a>,
    stages: &'a [Stage],
    /// The shortest limit of the breakers around it.
    time_limit: Option<Duration>,
}

type Running<'a> = Pin<Box<dyn Future<Output = Answer> + 'a>>;

impl<'a> Next<'a> {
    /// Each stage is one allocation, of just the size that its policy needs.
    fn run(self, mut request: Box<Request>) -> Running<'a> {
        let Self { visit, .. } = self;
        let (stage, stages) = self
            .stages
            .split_first()
            .expect("the last stage calls no other");
        if let Err(failure) = edit::request(&stage.edits, &mut request, visit) {
            return edit::after(&stage.edits, visit, std::future::ready(Err(failure)));
        }
        let next = Self { stages, ..self };
        let (route, exchange) = (visit.route, visit.exchange);
        let edits = &stage.edits;
        match (&stage.policy, &route.target) {
            (Some(Policy::Breaker(policy)), _) => {
                edit::after(edits, visit, policy.run(request, next))
            }
            (Some(Policy::Retry(policy)), _) => {
                edit::after(edits, visit, policy.run(request, next))
            }
            (Some(Policy::Hedge(policy)), _) => {
                edit::after(edits, visit, policy.run(request, next))
            }
            (Some(Policy::RateLimit(policy)), _) => {
                edit::after(edits, visit, policy.run(request, next))
            }
            (Some(Policy::Bulkhead(policy)), _) => {
                edit::after(edits, visit, policy.run(request, next))
            }
            (None, Target::Service(Service::Lone(pool))) => edit::after(
                edits,
                visit,
                next.timed(upstream::send(request, *pool, route, exchange)),
            ),
            (None, Target::Service(Service::Balanced(balancer))) => edit::after(
                edits,
                visit,
                next.timed(balancer.send(request, route, exchange)),
            ),
            (None, Target::Forward(path)) => {
                edit::after(edits, visit, forward::to_target(request, path, visit))
            }
            (None, Target::Nothing) => {
                edit::after(edits, visit, std::future::ready(Ok(Reply::default())))
            }
        }
    }

    /// Applies the route's `response-timeout`, unless a timer that is running already would go off first.
    fn timed(self, attempt: impl Future<Output = Answer>) -> impl Future<Output = Answer> {
        let limit = self.visit.route.config.response_timeout;
        let limit = limit.filter(|limit| self.time_limit.is_none_or(|outer| *limit < outer));
        self.visit
            .exchange
            .within(limit, FailureKind::ResponseTimeout, attempt)
    }
}
