//! Building rate limiters.

use std::sync::Arc;
use std::time::Duration;

use super::bucket::Bucket;
use super::timing::LimiterClock;
use crate::clock::Time;
use crate::config_error::{require_count, validate_name};
use crate::report::Reporter;
use crate::{Clock, ConfigError, KeyedRateLimiter, Rate, RateLimiter};

const MAX_KEYS: u32 = 100_000_000;

/// Builds a [`RateLimiter`] or a [`KeyedRateLimiter`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimiterBuilder {
    name: String,
    rate: Rate,
    max_wait: Duration,
    time: Time,
}

impl RateLimiter {
    /// Starts building a limiter that waits, has a clock, or has a bucket for each key.
    pub fn builder(rate: Rate) -> RateLimiterBuilder {
        RateLimiterBuilder {
            name: String::new(),
            rate,
            max_wait: Duration::ZERO,
            time: Time::System,
        }
    }
}

impl RateLimiterBuilder {
    /// Sets the name that the limiter's refusals, events and metrics carry, of up to 1,024 bytes.
    /// The name is empty by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets how long `acquire`, `acquire_async` and pipelines may wait for permits. By default they
    /// do not wait. A call that would have to wait longer is refused at once.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = limit;
        self
    }

    /// Sets the clock, in place of the system's.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.time = Time::custom(clock);
        self
    }

    /// Builds a limiter with one bucket, which starts full.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<RateLimiter, ConfigError> {
        validate_name(&self.name)?;
        Ok(RateLimiter {
            bucket: Arc::new(Bucket::new(self.rate, self.rate.quota()?)),
            timing: LimiterClock::new(self.time, self.max_wait),
            reporter: Reporter::new(self.name),
        })
    }

    /// Builds a limiter with a bucket for each key, which remembers up to `capacity` keys: at most
    /// 100,000,000.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build_keyed(self, capacity: u32) -> Result<KeyedRateLimiter, ConfigError> {
        validate_name(&self.name)?;
        require_count("capacity", capacity, MAX_KEYS)?;
        let timing = LimiterClock::new(self.time, self.max_wait);
        Ok(KeyedRateLimiter::assemble(
            self.rate.quota()?,
            timing,
            Reporter::new(self.name),
            capacity as usize,
        ))
    }
}
