//! What the end of a call does to the machine.

use std::time::Duration;

use super::counts::Sample;
use super::hold::Hold;
use super::round::{Decision, Stream};
use super::{Machine, Phase};
use crate::{Mode, Outcome, Reason};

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
            self.ended += successes;
            self.history.add_successes(successes, &self.settings);
        }
    }

    /// Takes the number of calls admitted so far. It may have missed some, but has no extra ones.
    pub(crate) fn set_admitted(&mut self, admitted: u64) {
        self.admitted = admitted;
        self.ended = self.ended.min(admitted);
    }

    pub(crate) fn note_success(&mut self, epoch: u64) {
        self.has_succeeded |= epoch >= self.phase_epoch;
    }

    /// Takes a sample of how long a success keeps its caller waiting.
    pub(crate) fn note_duration(&mut self, duration: Duration) {
        if self.latency.is_refuted_by(duration) && matches!(self.phase, Phase::Closed) {
            self.history.clear(self.now);
        }
        self.latency.add_success(duration, self.now);
    }

    /// What a call counts as whose caller left after waiting this long.
    pub(crate) fn judge_drop(&mut self, waited: Duration) -> Outcome {
        let settings = self.settings_in_force();
        let has_hung = match settings.has_fixed_abandoned_after() {
            true => waited >= settings.abandoned_after(),
            false => self.latency.add_drop(waited, self.now),
        };
        match has_hung {
            true => Outcome::Failure,
            false => Outcome::Ignore,
        }
    }

    fn note_failure(&mut self, report: &Report, late: bool) {
        if let (Part::StreamEnd(_), Some(lifetime)) = (report.part, report.age) {
            self.notes.breakage.add_break(lifetime, self.now);
        } else if let Some(notes) = self.notes.if_written() {
            notes.breakage.add_other_failure();
        }
        let wait = report.retry_after.min(self.settings.max_retry_after());
        if !late && (!wait.is_zero() || self.notes.retry_at > self.now) {
            self.notes.retry_at = self.now.saturating_add(wait);
        }
    }

    fn record_while_closed(&mut self, report: &Report, sample: Option<Sample>) {
        self.end_overdue_hold();
        if !matches!(self.phase, Phase::Closed) {
            return;
        }
        if !matches!(report.part, Part::StreamEnd(_)) {
            self.ended += 1;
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
        let is_due = |reason: &Reason| !hold.is_some_and(|hold| self.is_held(*reason, hold));
        match self.history.rules_met(&self.settings).find(is_due) {
            Some(reason) => self.open(self.now, reason),
            None if new_hold.is_some() => self.history.hold = new_hold.map(Box::new),
            None => {}
        }
    }

    fn new_hold(&self, report: &Report) -> Option<Hold> {
        if self.latency.presumes_hang() {
            return Some(Hold::awaiting(self.in_flight(), self.now));
        }
        // The calls that set out with a slow failure have had their time to succeed.
        let usual = self.latency.usual();
        let is_slow = usual
            .zip(report.age)
            .is_some_and(|(usual, age)| age > usual);
        let (failures, results) = self.history.basis(&self.settings);
        (report.outcome != Outcome::Failure || !is_slow)
            .then(|| Hold::for_rate(failures, results, self.in_flight(), self.now))
    }

    fn is_held(&self, reason: Reason, hold: &Hold) -> bool {
        let is_by_rate = matches!(reason, Reason::FailureRate | Reason::Evidence);
        let is_in_doubt = (hold.awaits_calls() && self.latency.presumes_hang())
            || (is_by_rate && hold.is_rate_in_doubt(self.settings.threshold()));
        is_in_doubt && self.in_flight() > 0
    }

    fn in_flight(&self) -> u64 {
        self.admitted.saturating_sub(self.ended)
    }

    /// Opens if the wait brought no success. If it did, the next result is judged afresh.
    pub(super) fn end_overdue_hold(&mut self) {
        let is_overdue = |hold: &mut Box<Hold>| hold.is_overdue(self.latency.usual(), self.now);
        if let Some(hold) = self.history.hold.take_if(is_overdue)
            && !hold.has_success
            && let Some(reason) = self.history.rules_met(&self.settings).next()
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
