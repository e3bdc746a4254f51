//! A limit on the time that an async call may take.

use std::pin::pin;
use std::time::Duration;

use crate::clock::Alarm;
use crate::config_error::{require_positive, validate_name};
use crate::report::Reporter;
use crate::report::snapshots::TimeoutTotal;
use crate::{ConfigError, Error, PolicyEventKind, TimedOut, TimedOutKind, TimeoutSnapshot, Timer};

/// Gives up on an async call that takes too long. A call that is ready at once sets no timer. Clones
/// share their totals.
///
/// Put the timeout inside a breaker, so that the breaker sees a timeout as a failure.
/// [`Error::merge`] then flattens the two errors. A [`Pipeline`](crate::Pipeline) does both, and
/// also has a deadline for all attempts together.
#[derive(Clone, Debug)]
pub struct Timeout {
    pub(crate) limit: Duration,
    pub(crate) kind: TimedOutKind,
    pub(crate) reporter: Reporter,
}

impl Timeout {
    /// A timeout of `limit`.
    ///
    /// # Errors
    ///
    /// The limit is zero.
    pub fn new(limit: Duration) -> Result<Self, ConfigError> {
        Self::of_kind(TimedOutKind::Attempt, "timeout", limit)
    }

    pub(crate) fn of_kind(
        kind: TimedOutKind,
        setting: &str,
        limit: Duration,
    ) -> Result<Self, ConfigError> {
        require_positive(setting, limit)?;
        let reporter = Reporter::default();
        Ok(Self {
            limit,
            kind,
            reporter,
        })
    }

    /// Sets the name that the timeout's events and metrics carry.
    ///
    /// # Errors
    ///
    /// The name is longer than 1,024 bytes.
    pub fn with_name(mut self, name: &str) -> Result<Self, ConfigError> {
        validate_name(name)?;
        self.reporter.rename(name.into());
        Ok(self)
    }

    /// The time that a call may take.
    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// The timeout's totals.
    pub fn snapshot(&self) -> TimeoutSnapshot {
        TimeoutSnapshot::of(&self.reporter)
    }

    /// Awaits `call`, and drops it if the limit passes, counted from the first poll.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] if the limit passed, and [`Error::Inner`] with the call's own error.
    pub async fn call_async<T, E>(
        &self,
        timer: &dyn Timer,
        call: impl IntoFuture<Output = Result<T, E>>,
    ) -> Result<T, Error<E>> {
        self.run(timer, call.into_future())
            .await?
            .map_err(Error::Inner)
    }

    pub(crate) async fn run<T, E>(
        &self,
        timer: &dyn Timer,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, TimedOut> {
        let output = Alarm::after(timer, self.limit).limit(pin!(work)).await;
        let result = output.ok_or_else(|| self.expire())?;
        self.count_in_time(result.is_ok());
        Ok(result)
    }

    /// Counts a call that ended in time.
    #[doc(hidden)]
    #[inline]
    pub fn count_in_time(&self, is_ok: bool) {
        self.reporter.count(if is_ok {
            TimeoutTotal::Successful
        } else {
            TimeoutTotal::Failed
        });
    }

    /// Reports that a call ran out of time.
    #[doc(hidden)]
    pub fn expire(&self) -> TimedOut {
        let Self { kind, limit, .. } = *self;
        self.report(TimedOut { kind, limit })
    }

    pub(crate) fn report(&self, timed_out: TimedOut) -> TimedOut {
        (self.reporter).report(TimeoutTotal::TimedOut, || {
            PolicyEventKind::TimedOut(timed_out)
        });
        timed_out
    }
}
