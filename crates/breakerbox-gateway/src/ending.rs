//! How a request ended, and why. The access log, the metrics, traces and `Proxy-Status` all report this value.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use breakerbox_admin::internals::Counter;
use breakerbox_tower::internals::{AttemptFault, grpc_status};
use http::HeaderMap;

/// How a request ended. A fallback changes the reply, but does not change the ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Served,
    Failed(FailureKind),
    /// The request was refused. The second field is the policy's name, if the policy has a name.
    Refused(FailureKind, Option<Box<str>>),
}

impl Ending {
    pub(crate) fn outcome(&self) -> &'static str {
        match self {
            Self::Served => "served",
            Self::Failed(_) => "failed",
            Self::Refused(..) => "refused",
        }
    }

    pub(crate) fn reason(&self) -> Option<FailureKind> {
        match self {
            Self::Served => None,
            Self::Failed(kind) | Self::Refused(kind, _) => Some(*kind),
        }
    }

    /// The policy that refused the request, such as `breaker:orders`, or `size` for a policy that has no name.
    pub(crate) fn refused_by(&self) -> Option<String> {
        match self {
            Self::Refused(kind, Some(name)) => Some(format!("{}:{name}", kind.counter())),
            Self::Refused(kind, None) => Some(kind.name()),
            _ => None,
        }
    }
}

/// What was sent to a client, for the access log and the trace.
#[derive(Clone)]
pub(crate) struct Delivery {
    /// The status for logs and metrics. A gRPC client may get the gateway's own error with another `sent_status`.
    pub(crate) status: u16,
    pub(crate) sent_status: u16,
    pub(crate) grpc_status: Option<i32>,
    pub(crate) ending: Ending,
    pub(crate) is_fallback: bool,
    /// Why the fallback failed too, if it did.
    pub(crate) fallback_failure: Option<FailureKind>,
    pub(crate) bytes: u64,
    pub(crate) is_complete: bool,
}

impl Delivery {
    /// nginx's status for a client that left before its reply. It appears in logs and metrics only.
    pub(crate) const CLIENT_LEFT: u16 = 499;

    pub(crate) fn new(status: u16, ending: Ending) -> Self {
        Self {
            status,
            sent_status: status,
            grpc_status: None,
            ending,
            is_fallback: false,
            fallback_failure: None,
            bytes: 0,
            is_complete: false,
        }
    }
}

/// One attempt at an instance, for the access log and the trace.
pub(crate) struct AttemptRecord {
    pub(crate) instance: SocketAddr,
    /// Whether the attempt went to a fallback's upstream, and not to the route's.
    pub(crate) is_fallback: bool,
    /// `began` and `ended` count from the request's start.
    pub(crate) began: Duration,
    pub(crate) ended: Option<Duration>,
    pub(crate) result: AttemptResult,
    pub(crate) retry_after: Option<Duration>,
}

/// The result of an attempt. A fallback or a filter may hide this result from the client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AttemptResult {
    /// The client left, or another attempt was answered first.
    Cancelled,
    Failed(FailureKind),
    Status(u16),
    /// A 200 with this gRPC code.
    Grpc(u8),
}

impl AttemptResult {
    /// Reads the gRPC code of a head or of trailers, if there is a code.
    pub(crate) fn of_grpc(headers: &HeaderMap) -> Option<Self> {
        Some(Self::Grpc(
            grpc_status(headers)?.try_into().unwrap_or(u8::MAX),
        ))
    }
}

impl fmt::Display for AttemptResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("cancelled"),
            Self::Failed(kind) => kind.counter().fmt(f),
            Self::Status(status) => status.fmt(f),
            Self::Grpc(code) => write!(f, "grpc-{code}"),
        }
    }
}

