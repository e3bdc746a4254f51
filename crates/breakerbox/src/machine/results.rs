//! What the end of a call does to the machine.

use std::time::Duration;

use super::counts::Sample;
use super::hold::Hold;
use super::latency::Latency;
use super::round::{Decision, Stream};
use super::{Machine, Phase};
use crate::{Mode, Outcome, Reason};

/// A few quick successes must not make every failure look slow.
const MIN_SLOW_FAILURE: Duration = Duration::from_millis(500);

/// What a caller waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Answer,
    Body,
}

/// A call, or a part of one, that has ended.
#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) epoch: u64,
    pub(crate) outcome: Outcome,
    pub(crate) part: Part,
    /// The time since its admission, if that is known.
    pub(crate) age: Option<Duration>,
    /// The age is exact, and may make it a slow call.
    pub(crate) is_timed: bool,
    /// A failure that counts only as a probe: it repeats an earlier one, or a limit deals with it.
    pub(crate) is_excused: bool,
    /// How long the dependency asked to be left alone.
    pub(crate) retry_after: Duration,
}

/// A stream reports twice, with the same number to tell it from other probes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    StreamStart(u64),
    StreamEnd(u64),
}

impl Machine {
    pub(crate) fn record(&mut self, report: Report) {
        self.apply_half_open_timeout();
        let late = report.epoch < self.phase_epoch;
        if self.mode == Mode::Disabled && !late {
            return;
        }
        let is_end = matches!(report.part, Part::StreamEnd(_));
        match report.outcome {
            Outcome::Failure => self.totals.failures += 1,
            _ if is_end => {}
            Outcome::Success => self.totals.successes += 1,
            Outcome::Ignore => self.totals.ignored += 1,
        }
        if report.outcome == Outcome::Failure {
            self.note_failure(&report, late);
        }
        if late {
            return;
        }
        let limit = self.settings_in_force().slow_calls();
        let elapsed = report.age.filter(|_| report.is_timed && !is_end);
        let sample = (report.outcome != Outcome::Ignore).then_some(Sample {
            failed: report.outcome == Outcome::Failure,
            slow: limit
                .zip(elapsed)
                .is_some_and(|((limit, _), elapsed)| elapsed > limit),
            follow_up: is_end,
        });
        match self.phase {
            Phase::HalfOpen(_) => self.record_probe(&report, sample),
            _ if is_end && report.outcome != Outcome::Failure => {}
            _ => self.record_while_closed(&report, sample.filter(|_| !report.is_excused)),
        }
    }

    /// Takes in the quick successes that were counted while [`Self::successes_can_wait`].
    pub(crate) fn record_successes(&mut self, successes: u64) {
        if successes > 0 {
            self.totals.successes += successes;
            self.ended = self.ended.wrapping_add(successes as u32);
            self.early_drops.add_successes(successes);
            self.history.add_successes(successes, &self.settings);
        }
    }

    /// Takes the number of calls admitted so far. It may have missed some, but has no extra ones.
    pub(crate) fn set_admitted(&mut self, admitted: u64) {
        self.admitted = admitted as u32;
        if self.in_flight() == 0 {
            self.ended = self.admitted;
        }
    }

    pub(crate) fn note_success(&mut self, epoch: u64) {
        self.has_succeeded |= epoch >= self.phase_epoch;
    }

    /// Takes a sample of how long a success keeps its caller waiting.
    pub(crate) fn note_duration(&mut self, wait: Wait, duration: Duration) {
        let now = self.now;
        if self.latency_of(wait).add_success(duration, now) && matches!(self.phase, Phase::Closed) {
            self.history.clear(self.now);
        }
    }

    /// What a call counts as whose caller left after waiting this long.
    pub(crate) fn judge_drop(&mut self, wait: Wait, waited: Duration) -> Outcome {
        let (settings, now) = (self.settings_in_force(), self.now);
        let has_hung = if settings.has_fixed_abandoned_after() {
            waited >= settings.abandoned_after()
        } else if self.latency_of(wait).add_drop(waited, now) {
            true
        } else {
            if wait == Wait::Answer {
                self.early_drops.add_drop(waited);
            }
            false
        };
        match has_hung {
            true => Outcome::Failure,
            false => Outcome::Ignore,
        }
    }

    fn latency_of(&mut self, wait: Wait) -> &mut Latency {
        match wait {
            Wait::Answer => &mut self.latency,
            Wait::Body => &mut self.notes.bodies,
        }
    }

    fn note_failure(&mut self, report: &Report, late: bool) {
        if let (Part::StreamEnd(_), Some(lifetime)) = (report.part, report.age) {
            self.notes.breakage.add_break(lifetime, self.now);
        } else if let Some(notes) = self.notes.if_written() {
            notes.breakage.add_other_failure();
        }
        let wait = report.retry_after.min(self.settings.max_retry_after());
        if late {
            return;
        }
        self.early_drops
            .add_failure(report.age, self.settings.threshold());
        if !wait.is_zero() {
            self.notes.pause.add_request(self.now.saturating_add(wait));
        } else if let Some(notes) = self.notes.if_written() {
            notes.pause.add_other_failure();
        }
    }

