//! Taking turns to probe while the fleet is open.
//!
//! A turn outlasts its lease. If no call comes in time, the lease goes to another node, but this one
//! may still probe until some turn fails. Otherwise sparse calls that go round the nodes would always
//! find the lease where the previous call had drawn it, and none would ever probe.
//!
//! Beside a busy node that keeps failing, a quiet one would still never get its call in. So every
//! few failed turns free a spare turn, which waits for its call for as long as that takes.

use std::time::Duration;

use breakerbox::internals::fleet::{Action, View};
use breakerbox::{Jitter, Mode, State};

use crate::protocol::{Message, Record};

/// A node that has turned a caller away within this time is busy, and asks for the lease.
const BUSY_FOR: Duration = Duration::from_secs(1);
/// Probes that hang end their turn after this long.
const MAX_TURN: Duration = Duration::from_secs(30);
/// A little under the time between polls, so that each of them renews the lease.
const RENEW_AFTER: Duration = Duration::from_millis(150);
/// Nodes with evidence of their own let those without go first, which are likelier to succeed.
const VOTER_DELAY: Duration = Duration::from_millis(40);
/// The node that failed last waits this much more, and the nth last an nth of it.
const LAST_HOLDER_DELAY: Duration = Duration::from_millis(240);

#[derive(Default)]
pub(super) struct Turns {
    turn: Option<Turn>,
    /// When a caller was last turned away, unless the node has probed since.
    demand_at: Option<Duration>,
    /// It had the lease, and no call came before another node's turn failed.
    has_missed_turn: bool,
    free_at: Duration,
    /// The fleet's count of failed turns before this node's last one.
    last_turn: Option<u32>,
    /// The same count when this node last asked for a spare turn.
    spare_asked_in: u32,
    /// The rest that this node's failed turn calls for, until the store is told.
    rest: Option<Duration>,
    asked_at: Duration,
    asked_for: Option<Kind>,
    granted: Option<Kind>,
    is_revoked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Leased,
    Spare,
}

struct Turn {
    kind: Kind,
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
        let is_revoked = std::mem::take(&mut self.is_revoked) && !self.has_turn(Kind::Spare);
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
        if let Some(rest) = self.rest.take() {
            return Some(Message::Failed { generation, rest });
        }
        if self.wants_spare(view, record, now) {
            (self.asked_for, self.spare_asked_in) = (Some(Kind::Spare), record.failed_turns);
            return Some(Message::Spare { generation });
        }
        let bids = self
            .next_bid(view, record, now)
            .is_some_and(|time| time <= now);
        let renews = self.has_turn(Kind::Leased)
            && view.probes_running > 0
            && now >= self.asked_at + RENEW_AFTER;
        self.asked_for = bids.then_some(Kind::Leased);
        (bids || renews).then(|| {
            self.asked_at = now;
            Message::Lease { generation }
        })
    }

    pub(super) fn next_bid(&self, view: &View, record: &Record, now: Duration) -> Option<Duration> {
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
                .max(now.saturating_add(own_wait(view)))
        })
    }

    /// `has_failed` is whether a turn has failed since the previous record.
    pub(super) fn hear(&mut self, record: &Record, has_failed: bool, now: Duration) {
        self.granted = self.asked_for.take().filter(|kind| match kind {
            Kind::Leased => record.is_holder,
            Kind::Spare => record.got_spare,
        });
        self.is_revoked = has_failed;
        self.free_at = match record.wait.is_zero() {
            true => self.free_at.min(now),
            false => now.saturating_add(record.wait),
        };
    }

    fn has_turn(&self, kind: Kind) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.kind == kind)
    }

    fn is_waiting(&self, view: &View) -> bool {
        view.mode == Mode::Auto
            && view.state == State::Open
            && !view.is_exempt
            && self.turn.is_none()
    }

    fn is_busy(&self, now: Duration) -> bool {
        self.demand_at.is_some_and(|time| now < time + BUSY_FOR)
    }

    fn wants_spare(&self, view: &View, record: &Record, now: Duration) -> bool {
        let is_quiet = self.demand_at.is_some() && (self.has_missed_turn || !self.is_busy(now));
        // A node that has probed lets every other voter have a chance first.
        let is_due = self
            .last_turn
            .is_none_or(|last| record.failed_turns >= last.saturating_add(record.open));
        self.is_waiting(view)
            && is_quiet
            && is_due
            && own_wait(view).is_zero()
            && record.failed_turns > self.spare_asked_in
    }

    fn follow_turn(&mut self, before: &View, view: &View, record: &Record, now: Duration) {
        let Some(turn) = &mut self.turn else { return };
        let spent = turn
            .probing_since
            .map_or(Duration::ZERO, |since| now - since);
        let cooldown = match view.state {
            _ if view.trips != before.trips => view.cooldown_left,
            // A round that is judged by its rate goes on, but the others have seen enough.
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
        // Counted from the start of the probes. A spare turn that fails must not free another.
        self.rest = (turn.kind == Kind::Leased).then(|| cooldown.saturating_sub(spent));
        (self.turn, self.last_turn) = (None, Some(record.failed_turns));
        (self.demand_at, self.has_missed_turn) = (None, false);
    }
}

/// A follower has no failure of its own to wait out.
fn own_wait(view: &View) -> Duration {
    if view.has_own_evidence {
        view.cooldown_left
    } else {
        Duration::ZERO
    }
}
