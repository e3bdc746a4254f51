//! `Retry` sends a failed request again.

use std::fmt;
use std::time::Duration;

use breakerbox::internals::describe::describe_backoff;
use breakerbox::{Backoff, Jitter};
use http::{Method, StatusCode};

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::spring::Grammar;
use crate::gateway::web::{SERVER_ERRORS, StatusSet, join, methods, status};
use crate::source::scalar::{
    boolean, choice, duration, growth_factor, positive_duration, share, whole,
};

const MAX_RETRIES: u32 = 100;

#[derive(Clone, Debug)]
pub struct Retry {
    /// Tries after the first.
    pub retries: u32,
    /// Only requests with these methods are retried.
    pub methods: Vec<Method>,
    /// The statuses to retry: `statuses` and `series` together.
    pub statuses: StatusSet,
    /// Whether a refused, reset or garbled connection is retried.
    pub on_connection_error: bool,
    /// Whether an attempt that outlasted `response-timeout` is retried.
    pub on_timeout: bool,
    /// Whether an attempt that a later breaker's time limit ended is retried.
    pub on_time_limit: bool,
    /// Whether a status that a later breaker lists in `statusCodes` can be retried. Spring's breaker
    /// turns it into an exception, which its `Retry` does not know.
    on_listed_status: bool,
    /// The wait before each retry, jitter included; `None` for no wait.
    pub backoff: Option<Backoff>,
    /// No retry starts later than this after the first try.
    pub timeout: Option<Duration>,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Retry", SHORTCUT, read)];

const SHORTCUT: &[&str] = &[
    "retries",
    "statuses",
    "methods",
    "backoff.firstBackoff",
    "backoff.maxBackoff",
    "backoff.factor",
    "backoff.basedOnPreviousValue",
    "jitter.randomFactor",
    "timeout",
];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let all_series = [
        ("INFORMATIONAL", 100..200),
        ("SUCCESSFUL", 200..300),
        ("REDIRECTION", 300..400),
        ("CLIENT_ERROR", 400..500),
        ("SERVER_ERROR", SERVER_ERRORS),
    ];
    let mut series = args.parse_each("series", choice(&all_series));
    let mut listed = Vec::new();
    // The MVC gateway's shortcut has a series where the other has a status.
    for value in args.list("statuses").unwrap_or_default() {
        match choice(&all_series)(value.text()) {
            Ok(named) => series.get_or_insert_default().push(named),
            Err(_) => listed.extend(value.parse(status)),
        }
    }
    let statuses = (series.unwrap_or_else(|| vec![SERVER_ERRORS]).into_iter())
        .flatten()
        .chain(listed.iter().map(StatusCode::as_u16));
    let errors = retried_errors(args);
    let is_own = reader.grammar == Grammar::Own;
    let retries = args.parse("retries", whole(1, MAX_RETRIES)).unwrap_or(3);
    // The MVC gateway's switch for replaying bodies, which is always done here.
    args.parse("cacheBody", boolean);
    Some(Filter::Retry(Retry {
        // The MVC gateway counts the first try among them.
        retries: retries - u32::from(reader.grammar == Grammar::Mvc),
        methods: methods(args, &[Method::GET]),
        statuses: StatusSet(statuses.collect()),
        on_connection_error: errors.connections,
        on_timeout: errors.timeouts,
        on_time_limit: errors.time_limits || (is_own && errors.timeouts),
        on_listed_status: errors.listed_statuses || is_own,
        backoff: retry_backoff(args),
        timeout: args.parse("timeout", positive_duration),
    }))
}

/// Settles what each `Retry` of a route makes of the breakers inside it.
pub(crate) fn fit_to_breakers(mut filters: &mut [Filter]) {
    while let [first, later @ ..] = filters {
        if let Filter::Retry(retry) = first {
            for filter in &*later {
                match filter {
                    // The `Hystrix` filter raises the same exception as `response-timeout`.
                    Filter::CircuitBreaker(breaker) if breaker.max_concurrent.is_some() => {
                        retry.on_time_limit |= retry.on_timeout;
                    }
                    Filter::CircuitBreaker(breaker)
                        if !retry.on_listed_status
                            && !breaker.has_default_statuses
                            && !breaker.resume_without_error =>
                    {
                        let listed = &breaker.failure_statuses.0;
                        retry.statuses.0.retain(|status| !listed.contains(status));
                    }
                    _ => {}
                }
            }
        }
        filters = later;
    }
}

/// What `exceptions` covers.
#[derive(Default)]
struct Errors {
    connections: bool,
    timeouts: bool,
    time_limits: bool,
    listed_statuses: bool,
}

fn retried_errors(args: &Args<'_, '_>) -> Errors {
    let mut errors = Errors::default();
    let Some(classes) = args.list("exceptions") else {
        (errors.connections, errors.timeouts) = (true, true);
        return errors;
    };
    for class in &classes {
        let meaning = match class.text().rsplit('.').next().unwrap_or_default() {
            "Exception" | "Throwable" => {
                (errors.connections, errors.timeouts) = (true, true);
                (errors.time_limits, errors.listed_statuses) = (true, true);
                "is taken to mean connection errors and timeouts"
            }
            "IOException"
            | "ConnectException"
            | "SocketException"
            | "UnknownHostException"
            | "PrematureCloseException"
            | "ConnectTimeoutException"
            | "ResourceAccessException" => {
                errors.connections = true;
                "is taken to mean every connection error"
            }
            "TimeoutException" | "ReadTimeoutException" | "SocketTimeoutException" => {
                errors.timeouts = true;
                errors.time_limits |= class.text() == "java.util.concurrent.TimeoutException";
                "is taken to mean timeouts"
            }
            name if name.ends_with("StatusCodeException") => {
                errors.listed_statuses = true;
                "is taken to mean the statuses that a later breaker lists"
            }
            _ => "is ignored",
        };
        class.warn(format!(
            "names a Java class and {meaning}; without `exceptions`, both kinds are retried"
        ));
    }
    errors
}

fn retry_backoff(args: &Args<'_, '_>) -> Option<Backoff> {
    let first = args.parse("backoff.firstBackoff", duration);
    let max = args.parse("backoff.maxBackoff", duration);
    let factor = args.parse("backoff.factor", growth_factor);
    // Multiplying the previous wait or the first gives the same schedule.
    let from_previous = args.parse("backoff.basedOnPreviousValue", boolean);
    let spread = args
        .parse("jitter.randomFactor", share)
        .filter(|spread| *spread > 0.0);
    if first.is_none() && max.is_none() && factor.is_none() && from_previous.is_none() {
        return None;
    }
    let first = first
        .unwrap_or(Duration::from_millis(5))
        .min(max.unwrap_or(Duration::MAX));
    let backoff = Backoff::exponential(first).with_factor(factor.unwrap_or(2.0));
    let backoff = max.map_or(backoff, |max| backoff.with_max(max));
    (!first.is_zero())
        .then(|| backoff.with_jitter(spread.map_or(Jitter::None, Jitter::Proportional)))
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backoff = self
            .backoff
            .map_or_else(|| "none".to_owned(), describe_backoff);
        let (retries, methods, statuses) = (self.retries, join(&self.methods), &self.statuses);
        write!(
            f,
            "Retry {retries}; methods {methods}; statuses {statuses}; backoff {backoff}"
        )
    }
}
