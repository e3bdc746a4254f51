//! The start and end of a call. Both try the gate and the stripes, and fall back on the lock.

use std::time::Duration;

use super::Circuit;
use super::gate::{NO_EXPIRY, Word};
use super::stripes::Added;
use crate::machine::Report;
use crate::{Outcome, Rejected, RejectedKind};

/// Proof of admission. Two words, so that it travels in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    word: Word,
    /// A stamp of the clock, if the call is timed or may be abandoned.
    started: u64,
}

impl Circuit {
    /// Admits a call that is sure to end with an outcome.
    #[inline(always)]
    pub(crate) fn admit(&self) -> Result<Ticket, Rejected> {
        let word = self.gate.word();
        if !word.has_any(Word::NOT_CLOSED | Word::TIMED) {
            return Ok(Ticket { word, started: 0 });
        }
        if word.has_any(Word::COOLING_DOWN) {
            let left = self.reject_in_cooldown();
            if left > 0 {
                return Err(Rejected::for_nanos(RejectedKind::CircuitOpen, left));
            }
        }
        self.admit_slow_path(word)
    }

    /// Admits a call that may be abandoned, and then is judged by its age.
    #[inline(always)]
    pub(crate) fn admit_abandonable(&self) -> Result<Ticket, Rejected> {
        let mut ticket = self.admit()?;
        if !ticket.word.has_any(Word::TIMED) {
            let coarse = match ticket.word.has_any(Word::PRECISE_AGE) {
                true => None,
                false => self.time.coarse_nanos(),
            };
            ticket.started = coarse.unwrap_or_else(|| self.time.stamp());
        }
        Ok(ticket)
    }

    /// Counts a rejection and returns the nanoseconds left of the cooldown, or 0 if it is over.
    fn reject_in_cooldown(&self) -> u64 {
        let left = self.time.nanos_until(self.gate.cooldown_end());
        // The coarse clock may still read a time before the circuit opened.
        let left = left.min(self.gate.cooldown_length());
        if left > 0 {
            self.count_rejection();
        }
        left
    }

    #[cold]
    fn admit_slow_path(&self, mut word: Word) -> Result<Ticket, Rejected> {
        if word.has_any(Word::NOT_CLOSED) {
            word = self
                .ask_machine(word)
                .inspect_err(|_| self.count_rejection())?;
        }
        if let Some(stopwatch) = &self.stopwatch {
            stopwatch.start();
        }
        Ok(Ticket {
            word,
            started: if word.has_any(Word::TIMED) {
                self.time.stamp()
            } else {
                0
            },
        })
    }

    #[inline(never)]
    fn ask_machine(&self, word: Word) -> Result<Word, Rejected> {
        let rejected = |wait| Rejected::new(RejectedKind::CircuitOpen, wait);
        if word.has_any(Word::FORCED_OPEN) {
            return Err(rejected(None));
        }
        self.change(|machine| match machine.admit() {
            true => Ok(self.word_of(machine)),
            false => Err(rejected(machine.cooldown_left())),
        })
    }

    /// How `admit` would reject a call now, if it would.
    #[inline]
    pub(crate) fn rejection(&self) -> Option<Rejected> {
        if !self.gate.word().has_any(Word::NOT_CLOSED) {
            return None;
        }
        self.change(|machine| {
            machine.catch_up();
            let wait = machine.cooldown_left();
            (!machine.would_admit()).then(|| Rejected::new(RejectedKind::CircuitOpen, wait))
        })
    }

    #[inline]
    fn count_rejection(&self) {
        if self.stripes.add_rejection() {
            self.avoid_collisions();
        }
    }

    #[inline]
    pub(crate) fn finish(&self, ticket: Ticket, outcome: Outcome) {
        if outcome != Outcome::Success || ticket.word.has_any(Word::TIMED | Word::UNRECORDED) {
            self.finish_slow_path(ticket, outcome);
        } else {
            self.count_quick_success(ticket.word);
        }
    }

    #[cold]
    fn finish_slow_path(&self, Ticket { word, started }: Ticket, outcome: Outcome) {
        let elapsed = word
            .has_any(Word::TIMED)
            .then(|| self.time.stamp().wrapping_sub(started));
        let recorded = !word.has_any(Word::UNRECORDED) || self.gate.word().epoch() != word.epoch();
        if let Some((stopwatch, elapsed)) = self.stopwatch.as_ref().zip(elapsed) {
            stopwatch.stop(recorded.then_some(outcome), elapsed);
        }
        if !recorded {
            return;
        }
        let quick = elapsed.is_none_or(|elapsed| elapsed <= self.gate.slow_after());
        if outcome == Outcome::Success && quick {
            return self.count_quick_success(word);
        }
        let elapsed = elapsed.map(Duration::from_nanos);
        self.report(Report {
            epoch: word.epoch(),
            outcome,
            elapsed,
            follow_up: false,
        });
    }

    #[inline]
    fn count_quick_success(&self, word: Word) {
        let expiry = self.gate.window_expiry();
        let added = if expiry == NO_EXPIRY || self.time.nanos_until(expiry) > 0 {
            self.stripes.add_success(word.epoch())
        } else {
            Added::Refused
        };
        if added != Added::Yes {
            self.count_refused_success(word.epoch(), added);
        }
    }

    #[cold]
    fn count_refused_success(&self, epoch: u64, added: Added) {
        if added == Added::Collided {
            self.avoid_collisions();
            if self.stripes.add_success(epoch) == Added::Yes {
                return;
            }
        }
        // Not `report`: the stripe may be full, and only `change` arms it again.
        let report = Report {
            epoch,
            outcome: Outcome::Success,
            elapsed: None,
            follow_up: false,
        };
        self.change(|machine| machine.record(report));
    }

    /// Records a failure of a call that was already finished as a success.
    pub(crate) fn fail_afterwards(&self, ticket: Ticket) {
        let epoch = ticket.word.epoch();
        self.report(Report {
            epoch,
            outcome: Outcome::Failure,
            elapsed: None,
            follow_up: true,
        });
    }

    /// What a call that was dropped unfinished counts as.
    pub(crate) fn outcome_by_age(&self, ticket: Ticket) -> Outcome {
        let age = Duration::from_nanos(self.time.stamp().wrapping_sub(ticket.started));
        let limit = self.lock().machine.settings_in_force().abandoned_after();
        if age >= limit {
            Outcome::Failure
        } else {
            Outcome::Ignore
        }
    }
}
