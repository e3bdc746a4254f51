//! Why no upstream's reply came, and what the client is told.

use std::error::Error;

use breakerbox::Rejected;
use breakerbox_tower::internals::format_retry_after;
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

use crate::ending::{Ending, FailureKind};
use crate::judge::Refusal;

pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    /// If a fallback has failed too, `ending` still says why the request went to the fallback.
    pub(crate) ending: Ending,
    pub(crate) is_fallbacks: bool,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// The explanation that the client gets.
    pub(crate) message: &'static str,
    /// A body that is sent in place of the gateway's JSON error.
    pub(crate) body: Option<Bytes>,
    /// The cause, for the operator and for fallback routes. It may name upstreams, so clients never see it.
    pub(crate) detail: Option<String>,
    pub(crate) is_logged: bool,
    /// Whether this failure needs no header edits from the filters that the request did not reach.
    pub(crate) is_edited: bool,
    pub(super) is_instances_fault: bool,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind) -> Box<Self> {
        use FailureKind::*;
        let (status, message) = match kind {
            Unreachable => (502, "cannot connect to the upstream"),
            Reset => (502, "the upstream closed the connection"),
            InvalidReply => (502, "the upstream's reply is not valid HTTP"),
            Declined => (502, "the upstream did not take the request"),
            NoInstance => (503, "no instance is available"),
            ResponseTimeout | TimeLimit => (504, "the upstream did not answer in time"),
            CircuitOpen | EndpointCutOff => (503, "circuit open"),
            Overloaded | AdaptiveLimit | BulkheadFull => (503, "too many requests at once"),
            AuthUnavailable => (503, "the request cannot be authorized at the moment"),
            TooLarge => (413, "the request body is too large"),
            NoRoute => (404, "no route matches"),
            _ => (400, "bad request"),
        };
        Box::new(Self {
            kind,
            ending: match kind.is_refusal() {
                true => Ending::Refused(kind, None),
                false => Ending::Failed(kind),
            },
            status: StatusCode::from_u16(status).expect("three digits"),
            headers: HeaderMap::new(),
            message,
            is_fallbacks: false,
            body: None,
            detail: None,
            is_logged: false,
            is_edited: false,
            is_instances_fault: false,
        })
    }

    pub(crate) fn caused_by(kind: FailureKind, cause: &(dyn Error + 'static)) -> Box<Self> {
        let mut failure = Self::new(kind);
        failure.detail = Some(crate::error::describe(cause));
        failure
    }

    /// Names the policy that has refused the request.
    pub(crate) fn by(mut self: Box<Self>, policy: &str) -> Box<Self> {
        self.ending = Ending::Refused(self.kind, Some(policy.into()));
        self
    }

    pub(crate) fn rejected(kind: FailureKind, policy: &str, rejected: Rejected) -> Box<Self> {
        let mut failure = Self::new(kind).by(policy);
        failure
            .headers
            .insert(RETRY_AFTER, format_retry_after(rejected.retry_after()));
        failure
    }

    pub(crate) fn circuit_open(refusal: Refusal) -> Box<Self> {
        let kind = match refusal.is_endpoints {
            true => FailureKind::EndpointCutOff,
            false => FailureKind::CircuitOpen,
        };
        Self::rejected(kind, refusal.breaker.name(), refusal.rejected)
    }

    pub(crate) fn saying(
        kind: FailureKind,
        status: StatusCode,
        message: &'static str,
    ) -> Box<Self> {
        let mut failure = Self::new(kind);
        (failure.status, failure.message) = (status, message);
        failure
    }

    pub(crate) fn bad_request(message: &'static str) -> Box<Self> {
        Self::saying(FailureKind::BadRequest, StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn request_timeout(message: &'static str) -> Box<Self> {
        Self::saying(
            FailureKind::RequestTimeout,
            StatusCode::REQUEST_TIMEOUT,
            message,
        )
    }

    pub(crate) fn unsafe_path() -> Box<Self> {
        Self::bad_request("the path is malformed, or hides a . or .. segment")
    }

    pub(crate) fn too_large() -> Box<Self> {
        Self::new(FailureKind::TooLarge)
    }

    pub(crate) fn no_route() -> Box<Self> {
        Self::new(FailureKind::NoRoute)
    }

    pub(crate) fn describe(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.message),
            None => self.message.to_owned(),
        }
    }
}
