//! What a result means for the attempts that might follow it.

use std::time::Duration;

use crate::Outcome;

/// Whether a result is worth another attempt. `true` and `false` convert to `Retry` and `Stop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RetryDecision {
    /// Return this result.
    Stop,
    /// Try again after the backoff's next delay.
    Retry,
    /// Try again after this delay, in place of the backoff's.
    After(Duration),
}

impl From<bool> for RetryDecision {
    fn from(retry: bool) -> Self {
        if retry { Self::Retry } else { Self::Stop }
    }
}

/// What the classifier of a [`Pipeline`](crate::Pipeline) or a [`Hedge`](crate::Hedge) makes of a
/// result.
///
/// A plain [`Outcome`] converts to one: failures are then tried again, and nothing else is. So does
/// a pair, such as `(Outcome::Failure, RetryDecision::Stop)` for a failure that must not be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// What the breaker records.
    pub outcome: Outcome,
    /// Whether another attempt should follow.
    pub retry: RetryDecision,
}

impl From<Outcome> for Judgement {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            retry: (outcome == Outcome::Failure).into(),
        }
    }
}

impl From<(Outcome, RetryDecision)> for Judgement {
    fn from((outcome, retry): (Outcome, RetryDecision)) -> Self {
        Self { outcome, retry }
    }
}
