//! Adjusts a limit that is in force, by trying out one value after another. All times are seconds.
//!
//! When calls queue, latency follows the limit and goodput stays the same. When the dependency has
//! capacity to spare, goodput follows the limit and latency stays the same. So the search cuts the
//! limit until latency stops falling, which measures the latency without a queue. It then raises
//! the limit to leave a short queue, and keeps raising for as long as no queue appears.

use std::ops::Range;

use super::tally::CallSums;
use super::trial::Trial;

/// The target latency is this many times the unqueued latency, which keeps every worker busy, and
/// at most this share of the timeout.
const AIM: (f64, f64) = (1.7, 0.6);
/// The limit stays unchanged while the ratio of the latency to its target is within this range.
const HOLD: Range<f64> = 0.75..1.4;
/// The number of trials between measurements of the unqueued latency. The first number is the
/// usual, and the second applies after calls were lost.
const HOLD_TRIALS: (u32, u32) = (20, 4);
/// A cut sets the limit to this share of the calls that the dependency is estimated to serve at once.
const BELOW_CAPACITY: f64 = 0.75;
/// One cut keeps a share of the calls in flight that is within this range.
const CUT: Range<f64> = 0.33..0.7;
/// A measurement within this share plus this many standard errors confirms the estimated latency.
/// The estimate then moves towards the measurement only by the share `BLEND`.
const CONFIRMS: (f64, f64) = (0.2, 1.5);
const BLEND: f64 = 0.3;
/// A raise has brought no queue if latency grew by less than this factor.
const NO_QUEUE: f64 = 1.15;
/// A raise multiplies the limit by a factor in this range. The smallest factor applies when latency
/// is already close to the timeout.
const RAISE: Range<f64> = 1.1..3.0;
/// After timeouts, the limit drops to this share of its target, so that the dependency can drain
/// the calls which timed out.
const DRAIN: f64 = 0.3;
/// A drain goes on while this share of its calls is lost, beyond the usual share.
const DRAIN_LOSS: f64 = 0.3;
/// If this many drains in a row each have successes, the losses are not caused by load.
const FUTILE_DRAINS: u32 = 4;
/// Timeouts under a settled limit lower the estimated capacity to this share.
const RELAPSE: f64 = 0.7;
/// The limit lifts when calls fill less than this share of it, for `SPARE_TIME`.
const SPARE: f64 = 0.55;
/// A number of times the slowest call, and a minimum in seconds.
const SPARE_TIME: (f64, f64) = (2.0, 0.1);

/// How the limit came to its value.
#[derive(Clone, Copy)]
enum LastChange {
    Cut,
    Hold,
    Raise,
    /// Holds the number of drains in a row that had successes.
    Drain(u32),
}

/// What a finished trial means for the limit.
pub(super) enum TrialResult {
    Keep,
    Lift,
}

pub(super) struct Search {
    pub(super) limit: f64,
    pub(super) trial: Trial,
    pub(super) slowest: f64,
    /// Infinite if no timeout is known.
    pub(super) timeout: f64,
    /// The wait that triggered the limit. It becomes zero once losses or a steady queue show that
    /// the limit is needed.
    pub(super) unproven_wait: f64,
    step: LastChange,
    /// The calls a second that the dependency is estimated to serve.
    capacity: f64,
    /// The estimated latency of a call that does not queue. `spread` is its relative variance.
    unqueued: f64,
    spread: f64,
    last_latency: f64,
    usual_loss: f64,
    trials: u32,
    trials_to_hold: u32,
}

impl Search {
    /// Begins with a cut. The `recent` calls give the first estimates, which the trials then test.
    pub(super) fn new(in_flight: f64, onset: &CallSums, recent: &CallSums, timeout: f64) -> Self {
        let capacity = onset.goodput();
        let cut = (CUT.start * in_flight).min(capacity * timeout / 2.0);
        let limit = cut.max(BELOW_CAPACITY * capacity * recent.latency());
        Self {
            limit: limit.min(in_flight).max(1.0),
            trial: Trial::default(),
            slowest: recent.slowest.max(onset.slowest),
            timeout,
            unproven_wait: in_flight / capacity,
            step: LastChange::Cut,
            capacity,
            unqueued: recent.latency(),
            spread: recent.spread(),
            last_latency: in_flight / capacity,
            usual_loss: recent.loss(),
            trials: 0,
            trials_to_hold: HOLD_TRIALS.0,
        }
    }

    /// Whether the calls leave much of the limit unused. `round` began when the limit was set.
    pub(super) fn is_spare(&self, round: &CallSums, in_flight: f64) -> bool {
        round.elapsed > (SPARE_TIME.0 * self.slowest).max(SPARE_TIME.1)
            && round.per_second(round.occupied).max(in_flight) < SPARE * self.limit.round()
    }

