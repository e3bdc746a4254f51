//! What listeners are told.

use std::fmt;
use std::time::Duration;

use crate::{Mode, State};

/// A change of state, a change of mode, or a reset. For a change of mode or a reset, `from` may
/// equal `to`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Transition {
    /// The breaker's name.
    pub name: String,
    /// The state before, which is the `to` of the previous transition.
    pub from: State,
    /// The state after.
    pub to: State,
    /// The mode before.
    pub from_mode: Mode,
    /// The mode after.
    pub to_mode: Mode,
    /// What caused the transition.
    pub reason: Reason,
    /// How long the circuit will stay open, if this transition started a cooldown.
    pub cooldown: Option<Duration>,
}

/// The cause of a [`Transition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Reason {
    /// The share of failures, in the window or among the probes, reached the threshold.
    FailureRate,
    /// The share of slow calls, in the window or among the probes, reached its limit.
    SlowCallRate,
    /// The streak of failures reached its limit.
    ConsecutiveFailures,
    /// The evidence of a failure rate above the threshold reached its limit.
    Evidence,
    /// The cooldown was over, and probing began.
    CooldownElapsed,
    /// A probe failed.
    ProbeFailed,
    /// A probe succeeded, but was slow.
    ProbeSlow,
    /// The probes showed that the dependency has recovered.
    ProbesSucceeded,
    /// The probes gave no verdict within the half-open timeout.
    HalfOpenTimeout,
    /// [`Breaker::set_mode`](crate::Breaker::set_mode) was called.
    ModeChanged,
    /// [`Breaker::reset`](crate::Breaker::reset) was called.
    Reset,
    /// Other nodes of the fleet found the dependency down, or an operator overruled them all.
    Fleet,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FailureRate => "failure rate",
            Self::SlowCallRate => "slow call rate",
            Self::ConsecutiveFailures => "consecutive failures",
            Self::Evidence => "evidence",
            Self::CooldownElapsed => "cooldown elapsed",
            Self::ProbeFailed => "probe failed",
            Self::ProbeSlow => "probe slow",
            Self::ProbesSucceeded => "probes succeeded",
            Self::HalfOpenTimeout => "half-open timeout",
            Self::ModeChanged => "mode changed",
            Self::Reset => "reset",
            Self::Fleet => "fleet",
        })
    }
}
