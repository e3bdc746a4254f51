//! The changes that a fleet can make to one node's breaker.

use std::time::Duration;

use super::{Machine, Phase};
use crate::{Mode, Reason, State};

impl Machine {
    pub(crate) fn open_for_fleet(&mut self) -> bool {
        let opens = self.mode == Mode::Auto && self.state() == State::Closed;
        if opens {
            self.open(self.now, Reason::Fleet);
        }
        opens
    }

    pub(crate) fn restart_for_fleet(&mut self, mode: Mode) {
        self.start_afresh(mode, Reason::Fleet);
    }

    pub(crate) fn hold_probes(&mut self, duration: Duration) {
        self.probes_held_until = self.now.saturating_add(duration);
    }

    pub(crate) fn allow_round(&mut self) {
        if let Phase::Open { obeys_hold, .. } = &mut self.phase {
            *obeys_hold = false;
        }
    }

    pub(crate) fn shorten_cooldown(&mut self, left: Duration) {
        if let Phase::Open { until, .. } = &mut self.phase {
            *until = self.now.saturating_add(left).min(*until);
        }
    }
}
