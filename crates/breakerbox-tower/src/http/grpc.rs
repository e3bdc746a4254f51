//! The parts of gRPC that show in headers and trailers.

use std::time::Duration;

use breakerbox::{Outcome, RetryDecision};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName};

pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

pub(crate) const CANCELLED: i32 = 1;
pub(crate) const UNKNOWN: i32 = 2;
pub(crate) const DEADLINE_EXCEEDED: i32 = 4;
pub(crate) const RESOURCE_EXHAUSTED: i32 = 8;
pub(crate) const INTERNAL: i32 = 13;
pub(crate) const UNAVAILABLE: i32 = 14;
pub(crate) const DATA_LOSS: i32 = 15;
const LAST_CODE: i32 = 16;

/// Whether these are the headers of a gRPC request or response. gRPC-Web is not gRPC here: its
/// trailers are inside the body.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    const TYPE: &[u8] = b"application/grpc";
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split_at_checked(TYPE.len()))
        .is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(TYPE) && matches!(rest, [] | [b'+' | b';' | b' ', ..])
        })
}

/// The `grpc-status` of headers or trailers. One that is no known code reads as `UNKNOWN`.
pub fn status(fields: &HeaderMap) -> Option<i32> {
    let text = fields.get(STATUS)?.to_str().unwrap_or_default();
    let code = text.trim().parse().ok();
    Some(code.filter(is_code).unwrap_or(UNKNOWN))
}

/// What the server asks of further attempts. A negative or unreadable wait means that none is to
/// follow (gRFC A6).
pub(super) fn pushback(fields: &HeaderMap) -> Option<RetryDecision> {
    let text = fields.get("grpc-retry-pushback-ms")?.to_str();
    let wait = text.unwrap_or_default().parse().map(Duration::from_millis);
    Some(wait.map_or(RetryDecision::Stop, RetryDecision::After))
}

fn is_code(code: &i32) -> bool {
    (0..=LAST_CODE).contains(code)
}

/// The gRPC codes that are failures, a bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FailureCodes(u32);

impl FailureCodes {
    pub(crate) fn new(codes: impl IntoIterator<Item = i32>) -> Self {
        let known = codes.into_iter().filter(is_code);
        Self(known.fold(0, |bits, code| bits | 1 << code))
    }

    pub(crate) fn codes(self) -> impl Iterator<Item = i32> {
        (0..=LAST_CODE).filter(move |&code| self.contains(code))
    }

    fn contains(self, code: i32) -> bool {
        self.0 >> code & 1 == 1
    }

    pub(crate) fn outcome(self, code: i32) -> Outcome {
        match code {
            _ if self.contains(code) => Outcome::Failure,
            // Even where it is no failure, it does not show that the server works.
            CANCELLED => Outcome::Ignore,
            _ => Outcome::Success,
        }
    }
}
