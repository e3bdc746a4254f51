//! How long unfinished probes may block a half-open circuit.
//!
//! A probe can be a long poll, which gives no result for a long time. So unless the user has set
//! the lease, the slots are offered again as soon as a quick call would have ended.

use std::time::Duration;

use crate::Settings;
use crate::latency::LatencyEstimate;

const MIN_LEASE: Duration = Duration::from_secs(1);
/// Probes that may all be hanging are replaced only once this many calls were refused for each probe.
const REFUSALS_PER_PROBE: u64 = 8;

pub(super) struct ProbeLease {
    length: Duration,
    max_length: Duration,
    /// A probe younger than this may still fail as slowly as the latest failure did.
    may_fail_for: Duration,
    /// Calls refused since a slot was last handed out.
    refusals: u64,
}

impl ProbeLease {
    pub(super) fn new(
        settings: &Settings,
        latency: &LatencyEstimate,
        failure_age: Duration,
    ) -> Self {
        let max_length = settings.probe_lease();
        Self {
            length: match settings.has_fixed_probe_lease() {
                true => max_length,
                false => MIN_LEASE.max(2 * latency.quick().unwrap_or_default()),
            },
            max_length,
            may_fail_for: failure_age * 5 / 4,
            refusals: 0,
        }
    }

    pub(super) fn note_call(&mut self, is_admitted: bool) {
        self.refusals = if is_admitted { 0 } else { self.refusals + 1 };
    }

    /// `waited` is the time since a slot was last handed out, and `unanswered` the probes that have
    /// reported nothing.
    pub(super) fn has_expired(&self, waited: Duration, unanswered: u64) -> bool {
        let is_worth_a_probe =
            waited > self.may_fail_for || self.refusals >= REFUSALS_PER_PROBE * unanswered;
        waited >= self.max_length || (waited >= self.length && unanswered > 0 && is_worth_a_probe)
    }

    /// Doubles the lease. If all calls have become slower, new probes must not be admitted every
    /// second.
    pub(super) fn extend(&mut self) {
        self.length = self.length.saturating_mul(2);
    }
}
