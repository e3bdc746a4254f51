//! Operators' commands: sending this node's, obeying the others', and keeping the latest safe.

use std::time::Duration;

use breakerbox::Mode;
use breakerbox::internals::fleet::View;

use crate::protocol::{Command, Message, StoreClock};

/// More than two nodes' readings of the store's clock can differ by, in milliseconds.
const CLOCK_ERROR: u64 = 1000;

#[derive(Default)]
pub(super) struct Orders {
    /// The latest command that the store has shown.
    known: Option<Command>,
    pending: Option<Pending>,
    /// The stamp of this node's latest command, which the store may yet receive.
    last_stamp: u64,
    /// When the store first spoke of this breaker, by its clock.
    present_since: Option<u64>,
    must_reset: bool,
    store_may_lack_known: bool,
}

/// A command given on this node that the store has not confirmed.
struct Pending {
    mode: Mode,
    given_at: Duration,
    /// Made once, so that a copy that is held up on its way is no newer than the original.
    message: Option<Message>,
    is_sent: bool,
}

impl Orders {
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

    /// The mode in which a breaker that is now in `mode` must start afresh, if it must.
    pub(super) fn take_restart(&mut self, mode: Mode) -> Option<Mode> {
        let reset = std::mem::take(&mut self.must_reset).then_some(Mode::Auto);
        let restart = reset.or(self.known_override().filter(|wanted| *wanted != mode));
        restart.filter(|_| !self.is_pending())
    }

    /// A command waits until the store has answered once, and so told its time.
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

    pub(super) fn hear(&mut self, command: Option<Command>, store_time: u64) {
        let present_since = self.present_since;
        self.present_since = Some(present_since.map_or(store_time, |since| since.min(store_time)));
        let answered = self.pending.take_if(|pending| pending.is_sent);
        self.store_may_lack_known = stamp_of(command) < stamp_of(self.known);
        let Some(command) = command.filter(|command| command.stamp > stamp_of(self.known)) else {
            return;
        };
        // A reset is an event and not a state: it is not for nodes that came later.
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
