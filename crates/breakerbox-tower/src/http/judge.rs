//! The permit that travels with a response body.
//!
//! A response is judged as early as possible. If long responses were judged at their end, quick
//! failures would arrive minutes before any success, and a healthy circuit would open.

use breakerbox::adapter::ReadWaits;
use breakerbox::{Outcome, OwnedPermit};
use bytes::Buf;
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body::{Body, Frame};

use super::HttpClassifier;
use super::grpc::{self, FailureCodes};
use super::retry_after::parse_retry_after;

/// A content type with one of these words marks a sequence of messages, with pauses of any length.
/// Such types have many spellings, as in `text/event-stream` and `application/json;stream=watch`.
const STREAM_WORDS: [&str; 7] = [
    "stream", "grpc", "connect+", "ndjson", "jsonl", "json-seq", "mixed",
];

/// Whether the body is a stream, which may be idle for any time. In any other body, a long pause is
/// a stall.
pub fn is_stream(response: &Response<impl Body>) -> bool {
    let headers = response.headers();
    if response.body().size_hint().exact().is_some() || headers.contains_key(CONTENT_LENGTH) {
        return false;
    }
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    let has = |word: &str| {
        let mut pieces = content_type.unwrap_or_default().windows(word.len());
        pieces.any(|piece| piece.eq_ignore_ascii_case(word.as_bytes()))
    };
    STREAM_WORDS.into_iter().any(has) && !has("octet-stream")
}

/// Follows a response body and reports its outcome to the breaker. The default value holds no permit.
#[derive(Debug, Default)]
pub struct BodyJudge {
    permit: Option<OwnedPermit>,
    /// Set if a gRPC status is to come in the trailers.
    grpc_codes: Option<FailureCodes>,
    /// Set if a reader who gives up waiting may have met a stall.
    waits: Option<ReadWaits>,
}

impl BodyJudge {
    /// Records what the head of `response` shows, and keeps the permit if the body could still
    /// change the outcome.
    #[inline]
    pub fn new<B: Body>(
        classifier: &HttpClassifier,
        response: &Response<B>,
        mut permit: OwnedPermit,
    ) -> Self {
        let is_over = response.body().is_end_stream();
        let grpc_codes = match classifier.outcome(response.status(), response.headers()) {
            Some(Outcome::Success) if !is_over => {
                confirm(&mut permit);
                None
            }
            None if !is_over => {
                permit.on_drop(Outcome::Ignore);
                Some(classifier.grpc_codes())
            }
            outcome => {
                // A gRPC response that ends without a status is broken.
                let outcome = outcome.unwrap_or(Outcome::Failure);
                let has_failed = outcome == Outcome::Failure;
                match has_failed
                    .then(|| parse_retry_after(response.headers()))
                    .flatten()
                {
                    Some(wait) => permit.record_retry_after(wait),
                    None => permit.record(outcome),
                }
                return Self::default();
            }
        };
        Self {
            permit: Some(permit),
            grpc_codes,
            waits: None,
        }
    }

    /// Like `new`, for a head that shows no failure and has a body to come. The call counts as a
    /// success only once `observe` has seen data from the body.
    pub fn unconfirmed<B>(
        classifier: &HttpClassifier,
        response: &Response<B>,
        mut permit: OwnedPermit,
    ) -> Self {
        permit.on_drop(Outcome::Ignore);
        let outcome = classifier.outcome(response.status(), response.headers());
        Self {
            permit: Some(permit),
            grpc_codes: outcome.is_none().then(|| classifier.grpc_codes()),
            waits: None,
        }
    }

    /// Like `new`, but also judges a reader who drops the body. A client's timeout shows only as
    /// such a drop.
    #[inline]
    pub(super) fn judging_drops<B: Body>(
        classifier: &HttpClassifier,
        response: &Response<B>,
        permit: OwnedPermit,
    ) -> Self {
        let can_stall = !response.body().is_end_stream() && !is_stream(response);
        let waits = can_stall.then(ReadWaits::default);
        let mut judge = Self::new(classifier, response, permit);
        judge.waits = waits.filter(|_| judge.grpc_codes.is_none());
        judge
    }

    /// Takes note that `poll_frame` gave nothing yet.
    #[inline]
    pub(super) fn observe_wait(&mut self) {
        if let (Some(permit), Some(waits)) = (&self.permit, &mut self.waits) {
            waits.begin(permit);
        }
    }

    /// Takes note of what `poll_frame` gave. `is_over` is the body's `is_end_stream()` afterwards,
    /// since a reader that sees it true need not poll again.
    #[inline]
    pub fn observe<D: Buf, E>(&mut self, polled: &Option<Result<Frame<D>, E>>, is_over: bool) {
        let Some(permit) = &mut self.permit else {
            return;
        };
        self.waits.iter_mut().for_each(|waits| waits.end(permit));
        if matches!(polled, Some(Ok(frame)) if frame.data_ref().is_some_and(Buf::has_remaining)) {
            confirm(permit);
        }
        let Some(outcome) = ending(self.grpc_codes, polled, is_over) else {
            return;
        };
        if !matches!(polled, Some(Err(_))) {
            self.waits.iter().for_each(|waits| waits.finish(permit));
        }
        self.record(outcome);
    }

    /// Whether `observe` would record a failure.
    #[inline]
    pub fn would_fail<D, E>(&self, polled: &Option<Result<Frame<D>, E>>, is_over: bool) -> bool {
        self.permit.is_some() && ending(self.grpc_codes, polled, is_over) == Some(Outcome::Failure)
    }

    /// Ends the call now, as when the body stalls for too long.
    #[inline]
    pub fn record(&mut self, outcome: Outcome) {
        if let Some(permit) = self.permit.take() {
            permit.record(outcome);
        }
    }
}

impl Drop for BodyJudge {
    fn drop(&mut self) {
        if let (Some(permit), Some(waits)) = (&self.permit, &mut self.waits) {
            let outcome = waits.judge_drop(permit);
            self.record(outcome);
        }
    }
}

/// How the body has ended, if it has.
#[inline]
fn ending<D, E>(
    grpc_codes: Option<FailureCodes>,
    polled: &Option<Result<Frame<D>, E>>,
    is_over: bool,
) -> Option<Outcome> {
    let trailers = match polled {
        Some(Err(_)) => return Some(Outcome::Failure),
        Some(Ok(frame)) if !frame.is_trailers() && !is_over => return None,
        Some(Ok(frame)) => frame.trailers_ref(),
        None => None,
    };
    Some(match (grpc_codes, trailers.and_then(grpc::status)) {
        (None, _) => Outcome::Success,
        (Some(codes), Some(code)) => codes.outcome(code),
        (Some(_), None) => Outcome::Failure,
    })
}

/// Records a success, which stands even if the reader later drops the body.
#[inline]
fn confirm(permit: &mut OwnedPermit) {
    permit.confirm();
    permit.on_drop(Outcome::Success);
}
