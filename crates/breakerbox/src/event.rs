//! What policies other than the breaker tell their listeners.

use std::fmt;
use std::time::Duration;

use crate::{Rejected, RejectedKind, TimedOut};

/// Something that a policy did to a call. A call that succeeds at once causes no event.
///
/// ```
/// use breakerbox::{ManualClock, PolicyEventKind, Retry};
///
/// let retry = Retry::builder().name("orders").clock(ManualClock::new()).build()?;
/// retry.on_event(|event| {
///     if let PolicyEventKind::Retry { attempt, delay, cause, .. } = event.kind {
///         eprintln!("{}: attempt {attempt} ended in {cause}; waiting {delay:?}", event.name);
///     }
/// });
/// assert!(retry.call(|| Err::<(), _>("down")).is_err());
/// assert_eq!(retry.snapshot().retries, 3);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyEvent<'a> {
    /// The policy's name. In a keyed pipeline that is the key.
    pub name: &'a str,
    /// What happened.
    pub kind: PolicyEventKind,
}

/// What happened in a [`PolicyEvent`]. Attempts are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PolicyEventKind {
    /// A retry will make another attempt.
    #[non_exhaustive]
    Retry {
        /// The attempt that has just ended.
        attempt: u32,
        /// The wait before the next attempt.
        delay: Duration,
        /// How the attempt ended.
        cause: RetryCause,
    },
    /// A result called for another attempt, but the retry has given up.
    #[non_exhaustive]
    GaveUp {
        /// The attempt that was the last.
        attempt: u32,
        /// How the attempt ended.
        cause: RetryCause,
        /// Why no further attempt is made.
        reason: GiveUpReason,
    },
    /// A hedge starts a backup.
    #[non_exhaustive]
    Backup {
        /// The number of the backup, from 1. If attempts end in order, this is also the number of
        /// the attempt that is slow or has failed.
        attempt: u32,
        /// Whether that attempt is slow or has failed.
        cause: RetryCause,
    },
    /// A budget had no token for a retry or a backup.
    BudgetSpent,
    /// A rate limiter or a bulkhead refused a call.
    Rejected(Rejected),
    /// A timeout or a deadline passed.
    TimedOut(TimedOut),
    /// An adaptive bulkhead has found an overload, and limits calls from now on.
    #[non_exhaustive]
    LimitEngaged {
        /// How many calls may run at once. The limit then moves with no further event.
        limit: u32,
    },
    /// An adaptive bulkhead's limit has ended.
    LimitLifted,
}

/// Why another attempt is called for. Policies put no trait bounds on a call's error, so events
/// cannot carry the error. Use a classifier to see each error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RetryCause {
    /// The call gave an error, or a result that its classifier wants repeated.
    Failure,
    /// The attempt ran out of time.
    Timeout,
    /// A policy refused the attempt.
    Rejection(RejectedKind),
    /// The attempt is still running after the hedge's delay.
    Slow,
}

/// Why a retry gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GiveUpReason {
    /// The retry has made all its retries.
    Retries,
    /// The retry's budget has no token.
    Budget,
    /// The wait would outlast `give_up_after`, `max_retry_after` or the deadline.
    Time,
    /// The circuit would still be open, a policy has refused the retry, or the request cannot be sent again.
    NotRepeatable,
}

impl fmt::Display for PolicyEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            "" => self.kind.fmt(f),
            // Quoted, because a name can be a key that came from outside.
            name => write!(f, "{name:?}: {}", self.kind),
        }
    }
}

impl fmt::Display for PolicyEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry {
                attempt,
                delay,
                cause,
            } => write!(f, "retrying in {delay:?} after attempt {attempt} ({cause})"),
            Self::GaveUp {
                attempt,
                cause,
                reason,
            } => write!(f, "giving up after attempt {attempt} ({cause}): {reason}"),
            Self::Backup { attempt, cause } => write!(f, "backing up attempt {attempt} ({cause})"),
            Self::BudgetSpent => f.write_str("budget spent"),
            Self::Rejected(rejected) => rejected.kind().fmt(f),
            Self::TimedOut(timed_out) => timed_out.fmt(f),
            Self::LimitEngaged { limit } => {
                write!(f, "overloaded: limited to {limit} calls at once")
            }
            Self::LimitLifted => f.write_str("limit lifted"),
        }
    }
}

impl fmt::Display for RetryCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure => f.pad("failure"),
            Self::Timeout => f.pad("timeout"),
            Self::Rejection(kind) => kind.fmt(f),
            Self::Slow => f.pad("slow"),
        }
    }
}

impl fmt::Display for GiveUpReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Retries => "no retries left",
            Self::Budget => "no budget left",
            Self::Time => "no time left",
            Self::NotRepeatable => "not repeatable",
        })
    }
}
