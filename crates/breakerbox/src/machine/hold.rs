//! An opening that waits for the calls in flight.
//!
//! Failures are often quicker than successes. So when traffic starts or jumps, the first results are
//! nearly all failures, however few of the calls will fail. A hold therefore compares the failures
//! with the calls that have started, and takes a call in flight to succeed until it ends.

use std::time::Duration;

use super::counts::Sample;

/// The new calls decide once they are as far from the threshold as this many failures in a row.
const DECISIVE_CALLS: u64 = 12;
/// The longest wait for a slow success that would show a presumed hang to be a mistake.
const MAX_WAIT_FOR_SUCCESS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    pub(super) failures: u64,
    pub(super) calls: u64,
}

impl Share {
    /// By how many the failures exceed those that the threshold allows.
    fn excess(self, threshold: f64) -> f64 {
        self.failures as f64 - threshold * self.calls as f64
    }
}

pub(super) struct Hold {
    since: Duration,
    /// The results that met the rule, the calls that were in flight then, and all later calls.
    all: Share,
    /// The calls since the hold began. They show an outage that the calls in flight would dilute.
    new: Share,
    /// The calls that were in flight when the hold began, and have not ended.
    awaited: u64,
    /// A call has ended since the latest call began.
    has_new_end: bool,
}

impl Hold {
    /// `results` are those that have met a rule.
    pub(super) fn new(results: Share, in_flight: u64, now: Duration) -> Self {
        Self {
            since: now,
            all: Share {
                calls: results.calls + in_flight,
                ..results
            },
            new: Share::default(),
            awaited: in_flight,
            has_new_end: false,
        }
    }

    pub(super) fn add_call(&mut self) {
        self.all.calls += 1;
        self.new.calls += 1;
        self.has_new_end = false;
    }

    /// `sample` is `None` for an ignored call, and `age` for a call that was not timed.
    pub(super) fn add_end(&mut self, sample: Option<Sample>, age: Option<Duration>, now: Duration) {
        self.has_new_end = true;
        if age.is_none_or(|age| age >= now - self.since) {
            self.awaited = self.awaited.saturating_sub(1);
        }
        match sample {
            Some(Sample { failed: true, .. }) => {
                self.all.failures += 1;
                // Failures that outnumber the new calls belong to an earlier burst of calls.
                self.new.failures = (self.new.failures + 1).min(self.new.calls);
            }
            Some(_) => {}
            None => {
                self.all.calls = self.all.calls.saturating_sub(1);
                self.new.calls = self.new.calls.saturating_sub(1);
            }
        }
    }

    /// Whether the failure rate may yet turn out to be below the threshold.
    pub(super) fn is_rate_in_doubt(&self, threshold: f64) -> bool {
        let is_outage = self.new.calls >= DECISIVE_CALLS
            && self.new.excess(threshold) >= DECISIVE_CALLS as f64 * (1.0 - threshold);
        self.all.excess(threshold) < 0.0 && !is_outage
    }

    /// Whether a call from before the hold may yet succeed.
    pub(super) fn awaits_calls(&self, in_flight: u64, now: Duration) -> bool {
        self.awaited.min(in_flight) > 0 && now - self.since < MAX_WAIT_FOR_SUCCESS
    }

    /// Whether the new calls have shown a low failure rate. The hold then ends, so that those calls
    /// cannot hide a later outage. A burst of calls is not judged before its failures can have come.
    pub(super) fn is_spent(&self, threshold: f64) -> bool {
        self.has_new_end && self.new.excess(threshold) <= -(DECISIVE_CALLS as f64) * threshold
    }
}
