//! A round of probes, which lasts while the circuit is half-open: its slots and its verdict.

use std::time::Duration;

use super::counts::{Counts, Sample};
use super::evidence::{Finding, weigh_probes};
use super::lease::ProbeLease;
use crate::{Reason, Settings, Verdict};

pub(super) struct Round {
    /// A round finishes under the settings that it began with.
    pub(super) settings: Settings,
    deadline: Option<Duration>,
    pub(super) last_handed_out: Duration,
    /// Slots held by probes that are still running.
    running: u32,
    /// Slots used up by probes that have finished.
    spent: u32,
    results: Counts,
    streams: Vec<WatchedStream>,
    lease: ProbeLease,
}

/// A probe that has started well, and keeps its slot until it has ended or lasted long enough.
pub(super) struct WatchedStream {
    /// The probe's epoch, and its number within that epoch.
    pub(super) id: (u64, u64),
    pub(super) sample: Sample,
    pub(super) started: Duration,
    /// How long a probe had to last when this probe started.
    pub(super) first_wait: Duration,
}

pub(super) enum RoundEnd {
    Close,
    CloseOnProbation,
    Reopen(Reason),
}

impl Round {
    pub(super) fn new(settings: Settings, lease: ProbeLease, now: Duration) -> Self {
        Self {
            deadline: settings
                .half_open_timeout()
                .and_then(|timeout| now.checked_add(timeout)),
            last_handed_out: now,
            running: 0,
            spent: 0,
            results: Counts::default(),
            streams: Vec::new(),
            lease,
            settings,
        }
    }

    /// The deadline of the half-open timeout, if it has passed.
    pub(super) fn missed_deadline(&self, now: Duration) -> Option<Duration> {
        self.deadline.filter(|deadline| now >= *deadline)
    }

    /// The probes that are running, and those that have failed.
    pub(super) fn progress(&self) -> (u32, u64) {
        (self.running, self.results.failures)
    }

    fn is_full(&self) -> bool {
        let max = self.settings.half_open_max();
        match self.settings.verdict() {
            Verdict::AllSucceed | Verdict::Rate => self.running + self.spent >= max,
            Verdict::Evidence => {
                let earned = (self.results.calls()).saturating_sub(2 * self.results.failures);
                self.running >= max || u64::from(self.running) > earned
            }
        }
    }

    fn lease_has_expired(&self, now: Duration) -> bool {
        // Streams that have started well have their own wait, so the lease does not count them.
        let unanswered = u64::from(self.running).saturating_sub(self.streams.len() as u64);
        (self.lease).has_expired(now - self.last_handed_out, unanswered)
    }

    pub(super) fn has_room(&self, now: Duration) -> bool {
        !self.is_full() || self.lease_has_expired(now)
    }

    /// Takes back the slots of running probes if they have blocked the round for a whole lease.
    pub(super) fn revoke_expired_slots(&mut self, now: Duration) -> bool {
        let expired = self.is_full() && self.lease_has_expired(now);
        if expired {
            self.running = 0;
            self.lease.extend();
        }
        expired
    }

    pub(super) fn take_slot(&mut self, now: Duration) -> bool {
        let has_slot = !self.is_full();
        self.lease.note_call(has_slot);
        if has_slot {
            self.running += 1;
            self.last_handed_out = now;
        }
        has_slot
    }

    pub(super) fn watch(&mut self, stream: WatchedStream) {
        self.streams.push(stream);
    }

    pub(super) fn unwatch(
        &mut self,
        is_wanted: impl Fn(&WatchedStream) -> bool,
    ) -> Option<WatchedStream> {
        let place = self.streams.iter().position(is_wanted)?;
        Some(self.streams.remove(place))
    }

    /// Ends a probe. `sample` is `None` for an ignored probe, which gives its slot back.
    pub(super) fn finish(&mut self, sample: Option<Sample>, holds_slot: bool) -> Option<RoundEnd> {
        if holds_slot {
            self.running -= 1;
            self.spent = self.spent.saturating_add(sample.is_some().into());
        }
        self.results += sample?.into();
        self.judge()
    }

    fn judge(&self) -> Option<RoundEnd> {
        let Self {
            settings, results, ..
        } = self;
        let probes = settings.half_open_max();
        match settings.verdict() {
            Verdict::AllSucceed if results.failures > 0 => {
                Some(RoundEnd::Reopen(Reason::ProbeFailed))
            }
            Verdict::AllSucceed if results.slow > 0 => Some(RoundEnd::Reopen(Reason::ProbeSlow)),
            Verdict::AllSucceed => (results.results >= probes.into()).then_some(RoundEnd::Close),
            Verdict::Rate => {
                (results.calls() >= probes.min(settings.min_requests()).into()).then(|| {
                    results
                        .excesses(settings)
                        .next()
                        .map_or(RoundEnd::Close, RoundEnd::Reopen)
                })
            }
            Verdict::Evidence => self.judge_evidence(),
        }
    }

    fn judge_evidence(&self) -> Option<RoundEnd> {
        let Counts {
            results,
            failures,
            slow,
            ..
        } = self.results;
        let by_failures = weigh_probes(failures, self.results.calls(), self.settings.threshold());
        let slow_rule = self.settings.slow_calls();
        let by_slowness = slow_rule.map_or(Finding::Below, |(_, rate)| {
            weigh_probes(slow, results, rate)
        });
        match (by_failures, by_slowness) {
            (Finding::Above, _) => Some(RoundEnd::Reopen(Reason::ProbeFailed)),
            (_, Finding::Above) => Some(RoundEnd::Reopen(Reason::ProbeSlow)),
            (Finding::Below, Finding::Below) => Some(RoundEnd::CloseOnProbation),
            _ => None,
        }
    }
}
