//! How long an endpoint's calls take, and whether a call that has no reply yet has hung.

use std::time::Duration;

use breakerbox::internals::LatencyEstimate;

/// Timers and schedulers may add this much to a call that is as quick as usual.
const MARGIN: Duration = Duration::from_millis(20);

/// A shorter deadline says nothing of an endpoint whose usual duration is not known yet.
const FAIR_DEADLINE: Duration = Duration::from_millis(900);

/// While its client still waits, a call is overdue after this multiple of the usual duration, and no sooner than
/// this time.
const OVERDUE: (u32, Duration) = (10, Duration::from_secs(1));

/// On an endpoint with long polls, a call has hung only after this multiple of the longest poll.
const OVER_LONG_POLL: u32 = 3;

/// Long polls are forgotten after this many quick successes in a row. So calls that were answered
/// late at the end of one hang do not hide the next hang.
const LONG_POLL_MEMORY: u32 = 64;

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
    latency: LatencyEstimate,
    pub(super) successes: u32,
    /// The duration of the longest recent long poll, and the value of `successes` at the latest long poll.
    long_poll: (Duration, u32),
}

impl Durations {
    /// A call that `was_overdue` is a long poll, and is kept out of the usual duration.
    pub(super) fn add_success(&mut self, took: Duration, was_overdue: bool, now: Duration) {
        self.successes = self.successes.saturating_add(1);
        match was_overdue {
            true => self.add_long_poll(took),
            false => self.latency.record_success(took, now),
        }
    }

    fn add_long_poll(&mut self, age: Duration) {
        self.long_poll = (age.max(self.long_poll()), self.successes);
    }

    fn long_poll(&self) -> Duration {
        self.long_poll.0 * u32::from(self.successes - self.long_poll.1 < LONG_POLL_MEMORY)
    }

    /// Whether the call has waited far longer than usual.
    pub(super) fn is_overdue(&self, patience: Patience, waited: Duration) -> bool {
        match (patience, self.latency.usual()) {
            (Patience::Waiting, Some(usual)) => waited >= (usual * OVERDUE.0).max(OVERDUE.1),
            (_, Some(usual)) => waited >= usual + MARGIN,
            (_, None) => patience == Patience::MissedDeadline && waited >= FAIR_DEADLINE,
        }
    }

    /// Whether an overdue call may be a long poll. `served_after` is the time from this call's start to the latest
    /// success of its endpoint.
    pub(super) fn may_be_long_poll(&mut self, waited: Duration, served_after: Duration) -> bool {
        if self.is_overdue(Patience::Left, served_after) && served_after > waited / 2 {
            self.add_long_poll(waited);
        }
        !served_after.is_zero() || waited < self.long_poll() * OVER_LONG_POLL
    }
}
