//! The rules that open a closed circuit.

use std::time::Duration;

use super::counts::{Counts, Sample};
use super::evidence::Evidence;
use super::window::Results;
use crate::{Reason, Settings, Window};

/// What has happened since the circuit closed.
pub(super) struct History {
    pub(super) window: Results,
    pub(super) streak: u64,
    pub(super) evidence: Evidence,
}

impl History {
    pub(super) fn new(settings: &Settings, now: Duration) -> Self {
        Self {
            window: Results::new(settings.window(), now),
            streak: 0,
            evidence: Evidence::default(),
        }
    }

    pub(super) fn clear(&mut self, now: Duration) {
        self.window.clear(now);
        self.streak = 0;
        self.evidence = Evidence::default();
    }

    pub(super) fn add(&mut self, sample: Sample, settings: &Settings, now: Duration) {
        self.window.add(sample, now);
        self.streak = if sample.failed { self.streak + 1 } else { 0 };
        match sample.failed {
            true => self.evidence.add_failure(sample.follow_up, settings, now),
            false => self.evidence.add_successes(1, settings),
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64, settings: &Settings) {
        self.window.add_successes(successes);
        self.evidence.add_successes(successes, settings);
        self.streak = 0;
    }

    /// Why the circuit must open after the latest result, if it must.
    pub(super) fn reason_to_open(&self, settings: &Settings) -> Option<Reason> {
        let counts = self.window.total();
        let by_rate = is_judged(&counts, settings)
            .then(|| counts.excess(settings))
            .flatten();
        by_rate
            .or(ends_streak(self.streak, settings).then_some(Reason::ConsecutiveFailures))
            .or(self
                .evidence
                .is_at_limit(settings)
                .then_some(Reason::Evidence))
    }

    /// Whether successes alone could open the circuit before the window's expiry. They can by
    /// bringing a window with many failures up to `min_requests`.
    pub(super) fn successes_could_open(&self, settings: &Settings) -> bool {
        self.rates_could_open(Sample::default(), settings)
    }

    /// Whether any one result, and successes after it, could open the circuit before the expiry.
    pub(super) fn any_result_could_open(&self, settings: &Settings) -> bool {
        self.rates_could_open(
            Sample {
                failed: true,
                slow: true,
                follow_up: false,
            },
            settings,
        ) || ends_streak(self.streak + 1, settings)
            || self.evidence.is_one_failure_from_limit(settings)
    }

    /// Errs towards yes: it supposes that a count window evicts only good results.
    fn rates_could_open(&self, next: Sample, settings: &Settings) -> bool {
        let Some(minimum) = minimum_results(settings) else {
            return false;
        };
        let mut counts = self.window.total();
        counts += next.into();
        counts.results = counts.results.clamp(minimum, capacity(settings));
        counts.excess(settings).is_some()
    }
}

pub(super) fn is_judged(counts: &Counts, settings: &Settings) -> bool {
    minimum_results(settings).is_some_and(|minimum| counts.results >= minimum)
}

fn minimum_results(settings: &Settings) -> Option<u64> {
    settings
        .window()
        .map(|_| u64::from(settings.min_requests()).min(capacity(settings)))
}

fn capacity(settings: &Settings) -> u64 {
    match settings.window() {
        Some(Window::Count(calls)) => calls.into(),
        _ => u64::MAX,
    }
}

fn ends_streak(streak: u64, settings: &Settings) -> bool {
    settings
        .consecutive_failures()
        .is_some_and(|limit| streak >= limit.into())
}
