//! Decides how one breaker of one node acts on the fleet's state. The code is plain data, with time
//! as an argument.
//!
//! A [`SharedBreaker`] takes views of the breaker and records from the store. It returns actions
//! for the breaker and messages for the store. Times are on the node's own monotonic clock.

mod commands;
mod successes;
mod turns;

use std::time::Duration;

use breakerbox::internals::fleet::{Action, View};
use breakerbox::{Jitter, Mode, State};

use crate::protocol::{Message, Record, StoreClock};
use commands::Commands;
use successes::RecentSuccesses;
use turns::Turns;

/// Each step holds back probes for this long, so the hold ends by itself if the fleet's thread
/// stops.
const HOLD: Duration = Duration::from_secs(2);
/// A vote lapses when a probe has been due for this long, and no node has probed.
const VOTE_LAPSES_AFTER: Duration = Duration::from_secs(10);
/// A follower closes this long after the fleet's outage has ended, if no call has come to probe
/// with.
const WITHDRAW_AFTER: Duration = Duration::from_secs(5);
/// After rejoining, a node waits this long before it follows the fleet. Other nodes may still be
/// rejoining, and the share of votes is wrong until they have.
const REJOIN_DELAY: Duration = Duration::from_secs(2);
/// When an outage ends, each node probes after a random delay of up to this time.
pub(crate) const MAX_JITTER: Duration = Duration::from_millis(400);

/// The fleet's state machine for one breaker of this node.
pub(crate) struct SharedBreaker {
    quorum: f64,
    jitter: Duration,
    last_view: View,
    /// The store's latest record of the breaker, or `None` while the node is out of contact.
    record: Option<Record>,
    successes: RecentSuccesses,
    commands: Commands,
    turns: Turns,
    /// Whether the store counts this node's vote. `None` if the store does not know that this node
    /// has the breaker.
    vote_in_store: Option<bool>,
    /// When the next probe is due, going by the latest sign of the outage. `None` if the node has
    /// seen no failure since the fleet's last good probe, and so does not vote.
    probe_due_at: Option<Duration>,
    /// The generation in which this node's probes succeeded, until the store is told.
    recovered_in: Option<u64>,
    /// Whether the request under way ends the generation. The next generation is then this node's
    /// own doing, and does not void the node's evidence.
    ends_generation: bool,
    /// Another node has ended the generation, so this node must probe for itself.
    must_probe: bool,
    is_held: bool,
    was_fleet_open: bool,
    fleet_open_at: Duration,
    /// The earliest time to follow the fleet. It is `MAX` from a loss of contact until the next
    /// record.
    may_follow_at: Duration,
}

