//! What one HTTP attempt means to a retry or a hedge, in the layers and the gateway alike.

use breakerbox::{Judgement, Outcome, RetryDecision};
use http::{HeaderMap, StatusCode};

use super::classifier::HttpClassifier;
use super::grpc;
use super::retry_after::parse_retry_after;

/// Judges an attempt by the head of its response. A failure here is any result that another attempt
/// could improve on, whatever the breaker is told.
pub fn judge_attempt(
    classifier: &HttpClassifier,
    status: StatusCode,
    headers: &HeaderMap,
) -> Judgement {
    // As in gRPC's own retries, a call is committed once its headers have come.
    let outcome = classifier.outcome(status, headers);
    let outcome = outcome.unwrap_or(Outcome::Success);
    if outcome == Outcome::Failure || status == StatusCode::TOO_MANY_REQUESTS {
        let retry = match status {
            // Each pass of a loop would multiply the attempts.
            StatusCode::LOOP_DETECTED => RetryDecision::Stop,
            _ => grpc::pushback(headers)
                .or_else(|| parse_retry_after(headers).map(RetryDecision::After))
                .unwrap_or(RetryDecision::Retry),
        };
        return (Outcome::Failure, retry).into();
    }
    match grpc::status(headers) {
        // gRPC's 429 beats no running attempt either. It may be for good, so none follows it.
        Some(grpc::RESOURCE_EXHAUSTED) => Outcome::Ignore.into(),
        _ => outcome.into(),
    }
}
