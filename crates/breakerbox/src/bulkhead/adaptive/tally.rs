//! What has happened over a stretch of time. All times are seconds.

use std::ops::AddAssign;

/// Keeps ratios finite on a clock that has not moved.
const INSTANT: f64 = 1e-6;
/// A shorter round would measure the machine's scheduler.
pub(super) const MIN_ROUND: f64 = 0.005;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) elapsed: f64,
    pub(super) admitted: f64,
    pub(super) successes: f64,
    pub(super) failures: f64,
    /// The successes that were timed, and the sums of their durations.
    pub(super) samples: f64,
    pub(super) seconds: f64,
    pub(super) squared_seconds: f64,
    /// The time that all failures took.
    pub(super) failure_seconds: f64,
    pub(super) has_refused: bool,
    /// At least this many calls were in flight throughout.
    pub(super) floor: f64,
}

impl Tally {
    /// The mean duration of a success.
    pub(super) fn latency(&self) -> f64 {
        (self.seconds / self.samples.max(1.0)).max(INSTANT)
    }

    /// The variance of those durations, relative to their mean.
    pub(super) fn spread(&self) -> f64 {
        (self.squared_seconds / self.samples.max(1.0) / self.latency().powi(2) - 1.0).max(0.0)
    }

    /// Successes a second.
    pub(super) fn throughput(&self) -> f64 {
        self.successes / self.elapsed.max(INSTANT)
    }

    /// The lowest throughput that chance could have made to look like this one.
    pub(super) fn least_throughput(&self) -> f64 {
        (self.successes - self.successes.sqrt()) / self.elapsed.max(INSTANT)
    }

    /// The highest throughput that chance could have made to look like this one.
    pub(super) fn most_throughput(&self) -> f64 {
        (self.successes + self.successes.sqrt()) / self.elapsed.max(INSTANT)
    }

    /// The mean number of calls in flight that went on to succeed, by Little's law.
    pub(super) fn good_concurrency(&self) -> f64 {
        self.throughput() * self.latency()
    }

    pub(super) fn concurrency(&self) -> f64 {
        self.good_concurrency() + self.failure_seconds / self.elapsed.max(INSTANT)
    }

    pub(super) fn results(&self) -> f64 {
        self.successes + self.failures
    }

    pub(super) fn failure_share(&self) -> f64 {
        self.failures / self.results().max(1.0)
    }

    /// Whether more calls failed than chance would explain, if `usual` is the share that always do.
    pub(super) fn fails_more_than(&self, usual: f64) -> bool {
        let expected = usual * self.results();
        self.failures
            > expected + 2.5 * (expected * (1.0 - usual)).sqrt() + 0.1 * self.results() + 1.0
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.elapsed += other.elapsed;
        self.admitted += other.admitted;
        self.successes += other.successes;
        self.failures += other.failures;
        self.samples += other.samples;
        self.seconds += other.seconds;
        self.squared_seconds += other.squared_seconds;
        self.failure_seconds += other.failure_seconds;
        self.has_refused |= other.has_refused;
        self.floor = self.floor.min(other.floor);
    }
}
