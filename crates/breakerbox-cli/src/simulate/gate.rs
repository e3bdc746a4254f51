//! A gate admits or refuses each call. `Plain` does so with the library's policies alone.

use std::collections::BTreeSet;

use breakerbox::adapter::Permits;
use breakerbox::{Outcome, Permit, State};

use super::in_flight::{Flight, InFlight};
use super::policies::Policies;
use super::score::Score;
use super::status::{CLIENT_LEFT, UNKNOWN};
use super::traffic::Call;

pub(super) trait Gate {
    /// Returns whether the call is admitted. A call whose outcome is unknown is no use as a probe,
    /// so a half-open circuit refuses it and waits for a call that tells something.
    fn offer(&mut self, call: &Call<'_>) -> bool;

    /// Ends the calls that are over by `now`.
    fn advance(&mut self, now: u64);

    fn in_flight(&self) -> usize;

    /// Adds the figures of clients, endpoints and instances, and returns the endpoints that were cut off.
    fn add_parts(&self, _score: &mut Score) -> BTreeSet<String> {
        BTreeSet::new()
    }
}

/// What an admitted call holds. A breaker alone is much faster through a borrowed permit.
pub(super) trait Admission<'a>: Sized {
    fn ask(policies: &'a Policies) -> Option<Self>;
    fn end(self, outcome: Outcome);
}

impl<'a> Admission<'a> for Permit<'a> {
    fn ask(policies: &'a Policies) -> Option<Self> {
        policies.breaker.try_acquire().ok()
    }

    fn end(self, outcome: Outcome) {
        self.record(outcome);
    }
}

impl Admission<'_> for Permits {
    fn ask(policies: &Policies) -> Option<Self> {
        policies.admit().ok()
    }

    fn end(mut self, outcome: Outcome) {
        self.record(outcome);
    }
}

pub(super) struct Plain<'a, P> {
    policies: &'a Policies,
    /// A call without an outcome is dropped, for the breaker to judge.
    in_flight: InFlight<(P, Option<Outcome>)>,
}

impl<'a, P> Plain<'a, P> {
    pub(super) fn new(policies: &'a Policies) -> Self {
        let in_flight = InFlight::new();
        Self {
            policies,
            in_flight,
        }
    }
}

impl<'a, P: Admission<'a>> Gate for Plain<'a, P> {
    #[inline(always)]
    fn offer(&mut self, call: &Call<'_>) -> bool {
        if call.status == UNKNOWN && self.policies.breaker.state() != State::Closed {
            return false;
        }
        let Some(permit) = P::ask(self.policies) else {
            return false;
        };
        self.in_flight.push(Flight {
            end: call.at + call.latency,
            call: (permit, (call.status != CLIENT_LEFT).then_some(call.outcome)),
        });
        true
    }

    #[inline(always)]
    fn advance(&mut self, now: u64) {
        while let Some(Flight { end, call }) = self.in_flight.pop_ended(now) {
            self.policies.set_time(end);
            if let (permit, Some(outcome)) = call {
                permit.end(outcome);
            }
        }
    }

    fn in_flight(&self) -> usize {
        self.in_flight.len()
    }
}