    fn record_while_closed(&mut self, report: &Report, sample: Option<Sample>) {
        self.end_overdue_hold();
        if !matches!(self.phase, Phase::Closed) {
            return;
        }
        if !matches!(report.part, Part::StreamEnd(_)) {
            self.ended = self.ended.wrapping_add(1);
            if let Some(hold) = &mut self.history.hold {
                hold.add_end(sample, report.age, self.now);
            }
        }
        match sample {
            Some(sample) => self.history.add(sample, &self.settings, self.now),
            None if self.history.hold.is_none() => return,
            None => {}
        }
        if self.mode != Mode::Auto || self.history.rules_met(&self.settings).next().is_none() {
            return;
        }
        let new_hold = self.history.hold.is_none().then(|| self.new_hold(report));
        let new_hold = new_hold.flatten();
        let hold = self.history.hold.as_deref().or(new_hold.as_ref());
        let is_due = |reason: &Reason| !self.is_held(*reason, hold);
        match self.history.rules_met(&self.settings).find(is_due) {
            Some(reason) => self.open(self.now, reason),
            None if new_hold.as_ref().is_some_and(Hold::has_ground) => {
                self.history.hold = new_hold.map(Box::new)
            }
            None => {}
        }
    }

    fn new_hold(&self, report: &Report) -> Option<Hold> {
        if self.latency.presumes_hang() {
            return Some(Hold::awaiting(self.in_flight(), self.now));
        }
        // The calls that set out with a slow failure have had their time to succeed.
        let slow = self
            .latency
            .usual()
            .map(|usual| usual.max(MIN_SLOW_FAILURE));
        let is_slow = slow.zip(report.age).is_some_and(|(slow, age)| age > slow);
        let (failures, results) = self.history.basis(&self.settings);
        (report.outcome != Outcome::Failure || !is_slow)
            .then(|| Hold::for_rate(failures, results, self.in_flight(), self.now))
    }

    fn is_held(&self, reason: Reason, hold: Option<&Hold>) -> bool {
        let is_by_rate = matches!(reason, Reason::FailureRate | Reason::Evidence);
        let is_in_doubt = |hold: &Hold| {
            (hold.awaits_calls() && self.latency.presumes_hang())
                || (is_by_rate && hold.is_rate_in_doubt(self.settings.threshold()))
        };
        (is_by_rate && self.early_drops.outweigh_failures())
            || (self.in_flight() > 0 && hold.is_some_and(is_in_doubt))
    }

    fn in_flight(&self) -> u64 {
        (self.admitted.wrapping_sub(self.ended) as i32).max(0) as u64
    }

    /// Opens if the wait brought no success. If it did, the next result is judged afresh.
    pub(super) fn end_overdue_hold(&mut self) {
        if self.history.hold.is_none() {
            return;
        }
        let is_rule_met = self.history.rules_met(&self.settings).next().is_some();
        let usual = self.latency.usual();
        let is_over = |hold: &mut Box<Hold>| hold.is_over(usual, is_rule_met, self.now);
        if let Some(hold) = self.history.hold.take_if(is_over)
            && !hold.has_success
            && let Some(reason) =
                (self.history.rules_met(&self.settings)).find(|reason| !self.is_held(*reason, None))
        {
            self.open(self.now, reason);
        }
    }

    fn record_probe(&mut self, report: &Report, mut sample: Option<Sample>) {
        let wait = self.stream_wait();
        let Phase::HalfOpen(round) = &mut self.phase else {
            return;
        };
        let (mut holds_slot, mut answered) = (report.epoch == self.epoch, self.now);
        match (report.part, sample.zip(wait)) {
            (Part::StreamStart(id), Some((sample, wait))) => {
                return round.watch(Stream {
                    id: (report.epoch, id),
                    sample,
                    confirmed: self.now,
                    good_from: self.now.saturating_add(wait),
                });
            }
            (Part::StreamEnd(id), _) => {
                if let Some(stream) = round.unwatch(|stream| stream.id == (report.epoch, id)) {
                    let with_end = |end: Sample| Sample {
                        failed: end.failed,
                        ..stream.sample
                    };
                    (sample, answered) = (sample.map(with_end), stream.confirmed);
                } else if report.outcome == Outcome::Failure {
                    holds_slot = false;
                } else {
                    return;
                }
            }
            _ => {}
        }
        let decision = round.finish(sample, holds_slot, answered, self.now);
        self.apply(decision);
    }

    /// How long a probe that has started well must last, unless it ends sooner.
    fn stream_wait(&self) -> Option<Duration> {
        let wait = self.notes.breakage.wait()?;
        // Probes may go one after another, and all must fit in the round.
        let timeout = self.settings_in_force().half_open_timeout();
        Some(timeout.map_or(wait, |timeout| wait.min(timeout / 4)))
    }

    /// Counts the probes that have outlived the streams that broke.
    pub(super) fn count_lasting_probes(&mut self) {
        while let Phase::HalfOpen(round) = &mut self.phase
            && let Some(stream) = round.unwatch(|stream| stream.good_from <= self.now)
        {
            let holds_slot = stream.id.0 == self.epoch;
            let decision =
                round.finish(Some(stream.sample), holds_slot, stream.confirmed, self.now);
            self.apply(decision);
        }
    }

    fn apply(&mut self, decision: Option<Decision>) {
        match decision {
            Some(Decision::Close) => self.start_afresh(self.mode, Reason::ProbesSucceeded),
            Some(Decision::CloseOnProbation { latency }) => self.close_on_probation(latency),
            Some(Decision::Reopen(reason)) => self.open(self.now, reason),
            None => {}
        }
    }
}