    /// Returns `None` while the trial goes on. Calls that outlast `patience` are not waited for.
    pub(super) fn update(
        &mut self,
        now: f64,
        round: &CallSums,
        patience: f64,
    ) -> Option<TrialResult> {
        let (calls, is_drain) = (self.trial.calls, matches!(self.step, LastChange::Drain(_)));
        if !is_drain && round.excess_loss(self.usual_loss) > 1.0 {
            return Some(self.drain(round));
        }
        let spread = self.spread.max(calls.spread());
        let longest = if is_drain { 0.0 } else { self.slowest };
        self.trial.close_if_full(now, self.limit, spread, longest);
        if !self.trial.is_over(now, patience) {
            return None;
        }
        if is_drain && calls.lost > (self.usual_loss + DRAIN_LOSS) * calls.results() {
            return Some(self.drain(round));
        }
        if calls.good == 0.0 {
            return Some(TrialResult::Keep);
        }
        // A short trial may miss the slow calls.
        self.slowest = calls.slowest.max(self.slowest * (1.0 - BLEND));
        self.trials = self.trials.saturating_add(1);
        let (noise, mut verdict) = ((spread / calls.good).sqrt(), TrialResult::Keep);
        match self.step {
            LastChange::Cut => verdict = self.judge_cut(&calls, noise),
            LastChange::Hold | LastChange::Raise => self.judge_queue(calls.latency(), noise),
            LastChange::Drain(_) => self.restore(self.trials_to_hold.min(HOLD_TRIALS.1)),
        }
        self.last_latency = calls.latency();
        Some(verdict)
    }

    fn judge_cut(&mut self, calls: &CallSums, noise: f64) -> TrialResult {
        let (latency, concurrency) = (calls.latency(), self.trial.concurrency());
        let cut = (concurrency / (self.capacity * self.last_latency)).min(CUT.end);
        // The square root is halfway between staying the same and following the cut.
        let has_shortened = latency < self.last_latency * cut.sqrt();
        let surprise = (latency / self.unqueued).ln() / (CONFIRMS.0 + CONFIRMS.1 * noise);
        if surprise > 1.0 && has_shortened {
            self.cut(latency);
        } else if surprise < -0.5 && has_shortened {
            // The estimated latency included a queue, and the measured latency may still include a
            // queue.
            self.unqueued = latency;
            self.cut(latency);
        } else if surprise > 1.0 && self.trials <= 2 {
            // Calls have only become slower. The first trial is compared with a prediction, so this
            // may not show until the second trial.
            return TrialResult::Lift;
        } else {
            let weight = if surprise.abs() > 1.0 { 1.0 } else { BLEND };
            self.unqueued += weight * (latency - self.unqueued);
            self.spread += weight * (calls.spread() - self.spread);
            self.capacity = self.capacity.max(concurrency / latency);
            self.restore(HOLD_TRIALS.0);
        }
        TrialResult::Keep
    }

    fn judge_queue(&mut self, latency: f64, noise: f64) {
        self.capacity = self.trial.concurrency() / latency;
        self.trials_to_hold = self.trials_to_hold.saturating_sub(1);
        if matches!(self.step, LastChange::Hold) {
            self.unproven_wait = 0.0;
        }
        let (aim, before) = (
            self.aim(),
            std::mem::replace(&mut self.step, LastChange::Hold),
        );
        if matches!(before, LastChange::Raise) && latency < NO_QUEUE * self.last_latency {
            let room = AIM.1 * self.timeout / latency;
            self.raise(self.limit * room.clamp(RAISE.start, RAISE.end));
        } else if latency < HOLD.start * aim {
            self.raise(self.limit * (aim / latency).min(RAISE.end));
        } else if latency > HOLD.end * aim * noise.exp() || self.trials_to_hold == 0 {
            self.cut(latency);
        }
    }

    fn aim(&self) -> f64 {
        (AIM.0 * self.unqueued).min(AIM.1 * self.timeout)
    }

    /// One extra call covers random gaps between arrivals, which matters when there are few workers.
    fn raise(&mut self, limit: f64) {
        (self.limit, self.step) = (limit + 1.0, LastChange::Raise);
    }

    /// After a cut or a drain, raises the limit to what the estimates call for, and at least undoes
    /// a cut.
    fn restore(&mut self, trials_to_hold: u32) {
        self.raise((self.capacity * self.aim()).max(self.trial.concurrency() / BELOW_CAPACITY));
        self.trials_to_hold = trials_to_hold;
    }

    fn cut(&mut self, latency: f64) {
        let concurrency = self.trial.concurrency();
        let share = (BELOW_CAPACITY * self.unqueued / latency).clamp(CUT.start, CUT.end);
        self.capacity = concurrency / latency;
        (self.limit, self.step) = ((share * concurrency).max(1.0), LastChange::Cut);
    }

    /// Lowers the limit so that the dependency can drain its backlog. `round` has had too many losses.
    pub(super) fn drain(&mut self, round: &CallSums) -> TrialResult {
        self.unproven_wait = 0.0;
        let aimed = self.capacity * self.aim();
        let limit = if round.lost_latency() < round.latency() / 2.0 {
            // The dependency sheds calls at once and has no backlog, so the calls in flight show
            // its capacity.
            aimed
                .min(round.per_second(round.occupied))
                .min(self.limit - 1.0)
        } else {
            if matches!(self.step, LastChange::Hold | LastChange::Raise) {
                self.capacity *= RELAPSE;
            }
            (DRAIN * aimed).min(self.limit / 2.0)
        };
        let drains = match self.step {
            LastChange::Drain(drains) if self.trial.calls.good > 0.0 => drains + 1,
            _ => 0,
        };
        // The limit is at least two, so that one hung call does not hold up the whole drain.
        (self.limit, self.step) = (limit.max(2.0), LastChange::Drain(drains));
        match drains {
            FUTILE_DRAINS => TrialResult::Lift,
            _ => TrialResult::Keep,
        }
    }
}
