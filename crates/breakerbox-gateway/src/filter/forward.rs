//! `forward:` paths, as a fallback or as a route's target.

use std::iter::successors;

use breakerbox_config::gateway::{FallbackHeadersFilter, PathTemplate, Variables};
use http::{HeaderMap, HeaderValue};

use super::Visit;
use crate::plan::FixedReply;
use crate::reply::{Answer, Failure, FailureKind};
use crate::request::Request;

/// The most routes that one request passes through.
const MAX_VISITS: usize = 8;

/// What serves a `forward:` path.
pub(super) enum Destination<'a> {
    Route {
        place: usize,
        variables: Variables,
        path: String,
    },
    Fixed(&'a FixedReply),
}

impl<'a> Destination<'a> {
    /// Fixed replies come first, as Spring's controllers do, or a route for `/**` would hide them.
    /// Routes that the request has been through are passed over, which cuts every loop.
    pub(super) fn find(path: &PathTemplate, request: &Request, from: &Visit<'a>) -> Option<Self> {
        let plan = &from.exchange.site.plan;
        let path = path.expand(&from.variables)?;
        let mut variables = Variables::new();
        let mut fixed = plan.fixed_replies.iter();
        if let Some(reply) = fixed.find(|reply| reply.path.matches(&path, &mut variables)) {
            return Some(Self::Fixed(reply));
        }
        let visits = successors(Some(from), |visit| visit.earlier);
        let is_new = |place| {
            visits
                .clone()
                .all(|visit| !std::ptr::eq(visit.route, &plan.routes[place]))
        };
        if visits.clone().count() < MAX_VISITS
            && let Some(place) = plan.routes.find(request, &path, &mut variables, is_new)
        {
            return Some(Self::Route {
                place,
                variables,
                path: path.into_owned(),
            });
        }
        None
    }

    pub(super) fn reads_body(&self) -> bool {
        matches!(self, Self::Route { .. })
    }

    pub(super) async fn answer(
        self,
        mut request: Box<Request>,
        from: &Visit<'_>,
        cause: Option<&Cause>,
    ) -> Answer {
        match self {
            Self::Fixed(reply) => Ok(reply.to_reply()),
            Self::Route {
                place,
                variables,
                path,
            } => {
                request.set_path(&path)?;
                let exchange = from.exchange;
                let route = &exchange.site.plan.routes[place];
                let visit = Visit {
                    exchange,
                    route,
                    variables,
                    earlier: Some(from),
                    cause,
                };
                visit.start().run(request).await
            }
        }
    }
}

pub(super) async fn to_target(
    request: Box<Request>,
    path: &PathTemplate,
    from: &Visit<'_>,
) -> Answer {
    let destination = Destination::find(path, &request, from).ok_or_else(Failure::no_route)?;
    destination.answer(request, from, from.cause).await
}

/// Why a request fell back, for `FallbackHeaders`.
pub(super) struct Cause {
    /// The Java exception that Spring would name, since fallback services tell causes apart by it.
    class: &'static str,
    message: String,
}

impl Cause {
    pub(super) fn of(answer: &Answer) -> Self {
        let failure = match answer {
            Ok(reply) => {
                let class = "org.springframework.cloud.gateway.filter.factory.\
                             SpringCloudCircuitBreakerFilterFactory$CircuitBreakerStatusCodeException";
                return Self {
                    class,
                    message: reply.status().to_string(),
                };
            }
            Err(failure) => failure,
        };
        let class = match failure.kind {
            FailureKind::Unreachable => "java.net.ConnectException",
            FailureKind::Reset => "reactor.netty.http.client.PrematureCloseException",
            FailureKind::NoInstance => {
                "org.springframework.cloud.gateway.support.NotFoundException"
            }
            FailureKind::ResponseTimeout => {
                "org.springframework.cloud.gateway.support.TimeoutException"
            }
            FailureKind::TimeLimit => "java.util.concurrent.TimeoutException",
            FailureKind::CircuitOpen => {
                "io.github.resilience4j.circuitbreaker.CallNotPermittedException"
            }
            FailureKind::Overloaded => "io.github.resilience4j.bulkhead.BulkheadFullException",
            FailureKind::Garbled | FailureKind::Declined | FailureKind::Refused => {
                "java.io.IOException"
            }
        };
        Self {
            class,
            message: failure.describe(),
        }
    }

    pub(super) fn describe(&self, names: &FallbackHeadersFilter, headers: &mut HeaderMap) {
        let printable = self
            .message
            .replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
        let message = HeaderValue::try_from(printable).expect("printable ASCII");
        let class = HeaderValue::from_static(self.class);
        headers.insert(&names.exception_type, class.clone());
        headers.insert(&names.exception_message, message.clone());
        headers.insert(&names.root_cause_type, class);
        headers.insert(&names.root_cause_message, message);
    }
}
