//! The end of a call. A success is counted in the stripes if possible. Other results take the lock.

use std::time::Duration;

use super::gate::{NO_EXPIRY, Word};
use super::stripes::Added;
use super::{Circuit, Ticket, repeats};
use crate::Outcome;
use crate::clock::{COARSE_LAG_NANOS, saturating_nanos};
use crate::machine::{CallPart, CallReport, Wait};

impl Circuit {
    /// Ends a call that [`Self::admit`] let in.
    #[inline]
    pub(crate) fn finish(&self, ticket: Ticket, outcome: Outcome) {
        if outcome != Outcome::Success
            || ticket
                .word
                .has_any(Word::TIMED | Word::UNRECORDED | Word::NO_SUCCESS_YET)
        {
            self.finish_slow_path(ticket, outcome, CallPart::Whole, Duration::ZERO);
        } else {
            self.count_quick_success(ticket.word);
        }
    }

    /// Ends a call that [`Self::admit_abandonable`] let in, or a part of such a call.
    #[inline(always)]
    pub(crate) fn finish_abandonable(&self, ticket: Ticket, outcome: Outcome, part: CallPart) {
        if part == CallPart::StreamEnd {
            // A stream was counted when it began. Its end matters only if it failed, or if it may
            // be a probe.
            if outcome == Outcome::Failure || ticket.word.has_any(Word::ONE_BY_ONE) {
                self.finish_slow_path(ticket, outcome, part, Duration::ZERO);
            }
            return;
        }
        let unusual = Word::TIMED | Word::UNRECORDED | Word::ONE_BY_ONE | Word::NO_SUCCESS_YET;
        if outcome == Outcome::Success && !ticket.word.has_any(unusual) {
            let (now, lag) = match self.time.coarse_nanos() {
                Some(now) => (now, COARSE_LAG_NANOS),
                None => (self.time.saturating_stamp(), 0),
            };
            if now < self.gate.next_sample(Wait::Answer)
                && now + lag < self.gate.window_expiry.get()
            {
                return self.add_success(ticket.word.epoch());
            }
        }
        self.finish_slow_path(ticket, outcome, part, Duration::ZERO);
    }

    #[cold]
    pub(crate) fn finish_slow_path(
        &self,
        Ticket { word, started }: Ticket,
        outcome: Outcome,
        part: CallPart,
        retry_after: Duration,
    ) {
        if outcome == Outcome::Success && word.has_any(Word::NO_SUCCESS_YET) {
            if self.gate.word().has_any(Word::NO_SUCCESS_YET) {
                self.change_at(Duration::ZERO, |machine| machine.note_success(word.epoch()));
            }
            if !word.has_any(Word::TIMED | Word::STAMPED) {
                return self.count_quick_success(word);
            }
        }
        let now = self.time.now();
        let age = word
            .has_any(Word::TIMED | Word::STAMPED)
            .then(|| nanos_since(started, now));
        let recorded = !word.has_any(Word::UNRECORDED) || self.gate.word().epoch() != word.epoch();
        if let (Some(stopwatch), Some(age)) = (&self.stopwatch, age)
            && part != CallPart::StreamEnd
        {
            stopwatch.stop(recorded.then_some(outcome), age);
        }
        if !recorded {
            return;
        }
        if outcome == Outcome::Success && part != CallPart::StreamEnd {
            if age.is_some() && self.is_sample_due(Wait::Answer, saturating_nanos(now)) {
                let ticket = Ticket { word, started };
                self.note_duration(ticket, Wait::Answer, self.unbiased_age(ticket));
            }
            let is_quick = age.is_none_or(|age| age <= self.gate.slow_after.get());
            if is_quick && !word.has_any(Word::ONE_BY_ONE) {
                return self.count_quick_success(word);
            }
        }
        let report = CallReport {
            epoch: word.epoch(),
            outcome,
            part,
            stream_id: started,
            age: age.map(Duration::from_nanos),
            is_timed: word.has_any(Word::TIMED),
            is_excused: match (outcome, part) {
                (Outcome::Failure, CallPart::Whole) => repeats::note_failure(self),
                _ => part == CallPart::Overloaded,
            },
            retry_after,
        };
        let mut locked = self.lock_at(now);
        // If no result can open the circuit, the stripes need no sealing, and other threads carry on.
        if locked.machine.absorbs_any_result() {
            locked.machine.record(report);
        } else {
            self.change_locked(locked, |locked| locked.machine.record(report));
        }
    }

    /// Whether the machine is due another sample of how long a success keeps its caller waiting.
    #[inline]
    pub(crate) fn is_sample_due(&self, wait: Wait, stamp: u64) -> bool {
        stamp >= self.gate.next_sample(wait)
    }

    pub(crate) fn note_duration(&self, ticket: Ticket, wait: Wait, nanos: u64) {
        let (epoch, duration) = (ticket.word.epoch(), Duration::from_nanos(nanos));
        self.change(|machine| machine.note_duration(epoch, wait, duration));
    }

    #[inline]
    fn count_quick_success(&self, word: Word) {
        let expiry = self.gate.window_expiry.get();
        if expiry == NO_EXPIRY || self.time.nanos_until(expiry) > 0 {
            self.add_success(word.epoch());
        } else {
            self.count_success_under_lock(word.epoch(), Added::Refused);
        }
    }

    #[inline]
    fn add_success(&self, epoch: u64) {
        let added = self.stripes.add_success(epoch);
        if added != Added::Yes {
            self.count_success_under_lock(epoch, added);
        }
    }

    #[cold]
    fn count_success_under_lock(&self, epoch: u64, added: Added) {
        if added == Added::Collided {
            self.avoid_collisions();
            if self.stripes.add_success(epoch) == Added::Yes {
                return;
            }
        }
        let report = CallReport {
            epoch,
            outcome: Outcome::Success,
            part: CallPart::Whole,
            stream_id: 0,
            age: None,
            is_timed: false,
            is_excused: false,
            retry_after: Duration::ZERO,
        };
        // The stripe may be full, and only `change` arms it again.
        self.change(|machine| machine.record(report));
    }

    /// The outcome of a call that was dropped unfinished.
    pub(crate) fn judge_drop(&self, ticket: Ticket) -> Outcome {
        self.judge_wait(Wait::Answer, self.unbiased_age(ticket))
    }

    /// The age by the clock that stamped the call's start. The precise clock is milliseconds ahead
    /// of the coarse clock, which is more than a quick call takes.
    fn unbiased_age(&self, ticket: Ticket) -> u64 {
        nanos_since(ticket.started, Duration::from_nanos(self.stamp_for(ticket)))
    }

    /// The outcome of a call whose caller gave up after waiting for `nanos`.
    pub(crate) fn judge_wait(&self, wait: Wait, nanos: u64) -> Outcome {
        let mut locked = self.lock_at(self.time.now());
        let outcome = locked.machine.judge_drop(wait, Duration::from_nanos(nanos));
        self.gate.publish_next_sample(&locked.machine);
        outcome
    }
}

fn nanos_since(stamp: u64, now: Duration) -> u64 {
    // Stamps wrap. A negative difference means that the clock went back, and counts as zero.
    ((now.as_nanos() as u64).wrapping_sub(stamp) as i64).max(0) as u64
}
