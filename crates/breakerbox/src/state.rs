//! The small vocabulary of a breaker: states, modes and outcomes.

use std::fmt;

/// Whether a circuit lets calls through. Open always means refusing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
pub enum State {
    /// Every call is admitted.
    Closed,
    /// Every call is refused.
    Open,
    /// A few probes are admitted, and their results decide what comes next.
    HalfOpen,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
        })
    }
}

/// Who decides the state: the breaker, or an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Mode {
    /// The breaker decides.
    #[default]
    Auto,
    /// Refuses every call, and reads as open.
    ForcedOpen,
    /// Admits every call, records nothing, and reads as closed.
    Disabled,
    /// Admits and records every call, never opens, and reads as closed.
    MetricsOnly,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::ForcedOpen => "forced-open",
            Self::Disabled => "disabled",
            Self::MetricsOnly => "metrics-only",
        })
    }
}

/// What a finished call says about the health of the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The dependency answered, even if the answer was "no".
    Success,
    /// The dependency is at fault.
    Failure,
    /// The call says nothing about the dependency. The window and the streak stay as they are, and
    /// a probe gives its slot back.
    Ignore,
}

impl Outcome {
    /// The default classifier: `Ok` is a success, and `Err` a failure.
    #[inline]
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        match result {
            Ok(_) => Self::Success,
            Err(_) => Self::Failure,
        }
    }
}
