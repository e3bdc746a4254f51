//! A rate with its burst, and the arithmetic of the token bucket.
//!
//! This is the generic cell rate algorithm: the whole state of a bucket is the time at which it will
//! be full again. Taking a permit moves that time on by one interval, and is allowed while it stays
//! within a burst's worth of intervals from now.

use std::time::Duration;

use crate::config_error::{ConfigError, require, require_count, require_positive};
use crate::field::Fields;

/// A century. Rates, times and waits are all bounded by this value, so no sum of nanoseconds overflows.
pub(super) const MAX_NANOS: u64 = 100 * 365 * 86_400 * 1_000_000_000;

/// How many permits a [`RateLimiter`](crate::RateLimiter) gives over time, and how many at once.
///
/// Permits come back evenly, up to one a nanosecond. The interval between them is rounded up to
/// whole nanoseconds, which costs under 0.1% up to a million a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Rate {
    permits: u32,
    period: Duration,
    burst: u32,
}

impl Rate {
    /// `permits` in each `period`, with a burst of as many.
    pub const fn new(permits: u32, period: Duration) -> Self {
        Self {
            permits,
            period,
            burst: permits,
        }
    }

    /// `permits` a second, with a burst of as many.
    pub const fn per_second(permits: u32) -> Self {
        Self::new(permits, Duration::from_secs(1))
    }

    /// Sets how many permits can be saved up, and so taken at once.
    pub const fn with_burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }

    /// The permits in each period.
    pub const fn permits(&self) -> u32 {
        self.permits
    }

    /// The period.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// How many permits can be taken at once.
    pub const fn burst(&self) -> u32 {
        self.burst
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        crate::fields!["permits": self.permits(), "period_ms": self.period(), "burst": self.burst()]
    }

    pub(super) fn quota(&self) -> Result<Quota, ConfigError> {
        let Self {
            permits,
            period,
            burst,
        } = *self;
        require_count("rate.permits", permits, u32::MAX)?;
        require_positive("rate.period", period)?;
        require_count("rate.burst", burst, u32::MAX)?;
        let rate = format_args!("{permits} in {period:?}");
        require(
            period.as_nanos() >= permits.into(),
            "rate",
            rate,
            "at most one a nanosecond",
        )?;
        let interval = period.as_nanos().div_ceil(permits.into());
        let fits = interval * u128::from(burst) <= MAX_NANOS.into();
        require(
            fits,
            "rate.burst",
            burst,
            "small enough to refill in 100 years",
        )?;
        Ok(Quota {
            interval: interval as u64,
            depth: interval as u64 * u64::from(burst),
        })
    }
}

/// A valid rate, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    /// The time in which one permit comes back.
    pub(super) interval: u64,
    /// The time in which an empty bucket fills.
    pub(super) depth: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Grant {
    pub(super) full_at: u64,
    pub(super) cost: u64,
    /// How long the caller must wait before it uses the permits.
    pub(super) wait: u64,
}

/// Too few permits. Holds the nanoseconds until there would be enough, or `None` if there never would.
#[derive(Clone, Copy)]
pub(super) struct Shortfall(pub(super) Option<u64>);

impl Quota {
    /// The nanoseconds that `permits` cost. `None` if they exceed the burst, which no wait would help.
    #[inline]
    pub(super) fn cost(self, permits: u32) -> Option<u64> {
        self.interval
            .checked_mul(permits.into())
            .filter(|cost| *cost <= self.depth)
    }

    pub(super) fn take(
        self,
        full_at: u64,
        now: u64,
        permits: u32,
        max_wait: u64,
    ) -> Result<Grant, Shortfall> {
        let cost = self.cost(permits).ok_or(Shortfall(None))?;
        let full_at = full_at.max(now) + cost;
        let wait = full_at.saturating_sub(now + self.depth);
        if wait > max_wait {
            return Err(Shortfall(Some(wait)));
        }
        Ok(Grant {
            full_at,
            cost,
            wait,
        })
    }

    pub(super) fn available(self, full_at: u64, now: u64) -> u32 {
        ((now + self.depth).saturating_sub(full_at.max(now)) / self.interval) as u32
    }

    /// Converts `full_at` to the quota `new`. The bucket keeps the number of permits that it has
    /// left, or that it owes to waiters.
    pub(super) fn carry_over(self, full_at: u64, now: u64, new: Self) -> u64 {
        let left = i128::from(now + self.depth) - i128::from(full_at.max(now));
        let left = (left * i128::from(new.interval)).div_euclid(self.interval.into());
        now + (i128::from(new.depth) - left).clamp(0, (new.depth + MAX_NANOS).into()) as u64
    }
}
