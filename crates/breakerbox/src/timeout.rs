//! A limit on the time that an async call may take.

use std::pin::pin;
use std::time::Duration;

use crate::clock::Alarm;
use crate::config_error::require_positive;
use crate::{ConfigError, Error, TimedOut, TimedOutKind, Timer};

/// Gives up on an async call that takes too long. A call that is ready at once sets no timer.
///
/// Put it inside a breaker, so that the breaker sees the timeout as a failure; [`Error::merge`] then
/// flattens the two errors. A [`Pipeline`](crate::Pipeline) does both, and also has a deadline for
/// all attempts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout {
    pub(crate) limit: Duration,
}

impl Timeout {
    /// A timeout of `limit`.
    ///
    /// # Errors
    ///
    /// The limit is zero.
    pub fn new(limit: Duration) -> Result<Self, ConfigError> {
        require_positive("timeout", limit).map(|()| Self { limit })
    }

    /// Awaits `call`, and drops it if the limit passes, counted from the first poll.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] if the limit passed, and [`Error::Inner`] with the call's own error.
    pub async fn call_async<T, E>(
        self,
        timer: &dyn Timer,
        call: impl IntoFuture<Output = Result<T, E>>,
    ) -> Result<T, Error<E>> {
        self.limit(timer, call.into_future())
            .await?
            .map_err(Error::Inner)
    }

    pub(crate) async fn limit<F: Future>(
        self,
        timer: &dyn Timer,
        work: F,
    ) -> Result<F::Output, TimedOut> {
        let output = Alarm::after(timer, self.limit).limit(pin!(work)).await;
        output.ok_or(TimedOut {
            kind: TimedOutKind::Attempt,
            limit: self.limit,
        })
    }
}