/// Why a request was not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// The reply has a 5xx status, or a gRPC code that counts as a failure.
    ErrorStatus,
    /// No connection was made, so the upstream has seen nothing of the request.
    Unreachable,
    /// The connection broke before the reply was whole.
    Reset,
    /// The reply was not HTTP.
    InvalidReply,
    /// The upstream does not speak the protocol that the client chose, or turned away a request that has an
    /// oversized head or cannot be sent again. None of these shows that the upstream is unhealthy.
    Declined,
    /// Every instance of the service is forced open.
    NoInstance,
    /// One attempt outlasted the route's `response-timeout`.
    ResponseTimeout,
    /// The timeout of a CircuitBreaker filter passed.
    TimeLimit,
    /// The gateway itself has run out of descriptors or memory.
    Overloaded,
    /// The auth service or the signing keys are unavailable.
    AuthUnavailable,
    Loop,
    ClientLeft,

    // The rest are refusals. `is_refusal` and `is_about_request` depend on the order of the variants.
    CircuitOpen,
    EndpointCutOff,
    AdaptiveLimit,
    BulkheadFull,
    RateLimited,
    Unauthorized,
    Cors,
    TooLarge,
    /// The request's body stalled, or its gRPC deadline passed before it could be sent on.
    RequestTimeout,
    BadRequest,
    NoRoute,
}

impl FailureKind {
    /// The dashboard's counter for the reason. The counter's name is the reason's name wherever users see it.
    pub(crate) fn counter(self) -> Counter {
        self.reported_as().0
    }

    pub(crate) fn name(self) -> String {
        self.counter().to_string()
    }

    /// The error type of RFC 9209 that comes closest.
    pub(crate) fn proxy_error(self) -> &'static str {
        self.reported_as().1
    }

    fn reported_as(self) -> (Counter, &'static str) {
        use FailureKind::*;
        match self {
            ErrorStatus => (Counter::ErrorStatus, "proxy_internal_response"),
            Unreachable => (Counter::Unreachable, "destination_unavailable"),
            Reset => (Counter::Reset, "connection_terminated"),
            InvalidReply => (Counter::InvalidReply, "http_protocol_error"),
            Declined => (Counter::Declined, "http_protocol_error"),
            NoInstance => (Counter::NoInstance, "destination_unavailable"),
            ResponseTimeout | TimeLimit => (Counter::Timeout, "http_response_timeout"),
            Overloaded => (Counter::OutOfResources, "proxy_internal_error"),
            AuthUnavailable => (Counter::AuthUnavailable, "proxy_internal_error"),
            Loop => (Counter::Loop, "proxy_loop_detected"),
            ClientLeft => (Counter::ClientLeft, "http_request_error"),
            CircuitOpen => (Counter::Breaker, "destination_unavailable"),
            EndpointCutOff => (Counter::EndpointBreaker, "destination_unavailable"),
            AdaptiveLimit => (Counter::AdaptiveLimit, "connection_limit_reached"),
            BulkheadFull => (Counter::Bulkhead, "connection_limit_reached"),
            RateLimited => (Counter::RateLimiter, "http_request_error"),
            Unauthorized => (Counter::Auth, "http_request_denied"),
            Cors => (Counter::Cors, "http_request_denied"),
            TooLarge => (Counter::Size, "http_request_error"),
            RequestTimeout => (Counter::RequestTimeout, "http_request_error"),
            BadRequest => (Counter::BadRequest, "http_request_error"),
            NoRoute => (Counter::NoRoute, "destination_not_found"),
        }
    }

    pub(crate) fn is_refusal(self) -> bool {
        self as u8 >= Self::CircuitOpen as u8
    }

    /// Whether the request must not pass, however healthy its upstream is. Such a request gets no fallback.
    pub(crate) fn is_about_request(self) -> bool {
        self as u8 >= Self::RateLimited as u8 || matches!(self, Self::AuthUnavailable | Self::Loop)
    }

    pub(crate) fn is_timeout(self) -> bool {
        matches!(self, Self::ResponseTimeout | Self::TimeLimit)
    }

    pub(crate) fn fault(self) -> AttemptFault {
        use FailureKind::*;
        match self {
            Unreachable | NoInstance => AttemptFault::Unreachable,
            Reset | InvalidReply | ResponseTimeout | TimeLimit => AttemptFault::Transport,
            _ => AttemptFault::Local,
        }
    }
}
