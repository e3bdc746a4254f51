//! One stay in the half-open state: its probe slots and its verdict.

use std::time::Duration;

use super::counts::{Counts, Sample};
use crate::{Reason, Settings, Verdict};

pub(super) struct Round {
    /// A round finishes under the settings that it began with.
    pub(super) settings: Settings,
    deadline: Option<Duration>,
    last_handed_out: Duration,
    /// Slots held by probes that are still running.
    running: u32,
    /// Slots used up by probes that have finished.
    spent: u32,
    results: Counts,
}

pub(super) enum Judgement {
    Close,
    Reopen(Reason),
}

impl Round {
    pub(super) fn new(settings: Settings, now: Duration) -> Self {
        Self {
            deadline: settings
                .half_open_timeout()
                .and_then(|timeout| now.checked_add(timeout)),
            last_handed_out: now,
            running: 0,
            spent: 0,
            results: Counts::default(),
            settings,
        }
    }

    /// The deadline of the half-open timeout, if it has passed.
    pub(super) fn missed_deadline(&self, now: Duration) -> Option<Duration> {
        self.deadline.filter(|deadline| now >= *deadline)
    }

    fn is_full(&self) -> bool {
        self.running + self.spent >= self.settings.half_open_max()
    }

    fn lease_has_expired(&self, now: Duration) -> bool {
        let lease_end = self
            .last_handed_out
            .checked_add(self.settings.probe_lease());
        lease_end.is_some_and(|end| now >= end)
    }

    pub(super) fn has_room(&self, now: Duration) -> bool {
        !self.is_full() || self.lease_has_expired(now)
    }

    /// Takes back the slots of running probes if they have blocked the round for a whole lease.
    pub(super) fn revoke_expired_slots(&mut self, now: Duration) -> bool {
        let expired = self.is_full() && self.lease_has_expired(now);
        if expired {
            self.running = 0;
        }
        expired
    }

    pub(super) fn take_slot(&mut self, now: Duration) -> bool {
        if self.is_full() {
            return false;
        }
        self.running += 1;
        self.last_handed_out = now;
        true
    }

    /// Ends a probe. `None` is an ignored one, which gives its slot back.
    pub(super) fn finish(&mut self, sample: Option<Sample>, holds_slot: bool) -> Option<Judgement> {
        if holds_slot {
            self.running -= 1;
            self.spent += u32::from(sample.is_some());
        }
        self.results += sample?.into();
        self.judge()
    }

    fn judge(&self) -> Option<Judgement> {
        let Self {
            settings, results, ..
        } = self;
        let probes = settings.half_open_max();
        match settings.verdict() {
            Verdict::AllSucceed if results.failures > 0 => {
                Some(Judgement::Reopen(Reason::ProbeFailed))
            }
            Verdict::AllSucceed if results.slow > 0 => Some(Judgement::Reopen(Reason::ProbeSlow)),
            Verdict::AllSucceed => (results.results >= probes.into()).then_some(Judgement::Close),
            Verdict::Rate => {
                (results.results >= probes.min(settings.min_requests()).into()).then(|| {
                    results
                        .excess(settings)
                        .map_or(Judgement::Close, Judgement::Reopen)
                })
            }
        }
    }
}
