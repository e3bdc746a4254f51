//! Keeping an outage from flooding the log.

use std::time::Duration;

use breakerbox::{Rate, RateLimiter};

/// Allows ten lines at once, then one a second.
pub(crate) struct Throttle(RateLimiter);

impl Throttle {
    pub(crate) fn new() -> Self {
        let rate = Rate::new(1, Duration::from_secs(1)).with_burst(10);
        Self(RateLimiter::builder(rate).build().expect("a valid rate"))
    }

    pub(crate) fn allows(&self) -> bool {
        self.0.try_acquire(1).is_ok()
    }
}
