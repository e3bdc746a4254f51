//! Counts calls that were dropped early, as evidence against opening on quick failures.
//!
//! An early drop says nothing of a hang. But a call that lasted longer than the recent failures did not
//! fail as they did. If most callers leave, a few quick errors would otherwise be the only results.

use std::time::Duration;

const MAX_LEAD: u8 = 16;

#[derive(Default)]
pub(super) struct EarlyDrops {
    /// How far the early drops outweigh the recent failures.
    lead: u8,
    failure_age_millis: u32,
}

impl EarlyDrops {
    pub(super) fn add_drop(&mut self, age: Duration) {
        self.lead = (self.lead + u8::from(millis(age) > self.failure_age_millis)).min(MAX_LEAD);
    }

    pub(super) fn add_failure(&mut self, age: Option<Duration>, threshold: f64) {
        let weight = ((1.0 - threshold) / threshold).ceil().max(1.0);
        self.lead = self.lead.saturating_sub(weight as u8);
        self.failure_age_millis = age.map_or(self.failure_age_millis, millis);
    }

    pub(super) fn add_successes(&mut self, successes: u64) {
        self.lead = self
            .lead
            .saturating_sub(successes.try_into().unwrap_or(u8::MAX));
    }

    pub(super) fn outweigh_failures(&self) -> bool {
        self.lead > 0
    }

    /// How long the latest failure took.
    pub(super) fn failure_age(&self) -> Duration {
        Duration::from_millis(self.failure_age_millis.into())
    }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
