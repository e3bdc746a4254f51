//! What a breaker's decisions cost.

use std::ops::AddAssign;

use breakerbox::{Outcome, State};

use super::traffic::{Truth, seconds};

/// Counts of calls, by their outcome and by whether they were admitted.
#[derive(Clone, Copy, Default)]
pub(super) struct CallCounts {
    pub(super) good_admitted: u64,
    pub(super) failed_admitted: u64,
    pub(super) good_refused: u64,
    pub(super) failed_refused: u64,
    pub(super) ignored: u64,
}

/// Sums, so that the scores of several runs add up. Times are in seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    pub(super) counts: CallCounts,
    pub(super) duration: f64,
    /// Changes from closed to open.
    pub(super) openings: u64,
    pub(super) endpoint_openings: u64,
    pub(super) instance_openings: u64,
    /// Failures that no breaker counted, since other clients succeeded.
    pub(super) charged_to_clients: u64,
    /// Calls that the server which wrote the log refused. `counts` has them as ignored.
    pub(super) unknown_admitted: u64,
    pub(super) unknown_refused: u64,
    /// Unknown calls that met a half-open circuit, and so might have closed it.
    pub(super) unknown_probes: u64,
    /// Episodes of unknown calls in which the log does not tell what the breaker would have done.
    pub(super) hidden_episodes: u64,
    pub(super) time_not_closed: f64,
    pub(super) regret: f64,
    /// From the start of each trouble until the circuit was not closed.
    pub(super) to_open: Waits,
    /// From the end of each trouble that left the circuit not closed, until it closed.
    pub(super) to_recover: Waits,
}

/// The waits for a change of state. A wait does not end if the change never comes.
#[derive(Clone, Copy, Default)]
pub(super) struct Waits {
    pub(super) begun: u64,
    pub(super) ended: u64,
    length_of_ended: f64,
}

#[derive(Default)]
pub(super) struct Scorer {
    pub(super) score: Score,
    break_even: f64,
    /// What a call adds to the regret, if refused and if admitted.
    costs: [f64; 2],
    in_trouble: bool,
    /// When trouble last began or ended. Cleared once the circuit opens or closes in response.
    waiting_since: Option<u64>,
    opened_at: Option<u64>,
}

impl Scorer {
    pub(super) fn new(break_even: f64) -> Self {
        Self {
            break_even,
            ..Self::default()
        }
    }

    pub(super) fn phase(&mut self, at: u64, truth: Truth) {
        let scale = self.break_even.max(1.0 - self.break_even) * truth.calls_a_second;
        let excess = truth.failure_rate - self.break_even;
        self.costs = [-excess, excess].map(|cost| cost.max(0.0) / scale);

        let trouble = excess > 0.0;
        if trouble == std::mem::replace(&mut self.in_trouble, trouble) {
            return;
        }
        let is_closed = self.opened_at.is_none();
        self.waiting_since = (trouble || !is_closed).then_some(at);
        self.waits().begun += u64::from(trouble || !is_closed);
        if trouble && !is_closed {
            self.end_wait(at);
        }
    }

    pub(super) fn call(&mut self, outcome: Outcome, admitted: bool) {
        self.score.counts.count(outcome, admitted);
        self.score.regret += self.costs[usize::from(admitted)];
    }

    pub(super) fn enter(&mut self, at: u64, state: State) {
        match (self.opened_at, state) {
            (None, State::Open) => {
                self.opened_at = Some(at);
                self.score.openings += 1;
            }
            (Some(since), State::Closed) => {
                self.opened_at = None;
                self.score.time_not_closed += seconds(at - since);
            }
            _ => return,
        }
        self.end_wait(at);
    }

    pub(super) fn finish(mut self, end: u64) -> Score {
        self.score.duration = seconds(end);
        self.score.time_not_closed += self.opened_at.map_or(0.0, |since| seconds(end - since));
        self.score
    }

    fn waits(&mut self) -> &mut Waits {
        if self.in_trouble {
            &mut self.score.to_open
        } else {
            &mut self.score.to_recover
        }
    }

    fn end_wait(&mut self, at: u64) {
        if let Some(since) = self.waiting_since.take() {
            let waits = self.waits();
            waits.ended += 1;
            waits.length_of_ended += seconds(at - since);
        }
    }
}

impl CallCounts {
    pub(super) fn count(&mut self, outcome: Outcome, admitted: bool) {
        *match (outcome, admitted) {
            (Outcome::Success, true) => &mut self.good_admitted,
            (Outcome::Success, false) => &mut self.good_refused,
            (Outcome::Failure, true) => &mut self.failed_admitted,
            (Outcome::Failure, false) => &mut self.failed_refused,
            _ => &mut self.ignored,
        } += 1;
    }

    pub(super) fn good(&self) -> u64 {
        self.good_admitted + self.good_refused
    }

    pub(super) fn failed(&self) -> u64 {
        self.failed_admitted + self.failed_refused
    }

    pub(super) fn all(&self) -> u64 {
        self.good() + self.failed() + self.ignored
    }
}

impl Waits {
    pub(super) fn mean(&self) -> Option<f64> {
        (self.ended > 0).then(|| self.length_of_ended / self.ended as f64)
    }
}

impl AddAssign for CallCounts {
    fn add_assign(&mut self, other: Self) {
        self.good_admitted += other.good_admitted;
        self.failed_admitted += other.failed_admitted;
        self.good_refused += other.good_refused;
        self.failed_refused += other.failed_refused;
        self.ignored += other.ignored;
    }
}

impl AddAssign for Waits {
    fn add_assign(&mut self, other: Self) {
        self.begun += other.begun;
        self.ended += other.ended;
        self.length_of_ended += other.length_of_ended;
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.counts += other.counts;
        self.duration += other.duration;
        self.openings += other.openings;
        self.endpoint_openings += other.endpoint_openings;
        self.instance_openings += other.instance_openings;
        self.unknown_admitted += other.unknown_admitted;
        self.unknown_refused += other.unknown_refused;
        self.unknown_probes += other.unknown_probes;
        self.charged_to_clients += other.charged_to_clients;
        self.hidden_episodes += other.hidden_episodes;
        self.time_not_closed += other.time_not_closed;
        self.regret += other.regret;
        self.to_open += other.to_open;
        self.to_recover += other.to_recover;
    }
}
