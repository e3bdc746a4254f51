//! What a result means for the attempts that might follow it.

use std::time::Duration;

use crate::{Error, Outcome};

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

impl RetryDecision {
    /// The one of the two that asks less of the dependency.
    pub(crate) fn stricter(self, other: Self) -> Self {
        match (self, other) {
            (Self::Stop, _) | (_, Self::Stop) => Self::Stop,
            (Self::After(one), Self::After(other)) => Self::After(one.max(other)),
            (Self::Retry, decision) | (decision, Self::Retry) => decision,
        }
    }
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

/// How an attempt ended, as a retry or a hedge sees it.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Judged(Judgement),
    /// It was rejected, so the dependency never saw it.
    NotMade {
        retry_after: Option<Duration>,
    },
}

impl Finish {
    pub(crate) fn judged(judgement: impl Into<Judgement>) -> Self {
        Self::Judged(judgement.into())
    }

    /// For the result of another policy, with no classifier.
    pub(crate) fn of<T, E>(result: &Result<T, Error<E>>) -> Self {
        match result {
            Err(Error::Rejected(rejected)) => Self::NotMade {
                retry_after: rejected.retry_after(),
            },
            _ => Self::judged(Outcome::of(result)),
        }
    }
}

/// An attempt of a pipeline.
pub(crate) type Attempt<T, E> = (Result<T, Error<E>>, Finish);

/// An attempt that gave no result for a classifier to judge.
pub(crate) fn without_result<T, E>(cause: impl Into<Error<E>>) -> Attempt<T, E> {
    let result = Err(cause.into());
    let finish = Finish::of(&result);
    (result, finish)
}
