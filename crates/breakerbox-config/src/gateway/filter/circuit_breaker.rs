//! `CircuitBreaker`, and `Hystrix`, which is one with other defaults.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use super::bulkhead::Bulkhead;
use super::{Filter, Reader, Syntax};
use crate::dialect::check_name;
use crate::gateway::args::Args;
use crate::gateway::spring::Grammar;
use crate::gateway::template::{PathTemplate, forward_path};
use crate::gateway::web::{SERVER_ERRORS, StatusSet, status};
use crate::source::scalar::{boolean, or_off, positive_duration, spell};
use crate::source::{Node, shorten};

#[derive(Clone, Debug)]
pub struct CircuitBreaker {
    /// A key of [`Config::breakers`](crate::Config::breakers).
    pub breaker: String,
    /// Time for all later filters, retries included, to bring response headers.
    pub timeout: Option<Duration>,
    /// The statuses that count as failures.
    pub failure_statuses: StatusSet,
    /// Whether none were listed. Then gRPC's server-side codes count too, and 501 and 505 do not.
    pub has_default_statuses: bool,
    /// Whether the fallback also answers in place of a reply with a failure status.
    pub replaces_replies: bool,
    /// The path that answers when the call fails or is rejected.
    pub fallback: Option<PathTemplate>,
    /// Without a fallback, answer a failed connection or a `response-timeout` with an empty 200.
    pub resume_without_error: bool,
    /// Cancel the call, uncounted, when the client leaves.
    pub cancel_on_disconnect: bool,
    /// Hystrix's semaphore: calls at once, over all filters that name this breaker.
    pub max_concurrent: Option<u32>,
    /// The adaptive limit that it works with, which is then no filter of its own.
    pub limit: Option<Bulkhead>,
    /// Whether that came with the breaker's preset, and so refuses nothing while the breaker may not.
    pub limit_is_implied: bool,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("CircuitBreaker", &["name"], read),
    Syntax("Hystrix", &["name"], read_hystrix),
];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let (is_own, is_mvc) = (
        reader.grammar == Grammar::Own,
        reader.grammar == Grammar::Mvc,
    );
    let mvc_id = is_mvc.then(|| args.value("id")).flatten();
    let name = match args.value("name").or(mvc_id) {
        Some(name) => {
            if name.text().contains('=') {
                name.warn("is taken whole as the breaker's name; to give other arguments, use `name:` and `args:`");
            }
            name.text().to_owned()
        }
        None => reader.route.get().id.clone(),
    };
    let dialects = &mut *reader.dialects;
    if !dialects.breakers.contains_key(&name) {
        check_name(&name, args.node());
        let breaker = match is_own {
            true => dialects.own_breaker(),
            false => dialects.resilience4j.breaker(&name),
        };
        dialects.breakers.insert(name.clone(), breaker);
    }

    let statuses = args.parse_each("statusCodes", status);
    // On our own routes the response timeout ends each attempt, which leaves time for a retry.
    let timeout = args.parse("timeout", or_off(positive_duration));
    let timeout = timeout.or_else(|| (!is_own).then(|| time_limit(&name, args.node(), reader)));
    let mvc_path = is_mvc.then(|| args.parse("fallbackPath", PathTemplate::parse));
    let filter = CircuitBreaker {
        breaker: name,
        timeout: timeout.flatten(),
        has_default_statuses: statuses.is_none(),
        replaces_replies: is_own || statuses.is_some(),
        failure_statuses: failure_statuses(statuses),
        fallback: fallback(args).or(mvc_path.flatten()),
        resume_without_error: args.parse("resumeWithoutError", boolean).unwrap_or(false),
        cancel_on_disconnect: args.parse("cancelOnDisconnect", boolean).unwrap_or(false),
        max_concurrent: None,
        limit: None,
        limit_is_implied: false,
    };
    Some(fit_to_route(filter, args.node(), reader))
}

fn read_hystrix(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let fallback = fallback(args);
    let statuses = args.parse_each("statusCodes", status);
    let cancel_on_disconnect = args.parse("cancelOnDisconnect", boolean).unwrap_or(false);
    let name = args.required("name")?.text().to_owned();
    check_name(&name, args.node());
    let (hystrix, breakers) = (&reader.dialects.hystrix, &mut reader.dialects.breakers);
    (breakers.entry(name.clone())).or_insert_with(|| hystrix.breaker(&name));
    let filter = CircuitBreaker {
        timeout: hystrix.timeout(&name),
        max_concurrent: Some(hystrix.semaphore(&name)),
        breaker: name,
        has_default_statuses: statuses.is_none(),
        replaces_replies: statuses.is_some(),
        failure_statuses: failure_statuses(statuses),
        fallback,
        resume_without_error: false,
        cancel_on_disconnect,
        limit: None,
        limit_is_implied: false,
    };
    Some(fit_to_route(filter, args.node(), reader))
}

fn failure_statuses(listed: Option<Vec<StatusCode>>) -> StatusSet {
    StatusSet(match listed {
        Some(listed) => listed.iter().map(StatusCode::as_u16).collect(),
        None => SERVER_ERRORS.collect(),
    })
}

fn fallback(args: &Args<'_, '_>) -> Option<PathTemplate> {
    forward_path(&args.value("fallbackUri")?)
}

fn time_limit(name: &str, node: &Node<'_>, reader: &mut Reader<'_, '_>) -> Option<Duration> {
    let is_on = reader.spring.has_time_limiter(name);
    let limit = is_on.then(|| reader.dialects.resilience4j.time_limit(name))?;
    let response_timeout = reader.route.get().response_timeout;
    if let Some(response_timeout) = response_timeout.filter(|timeout| limit < *timeout) {
        node.warn(format!(
            "the time limiter ({}) ends calls before the route's response-timeout ({}); \
             raise resilience4j.timelimiter.instances.{}.timeoutDuration if they need longer",
            spell(limit),
            spell(response_timeout),
            shorten(name),
        ));
    }
    Some(limit)
}

/// Reports what shows only beside the route's other settings, or beside other routes.
fn fit_to_route(filter: CircuitBreaker, node: &Node<'_>, reader: &mut Reader<'_, '_>) -> Filter {
    if let Some(path) = &filter.fallback {
        let effect = "failures are answered as if there were no fallback";
        reader.note_forward(path, node, effect);
    }
    let route = reader.route.get();
    let call = filter.timeout.into_iter().chain(route.response_timeout);
    (reader.dialects).check_half_open_timeout(&filter.breaker, call.min(), node);
    if let Some(upstream) = &route.upstream {
        let (first_id, first_upstream) = (reader.guarded.entry(filter.breaker.clone()))
            .or_insert_with(|| (route.id.clone(), upstream.clone()));
        if first_upstream != upstream {
            node.warn(format!(
                "the breaker \"{}\" guards different upstreams (route \"{}\" has another), so one \
                 that fails cuts off the other; give each its own name, or leave the name out",
                shorten(&filter.breaker),
                shorten(first_id),
            ));
        }
    }
    Filter::CircuitBreaker(filter)
}

impl fmt::Display for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, statuses) = (&self.breaker, &self.failure_statuses);
        write!(f, "CircuitBreaker {name}; failure statuses {statuses}")?;
        if let Some(timeout) = self.timeout {
            write!(f, "; timeout {}", spell(timeout))?;
        }
        if let Some(calls) = self.max_concurrent {
            write!(f, "; {calls} at once")?;
        }
        (self.limit.iter()).try_for_each(|limit| write!(f, "; with {limit}"))?;
        (self.fallback.iter()).try_for_each(|path| write!(f, "; fallback forward:{path}"))
    }
}
