//! How long an endpoint's calls take, and whether a call that has no reply yet has hung.

use std::time::Duration;

use breakerbox::internals::Latency;

/// Timers and schedulers may add this much to a call that is as quick as usual.
const MARGIN: Duration = Duration::from_millis(20);

/// A shorter deadline says nothing of an endpoint whose usual duration is not known yet.
const FAIR_DEADLINE: Duration = Duration::from_millis(900);

/// A call whose client still waits has hung after this many times the usual duration, and this long.
const OVERDUE: (u32, Duration) = (10, Duration::from_secs(1));

/// For this long after a long poll was seen, a call must be this many times as old to have hung.
const AFTER_LONG_POLL: (Duration, u32) = (Duration::from_secs(5), 3);

/// What has become of the client of a call that has no reply yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// The client still waits.
    Waiting,
    /// The client has left, or another attempt has won.
    Left,
    /// The deadline that the client gave has passed.
    MissedDeadline,
}

#[derive(Default)]
pub(super) struct Durations {
    pub(super) latency: Latency,
    /// The age of the oldest long poll that has been seen lately, and when the last was seen.
    long_poll: (Duration, Duration),
}

impl Durations {
    /// `served_at` is the time of the latest success of the same kind of call.
    pub(super) fn has_hung(
        &mut self,
        patience: Patience,
        began: Duration,
        served_at: Duration,
        now: Duration,
    ) -> bool {
        let (waited, usual) = (now.saturating_sub(began), self.latency.usual());
        if patience == Patience::MissedDeadline {
            return waited >= usual.map_or(FAIR_DEADLINE, |it| it + MARGIN);
        }
        // While no call has ended, all may be long polls.
        let Some(usual) = usual else { return false };
        let is_recent = now < self.long_poll.1 + AFTER_LONG_POLL.0;
        let long_poll = self.long_poll.0 * u32::from(is_recent);
        // A call that goes on while much later calls succeed is a long poll.
        if waited >= long_poll / 2 && served_at > began + (usual + MARGIN).max(waited / 2) {
            self.long_poll = (waited.max(long_poll), now);
        }
        let limit = match patience {
            Patience::Waiting => (usual * OVERDUE.0).max(OVERDUE.1),
            _ => usual + MARGIN,
        };
        served_at <= began && waited >= limit.max(long_poll * AFTER_LONG_POLL.1)
    }
}
