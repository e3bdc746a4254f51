//! What one breaker of one node does about the fleet: plain data, with time as an argument.
//!
//! A [`Member`] is shown the breaker and the store's records, and answers with actions for the first
//! and messages for the second. Times count from any moment on the node's own monotonic clock.

mod health;
mod orders;
mod turns;

use std::time::Duration;

use breakerbox::internals::fleet::{Action, View};
use breakerbox::{Jitter, Mode, State};

use crate::protocol::{Message, Record, StoreClock};
use health::Health;
use orders::Orders;
use turns::Turns;

/// Probes are held this far ahead, so the hold ends by itself if the fleet's thread stops.
const HOLD: Duration = Duration::from_secs(2);
/// A vote lapses when a probe has been due for this long, and no node has made one.
const VOTE_LAPSES_AFTER: Duration = Duration::from_secs(10);
/// An opening that was taken over closes if no call comes to probe it for this long after its end.
const WITHDRAW_AFTER: Duration = Duration::from_secs(5);
/// After a loss of contact the other nodes need time to rejoin, and until then shares mislead.
const SETTLE: Duration = Duration::from_secs(2);
/// Nodes that are let go together probe within this time.
pub(crate) const MAX_JITTER: Duration = Duration::from_millis(400);

pub(crate) struct Member {
    quorum: f64,
    jitter: Duration,
    seen: View,
    /// `None` while out of contact.
    record: Option<Record>,
    health: Health,
    orders: Orders,
    turns: Turns,
    /// The vote that the store has, or `None` if it does not know of this breaker.
    told: Option<bool>,
    /// When the next probe is due, by the latest sign of the outage. `None` if the node has no
    /// evidence that is newer than the fleet's last good probe.
    evidence_until: Option<Duration>,
    /// The generation in which this node's probes succeeded, until the store is told.
    recovered_in: Option<u64>,
    /// The request under way ends the generation, which is then no news.
    ends_generation: bool,
    must_probe: bool,
    is_held: bool,
    was_fleet_open: bool,
    fleet_open_at: Duration,
    /// `MAX` from a loss of contact until the next record.
    settled_at: Duration,
}

