//! Sends this node's operator commands, obeys the commands of other nodes, and restores the latest
//! command if the store loses it.

use std::time::Duration;

use breakerbox::Mode;
use breakerbox::internals::fleet::View;

use crate::protocol::{Command, Message, StoreClock};

/// An upper bound on how far two nodes' estimates of the store's clock differ, in milliseconds.
const CLOCK_ERROR: u64 = 1000;

#[derive(Default)]
pub(super) struct Commands {
    /// The latest command that the store has reported.
    known: Option<Command>,
    pending: Option<Pending>,
    /// The stamp of this node's latest command, which the store may yet receive.
    last_stamp: u64,
    /// When this node got its first record of the breaker, by the store's clock.
    present_since: Option<u64>,
    must_reset: bool,
    store_may_lack_known: bool,
}

/// A command given on this node that the store has not confirmed.
struct Pending {
    mode: Mode,
    given_at: Duration,
    /// The message is stamped only once, so that sending it again cannot make it beat a later
    /// command.
    message: Option<Message>,
    is_sent: bool,
}

impl Commands {
    pub(super) fn observe(&mut self, before: &View, view: &View, now: Duration) {
        if view.commands != before.commands {
            self.pending = Some(Pending {
                mode: view.last_command,
                given_at: now,
                message: None,
                is_sent: false,
            });
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Returns the mode in which the breaker must restart to obey the fleet's latest command, or
    /// `None` if no restart is needed. `mode` is the breaker's current mode.
    pub(super) fn take_restart(&mut self, mode: Mode) -> Option<Mode> {
        let reset = std::mem::take(&mut self.must_reset).then_some(Mode::Auto);
        let restart = reset.or(self.known_override().filter(|wanted| *wanted != mode));
        restart.filter(|_| !self.is_pending())
    }

    /// Returns the command to send or to restore. A new command waits for the store's first answer,
    /// because its stamp needs the store's time.
    pub(super) fn message(&mut self, clock: Option<StoreClock>) -> Option<Message> {
        let restores = std::mem::take(&mut self.store_may_lack_known);
        let Some(pending) = &mut self.pending else {
            let Command { mode, stamp } = self.known.filter(|_| restores)?;
            return Some(Message::Restore { mode: mode?, stamp });
        };
        if pending.message.is_none() {
            let after = stamp_of(self.known).max(self.last_stamp);
            self.last_stamp = clock?.at(pending.given_at).max(after + 1);
            pending.message = Some(Message::Command {
                mode: pending.mode,
                stamp: self.last_stamp,
                after,
            });
        }
        pending.is_sent = true;
        pending.message
    }

    pub(super) fn receive(&mut self, command: Option<Command>, store_time: u64) {
        let present_since = self.present_since;
        self.present_since = Some(present_since.map_or(store_time, |since| since.min(store_time)));
        let answered = self.pending.take_if(|pending| pending.is_sent);
        self.store_may_lack_known = stamp_of(command) < stamp_of(self.known);
        let Some(command) = command.filter(|command| command.stamp > stamp_of(self.known)) else {
            return;
        };
        // A reset is an event and not a state, so it does not apply to nodes that joined later.
        let was_present = present_since.is_some_and(|since| since <= command.stamp + CLOCK_ERROR);
        self.must_reset = command.mode == Some(Mode::Auto)
            && match answered {
                Some(own) => own.mode != Mode::Auto,
                None => was_present || self.known_override().is_some(),
            };
        self.known = Some(command);
    }

    pub(super) fn lose_contact(&mut self) {
        self.store_may_lack_known = true;
        if let Some(pending) = &mut self.pending {
            pending.is_sent = false;
        }
    }

    fn known_override(&self) -> Option<Mode> {
        self.known?.mode.filter(|mode| *mode != Mode::Auto)
    }
}

fn stamp_of(command: Option<Command>) -> u64 {
    command.map_or(0, |command| command.stamp)
}
