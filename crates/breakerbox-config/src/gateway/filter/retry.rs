//! `Retry` sends a failed request again.

use std::fmt;
use std::time::Duration;

use breakerbox::internals::describe::describe_backoff;
use breakerbox::{Backoff, Jitter};
use http::{Method, StatusCode};

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::web::{SERVER_ERRORS, StatusSet, join, methods, status};
use crate::source::scalar::{
    boolean, choice, duration, growth_factor, positive_duration, share, whole,
};

const MAX_RETRIES: u32 = 100;

#[derive(Clone, Debug)]
pub struct Retry {
    /// Tries after the first; at least 1.
    pub retries: u32,
    /// Only requests with these methods are retried.
    pub methods: Vec<Method>,
    /// The statuses to retry: `statuses` and `series` together.
    pub statuses: StatusSet,
    /// Whether a refused, reset or garbled connection is retried.
    pub on_connection_error: bool,
    /// Whether an attempt that timed out is retried.
    pub on_timeout: bool,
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

fn read(args: &Args<'_, '_>, _: &mut Reader<'_, '_>) -> Option<Filter> {
    let series = [
        ("INFORMATIONAL", 100..200),
        ("SUCCESSFUL", 200..300),
        ("REDIRECTION", 300..400),
        ("CLIENT_ERROR", 400..500),
        ("SERVER_ERROR", SERVER_ERRORS),
    ];
    let series = args
        .parse_each("series", choice(&series))
        .unwrap_or_else(|| vec![SERVER_ERRORS]);
    let listed = args.parse_each("statuses", status).unwrap_or_default();
    let statuses = series
        .into_iter()
        .flatten()
        .chain(listed.iter().map(StatusCode::as_u16));
    let (on_connection_error, on_timeout) = retried_errors(args);
    // The MVC gateway's switch for replaying bodies, which is always done here.
    args.parse("cacheBody", boolean);
    Some(Filter::Retry(Retry {
        retries: args.parse("retries", whole(1, MAX_RETRIES)).unwrap_or(3),
        methods: methods(args, &[Method::GET]),
        statuses: StatusSet(statuses.collect()),
        on_connection_error,
        on_timeout,
        backoff: retry_backoff(args),
        timeout: args.parse("timeout", positive_duration),
    }))
}

/// Whether `exceptions` covers connection errors, and timeouts.
fn retried_errors(args: &Args<'_, '_>) -> (bool, bool) {
    let Some(classes) = args.list("exceptions") else {
        return (true, true);
    };
    let (mut connections, mut timeouts) = (false, false);
    for class in &classes {
        let meaning = match class.text().rsplit('.').next().unwrap_or_default() {
            "Exception" | "Throwable" => {
                (connections, timeouts) = (true, true);
                "is taken to mean connection errors and timeouts"
            }
            "IOException"
            | "ConnectException"
            | "SocketException"
            | "UnknownHostException"
            | "PrematureCloseException"
            | "ConnectTimeoutException"
            | "ResourceAccessException" => {
                connections = true;
                "is taken to mean every connection error"
            }
            "TimeoutException" | "ReadTimeoutException" | "SocketTimeoutException" => {
                timeouts = true;
                "is taken to mean timeouts"
            }
            _ => "is ignored",
        };
        class.warn(format!(
            "names a Java class and {meaning}; without `exceptions`, both kinds are retried"
        ));
    }
    (connections, timeouts)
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
