//! Limits on how often calls are made.

mod bucket;
mod builder;
mod gaps;
mod keyed;
mod rate;
mod timing;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use crate::field::Fields;
use crate::report::Reporter;
use crate::{ConfigError, RateLimiterSnapshot, Rejected, Timer, unpoisoned};
use bucket::Bucket;
pub use builder::RateLimiterBuilder;
pub use keyed::KeyedRateLimiter;
use rate::Grant;
pub use rate::Rate;
use timing::LimiterClock;

/// A token bucket that takes no lock. Clones share their permits.
///
/// In any period, the limiter gives at most rate × time + burst permits. Above 10,000 permits a second
/// it reads the clock less often: up to 100 µs' worth of permits count as taken at the next reading.
///
/// ```
/// use breakerbox::{ManualClock, Rate, RateLimiter};
/// use std::time::Duration;
///
/// let limiter = RateLimiter::builder(Rate::per_second(10).with_burst(3))
///     .clock(ManualClock::new())
///     .build()?;
/// assert!(limiter.try_acquire(3).is_ok());
/// let rejected = limiter.try_acquire(1).unwrap_err();
/// assert_eq!(rejected.retry_after(), Some(Duration::from_millis(100)));
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RateLimiter {
    bucket: Arc<Bucket>,
    timing: LimiterClock,
    pub(crate) reporter: Reporter,
}

impl RateLimiter {
    /// A limiter that starts full and never waits.
    ///
    /// # Errors
    ///
    /// Names the part of the rate that is out of its range.
    pub fn new(rate: Rate) -> Result<Self, ConfigError> {
        Self::builder(rate).build()
    }

    /// Takes `permits`, all or none, without waiting.
    ///
    /// # Errors
    ///
    /// There are too few permits. [`retry_after`](Rejected::retry_after) says when there will be
    /// enough, and is `None` if `permits` is more than the burst.
    #[inline]
    pub fn try_acquire(&self, permits: u32) -> Result<(), Rejected> {
        self.take(permits, 0).map(drop)
    }

    /// Takes `permits`, blocking the thread for up to [`max_wait`](RateLimiterBuilder::max_wait).
    /// Waiters are served in the order of their arrival.
    ///
    /// # Errors
    ///
    /// The wait would be longer than `max_wait`. The error is returned at once.
    pub fn acquire(&self, permits: u32) -> Result<(), Rejected> {
        self.acquire_blocking_within(permits, Duration::MAX)
    }

    pub(crate) fn acquire_blocking_within(
        &self,
        permits: u32,
        patience: Duration,
    ) -> Result<(), Rejected> {
        let max_wait = self.timing.max_wait.min(timing::bounded(patience));
        let grant = self.take(permits, max_wait)?;
        grant.block(&self.reporter, &self.timing.time);
        Ok(())
    }

    /// The async form of [`acquire`](Self::acquire). A future that is dropped while it waits gives its
    /// permits back.
    ///
    /// # Errors
    ///
    /// The wait would be longer than `max_wait`. The error is returned at once.
    pub async fn acquire_async(&self, timer: &dyn Timer, permits: u32) -> Result<(), Rejected> {
        self.acquire_within(Some(timer), permits, Duration::MAX)
            .await
    }

    /// How many permits could be taken now.
    pub fn available(&self) -> u32 {
        self.bucket.available(&self.timing)
    }

    /// Changes the rate. The limiter keeps the permits that it has, up to the new burst, and gains none.
    ///
    /// # Errors
    ///
    /// Names the part of the rate that is out of its range. Nothing has then changed.
    pub fn set_rate(&self, rate: Rate) -> Result<(), ConfigError> {
        let (quota, now) = (rate.quota()?, self.timing.now());
        // The lock is held throughout, so that the rate which is shown is the rate in force.
        let mut shown = unpoisoned(self.bucket.rate.lock());
        self.bucket.set_quota(quota, now);
        *shown = rate;
        Ok(())
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        let mut fields = unpoisoned(self.bucket.rate.lock()).describe();
        fields.extend(crate::fields!["max_wait_ms": Duration::from_nanos(self.timing.max_wait)]);
        fields
    }

    /// The limiter's totals and permits.
    pub fn snapshot(&self) -> RateLimiterSnapshot {
        RateLimiterSnapshot {
            available: Some(self.available()),
            ..RateLimiterSnapshot::of(&self.reporter)
        }
    }

    pub(crate) fn state_id(&self) -> usize {
        Arc::as_ptr(&self.bucket).addr()
    }

    /// Gives this clone a full bucket of its own, at the same rate.
    pub(crate) fn detach(&mut self) {
        let rate = *unpoisoned(self.bucket.rate.lock());
        self.bucket = Arc::new(Bucket::new(rate, self.bucket.quota()));
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.timing.max_wait > 0
    }

    /// Waits for permits that are due within both `max_wait` and `patience`. Only a limiter that
    /// [can wait](Self::can_wait) needs a timer.
    pub(crate) async fn acquire_within(
        &self,
        timer: Option<&dyn Timer>,
        permits: u32,
        patience: Duration,
    ) -> Result<(), Rejected> {
        let generation = self.bucket.generation();
        let grant = self.take(permits, self.timing.max_wait.min(timing::bounded(patience)))?;
        if let Some(timer) = timer {
            let give_back = |stretch| self.bucket.give_back(stretch, generation);
            grant.wait_on(&self.reporter, timer, give_back).await;
        }
        Ok(())
    }

    #[inline(always)]
    fn take(&self, permits: u32, max_wait: u64) -> Result<Grant, Rejected> {
        let taken = self.bucket.take(permits, max_wait, &self.timing);
        waiting::report(&self.reporter, taken)
    }
}
