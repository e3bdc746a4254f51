//! The pause that failures ask for, as with `Retry-After`.

use std::time::Duration;

const MAX_LEAD: u8 = 4;

/// The pause applies while the recent failures that ask for a pause outnumber the failures that do not.
#[derive(Default)]
pub(super) struct Pause {
    until: Duration,
    lead: u8,
}

impl Pause {
    pub(super) fn add_request(&mut self, until: Duration) {
        (self.until, self.lead) = (until, (self.lead + 1).min(MAX_LEAD));
    }

    pub(super) fn add_other_failure(&mut self) {
        self.lead = self.lead.saturating_sub(1);
    }

    pub(super) fn left_at(&self, time: Duration) -> Duration {
        match self.lead {
            0 => Duration::ZERO,
            _ => self.until.saturating_sub(time),
        }
    }
}
