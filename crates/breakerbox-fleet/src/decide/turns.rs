//! Taking turns to probe while the fleet is open.
//!
//! A turn outlasts its lease. If no call comes in time, the lease goes to another node, but this one
//! may still probe until some turn fails. Otherwise sparse calls that go round the nodes would always
//! find the lease where the previous call had drawn it, and none would ever probe.

use std::time::Duration;

use breakerbox::internals::fleet::{Action, View};
use breakerbox::{Jitter, Mode, State};

use crate::protocol::{Message, Record};

/// A node asks for the lease only if it has turned a caller away within this time.
const DEMAND_LASTS: Duration = Duration::from_secs(1);
/// Probes that hang end their turn after one cooldown, or after this if that is longer.
const MIN_TURN: Duration = Duration::from_secs(1);
/// A little under the time between polls, so that each of them renews the lease.
const RENEW_AFTER: Duration = Duration::from_millis(150);
/// Nodes with evidence of their own let those without go first, which are likelier to succeed.
const VOTER_DELAY: Duration = Duration::from_millis(40);
/// The node that failed last waits this much more, and the nth last an nth of it.
const LAST_HOLDER_DELAY: Duration = Duration::from_millis(240);

#[derive(Default)]
pub(super) struct Turns {
    turn: Option<Turn>,
    demand_at: Option<Duration>,
    free_at: Duration,
    /// The fleet's count of failed turns before this node's last one.
    last_turn: Option<u32>,
    /// The rest that this node's failed turn calls for, until the store is told.
    rest: Option<Duration>,
    asked_at: Duration,
    has_bid: bool,
    is_granted: bool,
    is_revoked: bool,
}

struct Turn {
    probing_since: Option<Duration>,
}

impl Turns {
    pub(super) fn step(
        &mut self,
        before: &View,
        view: &View,
        record: &Record,
        now: Duration,
    ) -> Option<Action> {
        if view.demand != before.demand {
            self.demand_at = Some(now);
        }
        self.follow_turn(before, view, record, now);
        let is_revoked = std::mem::take(&mut self.is_revoked);
        if std::mem::take(&mut self.is_granted) && view.state == State::Open {
            self.turn = Some(Turn {
                probing_since: None,
            });
            return Some(Action::TakeTurn {
                failed_turns: record.failed_turns,
            });
        }
        (is_revoked && view.is_exempt).then(|| {
            self.turn = None;
            Action::EndTurn
        })
    }

    pub(super) fn message(
        &mut self,
        view: &View,
        record: &Record,
        now: Duration,
    ) -> Option<Message> {
        let generation = record.generation;
        if let Some(rest) = self.rest.take() {
            return Some(Message::Failed { generation, rest });
        }
        self.has_bid = self
            .next_bid(view, record, now)
            .is_some_and(|time| time <= now);
        let renews =
            self.turn.is_some() && view.probes_running > 0 && now >= self.asked_at + RENEW_AFTER;
        (self.has_bid || renews).then(|| {
            self.asked_at = now;
            Message::Lease { generation }
        })
    }

    pub(super) fn next_bid(&self, view: &View, record: &Record, now: Duration) -> Option<Duration> {
        let is_waiting = view.state == State::Open && !view.is_exempt && self.turn.is_none();
        let has_demand = self.demand_at.is_some_and(|time| now < time + DEMAND_LASTS);
        let delay = match self.last_turn {
            Some(last) => {
                VOTER_DELAY + LAST_HOLDER_DELAY / record.failed_turns.saturating_sub(last).max(1)
            }
            None if view.has_own_evidence => VOTER_DELAY,
            None => Duration::ZERO,
        };
        // A breaker that is forced open has no cooldown to end.
        (is_waiting && has_demand && view.mode == Mode::Auto).then(|| {
            self.free_at
                .saturating_add(delay)
                .max(now.saturating_add(view.cooldown_left))
        })
    }

    /// `has_failed` is whether a turn has failed since the previous record.
    pub(super) fn hear(&mut self, record: &Record, has_failed: bool, now: Duration) {
        self.is_granted = std::mem::take(&mut self.has_bid) && record.is_holder;
        self.is_revoked = has_failed;
        self.free_at = match record.wait.is_zero() {
            true => self.free_at.min(now),
            false => now.saturating_add(record.wait),
        };
    }

    fn follow_turn(&mut self, before: &View, view: &View, record: &Record, now: Duration) {
        let Some(turn) = &mut self.turn else { return };
        let spent = turn
            .probing_since
            .map_or(Duration::ZERO, |since| now - since);
        let usual = view
            .cooldown
            .with_jitter(Jitter::None)
            .delay(record.failed_turns.saturating_add(1));
        let cooldown = match view.state {
            _ if view.trips != before.trips => view.cooldown_left,
            // A round that is judged by its rate goes on, but the others have seen enough.
            State::HalfOpen if view.probes_failed > 0 || spent >= usual.max(MIN_TURN) => usual,
            State::HalfOpen => {
                turn.probing_since = (view.probes_running > 0).then_some(now - spent);
                return;
            }
            State::Open if view.is_exempt => return,
            State::Open | State::Closed => {
                self.turn = None;
                return;
            }
        };
        // Counted from the start of the probes, so that turns begin one cooldown apart.
        self.rest = Some(cooldown.saturating_sub(spent));
        (self.turn, self.last_turn) = (None, Some(record.failed_turns));
    }
}
