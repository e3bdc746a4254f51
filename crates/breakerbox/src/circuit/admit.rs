//! The start of a call. Admission reads the gate, and takes the lock only if the gate cannot decide.

use std::time::Duration;

use super::Circuit;
use super::gate::Word;
use crate::clock::saturating_nanos;
use crate::{Rejected, RejectedKind};

/// Proof of admission. A ticket is two words, so that it is passed in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(super) word: Word,
    /// A stamp of the clock, if the call is timed or may be abandoned.
    pub(super) started: u64,
}

impl Circuit {
    /// Admits a call that is sure to end with an outcome.
    #[inline(always)]
    pub(crate) fn admit(&self) -> Result<Ticket, Rejected> {
        let word = self.gate.word();
        if !word.has_any(Word::MAY_REJECT | Word::TIMED | Word::NO_SUCCESS_YET) {
            return Ok(Ticket { word, started: 0 });
        }
        if word.has_any(Word::COOLING_DOWN) {
            let left = self.reject_in_cooldown();
            if left > 0 {
                return Err(Rejected::new(
                    RejectedKind::CircuitOpen,
                    &self.name,
                    Some(left),
                ));
            }
        }
        self.admit_slow_path(word)
    }

    /// Admits a call that may be abandoned, and then is judged by its age.
    #[inline(always)]
    pub(crate) fn admit_abandonable(&self) -> Result<Ticket, Rejected> {
        let mut ticket = self.admit()?;
        if !ticket
            .word
            .has_any(Word::MAY_REJECT | Word::TIMED | Word::NO_SUCCESS_YET)
        {
            self.stripes.add_admission();
        }
        if !ticket.word.has_any(Word::TIMED) {
            ticket.started = self.stamp_for(ticket);
            ticket.word = ticket.word.with(Word::STAMPED);
        }
        Ok(ticket)
    }

    /// The cheapest stamp that is good enough to judge a dropped call by.
    #[inline(always)]
    pub(crate) fn stamp_for(&self, ticket: Ticket) -> u64 {
        let coarse = match ticket.word.has_any(Word::PRECISE_AGE | Word::TIMED) {
            true => None,
            false => self.time.coarse_nanos(),
        };
        coarse.unwrap_or_else(|| self.time.stamp())
    }

    /// Counts a refusal and returns the nanoseconds left of the cooldown, or 0 if it is over.
    fn reject_in_cooldown(&self) -> u64 {
        let left = self.time.nanos_until(self.gate.cooldown_end.get());
        // The coarse clock may still read a time before the circuit opened.
        let left = left.min(self.gate.cooldown_length.get());
        if left > 0 {
            self.count_rejection();
        }
        left
    }

    #[cold]
    fn admit_slow_path(&self, mut word: Word) -> Result<Ticket, Rejected> {
        if word.has_any(Word::MAY_REJECT) {
            word = self
                .ask_machine(word)
                .inspect_err(|_| self.count_rejection())?;
        }
        self.stripes.add_admission();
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
        if word.has_any(Word::FORCED_OPEN) {
            return Err(self.rejected(None));
        }
        self.change(|machine| match machine.admit() {
            true => Ok(self.word_of(machine)),
            false => Err(self.rejected(machine.cooldown_left())),
        })
    }

    /// The refusal that `admit` would return now, if any.
    #[inline]
    pub(crate) fn rejection(&self) -> Option<Rejected> {
        if !self.gate.word().has_any(Word::MAY_REJECT) {
            return None;
        }
        self.change(|machine| {
            machine.catch_up();
            let wait = machine.cooldown_left();
            (!machine.would_admit()).then(|| self.rejected(wait))
        })
    }

    fn rejected(&self, wait: Option<Duration>) -> Rejected {
        Rejected::new(
            RejectedKind::CircuitOpen,
            &self.name,
            wait.map(saturating_nanos),
        )
    }

    #[inline]
    fn count_rejection(&self) {
        if self.stripes.add_rejection() {
            self.avoid_collisions();
        }
    }
}
