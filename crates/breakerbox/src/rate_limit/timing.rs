//! The time of a rate limiter, and how long its callers may wait.

use std::time::Duration;

use super::rate::MAX_NANOS;
use crate::clock::{Time, saturating_nanos};

#[derive(Clone, Debug)]
pub(super) struct LimiterClock {
    pub(super) time: Time,
    origin: u64,
    pub(super) max_wait: u64,
}

impl LimiterClock {
    pub(super) fn new(time: Time, max_wait: Duration) -> Self {
        Self {
            origin: time.stamp(),
            time,
            max_wait: bounded(max_wait),
        }
    }

    /// Nanoseconds since the limiter was built, capped at two centuries.
    pub(super) fn now(&self) -> u64 {
        self.time
            .stamp()
            .wrapping_sub(self.origin)
            .min(2 * MAX_NANOS)
    }

    /// Like `now`, by the coarse clock. `None` if there is no coarse clock.
    #[inline]
    pub(super) fn coarse_now(&self) -> Option<u64> {
        self.time
            .coarse_nanos()
            .map(|nanos| nanos.saturating_sub(self.origin))
    }
}

pub(super) fn bounded(wait: Duration) -> u64 {
    saturating_nanos(wait).min(MAX_NANOS)
}
