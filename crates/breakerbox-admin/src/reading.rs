//! A breaker's figures, in the form that all of the service's replies use.

use std::time::Duration;

use breakerbox::internals::fleet;
use breakerbox::{Breaker, Mode, Registry, Settings, Snapshot, State, Window};
use derive_more::Display;

/// A breaker's state and mode combined, as Resilience4j reports them.
#[derive(Clone, Copy, PartialEq, Eq, Display)]
#[display(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum ShownState {
    Closed,
    Open,
    HalfOpen,
    ForcedOpen,
    Disabled,
    MetricsOnly,
}

impl ShownState {
    pub(crate) const ALL: [Self; 6] = [
        Self::Closed,
        Self::Open,
        Self::HalfOpen,
        Self::ForcedOpen,
        Self::Disabled,
        Self::MetricsOnly,
    ];

    pub(crate) fn of(state: State, mode: Mode) -> Self {
        match (mode, state) {
            (Mode::ForcedOpen, _) => Self::ForcedOpen,
            (Mode::Disabled, _) => Self::Disabled,
            (Mode::MetricsOnly, _) => Self::MetricsOnly,
            (_, State::Closed) => Self::Closed,
            (_, State::Open) => Self::Open,
            (_, State::HalfOpen) => Self::HalfOpen,
        }
    }

    /// Whether the breaker has opened by its own rules, and not closed yet.
    pub(crate) fn is_tripped(self) -> bool {
        matches!(self, Self::Open | Self::HalfOpen)
    }

    pub(crate) fn refuses(self) -> bool {
        self.is_tripped() || self == Self::ForcedOpen
    }
}

/// A breaker's figures at one moment. Taking a reading causes no transition.
#[derive(Debug)]
pub struct BreakerReading {
    pub(crate) breaker: Breaker,
    /// A copy of the name. A scrape reads the name a dozen times, and reading it from the breaker would miss the CPU's
    /// cache.
    name: Box<str>,
    pub(crate) snapshot: Snapshot,
    pub(crate) settings: Settings,
}

impl BreakerReading {
    /// Reads the breaker now.
    pub fn of(breaker: Breaker) -> Self {
        Self {
            name: breaker.name().into(),
            snapshot: breaker.snapshot(),
            settings: breaker.settings(),
            breaker,
        }
    }

    /// Reads every breaker of the registry, in the order of their names.
    pub(crate) fn all(registry: &Registry) -> Vec<Self> {
        registry.breakers().into_iter().map(Self::of).collect()
    }

    /// The breaker's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn status(&self) -> ShownState {
        ShownState::of(self.snapshot.state, self.snapshot.mode)
    }

    /// Whether an operator's override has replaced the configured mode.
    pub(crate) fn is_overruled(&self) -> bool {
        self.snapshot.mode != Mode::Auto && self.snapshot.mode != self.breaker.configured_mode()
    }

    /// The successful, failed, ignored and refused calls since the breaker was built.
    pub(crate) fn totals(&self) -> [u64; 4] {
        let snapshot = &self.snapshot;
        [
            snapshot.total_successes,
            snapshot.total_failures,
            snapshot.total_ignored,
            snapshot.total_rejected,
        ]
    }

    /// The failure rate that opens the circuit, or `None` if only a streak opens the circuit.
    pub(crate) fn threshold(&self) -> Option<f64> {
        let settings = &self.settings;
        let is_used = settings.window().is_some() || settings.evidence().is_some();
        is_used.then(|| settings.threshold())
    }

    /// The share of slow calls, or `None` if the breaker has no rule for slow calls.
    pub(crate) fn slow_call_rate(&self) -> Option<f64> {
        self.settings.slow_calls().and(self.snapshot.slow_call_rate)
    }

    pub(crate) fn slow_call_threshold(&self) -> Option<f64> {
        self.settings.slow_calls().map(|(_, rate)| rate)
    }

    pub(crate) fn count_window(&self) -> Option<u32> {
        match self.settings.window() {
            Some(Window::Count(calls)) => Some(calls),
            _ => None,
        }
    }

    /// The fleet's votes on this breaker, or `None` while the fleet's store is unreachable.
    pub(crate) fn agreement(&self, fleet: Option<&fleet::Status>) -> Option<fleet::Agreement> {
        let fleet = fleet.filter(|fleet| fleet.store_reachable)?;
        fleet.breakers.get(self.name()).copied()
    }

    /// How many results the window needs before the breaker calculates a rate.
    pub(crate) fn min_requests(&self) -> Option<u32> {
        let cap = self.count_window().unwrap_or(u32::MAX);
        let window = self.settings.window();
        window.map(|_| self.settings.min_requests().min(cap))
    }
}

/// A share as Resilience4j reports it: a percentage in single precision, or -1 for none.
pub(crate) fn percent(share: Option<f64>) -> f32 {
    share.map_or(-1.0, |share| (share * 100.0) as f32)
}

/// Whole milliseconds, capped where JavaScript and Java still read them exactly.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().min((1 << 53) - 1) as u64
}
