//! The parts of gRPC that show in headers and trailers.

use std::time::Duration;

use breakerbox::{Outcome, RetryDecision};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// The header by which a caller tells a server how long it will wait.
pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// The units of `grpc-timeout` in nanoseconds, finest first.
const UNITS: [(char, u128); 6] = [
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('S', SECOND),
    ('M', 60 * SECOND),
    ('H', 3_600 * SECOND),
];
const SECOND: u128 = 1_000_000_000;

/// `grpc-timeout` has eight digits at most.
const MAX_TIMEOUT: u128 = 99_999_999;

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

/// The `grpc-status` of headers or trailers. A value that is not a known code reads as `UNKNOWN`.
pub fn status(fields: &HeaderMap) -> Option<i32> {
    let text = fields.get(STATUS)?.to_str().unwrap_or_default();
    let code = text.trim().parse().ok();
    Some(code.filter(is_code).unwrap_or(UNKNOWN))
}

/// Whether headers or trailers have a `grpc-status` that is a failure by default.
pub fn has_failure(fields: &HeaderMap) -> bool {
    status(fields).is_some_and(|code| FailureCodes::default().contains(code))
}

/// The server's `grpc-retry-pushback-ms`. A negative or unreadable wait forbids a retry (gRFC A6).
pub(super) fn pushback(fields: &HeaderMap) -> Option<RetryDecision> {
    let text = fields.get("grpc-retry-pushback-ms")?.to_str();
    let wait = text.unwrap_or_default().parse().map(Duration::from_millis);
    Some(wait.map_or(RetryDecision::Stop, RetryDecision::After))
}

/// The request's `grpc-timeout`. `None` if the header is missing or malformed.
pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(TIMEOUT)?.to_str().ok()?;
    let nanos = UNITS.iter().find_map(|(unit, nanos)| {
        let count = text.strip_suffix(*unit)?.parse::<u128>().ok();
        Some(count.filter(|count| *count <= MAX_TIMEOUT)? * nanos)
    })?;
    Some(Duration::new(
        (nanos / SECOND) as u64,
        (nanos % SECOND) as u32,
    ))
}

/// Spells a `grpc-timeout` in the finest unit that fits, rounded down.
pub fn format_timeout(left: Duration) -> HeaderValue {
    let mut spellings = UNITS
        .iter()
        .map(|&(unit, nanos)| (left.as_nanos() / nanos, unit));
    let (count, unit) =
        (spellings.find(|(count, _)| *count <= MAX_TIMEOUT)).unwrap_or((MAX_TIMEOUT, 'H'));
    HeaderValue::try_from(format!("{count}{unit}")).expect("digits and a letter")
}

fn is_code(code: &i32) -> bool {
    (0..=LAST_CODE).contains(code)
}

/// The gRPC codes that are failures, a bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FailureCodes(u32);

impl Default for FailureCodes {
    fn default() -> Self {
        Self::new([
            // A caller that cancels reads no status, so this code comes from the server.
            // Tonic's server sends it on a timeout.
            CANCELLED,
            UNKNOWN,
            DEADLINE_EXCEEDED,
            INTERNAL,
            UNAVAILABLE,
            DATA_LOSS,
        ])
    }
}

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
            // Even if `CANCELLED` is not listed as a failure, it does not show that the server works.
            CANCELLED => Outcome::Ignore,
            _ => Outcome::Success,
        }
    }
}

#[cfg(test)]
mod tests;
