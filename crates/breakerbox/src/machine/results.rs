//! What the end of a call does to the machine.

use std::time::Duration;

use super::counts::Sample;
use super::{Machine, Phase};
use crate::latency::LatencyEstimate;
use crate::{Mode, Outcome};

/// What a caller waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Answer,
    Body,
}

/// A call that has ended, or a stream that has started or ended.
#[derive(Clone, Copy)]
pub(crate) struct CallReport {
    pub(crate) epoch: u64,
    pub(crate) outcome: Outcome,
    pub(crate) part: CallPart,
    /// A stream reports twice, with the same number both times, which tells the stream from other probes.
    pub(crate) stream_id: u64,
    /// The time since the call was admitted, if that is known.
    pub(crate) age: Option<Duration>,
    /// Whether the age is exact, and so may mark the call as slow.
    pub(crate) is_timed: bool,
    /// Whether the failure repeats an earlier attempt's failure, or is caused by overload. Such a
    /// failure is kept out of a closed circuit's rules, but still counts as a failed probe.
    pub(crate) is_excused: bool,
    /// How long the dependency asked to be left alone.
    pub(crate) retry_after: Duration,
}

/// Which part of a call has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallPart {
    Whole,
    /// A whole call that failed because of overload, which the adaptive limit handles. While the
    /// circuit is closed, the failure adds only to the totals.
    Overloaded,
    StreamStart,
    StreamEnd,
}

impl Machine {
    pub(crate) fn record(&mut self, report: CallReport) {
        self.apply_half_open_timeout();
        let late = report.epoch < self.phase_epoch;
        if self.mode == Mode::Disabled && !late {
            return;
        }
        let is_end = report.part == CallPart::StreamEnd;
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

    /// Sets the number of calls admitted so far. The count may be too low, but is never too high.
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
    pub(crate) fn note_duration(&mut self, epoch: u64, wait: Wait, duration: Duration) {
        let is_late = epoch < self.phase_epoch;
        let (now, latency) = (self.now, self.latency_of(wait));
        let were_failures_mistaken = latency.would_disprove_hang(duration);
        // After an opening, only slow calls are left to end, and they would bias the sample.
        if !is_late || were_failures_mistaken {
            latency.record_success(duration, now);
        }
        if were_failures_mistaken && matches!(self.phase, Phase::Closed) {
            self.history.clear(self.now);
        }
    }

    /// The outcome of a call whose caller left after waiting for `waited`.
    pub(crate) fn judge_drop(&mut self, wait: Wait, waited: Duration) -> Outcome {
        let (settings, now) = (self.settings_in_force(), self.now);
        let has_hung = if settings.has_fixed_abandoned_after() {
            waited >= settings.abandoned_after()
        } else if self.latency_of(wait).record_drop(waited, now) {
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

    fn latency_of(&mut self, wait: Wait) -> &mut LatencyEstimate {
        match wait {
            Wait::Answer => &mut self.latency,
            Wait::Body => &mut self.rare.bodies,
        }
    }

    fn note_failure(&mut self, report: &CallReport, late: bool) {
        if let (CallPart::StreamEnd, Some(lifetime)) = (report.part, report.age) {
            self.rare.broken_streams.add_break(lifetime, self.now);
        } else if let Some(rare) = self.rare.if_written() {
            rare.broken_streams.add_other_failure();
        }
        let wait = report.retry_after.min(self.settings.max_retry_after());
        if late {
            return;
        }
        self.early_drops
            .add_failure(report.age, self.settings.threshold());
        if !wait.is_zero() {
            self.rare.pause.add_request(self.now.saturating_add(wait));
        } else if let Some(rare) = self.rare.if_written() {
            rare.pause.add_other_failure();
        }
    }
}
