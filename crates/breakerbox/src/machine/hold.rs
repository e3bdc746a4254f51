//! Puts an opening on hold until the calls in flight have shown the true failure rate.
//!
//! Failures are often quicker than successes. So when traffic starts or jumps, the first results are
//! nearly all failures, however few of the calls will fail. A hold therefore compares the failures
//! with the calls that have started, and takes a call in flight to succeed until it ends.

use std::time::Duration;

use super::counts::Sample;

/// The calls that began during the hold decide once they are as far from the threshold as this many
/// equal results in a row.
const DECISIVE_CALLS: f64 = 12.0;
/// With a higher threshold, a few calls that never end would hold an opening for ever.
const MAX_THRESHOLD: f64 = 0.9;
/// A failure that is quicker than this never counts as slow, however quick the successes have been.
pub(super) const MIN_SLOW_FAILURE: Duration = Duration::from_millis(500);
/// The longest wait for a slow success that would show a presumed hang to be a mistake.
const MAX_WAIT_FOR_SUCCESS: Duration = Duration::from_secs(2);

/// Calls that have started, and those among them that have failed.
#[derive(Clone, Copy, Default)]
struct StartedCalls {
    calls: u64,
    failures: u64,
}

impl StartedCalls {
    /// How many more calls have failed than the threshold allows.
    fn excess(self, threshold: f64) -> f64 {
        self.failures as f64 - threshold * self.calls as f64
    }
}

pub(super) struct OpeningHold {
    since: Duration,
    threshold: f64,
    /// The results that met the rule, and the calls that were in flight then.
    old: StartedCalls,
    old_in_flight: u64,
    /// The calls that began during the hold. They show an outage sooner than the old calls can.
    new: StartedCalls,
    /// The failures during the hold, of old and new calls.
    failures: u64,
    /// Whether a call has ended since the latest call began.
    is_after_end: bool,
}

impl OpeningHold {
    /// Starts a hold for a rule that was met by `failures` out of `results`.
    pub(super) fn new(
        (failures, results): (u64, u64),
        in_flight: u64,
        threshold: f64,
        now: Duration,
    ) -> Self {
        let calls = results + in_flight;
        Self {
            since: now,
            threshold: threshold.min(MAX_THRESHOLD),
            old: StartedCalls { calls, failures },
            old_in_flight: in_flight,
            new: StartedCalls::default(),
            failures: 0,
            is_after_end: false,
        }
    }

    pub(super) fn add_call(&mut self) {
        self.new.calls += 1;
        self.is_after_end = false;
    }

    /// `sample` is `None` for an ignored call, and `age` for a call that was not timed.
    pub(super) fn add_end(&mut self, sample: Option<Sample>, age: Option<Duration>, now: Duration) {
        let has_failed = sample.is_some_and(|sample| sample.failed);
        let share = if age.is_some_and(|age| age < now - self.since) {
            &mut self.new
        } else {
            // New calls would take just as long to fail, so an old call's slow failure also counts
            // as the failure of a new call.
            if has_failed && age > Some(MIN_SLOW_FAILURE) && self.new.failures < self.new.calls {
                self.new.failures += 1;
            }
            self.old_in_flight = self.old_in_flight.saturating_sub(1);
            &mut self.old
        };
        share.calls = share.calls.saturating_sub(sample.is_none().into());
        share.failures += u64::from(has_failed);
        self.failures += u64::from(has_failed);
        self.is_after_end = true;
    }

    /// Whether the failure rate may yet turn out to be below the threshold.
    pub(super) fn is_rate_in_doubt(&self) -> bool {
        self.old.excess(self.threshold) < 0.0
            && self.new.excess(self.threshold) < DECISIVE_CALLS * (1.0 - self.threshold)
    }

    /// Whether an old call may yet succeed.
    pub(super) fn awaits_calls(&self, now: Duration) -> bool {
        self.old_in_flight > 0 && now - self.since < MAX_WAIT_FOR_SUCCESS
    }

    /// Whether failures have fallen far behind the new calls. The hold then ends, so that the new calls
    /// cannot hide a later outage. A burst of calls is not judged until another call has ended.
    pub(super) fn is_spent(&self) -> bool {
        let pace = StartedCalls {
            failures: self.failures,
            ..self.new
        };
        self.is_after_end && pace.excess(self.threshold) <= -DECISIVE_CALLS * self.threshold
    }
}
