//! Taking turns to probe while the fleet is open.
//!
//! A node gets a turn by taking the lease in the store. If no call comes before the lease expires,
//! another node gets the lease, but the first node may still probe until some turn fails. Without
//! that rule, rare calls that are spread over the nodes would always reach a node without the
//! lease, and no node would ever probe.
//!
//! A busy node whose probes keep failing would still end each turn of a quiet node before a call
//! came. So after every few failed turns the store grants a spare turn, which lasts until a call
//! comes.

use std::time::Duration;

use breakerbox::internals::fleet::{Action, View};
use breakerbox::{Jitter, Mode, State};

use crate::protocol::{Message, Record};

/// A node that has refused a call within this time is busy, and asks for the lease.
const BUSY_FOR: Duration = Duration::from_secs(1);
/// A turn whose probes hang ends after this long.
const MAX_TURN: Duration = Duration::from_secs(30);
/// This is a little less than the time between polls, so that each poll renews the lease.
const RENEW_AFTER: Duration = Duration::from_millis(150);
/// A voter waits this long before it asks for the lease. Followers thus probe first, as their
/// probes are likelier to succeed.
const VOTER_DELAY: Duration = Duration::from_millis(40);
/// A node whose turn failed n turns ago also waits for this time divided by n.
const LAST_HOLDER_DELAY: Duration = Duration::from_millis(240);

#[derive(Default)]
pub(super) struct Turns {
    turn: Option<Turn>,
    /// When the breaker last refused a call, or `None` if the node has probed since.
    refused_at: Option<Duration>,
    /// Whether this node had the lease, but got no call before another node's turn failed.
    has_missed_turn: bool,
    /// When the lease is next free.
    free_at: Duration,
    /// The fleet's count of failed turns when this node's last turn ended.
    last_turn: Option<u32>,
    /// The fleet's count of failed turns when this node last asked for a spare turn.
    spare_asked_in: u32,
    /// The cooldown that follows this node's failed turn, until it is sent to the store.
    cooldown_to_send: Option<Duration>,
    asked_at: Duration,
    asked_for: Option<TurnKind>,
    granted: Option<TurnKind>,
    /// Whether a turn has just failed, which ends any leased turn of this node.
    is_revoked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnKind {
    Leased,
    Spare,
}

struct Turn {
    kind: TurnKind,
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
            self.refused_at = Some(now);
        }
        self.follow_turn(before, view, record, now);
        let is_revoked = std::mem::take(&mut self.is_revoked) && !self.has_turn(TurnKind::Spare);
        if let Some(kind) = self.granted.take().filter(|_| view.state == State::Open) {
            self.turn = Some(Turn {
                kind,
                probing_since: None,
            });
            return Some(Action::TakeTurn {
                failed_turns: record.failed_turns,
            });
        }
        (is_revoked && view.is_exempt).then(|| {
            self.has_missed_turn = self.turn.take().is_some();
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
        if let Some(cooldown) = self.cooldown_to_send.take() {
            return Some(Message::Failed {
                generation,
                cooldown,
            });
        }
        if self.wants_spare(view, record, now) {
            (self.asked_for, self.spare_asked_in) = (Some(TurnKind::Spare), record.failed_turns);
            return Some(Message::Spare { generation });
        }
        let asks = self
            .next_lease_request(view, record, now)
            .is_some_and(|time| time <= now);
        let renews = self.has_turn(TurnKind::Leased)
            && view.probes_running > 0
            && now >= self.asked_at + RENEW_AFTER;
        self.asked_for = asks.then_some(TurnKind::Leased);
        (asks || renews).then(|| {
            self.asked_at = now;
            Message::Lease { generation }
        })
    }

    pub(super) fn next_lease_request(
        &self,
        view: &View,
        record: &Record,
        now: Duration,
    ) -> Option<Duration> {
        let delay = match self.last_turn {
            Some(last) => {
                VOTER_DELAY + LAST_HOLDER_DELAY / record.failed_turns.saturating_sub(last).max(1)
            }
            None if view.has_own_evidence => VOTER_DELAY,
            None => Duration::ZERO,
        };
        (self.is_waiting(view) && self.is_busy(now)).then(|| {
            self.free_at
                .saturating_add(delay)
                .max(now.saturating_add(own_cooldown_left(view)))
        })
    }

    /// `has_failed` is whether a turn has failed since the previous record.
    pub(super) fn receive(&mut self, record: &Record, has_failed: bool, now: Duration) {
        self.granted = self.asked_for.take().filter(|kind| match kind {
            TurnKind::Leased => record.is_holder,
            TurnKind::Spare => record.got_spare,
        });
        self.is_revoked = has_failed;
        self.free_at = match record.wait.is_zero() {
            true => self.free_at.min(now),
            false => now.saturating_add(record.wait),
        };
    }

    fn has_turn(&self, kind: TurnKind) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.kind == kind)
    }

    fn is_waiting(&self, view: &View) -> bool {
        view.mode == Mode::Auto
            && view.state == State::Open
            && !view.is_exempt
            && self.turn.is_none()
    }

    fn is_busy(&self, now: Duration) -> bool {
        self.refused_at.is_some_and(|time| now < time + BUSY_FOR)
    }

    fn wants_spare(&self, view: &View, record: &Record, now: Duration) -> bool {
        let is_quiet = self.refused_at.is_some() && (self.has_missed_turn || !self.is_busy(now));
        // A node that has probed lets every other voter have a chance first.
        let is_due = self
            .last_turn
            .is_none_or(|last| record.failed_turns >= last.saturating_add(record.open));
        self.is_waiting(view)
            && is_quiet
            && is_due
            && own_cooldown_left(view).is_zero()
            && record.failed_turns > self.spare_asked_in
    }

    fn follow_turn(&mut self, before: &View, view: &View, record: &Record, now: Duration) {
        let Some(turn) = &mut self.turn else { return };
        let spent = turn
            .probing_since
            .map_or(Duration::ZERO, |since| now - since);
        let next_cooldown = match view.state {
            _ if view.trips != before.trips => view.cooldown_left,
            // A round that is judged by its failure rate goes on locally, but its first failure
            // ends the turn.
            State::HalfOpen if view.probes_failed > 0 || spent >= MAX_TURN => view
                .cooldown
                .with_jitter(Jitter::None)
                .delay(record.failed_turns.saturating_add(1)),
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
        // The cooldown counts from the start of the probes. A failed spare turn is not reported, or
        // it would help to free another spare turn.
        self.cooldown_to_send =
            (turn.kind == TurnKind::Leased).then(|| next_cooldown.saturating_sub(spent));
        (self.turn, self.last_turn) = (None, Some(record.failed_turns));
        (self.refused_at, self.has_missed_turn) = (None, false);
    }
}

/// A follower has had no failure of its own, so it has no cooldown to wait for.
fn own_cooldown_left(view: &View) -> Duration {
    if view.has_own_evidence {
        view.cooldown_left
    } else {
        Duration::ZERO
    }
}
