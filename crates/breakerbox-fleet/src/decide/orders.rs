//! Operators' commands: sending this node's, obeying the others', and keeping the latest safe.

use std::time::Duration;

use breakerbox::Mode;
use breakerbox::internals::fleet::View;

use crate::protocol::{Command, Message};

#[derive(Default)]
pub(super) struct Orders {
    /// The latest command that the store has shown.
    known: Option<Command>,
    pending: Option<Pending>,
    restart: Option<Mode>,
    has_heard: bool,
    store_may_lack_known: bool,
}

/// A command given on this node that the store has not confirmed.
struct Pending {
    mode: Mode,
    given_at: Duration,
    is_sent: bool,
}

impl Orders {
    pub(super) fn observe(&mut self, before: &View, view: &View, now: Duration) {
        if view.commands != before.commands {
            self.pending = Some(Pending {
                mode: view.mode,
                given_at: now,
                is_sent: false,
            });
            self.restart = None;
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub(super) fn take_restart(&mut self) -> Option<Mode> {
        self.restart.take()
    }

    pub(super) fn message(&mut self, now: Duration) -> Option<Message> {
        let restores = std::mem::take(&mut self.store_may_lack_known);
        let Some(pending) = &mut self.pending else {
            return self.known.filter(|_| restores).map(Message::Restore);
        };
        pending.is_sent = true;
        Some(Message::Command {
            mode: pending.mode,
            age: now - pending.given_at,
            after: stamp_of(self.known),
        })
    }

    /// `mode` is the breaker's.
    pub(super) fn hear(&mut self, command: Option<Command>, mode: Mode) {
        let was_present = std::mem::replace(&mut self.has_heard, true);
        let is_answer = self.pending.take_if(|pending| pending.is_sent).is_some();
        self.store_may_lack_known = stamp_of(command) < stamp_of(self.known);
        let Some(command) = command.filter(|command| command.stamp > stamp_of(self.known)) else {
            return;
        };
        self.known = Some(command);
        let applies = match command.mode {
            _ if self.is_pending() => false,
            // A reset is an event and not a state: it is not for nodes that come later.
            Mode::Auto if !is_answer => was_present,
            _ => command.mode != mode,
        };
        self.restart = applies.then_some(command.mode);
    }

    pub(super) fn lose_contact(&mut self) {
        self.store_may_lack_known = true;
        if let Some(pending) = &mut self.pending {
            pending.is_sent = false;
        }
    }
}

fn stamp_of(command: Option<Command>) -> u64 {
    command.map_or(0, |command| command.stamp)
}
