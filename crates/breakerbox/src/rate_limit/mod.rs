//! Limits on how often calls are made.

mod bucket;
mod builder;
mod keyed;
mod rate;
mod timing;

use std::sync::Arc;
use std::time::Duration;

use crate::clock::sleep;
use crate::{ConfigError, Rejected, Timer};
use bucket::Bucket;
pub use builder::RateLimiterBuilder;
pub use keyed::KeyedRateLimiter;
use rate::Quota;
pub use rate::Rate;
use timing::Timing;

/// A token bucket that takes no lock. Clones share their permits.
///
/// In any stretch of time it gives at most rate × time + burst permits. Above 10,000 a second it
/// saves readings of the clock: up to 100 µs' worth of permits count as taken at the next reading.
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
    timing: Timing,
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

    /// Starts building a limiter that waits, has a clock, or has a bucket for each key.
    pub fn builder(rate: Rate) -> RateLimiterBuilder {
        RateLimiterBuilder::new(rate)
    }

    fn assemble(quota: Quota, timing: Timing) -> Self {
        Self {
            bucket: Arc::new(Bucket::new(quota)),
            timing,
        }
    }

    /// Takes `permits`, all or none, without waiting.
    ///
    /// # Errors
    ///
    /// There are too few. [`retry_after`](Rejected::retry_after) says when there will be enough, and
    /// is `None` if `permits` is more than the burst.
    #[inline]
    pub fn try_acquire(&self, permits: u32) -> Result<(), Rejected> {
        self.bucket.take(permits, 0, &self.timing).map(drop)
    }

    /// Takes `permits`, blocking the thread for up to [`max_wait`](RateLimiterBuilder::max_wait).
    /// Waiters are served in the order of their arrival.
    ///
    /// # Errors
    ///
    /// At once, if the wait would be longer.
    pub fn acquire(&self, permits: u32) -> Result<(), Rejected> {
        self.reserve(permits, Duration::MAX)
            .map(|wait| self.timing.time.sleep(wait))
    }

    /// The async form of [`acquire`](Self::acquire). The permits are spent on the first poll, even if
    /// the future is then dropped.
    ///
    /// # Errors
    ///
    /// At once, if the wait would be longer than `max_wait`.
    pub async fn acquire_async(&self, timer: &dyn Timer, permits: u32) -> Result<(), Rejected> {
        sleep(timer, self.reserve(permits, Duration::MAX)?).await;
        Ok(())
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
        self.bucket.set_quota(rate.quota()?, self.timing.now());
        Ok(())
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.timing.max_wait > 0
    }

    /// Takes permits that are due within both `max_wait` and `patience`, and says how long to wait.
    pub(crate) fn reserve(&self, permits: u32, patience: Duration) -> Result<Duration, Rejected> {
        let max_wait = self.timing.max_wait.min(timing::bounded(patience));
        self.bucket
            .take(permits, max_wait, &self.timing)
            .map(Duration::from_nanos)
    }
}
