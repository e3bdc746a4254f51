//! Figures, states and causes in words that a newcomer understands.

use std::time::Duration;

use breakerbox::Reason;

use crate::reading::ShownState;

/// Why a circuit changed its state, as a clause that can follow "because".
pub(super) fn reason(reason: Option<Reason>) -> &'static str {
    match reason {
        Some(Reason::FailureRate) => "too many calls failed",
        Some(Reason::SlowCallRate) => "too many calls were slow",
        Some(Reason::ConsecutiveFailures) => "too many calls failed in a row",
        Some(Reason::Evidence) => "more calls failed than chance explains",
        Some(Reason::CooldownElapsed) => "the cooldown was over",
        Some(Reason::ProbeFailed) => "a probe failed",
        Some(Reason::ProbeSlow) => "a probe was slow",
        Some(Reason::ProbesSucceeded) => "the probes succeeded",
        Some(Reason::HalfOpenTimeout) => "the probes got no answer in time",
        Some(Reason::Reset) => "it was reset",
        Some(Reason::Fleet) => "other nodes of the fleet decided so",
        _ => "its mode was changed",
    }
}

pub(super) fn status(status: ShownState) -> &'static str {
    match status {
        ShownState::Closed => "Closed",
        ShownState::Open => "Open",
        ShownState::HalfOpen => "Half-open",
        ShownState::ForcedOpen => "Forced open",
        ShownState::Disabled => "Disabled",
        ShownState::MetricsOnly => "Metrics only",
    }
}

/// Writes a number with commas between the thousands.
pub(super) fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(count))
}

/// Writes a share as a whole percentage, but never rounds to 0% or to 100%.
pub(super) fn percent(share: f64) -> String {
    match (share * 100.0).round_ties_even() {
        0.0 if share > 0.0 => "under 1%".to_owned(),
        100.0 if share < 1.0 => "over 99%".to_owned(),
        rounded => format!("{rounded}%"),
    }
}

pub(super) fn time(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 0..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 0..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub(super) fn capitalized(text: &str) -> String {
    let (first, rest) = text.split_at_checked(1).unwrap_or(("", text));
    first.to_uppercase() + rest
}