impl Member {
    /// `commands_seen` is where the breaker's count of commands stood when they began to be shared.
    pub(crate) fn new(view: &View, commands_seen: u32, quorum: f64, jitter: Duration) -> Self {
        Self {
            quorum,
            jitter,
            // What happened before the first look is news at the first step.
            seen: View {
                commands: commands_seen,
                trips: 0,
                successes: 0,
                ..*view
            },
            record: None,
            health: Health::default(),
            orders: Orders::default(),
            turns: Turns::default(),
            told: None,
            evidence_until: None,
            recovered_in: None,
            ends_generation: false,
            must_probe: false,
            is_held: false,
            was_fleet_open: false,
            fleet_open_at: Duration::ZERO,
            settled_at: Duration::ZERO,
        }
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Whether an operator's command has yet to reach the store.
    pub(crate) fn has_command(&self) -> bool {
        self.orders.is_pending()
    }

    /// Whether it needs a step at every exchange, and not only when the breaker changes state.
    pub(crate) fn is_active(&self) -> bool {
        let is_tripped = self.seen.mode == Mode::Auto && self.seen.state != State::Closed;
        is_tripped || self.was_fleet_open || self.record.is_some_and(|record| record.open > 0)
    }

    /// Takes in the breaker as it is now, and says what to do to it.
    pub(crate) fn step(&mut self, view: &View, now: Duration) -> Vec<Action> {
        let before = std::mem::replace(&mut self.seen, *view);
        let outage = self.outage();
        self.health.observe(&before, view, self.was_fleet_open, now);
        self.orders.observe(&before, view, now);
        self.observe_evidence(&before, view, now);
        if let Some(mode) = self.orders.take_restart(view.mode) {
            (self.evidence_until, self.must_probe, self.turns) = (None, false, Turns::default());
            return vec![Action::Restart(mode)];
        }

        let mut actions = Vec::new();
        let is_borrowed =
            view.mode == Mode::Auto && view.state != State::Closed && !view.has_own_evidence;
        let has_ended = self.was_fleet_open && outage.is_none();
        if std::mem::take(&mut self.must_probe) || (has_ended && is_borrowed) {
            actions.push(Action::ProbeAfter(self.jitter));
        }
        self.was_fleet_open = outage.is_some();
        let mut holds = false;
        if let Some(record) = outage {
            self.fleet_open_at = now;
            if view.recoveries != before.recoveries {
                self.recovered_in = Some(record.generation);
            }
            let adopts = self.adopts(view, now);
            actions.extend(adopts.then_some(Action::Open));
            actions.extend(self.turns.step(&before, view, &record, now));
            holds = adopts || (view.mode == Mode::Auto && view.state != State::Closed);
        } else {
            self.turns = Turns::default();
            if is_borrowed && now >= self.fleet_open_at + WITHDRAW_AFTER {
                actions.push(Action::Withdraw);
            }
        }
        if std::mem::replace(&mut self.is_held, holds) || holds {
            actions.push(Action::Hold(if holds { HOLD } else { self.jitter }));
        }
        actions
    }

    /// What to tell the store. The answer must go to `hear`, or else `lose_contact` be called.
    pub(crate) fn messages(&mut self, clock: Option<StoreClock>, now: Duration) -> Vec<Message> {
        let mut messages = Vec::from_iter(self.orders.message(clock));
        messages.extend(
            self.recovered_in
                .take()
                .map(|generation| Message::Recovered { generation }),
        );
        self.ends_generation = messages
            .iter()
            .any(|message| !matches!(message, Message::Restore { .. }));
        let votes = self
            .evidence_until
            .is_some_and(|due| now < due.saturating_add(VOTE_LAPSES_AFTER));
        if self.told.replace(votes) != Some(votes) {
            let generation = self.record.map(|record| record.generation);
            messages.push(if votes {
                Message::Vote { generation }
            } else {
                Message::Have
            });
        }
        if let Some(record) = self.outage() {
            messages.extend(self.turns.message(&self.seen, &record, now));
        }
        messages
    }

    /// When it will ask for the lease, if it wants it.
    pub(crate) fn next_bid(&self, now: Duration) -> Option<Duration> {
        self.turns.next_bid(&self.seen, &self.outage()?, now)
    }

    /// Takes in the store's record. A step must follow.
    pub(crate) fn hear(&mut self, record: Record, clock: StoreClock) {
        let now = clock.heard_at;
        let before = self.record.replace(record);
        let ended_it = std::mem::take(&mut self.ends_generation);
        self.settled_at = self.settled_at.min(now + SETTLE);
        self.orders.hear(record.command, clock.millis);
        if before.is_some_and(|before| before.generation != record.generation) {
            self.told = self.told.map(|_| false);
            self.turns = Turns::default();
            if !ended_it {
                (self.evidence_until, self.must_probe) = (None, true);
            }
        }
        let has_failed = record.failed_turns > before.map_or(0, |before| before.failed_turns);
        if record.confirmed_at != 0
            && before.is_none_or(|before| before.confirmed_at != record.confirmed_at)
        {
            // However long a rest another node asks for, it binds this one only within reason.
            let longest = self.seen.cooldown.with_jitter(Jitter::None).delay(u32::MAX);
            let due = now.saturating_add(record.wait.min(longest.saturating_mul(2)));
            self.evidence_until = self.evidence_until.map(|until| until.max(due));
        }
        self.turns.hear(&record, has_failed, now);
    }

    /// The store no longer knows this node, or may not. A step must follow.
    pub(crate) fn lose_contact(&mut self) {
        (self.record, self.told, self.recovered_in) = (None, None, None);
        self.settled_at = Duration::MAX;
        self.orders.lose_contact();
    }

    /// The record, if it says that the fleet is open.
    fn outage(&self) -> Option<Record> {
        self.record.filter(|record| record.has_quorum(self.quorum))
    }

    fn adopts(&self, view: &View, now: Duration) -> bool {
        view.mode == Mode::Auto
            && view.state == State::Closed
            && now >= self.settled_at
            && !self.orders.is_pending()
            && !self.health.is_succeeding(view, now)
    }

    fn observe_evidence(&mut self, before: &View, view: &View, now: Duration) {
        let is_probing = view.probes_running > 0 && self.evidence_until.is_some();
        if !view.has_own_evidence {
            self.evidence_until = None;
        } else if view.trips != before.trips || is_probing {
            self.evidence_until = self
                .evidence_until
                .max(Some(now.saturating_add(view.cooldown_left)));
        }
    }
}

#[cfg(test)]
mod tests;
