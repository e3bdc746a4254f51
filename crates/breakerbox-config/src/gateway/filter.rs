//! Filters, with every argument resolved.

use std::collections::BTreeSet;
use std::time::Duration;

use breakerbox::Backoff;
use http::{HeaderName, Method, StatusCode};

use super::{PathTemplate, Rewrite, ValueTemplate};

/// One step on a request's way out and its reply's way back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Filter {
    /// `CircuitBreaker`, and `Hystrix` too.
    CircuitBreaker(CircuitBreakerFilter),
    /// Tells a fallback route's upstream what went wrong.
    FallbackHeaders(FallbackHeadersFilter),
    /// Tries again.
    Retry(RetryFilter),
    /// A token bucket for each key.
    RequestRateLimiter(RateLimiterFilter),
    /// Sends a slow request again without waiting for it to fail.
    Hedge(HedgeFilter),
    /// Limits requests in flight.
    Bulkhead(BulkheadFilter),
    /// Drops this many leading path segments.
    StripPrefix(usize),
    /// Puts this before the path.
    PrefixPath(PathTemplate),
    /// Replaces matches in the path.
    RewritePath(Rewrite),
    /// Replaces the path.
    SetPath(PathTemplate),
    /// Appends a request header.
    AddRequestHeader(HeaderName, ValueTemplate),
    /// Replaces a request header.
    SetRequestHeader(HeaderName, ValueTemplate),
    /// Removes a request header.
    RemoveRequestHeader(HeaderName),
    /// Appends a response header.
    AddResponseHeader(HeaderName, ValueTemplate),
    /// `AddResponseHeader` with `override: false`: adds the header unless the reply has it.
    AddResponseHeaderIfAbsent(HeaderName, ValueTemplate),
    /// Replaces a response header.
    SetResponseHeader(HeaderName, ValueTemplate),
    /// Removes a response header.
    RemoveResponseHeader(HeaderName),
    /// Appends to the query. The name is already percent-encoded.
    AddRequestParameter(String, ValueTemplate),
    /// Drops repeats of these response headers.
    DedupeResponseHeader(Vec<HeaderName>, DedupeStrategy),
    /// Sends the client's `Host` upstream.
    PreserveHostHeader,
    /// Answers 413 to a body of more than this many bytes.
    RequestSize(u64),
    /// Replaces the reply's status.
    SetStatus(StatusCode),
}

/// A set of HTTP statuses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatusSet(pub(super) BTreeSet<u16>);

impl StatusSet {
    /// Whether `status` is in the set.
    pub fn contains(&self, status: StatusCode) -> bool {
        self.0.contains(&status.as_u16())
    }

    /// Whether the set has no status.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The arguments of `CircuitBreaker` or `Hystrix`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CircuitBreakerFilter {
    /// A key of [`Config::breakers`](crate::Config::breakers).
    pub breaker: String,
    /// Time for all later filters, retries included, to bring response headers.
    pub timeout: Option<Duration>,
    /// The statuses that count as failures.
    pub failure_statuses: StatusSet,
    /// Whether gRPC's server-side codes count as failures.
    pub grpc_failures: bool,
    /// The path that answers when the call fails or is rejected.
    pub fallback: Option<PathTemplate>,
    /// Without a fallback, answer a failed connection or a `response-timeout` with an empty 200.
    pub resume_without_error: bool,
    /// Cancel the call, uncounted, when the client leaves.
    pub cancel_on_disconnect: bool,
    /// Hystrix's semaphore: calls at once, over all filters that name this breaker.
    pub max_concurrent: Option<u32>,
}

/// The request headers that `FallbackHeaders` sets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FallbackHeadersFilter {
    /// `Execution-Exception-Type` by default.
    pub exception_type: HeaderName,
    /// `Execution-Exception-Message` by default.
    pub exception_message: HeaderName,
    /// `Root-Cause-Exception-Type` by default.
    pub root_cause_type: HeaderName,
    /// `Root-Cause-Exception-Message` by default.
    pub root_cause_message: HeaderName,
}

/// The arguments of `Retry`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryFilter {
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

/// The arguments of `RequestRateLimiter`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimiterFilter {
    /// What tells one caller's bucket from another's.
    pub key: KeyResolver,
    /// Tokens added each second; at least 1.
    pub replenish_rate: u32,
    /// Tokens that a bucket holds. Fewer than `requested_tokens` refuses every request.
    pub burst_capacity: u32,
    /// Tokens that a request takes; at least 1.
    pub requested_tokens: u32,
    /// The status of a refusal.
    pub status: StatusCode,
    /// The status for a request without a key; `None` lets it through, unlimited.
    pub empty_key_status: Option<StatusCode>,
    /// Whether replies carry the `X-RateLimit-*` headers.
    pub include_headers: bool,
}

/// Where a rate limiter's key comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyResolver {
    /// The client's address, as far as trusted proxies vouch for it.
    ClientIp,
    /// A request header.
    Header(HeaderName),
    /// A query parameter; see [`query_values`](super::query_values).
    Query(String),
    /// The request's path.
    Path,
    /// One bucket for the whole route.
    Route,
}

/// The arguments of `Hedge`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HedgeFilter {
    /// Time without response headers before each further copy is sent.
    pub delay: Duration,
    /// Copies after the first; at least 1.
    pub backups: u32,
    /// Only requests with these methods are hedged.
    pub methods: Vec<Method>,
}

/// The arguments of `Bulkhead`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkheadFilter {
    /// Filters of one name share their slots, and have equal arguments. The route's id by default.
    pub name: String,
    /// Requests at once; at least 1.
    pub max_concurrent: u32,
    /// How long a request may wait for a slot.
    pub max_wait: Duration,
}

/// Which of a header's repeated values `DedupeResponseHeader` keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DedupeStrategy {
    /// The first.
    RetainFirst,
    /// The last.
    RetainLast,
    /// One of each, in order.
    RetainUnique,
}
