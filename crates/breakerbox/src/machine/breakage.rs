//! Streams that start well and then break, and how long a probe must last to show that they stopped.

use std::time::Duration;

const MAX_LEAD: u8 = 4;
const MAX_LIFETIME: Duration = Duration::from_secs(60);
/// The longest wait, until streams have gone on breaking for a while. A restart cuts streams of any
/// age, but all at once, and new ones have nothing to outlive.
const FIRST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Breakage {
    /// By how many the broken streams lead the other recent failures.
    lead: u8,
    /// About the longest that one of the broken streams lasted.
    lifetime: Duration,
    /// When a stream last broke.
    latest: Duration,
    /// When the circuit last stopped being closed.
    opened_at: Duration,
}

impl Breakage {
    pub(super) fn add_break(&mut self, lifetime: Duration, now: Duration) {
        self.lead = (self.lead + 1).min(MAX_LEAD);
        self.lifetime = lifetime.min(MAX_LIFETIME).max(self.lifetime * 7 / 8);
        self.latest = now;
    }

    pub(super) fn add_other_failure(&mut self) {
        self.lead = self.lead.saturating_sub(1);
    }

    pub(super) fn note_opening(&mut self, closed_for: Duration, now: Duration) {
        if self.latest < now - closed_for {
            *self = Self::default();
        }
        self.opened_at = now;
    }

    /// How long a confirmed probe must last to be good, if broken streams opened the circuit.
    pub(super) fn wait(&self) -> Option<Duration> {
        let breaking_for = self.latest.saturating_sub(self.opened_at);
        let limit = FIRST_WAIT.saturating_add(breaking_for.saturating_mul(2));
        // Even a stream that is cut at once needs a moment to show it.
        let wait = (self.lifetime * 3 / 2).max(Duration::from_millis(100));
        (self.lead > 0).then(|| wait.min(limit))
    }
}
