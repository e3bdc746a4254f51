//! What a breaker's decisions cost.

use std::collections::BTreeSet;

use breakerbox::{Outcome, State};
use derive_more::AddAssign;

use super::goodput::LoadScore;
use super::policies::ClientPolicies;
use super::timeline::Timeline;
use super::traffic::{CallCounts, TrueRates, seconds};

/// How one contender did in one run, or in several runs together.
#[derive(Default)]
pub(super) struct RunScore {
    /// The contender's name, which only a report fills in.
    pub(super) name: String,
    pub(super) score: Score,
    pub(super) load: Option<LoadScore>,
    pub(super) endpoints_cut_off: BTreeSet<String>,
    pub(super) timeline: Option<Timeline>,
}

/// Sums, so that the scores of several runs add up. Times are in seconds.
#[derive(Clone, Copy, Default, AddAssign)]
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
    pub(super) to_open: ReactionTimes,
    /// From the end of each trouble that left the circuit not closed, until it closed.
    pub(super) to_recover: ReactionTimes,
}

/// The waits for a change of state. A wait does not end if the change never comes.
#[derive(Clone, Copy, Default, AddAssign)]
pub(super) struct ReactionTimes {
    pub(super) begun: u64,
    pub(super) ended: u64,
    length_of_ended: f64,
}

#[derive(Default)]
pub(super) struct Scorer {
    pub(super) score: Score,
    pub(super) timeline: Option<Timeline>,
    break_even: f64,
    /// What a call adds to the regret, if refused and if admitted.
    costs: [f64; 2],
    in_trouble: bool,
    /// When trouble last began or ended. Cleared once the circuit opens or closes in response.
    waiting_since: Option<u64>,
    opened_at: Option<u64>,
}

impl Scorer {
    pub(super) fn new(break_even: f64, keep_timeline: bool) -> Self {
        Self {
            timeline: keep_timeline.then(Timeline::new),
            break_even,
            ..Self::default()
        }
    }

    pub(super) fn phase(&mut self, at: u64, truth: TrueRates) {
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

    #[inline]
    pub(super) fn call(&mut self, at: u64, outcome: Outcome, admitted: bool) {
        self.score.counts.count(outcome, admitted);
        self.score.regret += self.costs[usize::from(admitted)];
        if let Some(timeline) = &mut self.timeline {
            timeline.slice_at(at).counts.count(outcome, admitted);
        }
    }

    /// Scores the breaker's new transitions. A transition after `end` counts as made at `end`.
    pub(super) fn note_transitions(&mut self, policies: &ClientPolicies, end: u64) {
        for (at, state) in policies.transitions.try_iter() {
            self.enter(at.min(end), state);
        }
    }

    fn enter(&mut self, at: u64, state: State) {
        if let Some(timeline) = &mut self.timeline {
            timeline.enter(at, state);
        }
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

    pub(super) fn finish(mut self, end: u64) -> RunScore {
        self.score.duration = seconds(end);
        self.score.time_not_closed += self.opened_at.map_or(0.0, |since| seconds(end - since));
        RunScore {
            score: self.score,
            timeline: self.timeline.map(|timeline| timeline.finish(end)),
            ..RunScore::default()
        }
    }

    fn waits(&mut self) -> &mut ReactionTimes {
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

impl ReactionTimes {
    pub(super) fn missed(&self) -> u64 {
        self.begun - self.ended
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.ended > 0).then(|| self.length_of_ended / self.ended as f64)
    }
}
