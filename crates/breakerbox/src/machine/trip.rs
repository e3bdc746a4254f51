//! The rules that open a closed circuit.

use std::time::Duration;

use super::counts::{Counts, Sample};
use super::evidence::Evidence;
use super::hold::OpeningHold;
use super::streak::Streak;
use super::window::ResultWindow;
use crate::{Reason, Settings, Window};

/// What has happened since the circuit closed.
pub(super) struct ClosedHistory {
    pub(super) window: ResultWindow,
    pub(super) streak: Streak,
    pub(super) evidence: Evidence,
    pub(super) hold: Option<Box<OpeningHold>>,
}

impl ClosedHistory {
    pub(super) fn new(settings: &Settings, now: Duration) -> Self {
        Self {
            window: ResultWindow::new(settings.window(), now),
            streak: Streak::default(),
            evidence: Evidence::default(),
            hold: None,
        }
    }

    pub(super) fn clear(&mut self, now: Duration) {
        self.window.clear(now);
        self.streak = Streak::default();
        self.evidence = Evidence::default();
        self.hold = None;
    }

    pub(super) fn add(&mut self, sample: Sample, settings: &Settings, now: Duration) {
        self.window.add(sample, now);
        self.streak.add(sample);
        match sample.failed {
            true => self.evidence.add_failure(sample.follow_up, settings),
            false => self.evidence.add_successes(1, settings),
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64, settings: &Settings) {
        self.window.add_successes(successes);
        self.evidence.add_successes(successes, settings);
        self.streak.add_successes(successes);
    }

    /// The rules that call for an opening, as of the latest result.
    pub(super) fn rules_met(&self, settings: &Settings) -> impl Iterator<Item = Reason> + use<> {
        let counts = self.window.total;
        let is_judged = is_judged(&counts, settings);
        let by_rates = is_judged.then(|| counts.excesses(settings));
        let quiet_streak = settings.quiet_streak().filter(|_| !is_judged);
        let by_streak = reaches(
            self.streak,
            settings.consecutive_failures().or(quiet_streak),
        )
        .then_some(Reason::ConsecutiveFailures);
        let by_evidence = self.evidence.is_at_limit(settings);
        let by_rates = by_rates.into_iter().flatten();
        by_rates
            .chain(by_streak)
            .chain(by_evidence.then_some(Reason::Evidence))
    }

    /// The number of failures that have met a rule, and the number of results that they are among.
    pub(super) fn basis(&self, settings: &Settings) -> (u64, u64) {
        let counts = self.window.total;
        match settings.evidence() {
            Some(limit) if self.evidence.is_at_limit(settings) => (limit.into(), limit.into()),
            _ if is_judged(&counts, settings) => (counts.failures, counts.calls()),
            _ => (self.streak.len(), self.streak.len()),
        }
    }

    /// Whether successes alone could open the circuit before the window's expiry. They can by
    /// bringing a window with many failures up to `min_requests`.
    pub(super) fn successes_could_open(&self, settings: &Settings) -> bool {
        self.rates_could_open(Sample::default(), settings)
    }

    /// Whether any one result, and successes after it, could open the circuit before the expiry.
    pub(super) fn any_result_could_open(&self, settings: &Settings) -> bool {
        let worst = Sample {
            failed: true,
            slow: true,
            follow_up: true,
        };
        let mut streak = self.streak;
        streak.add(worst);
        self.rates_could_open(worst, settings)
            || reaches(
                streak,
                settings.consecutive_failures().or(settings.quiet_streak()),
            )
            || self.evidence.is_one_failure_from_limit(settings)
    }

    /// Whether a rate rule could be met after `next`. The answer errs towards yes, by assuming that
    /// a count window evicts only good results.
    fn rates_could_open(&self, next: Sample, settings: &Settings) -> bool {
        let Some(minimum) = minimum_results(settings) else {
            return false;
        };
        let mut counts = self.window.total;
        counts += next.into();
        counts.results = counts.results.clamp(minimum, capacity(settings));
        counts.taken_back = counts.taken_back.min(counts.results);
        counts.excesses(settings).next().is_some()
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

fn reaches(streak: Streak, limit: Option<u32>) -> bool {
    limit.is_some_and(|limit| streak.len() >= limit.into())
}
