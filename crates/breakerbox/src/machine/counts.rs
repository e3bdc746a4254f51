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
    /// Failures that are follow-ups. Each takes back a success.
    pub(super) taken_back: u64,
}

impl Counts {
    pub(super) fn of_successes(results: u64) -> Self {
        Self {
            results,
            ..Self::default()
        }
    }

    /// The results, without the successes that were taken back. Such a success may already have
    /// left the window, so the count is at least the failures.
    pub(super) fn calls(&self) -> u64 {
        (self.results - self.taken_back).max(self.failures)
    }

    // Dividing gives the float nearest to the true rate, so 3 in 10 meets a threshold of 0.3.
    pub(super) fn failure_rate(&self) -> f64 {
        self.failures as f64 / self.calls() as f64
    }

    pub(super) fn slow_rate(&self) -> f64 {
        self.slow as f64 / self.calls().max(self.slow) as f64
    }

    /// The rate rules whose thresholds these counts reach.
    pub(super) fn excesses(&self, settings: &Settings) -> impl Iterator<Item = Reason> + use<> {
        let has_failed = self.failure_rate() >= settings.threshold();
        let slow_rule = settings.slow_calls();
        let is_slow = slow_rule.is_some_and(|(_, limit)| self.slow_rate() >= limit);
        let reasons = [
            has_failed.then_some(Reason::FailureRate),
            is_slow.then_some(Reason::SlowCallRate),
        ];
        reasons.into_iter().flatten()
    }
}

impl From<Sample> for Counts {
    fn from(sample: Sample) -> Self {
        let Sample { failed, slow, .. } = sample;
        Self {
            results: 1,
            failures: failed.into(),
            slow: slow.into(),
            slow_failures: (slow && failed).into(),
            taken_back: sample.follow_up.into(),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.results += other.results;
        self.failures += other.failures;
        self.slow += other.slow;
        self.slow_failures += other.slow_failures;
        self.taken_back += other.taken_back;
    }
}

impl SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.results -= other.results;
        self.failures -= other.failures;
        self.slow -= other.slow;
        self.slow_failures -= other.slow_failures;
        self.taken_back -= other.taken_back;
    }
}
