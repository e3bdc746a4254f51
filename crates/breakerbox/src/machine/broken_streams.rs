//! Tracks streams that start well and then break, to decide how long a probe must last to be good.

use std::time::Duration;

const MAX_LEAD: u8 = 4;
const MAX_LIFETIME: Duration = Duration::from_secs(60);
/// The longest that a probe must last, until streams have kept breaking for a while. A restart of
/// the server cuts streams of any age at once, so their lifetimes say nothing about new streams.
const FIRST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct BrokenStreams {
    /// How many more streams have broken recently than calls have failed in other ways.
    lead: u8,
    /// Roughly the longest lifetime among the broken streams.
    lifetime: Duration,
    /// When a stream last broke.
    latest: Duration,
    /// When the circuit last stopped being closed.
    opened_at: Duration,
}

impl BrokenStreams {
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
        // Even a stream that is cut at once takes a moment to report the break.
        let wait = (self.lifetime * 3 / 2).max(Duration::from_millis(100));
        (self.lead > 0).then(|| wait.min(limit))
    }
}
