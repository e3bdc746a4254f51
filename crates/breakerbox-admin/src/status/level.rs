//! Chooses among the four colours of the dashboard.

use super::json::Level;
use super::totals::Totals;
use super::trouble::TROUBLE_SHARE;
use crate::reading::ShownState;

/// A loss of this share of requests is as bad as an open circuit.
const BAD_SHARE: f64 = 0.5;

impl Level {
    pub(super) fn of_status(status: ShownState) -> Self {
        match status {
            ShownState::Open | ShownState::ForcedOpen => Self::Bad,
            ShownState::HalfOpen => Self::Warn,
            ShownState::Disabled | ShownState::MetricsOnly => Self::Note,
            ShownState::Closed => Self::Good,
        }
    }

    /// The level for losing this share of requests, or `None` if the share is too small to matter.
    pub(super) fn of_share(share: f64) -> Option<Self> {
        let level = if share >= BAD_SHARE {
            Self::Bad
        } else {
            Self::Warn
        };
        (share > TROUBLE_SHARE).then_some(level)
    }

    /// Rates `count` by its share of `all` traffic, since a few bad requests and single failures are normal.
    pub(super) fn among_all(all: &Totals, count: u64) -> Self {
        Self::of_share(all.share(count)).map_or(Self::Note, |_| Self::Warn)
    }
}