impl SharedBreaker {
    /// `commands_seen` is the breaker's count of commands when it joined the fleet. Only later
    /// commands are sent to the store.
    pub(crate) fn new(view: &View, commands_seen: u32, quorum: f64, jitter: Duration) -> Self {
        Self {
            quorum,
            jitter,
            // With these counts at zero, the first step notices earlier trips and successes.
            last_view: View {
                commands: commands_seen,
                trips: 0,
                successes: 0,
                ..*view
            },
            record: None,
            successes: RecentSuccesses::default(),
            commands: Commands::default(),
            turns: Turns::default(),
            vote_in_store: None,
            probe_due_at: None,
            recovered_in: None,
            ends_generation: false,
            must_probe: false,
            is_held: false,
            was_fleet_open: false,
            fleet_open_at: Duration::ZERO,
            may_follow_at: Duration::ZERO,
        }
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Whether an operator's command has yet to reach the store.
    pub(crate) fn has_command(&self) -> bool {
        self.commands.is_pending()
    }

    /// Whether the breaker needs a step at every exchange, and not only when it changes state.
    pub(crate) fn is_active(&self) -> bool {
        is_tripped(&self.last_view)
            || self.was_fleet_open
            || self.record.is_some_and(|record| record.open > 0)
    }

    /// Takes the breaker's current view, and returns the actions to apply to the breaker.
    pub(crate) fn step(&mut self, view: &View, now: Duration) -> Vec<Action> {
        let before = std::mem::replace(&mut self.last_view, *view);
        let open_record = self.open_record();
        self.successes
            .observe(&before, view, self.was_fleet_open, now);
        self.commands.observe(&before, view, now);
        self.observe_evidence(&before, view, now);
        if let Some(mode) = self.commands.take_restart(view.mode) {
            (self.probe_due_at, self.must_probe, self.turns) = (None, false, Turns::default());
            return vec![Action::Restart(mode)];
        }

        let mut actions = Vec::new();
        let is_following = is_tripped(view) && !view.has_own_evidence;
        let has_ended = self.was_fleet_open && open_record.is_none();
        if std::mem::take(&mut self.must_probe) || (has_ended && is_following) {
            actions.push(Action::ProbeAfter(self.jitter));
        }
        self.was_fleet_open = open_record.is_some();
        let mut holds = false;
        if let Some(record) = open_record {
            self.fleet_open_at = now;
            if view.recoveries != before.recoveries {
                self.recovered_in = Some(record.generation);
            }
            let should_follow = self.should_follow(view, now);
            actions.extend(should_follow.then_some(Action::Open));
            actions.extend(self.turns.step(&before, view, &record, now));
            holds = should_follow || is_tripped(view);
        } else {
            self.turns = Turns::default();
            if is_following && now >= self.fleet_open_at + WITHDRAW_AFTER {
                actions.push(Action::Withdraw);
            }
        }
        if std::mem::replace(&mut self.is_held, holds) || holds {
            actions.push(Action::HoldProbes(if holds { HOLD } else { self.jitter }));
        }
        actions
    }

    /// Returns the messages for the store. The caller must then pass the store's answer to
    /// `receive`, or call `lose_contact`.
    pub(crate) fn messages(&mut self, clock: Option<StoreClock>, now: Duration) -> Vec<Message> {
        let mut messages = Vec::from_iter(self.commands.message(clock));
        if let Some(generation) = self.recovered_in.take() {
            messages.push(Message::Recovered { generation });
        }
        self.ends_generation = messages
            .iter()
            .any(|message| !matches!(message, Message::Restore { .. }));
        let votes = self
            .probe_due_at
            .is_some_and(|due| now < due.saturating_add(VOTE_LAPSES_AFTER));
        if self.vote_in_store.replace(votes) != Some(votes) {
            let generation = self.record.map(|record| record.generation);
            messages.push(if votes {
                Message::Vote { generation }
            } else {
                Message::Have
            });
        }
        if let Some(record) = self.open_record() {
            messages.extend(self.turns.message(&self.last_view, &record, now));
        }
        messages
    }

    /// When this node will ask for the probe lease, or `None` if it does not want the lease.
    pub(crate) fn next_lease_request(&self, now: Duration) -> Option<Duration> {
        self.turns
            .next_lease_request(&self.last_view, &self.open_record()?, now)
    }

    /// Takes the store's record of the breaker. The caller must then call `step`.
    pub(crate) fn receive(&mut self, record: Record, clock: StoreClock) {
        let now = clock.received_at;
        let before = self.record.replace(record);
        let was_ended_here = std::mem::take(&mut self.ends_generation);
        self.may_follow_at = self.may_follow_at.min(now + REJOIN_DELAY);
        self.commands.receive(record.command, clock.millis);
        if before.is_some_and(|before| before.generation != record.generation) {
            self.vote_in_store = self.vote_in_store.map(|_| false);
            self.turns = Turns::default();
            if !was_ended_here {
                (self.probe_due_at, self.must_probe) = (None, true);
            }
        }
        let has_failed = record.failed_turns > before.map_or(0, |before| before.failed_turns);
        if record.confirmed_at != 0
            && before.is_none_or(|before| before.confirmed_at != record.confirmed_at)
        {
            // Another node may ask for any cooldown. Cap it at twice this node's longest cooldown,
            // so that a wrong setting elsewhere cannot keep this vote alive.
            let schedule = self.last_view.cooldown.with_jitter(Jitter::None);
            let longest = schedule.delay(u32::MAX);
            let due = now.saturating_add(record.wait.min(longest.saturating_mul(2)));
            self.probe_due_at = self.probe_due_at.map(|known| known.max(due));
        }
        self.turns.receive(&record, has_failed, now);
    }

    /// Notes that the store may have forgotten this node. The caller must then call `step`.
    pub(crate) fn lose_contact(&mut self) {
        (self.record, self.vote_in_store, self.recovered_in) = (None, None, None);
        self.may_follow_at = Duration::MAX;
        self.commands.lose_contact();
    }

    /// Returns the record if it has a quorum of votes, which means that the fleet is open.
    fn open_record(&self) -> Option<Record> {
        self.record.filter(|record| record.has_quorum(self.quorum))
    }

    fn should_follow(&self, view: &View, now: Duration) -> bool {
        view.mode == Mode::Auto
            && view.state == State::Closed
            && now >= self.may_follow_at
            && !self.commands.is_pending()
            && !self.successes.is_succeeding(view, now)
    }

    fn observe_evidence(&mut self, before: &View, view: &View, now: Duration) {
        let is_probing = view.probes_running > 0 && self.probe_due_at.is_some();
        if !view.has_own_evidence {
            self.probe_due_at = None;
        } else if view.trips != before.trips || is_probing {
            let due = now.saturating_add(view.cooldown_left);
            self.probe_due_at = self.probe_due_at.max(Some(due));
        }
    }
}

/// Whether the circuit is open or half-open, and not because of an override.
fn is_tripped(view: &View) -> bool {
    view.mode == Mode::Auto && view.state != State::Closed
}

#[cfg(test)]
mod tests;
