//! Tallies of results, and the rate tests on them.

use std::ops::{AddAssign, SubAssign};

use crate::{Reason, Settings};

/// One success or failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Sample {
    pub(super) failed: bool,
    pub(super) slow: bool,
    /// The failure of a stream that was counted as a success when it began.
    pub(super) follow_up: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) results: u64,
    pub(super) failures: u64,
    pub(super) slow: u64,
    pub(super) slow_failures: u64,
}

impl Counts {
    pub(super) fn of_successes(results: u64) -> Self {
        Self {
            results,
            ..Self::default()
        }
    }

    // Dividing gives the float nearest to the true rate, so 3 in 10 meets a threshold of 0.3.
    pub(super) fn failure_rate(&self) -> f64 {
        self.failures as f64 / self.results as f64
    }

    pub(super) fn slow_rate(&self) -> f64 {
        self.slow as f64 / self.results as f64
    }

    /// The rate limit that these counts reach, if any.
    pub(super) fn excess(&self, settings: &Settings) -> Option<Reason> {
        if self.failure_rate() >= settings.threshold() {
            return Some(Reason::FailureRate);
        }
        let (_, limit) = settings.slow_calls()?;
        (self.slow_rate() >= limit).then_some(Reason::SlowCallRate)
    }
}

impl From<Sample> for Counts {
    fn from(Sample { failed, slow, .. }: Sample) -> Self {
        Self {
            results: 1,
            failures: failed.into(),
            slow: slow.into(),
            slow_failures: (slow && failed).into(),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.results += other.results;
        self.failures += other.failures;
        self.slow += other.slow;
        self.slow_failures += other.slow_failures;
    }
}

impl SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.results -= other.results;
        self.failures -= other.failures;
        self.slow -= other.slow;
        self.slow_failures -= other.slow_failures;
    }
}
