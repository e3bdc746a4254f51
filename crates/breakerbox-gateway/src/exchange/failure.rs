//! Why no upstream's reply came, and what the client is told.

use std::error::Error;

use breakerbox::{Rejected, RejectedKind};
use breakerbox_tower::internals::{Fault, format_retry_after};
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// No connection was made, so the upstream has seen nothing of the request.
    Unreachable,
    /// The connection broke before a reply.
    Reset,
    /// The reply was not HTTP.
    Garbled,
    /// The upstream does not speak the protocol that the client chose, or turned away a request that
    /// has an oversized head or cannot be sent again. None of that shows that it is unwell.
    Declined,
    /// Every address of the service is forced open.
    NoInstance,
    /// One attempt outlasted the route's `response-timeout`.
    ResponseTimeout,
    /// A CircuitBreaker filter's time ran out.
    TimeLimit,
    CircuitOpen,
    /// A bulkhead is full, or the gateway itself has run out of something.
    Overloaded,
    /// The request is at fault, or over its rate limit. No fallback hides that.
    Refused,
}

impl FailureKind {
    pub(crate) fn is_timeout(self) -> bool {
        matches!(self, Self::ResponseTimeout | Self::TimeLimit)
    }

    pub(crate) fn fault(self) -> Fault {
        use FailureKind::*;
        match self {
            Unreachable | NoInstance => Fault::Unreachable,
            Reset | Garbled | ResponseTimeout | TimeLimit => Fault::Transport,
            CircuitOpen | Overloaded | Refused | Declined => Fault::Local,
        }
    }
}

pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// For the client.
    pub(crate) message: &'static str,
    /// Sent in place of the gateway's own description.
    pub(crate) body: Option<Bytes>,
    /// For the operator and fallback routes. It may name upstreams, so clients never see it.
    pub(crate) detail: Option<String>,
    pub(crate) is_logged: bool,
    /// Whether the filters inside the one that it came from have edited its headers.
    pub(crate) is_edited: bool,
    pub(super) is_instances_fault: bool,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind) -> Box<Self> {
        use FailureKind::*;
        let (status, message) = match kind {
            Unreachable => (502, "cannot connect to the upstream"),
            Reset => (502, "the upstream closed the connection"),
            Garbled => (502, "the upstream's reply is not valid HTTP"),
            Declined => (502, "the upstream did not take the request"),
            NoInstance => (503, "no instance is available"),
            ResponseTimeout | TimeLimit => (504, "the upstream did not answer in time"),
            CircuitOpen => (503, "circuit open"),
            Overloaded => (503, "too many requests at once"),
            Refused => (400, "bad request"),
        };
        Box::new(Self {
            kind,
            status: StatusCode::from_u16(status).expect("three digits"),
            headers: HeaderMap::new(),
            message,
            body: None,
            detail: None,
            is_logged: false,
            is_edited: false,
            is_instances_fault: false,
        })
    }

    pub(crate) fn caused_by(kind: FailureKind, cause: &(dyn Error + 'static)) -> Box<Self> {
        let chain = std::iter::successors(Some(cause), |&error| error.source());
        let mut failure = Self::new(kind);
        let causes = Vec::from_iter(chain.map(ToString::to_string));
        failure.detail = Some(causes.join(": "));
        failure
    }

    pub(crate) fn rejected(rejected: Rejected) -> Box<Self> {
        let mut failure = Self::new(match rejected.kind() {
            RejectedKind::CircuitOpen => FailureKind::CircuitOpen,
            _ => FailureKind::Overloaded,
        });
        failure
            .headers
            .insert(RETRY_AFTER, format_retry_after(rejected.retry_after()));
        failure
    }

    pub(crate) fn refused(status: StatusCode, message: &'static str) -> Box<Self> {
        let mut failure = Self::new(FailureKind::Refused);
        (failure.status, failure.message) = (status, message);
        failure
    }

    pub(crate) fn bad_request(message: &'static str) -> Box<Self> {
        Self::refused(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn unsafe_path() -> Box<Self> {
        Self::bad_request("the path is malformed, or hides a . or .. segment")
    }

    pub(crate) fn too_large() -> Box<Self> {
        Self::refused(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the request body is too large",
        )
    }

    /// No fallback hides that nobody could say whether the request may pass.
    pub(crate) fn unauthorized_for_now() -> Box<Self> {
        let message = "the request cannot be authorized at the moment";
        Self::refused(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(crate) fn no_route() -> Box<Self> {
        Self::refused(StatusCode::NOT_FOUND, "no route matches")
    }

    pub(crate) fn describe(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.message),
            None => self.message.to_owned(),
        }
    }
}
