//! What a result means for the attempts that might follow it.

use std::time::Duration;

use crate::{Error, Outcome, RetryCause};

/// Whether a result is worth another attempt. `true` and `false` convert to `Retry` and `Stop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RetryDecision {
    /// Return this result.
    Stop,
    /// Try again after the backoff's next delay.
    Retry,
    /// Try again after this delay, in place of the backoff's delay, unless this delay is [too
    /// long](crate::RetryBuilder::max_retry_after). If the result is a failure, a pipeline's
    /// breaker [also respects the delay](crate::Settings::with_max_retry_after).
    After(Duration),
}

impl RetryDecision {
    /// Returns whichever decision puts less load on the dependency.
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
/// A plain [`Outcome`] converts to a judgement in which only failures are tried again. A pair also
/// converts, such as `(Outcome::Failure, RetryDecision::Stop)` for a failure that must not be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// What the breaker records.
    pub outcome: Outcome,
    /// Whether another attempt should follow.
    pub retry: RetryDecision,
}

impl Judgement {
    /// The pause that a failure asks for.
    pub(crate) fn retry_after(self) -> Option<Duration> {
        match (self.outcome, self.retry) {
            (Outcome::Failure, RetryDecision::After(wait)) => Some(wait),
            _ => None,
        }
    }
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
#[derive(Clone, Copy, Debug)]
pub enum AttemptEnd {
    /// The attempt was made. The cause is what events report if another attempt follows.
    Judged(Judgement, RetryCause),
    /// The attempt was refused, so the dependency never saw it.
    NotMade {
        /// How long until the attempt could be admitted, if that is known.
        retry_after: Option<Duration>,
        /// What events report if another attempt follows.
        cause: RetryCause,
    },
}

impl AttemptEnd {
    pub(crate) fn judged(judgement: impl Into<Judgement>) -> Self {
        Self::Judged(judgement.into(), RetryCause::Failure)
    }

    pub(crate) fn cause(self) -> RetryCause {
        let (Self::Judged(_, cause) | Self::NotMade { cause, .. }) = self;
        cause
    }

    /// Judges the result of another policy, where there is no classifier.
    pub(crate) fn of<T, E>(result: &Result<T, Error<E>>) -> Self {
        match result {
            Err(Error::Rejected(rejected)) => Self::NotMade {
                retry_after: rejected.retry_after(),
                cause: RetryCause::Rejection(rejected.kind()),
            },
            Err(Error::TimedOut(_)) => Self::Judged(Outcome::Failure.into(), RetryCause::Timeout),
            _ => Self::judged(Outcome::of(result)),
        }
    }
}

/// The result of a pipeline's attempt, and how the attempt was judged.
pub(crate) type JudgedAttempt<T, E> = (Result<T, Error<E>>, AttemptEnd);

/// An attempt that gave no result for a classifier to judge.
pub(crate) fn without_result<T, E>(cause: impl Into<Error<E>>) -> JudgedAttempt<T, E> {
    let result = Err(cause.into());
    let end = AttemptEnd::of(&result);
    (result, end)
}

/// The result of the latest attempt that was made. The caller gets this result if every later attempt
/// is refused, because a refusal would hide the real error and suggest that no call was made.
pub(crate) struct LastMade<T, E>(Option<Result<T, Error<E>>>);

impl<T, E> Default for LastMade<T, E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T, E> LastMade<T, E> {
    pub(crate) fn keep(&mut self, result: Result<T, Error<E>>) {
        if !matches!(result, Err(Error::Rejected(_))) {
            self.0 = Some(result);
        }
    }

    pub(crate) fn in_place_of_refusal(self, result: Result<T, Error<E>>) -> Result<T, Error<E>> {
        match result {
            Err(Error::Rejected(_)) => self.or(result),
            _ => result,
        }
    }

    pub(crate) fn or(self, rejection: Result<T, Error<E>>) -> Result<T, Error<E>> {
        self.0.unwrap_or(rejection)
    }
}
