//! A breaker's figures at one moment.

use std::time::Duration;

use crate::{Mode, Reason, State, Timings};

/// What [`Breaker::snapshot`](crate::Breaker::snapshot) saw.
///
/// While the circuit is open or half-open, the window's figures stay as they were at the opening.
/// Settings without a window count from the last closing. The totals survive resets and changes of
/// settings.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// The state. A cooldown or a half-open timeout that has passed shows only once a call arrives.
    pub state: State,
    /// The mode.
    pub mode: Mode,
    /// The cause of the latest transition, if there was one.
    pub reason: Option<Reason>,
    /// The time since the latest transition, or since the breaker was built.
    pub time_in_state: Duration,
    /// What is left of the cooldown, if the circuit is open and not forced to be.
    pub retry_after: Option<Duration>,
    /// Successes in the window, including slow calls.
    pub successes: u64,
    /// Failures in the window, including slow calls.
    pub failures: u64,
    /// Slow calls in the window, whether they succeeded or failed.
    pub slow_calls: u64,
    /// Slow calls in the window that failed.
    pub slow_failures: u64,
    /// The share of failures in the window, once it holds `min_requests` results.
    pub failure_rate: Option<f64>,
    /// The share of slow calls in the window, once it holds `min_requests` results.
    pub slow_call_rate: Option<f64>,
    /// Failures since the last success.
    pub consecutive_failures: u64,
    /// The evidence of failure as a share of its limit, from 0 to 1, if
    /// [that rule](crate::Settings::with_evidence) is on.
    pub evidence: Option<f64>,
    /// Successes since the breaker was built.
    pub total_successes: u64,
    /// Failures since the breaker was built.
    pub total_failures: u64,
    /// Ignored calls since the breaker was built.
    pub total_ignored: u64,
    /// Refused calls since the breaker was built.
    pub total_rejected: u64,
    /// Durations and concurrency, if the breaker is [`timed`](crate::BreakerBuilder::timed).
    pub timings: Option<Timings>,
}
