//! The calls that were still waiting when a circuit closed. Those that fail are the outage's.

use std::time::Duration;

use breakerbox::Snapshot;

pub(super) struct LateCalls {
    closed: Duration,
    /// At most this many are left.
    waiting: u64,
    /// The time of the last look, and the breaker's totals then.
    seen: Duration,
    failures: u64,
    failure_time: Duration,
}

impl LateCalls {
    /// `None` if there are none, or the breaker is not timed.
    pub(super) fn at_closing(snapshot: &Snapshot, now: Duration) -> Option<Self> {
        let timings = snapshot.timings.as_ref().filter(|it| it.in_flight > 0)?;
        Some(Self {
            closed: now,
            waiting: timings.in_flight,
            seen: now,
            failures: snapshot.total_failures,
            failure_time: timings.failure_time,
        })
    }

    /// How many have failed since the last look, and those that may be left. A breaker has only
    /// totals, but each of these calls took at least the time since the closing, which newer ones cannot have.
    pub(super) fn advance(self, snapshot: &Snapshot, now: Duration) -> (u64, Option<Self>) {
        let Some(next) = snapshot.timings.as_ref() else {
            return (0, None);
        };
        let taken = next.failure_time.saturating_sub(self.failure_time);
        let least = self.seen.saturating_sub(self.closed);
        let long_enough = taken.as_millis().checked_div(least.as_millis());
        let failed = (snapshot.total_failures - self.failures)
            .min(self.waiting)
            .min(long_enough.map_or(u64::MAX, |count| count as u64));
        let left = Self {
            closed: self.closed,
            waiting: next.in_flight.min(self.waiting - failed),
            seen: now,
            failures: snapshot.total_failures,
            failure_time: next.failure_time,
        };
        (failed, Some(left).filter(|it| it.waiting > 0))
    }
}
