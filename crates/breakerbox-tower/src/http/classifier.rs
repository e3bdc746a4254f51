//! Which responses are failures.

use std::fmt;

use breakerbox::Outcome;
use http::{HeaderMap, StatusCode};

use super::grpc::{self, FailureCodes};

/// Judges HTTP and gRPC responses.
///
/// By default these are failures: a transport error, a 5xx status, a body that breaks off, and the
/// gRPC codes `CANCELLED`, `UNKNOWN`, `DEADLINE_EXCEEDED`, `INTERNAL`, `UNAVAILABLE` and `DATA_LOSS`.
/// A 501 or 505 says only that the request is not supported, and is ignored. Anything else is a success,
/// since the server did answer.
///
/// ```
/// use breakerbox::Outcome;
/// use breakerbox_tower::HttpClassifier;
/// use http::{HeaderMap, StatusCode};
///
/// let (busy, headers) = (StatusCode::TOO_MANY_REQUESTS, HeaderMap::new());
/// let classifier = HttpClassifier::new();
/// assert_eq!(classifier.outcome(busy, &headers), Some(Outcome::Success));
///
/// let classifier = classifier.with_too_many_requests(true);
/// assert_eq!(classifier.outcome(busy, &headers), Some(Outcome::Failure));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct HttpClassifier {
    /// A bit for each status, which has three digits.
    statuses: [u64; 16],
    ignores_unsupported: bool,
    grpc_codes: FailureCodes,
}

impl HttpClassifier {
    /// The default rules.
    pub fn new() -> Self {
        let mut classifier = Self {
            statuses: [0; 16],
            ignores_unsupported: true,
            grpc_codes: FailureCodes::default(),
        };
        (500..600).for_each(|status| classifier.set(status, true));
        classifier
    }

    /// Replaces the statuses that are failures. A 501 or 505 that is listed is a failure too.
    pub fn with_failure_statuses(mut self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        (self.statuses, self.ignores_unsupported) = ([0; 16], false);
        for status in statuses {
            self.set(status.as_u16(), true);
        }
        self
    }

    /// Replaces the gRPC codes that are failures, given as numbers or `tonic::Code`s. A server's
    /// code outside 0 to 16 reads as `UNKNOWN`, so listing such a code has no effect. If
    /// `CANCELLED` is not listed, calls that end with it are ignored.
    pub fn with_failure_grpc_codes<Code: Into<i32>>(
        mut self,
        codes: impl IntoIterator<Item = Code>,
    ) -> Self {
        self.grpc_codes = FailureCodes::new(codes.into_iter().map(Into::into));
        self
    }

    /// Sets whether 429 and gRPC's `RESOURCE_EXHAUSTED` are failures. By default they are not.
    pub fn with_too_many_requests(mut self, is_failure: bool) -> Self {
        self.set(StatusCode::TOO_MANY_REQUESTS.as_u16(), is_failure);
        let others = self
            .grpc_codes
            .codes()
            .filter(|&code| code != grpc::RESOURCE_EXHAUSTED);
        self.with_failure_grpc_codes(others.chain(is_failure.then_some(grpc::RESOURCE_EXHAUSTED)))
    }

    /// The outcome of a response, going by its head. `None` for a gRPC response whose first message
    /// or status is still to come.
    #[inline]
    pub fn outcome(&self, status: StatusCode, headers: &HeaderMap) -> Option<Outcome> {
        if self.fails(status.as_u16()) {
            let is_ignored = self.ignores_unsupported && matches!(status.as_u16(), 501 | 505);
            return Some(if is_ignored {
                Outcome::Ignore
            } else {
                Outcome::Failure
            });
        }
        if status != StatusCode::OK || !grpc::is_grpc(headers) {
            return Some(Outcome::Success);
        }
        grpc::status(headers).map(|code| self.grpc_codes.outcome(code))
    }

    pub(super) fn grpc_codes(&self) -> FailureCodes {
        self.grpc_codes
    }

    #[inline]
    fn fails(&self, status: u16) -> bool {
        self.statuses[usize::from(status / 64)] >> (status % 64) & 1 == 1
    }

    fn set(&mut self, status: u16, is_failure: bool) {
        let (word, bit) = (&mut self.statuses[usize::from(status / 64)], status % 64);
        *word = *word & !(1 << bit) | u64::from(is_failure) << bit;
    }
}

impl Default for HttpClassifier {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for HttpClassifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statuses = Vec::from_iter((100..1000).filter(|&status| self.fails(status)));
        let grpc_codes = Vec::from_iter(self.grpc_codes.codes());
        f.debug_struct("HttpClassifier")
            .field("failure_statuses", &statuses)
            .field("failure_grpc_codes", &grpc_codes)
            .finish()
    }
}
