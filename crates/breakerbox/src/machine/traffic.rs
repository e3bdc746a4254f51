//! Fits the cooldowns of one outage to the traffic.
//!
//! A probe that fails wastes one call, which is `gap` seconds of traffic, and a cooldown `c` makes
//! the circuit late by `c`/2 when the dependency recovers. If the outage has `rest` to go, the two
//! cost `gap` × `rest` / `c` + `c`/2, which is least at `c` = √(2 × `gap` × `rest`).

use std::time::Duration;

use crate::Backoff;

/// An outage that has lasted long tends to go on. So `rest` is estimated as half the sum of this
/// constant and the outage's age.
const HEAD_START_SECONDS: f64 = 15.0;
/// Callers who wait exactly `retry_after` would otherwise look like endless traffic.
const MIN_GAP_SECONDS: f64 = 0.001;

pub(super) struct OutageTraffic {
    outage_start: Duration,
    /// The end of the latest cooldown, until a call has come after it.
    awaiting_call_since: Option<Duration>,
    /// The sum of the waits from a cooldown's end to the next call. Each wait samples the gap
    /// between calls, at no cost to refused calls.
    waited: Duration,
    waits: u64,
}

impl OutageTraffic {
    pub(super) fn new(outage_start: Duration) -> Self {
        Self {
            outage_start,
            awaiting_call_since: None,
            waited: Duration::ZERO,
            waits: 0,
        }
    }

    pub(super) fn note_cooldown(&mut self, end: Duration) {
        self.awaiting_call_since = Some(end);
    }

    pub(super) fn note_call(&mut self, now: Duration) {
        if let Some(since) = self.awaiting_call_since.take() {
            self.waited = self.waited.saturating_add(now.saturating_sub(since));
            self.waits += 1;
        }
    }

    /// Returns `schedule` with its maximum lowered to suit the traffic, but not below its base. The
    /// time since the last probe began counts towards the cooldown.
    pub(super) fn limit(&self, schedule: Backoff, now: Duration, last_probe: Duration) -> Backoff {
        if self.waits == 0 {
            return schedule;
        }
        let gap = (self.waited.as_secs_f64() / self.waits as f64).max(MIN_GAP_SECONDS);
        let age = now.saturating_sub(self.outage_start).as_secs_f64();
        let best = Duration::try_from_secs_f64((gap * (HEAD_START_SECONDS + age)).sqrt());
        let left = best
            .unwrap_or(Duration::MAX)
            .saturating_sub(now.saturating_sub(last_probe));
        schedule.with_max(left.clamp(schedule.base(), schedule.max().unwrap_or(Duration::MAX)))
    }
}
