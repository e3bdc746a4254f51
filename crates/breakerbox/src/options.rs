//! The options of a single call: a priority and a deadline.

use std::fmt;
use std::time::Duration;

use crate::Clock;
use crate::clock::Time;

/// How much a call matters. A full [`Bulkhead`](crate::Bulkhead) refuses the lowest level first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
pub enum Priority {
    /// Work that can be left out, such as a prefetch or a recommendation.
    Low,
    /// The level of every call that is given no other.
    #[default]
    Normal,
    /// Work that must go on in an overload, such as a payment.
    Critical,
}

impl Priority {
    /// The levels, from the highest.
    pub const ALL: [Self; 3] = [Self::Critical, Self::Normal, Self::Low];

    /// The levels under their names, from the highest, for readers of config files.
    #[doc(hidden)]
    pub fn by_name() -> [(&'static str, Self); 3] {
        Self::ALL.map(|level| (level.as_str(), level))
    }

    /// The level as config files and metrics spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::Critical => "critical",
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The priority and the deadline of one call, for [`Pipeline::with`](crate::Pipeline::with).
///
/// A deadline is a moment, so a clone that is passed to a later call gives that call only the time
/// that remains.
///
/// ```
/// use breakerbox::{CallOptions, Priority};
/// use std::time::Duration;
///
/// let options = CallOptions::new()
///     .with_priority(Priority::Critical)
///     .with_deadline(Duration::from_secs(2));
/// assert!(options.time_left() <= Some(Duration::from_secs(2)));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallOptions {
    pub(crate) priority: Option<Priority>,
    /// The box keeps the options small for the many calls that have no deadline.
    deadline: Option<Box<Deadline>>,
}

#[derive(Clone, Debug)]
struct Deadline {
    time: Time,
    at: Duration,
    /// The time that remained when the deadline was set.
    given: Duration,
}

impl CallOptions {
    /// The options of an ordinary call: the normal priority, and no deadline.
    pub const fn new() -> Self {
        Self {
            priority: None,
            deadline: None,
        }
    }

    /// Sets the call's priority.
    pub fn with_priority(mut self, priority: Priority) -> Self {
        self.priority = Some(priority);
        self
    }

    /// Sets the deadline to this long from now, unless the call has an earlier deadline. With the
    /// `tokio` feature the time is tokio's, which tests can pause.
    pub fn with_deadline(self, from_now: Duration) -> Self {
        self.tightened(Time::of_runtime(), from_now)
    }

    /// Like [`with_deadline`](Self::with_deadline), on a clock such as a test's
    /// [`ManualClock`](crate::ManualClock).
    pub fn with_deadline_on(self, clock: impl Clock, from_now: Duration) -> Self {
        self.tightened(Time::custom(clock), from_now)
    }

    pub(crate) fn tightened(mut self, time: Time, from_now: Duration) -> Self {
        if self.time_left().is_none_or(|left| from_now < left) {
            let at = time.now().saturating_add(from_now);
            self.deadline = Some(Box::new(Deadline {
                time,
                at,
                given: from_now,
            }));
        }
        self
    }

    /// Moves any deadline earlier by `reserve`, which keeps that much time for what follows the call,
    /// such as a fallback.
    pub fn with_reserve(mut self, reserve: Duration) -> Self {
        if let Some(deadline) = &mut self.deadline {
            deadline.at = deadline.at.saturating_sub(reserve);
            deadline.given = deadline.given.saturating_sub(reserve);
        }
        self
    }

    /// Takes the priority of `other` if that was given a priority, and the earlier of the deadlines.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.priority = other.priority.or(self.priority);
        if let Some(left) = other.time_left()
            && self.time_left().is_none_or(|own| left < own)
        {
            self.deadline = other.deadline;
        }
        self
    }

    /// The call's priority.
    pub fn priority(&self) -> Priority {
        self.priority.unwrap_or_default()
    }

    /// The time until the deadline, or zero once the deadline has passed. `None` if there is no
    /// deadline.
    #[inline]
    pub fn time_left(&self) -> Option<Duration> {
        let Deadline { time, at, .. } = self.deadline.as_deref()?;
        Some(at.saturating_sub(time.now()))
    }

    /// Whether the deadline has passed or is close: at most 2 ms plus a tenth of the given time
    /// remains. A dependency that was told the deadline may give up that early, to leave time for
    /// its answer.
    #[inline]
    pub fn is_due(&self) -> bool {
        (self.time_left()).is_some_and(|left| left <= deadline_margin(self.time_given()))
    }

    pub(crate) fn time_given(&self) -> Duration {
        self.deadline.as_ref().map_or(Duration::ZERO, |it| it.given)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.priority.is_none() && self.deadline.is_none()
    }
}

/// How long before its deadline a dependency may give up, if the caller allowed it the time `given`.
#[inline]
pub fn deadline_margin(given: Duration) -> Duration {
    given / 10 + Duration::from_millis(2)
}

impl From<Priority> for CallOptions {
    fn from(priority: Priority) -> Self {
        Self::new().with_priority(priority)
    }
}

impl From<&CallOptions> for CallOptions {
    fn from(options: &CallOptions) -> Self {
        options.clone()
    }
}

/// One attempt of a call, as [`Pipeline::run_attempts`](crate::Pipeline::run_attempts) describes it.
/// It converts to the [`CallOptions`] for any calls that the attempt makes itself.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) number: u32,
    pub(crate) options: CallOptions,
}

impl Attempt {
    /// 1 for a call's first attempt. Retries and backups are numbered in the order that they start.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The time until the attempt is cut off, by the pipeline's timeout or by a deadline. `None` if
    /// nothing limits the attempt.
    pub fn time_left(&self) -> Option<Duration> {
        self.options.time_left()
    }
}

impl From<Attempt> for CallOptions {
    fn from(attempt: Attempt) -> Self {
        attempt.options
    }
}
