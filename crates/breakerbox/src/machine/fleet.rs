//! What a fleet needs to know of one node's breaker, and the changes that it can make.

use std::time::Duration;

use super::{Machine, Phase};
use crate::internals::fleet::{Action, View};
use crate::{Mode, Reason, State};

/// The fleet polls these counters. Unlike events, counters cannot be missed between polls.
#[derive(Default)]
pub(super) struct Counters {
    pub(super) probes_held_until: Duration,
    commands: u32,
    last_command: Mode,
    trips: u32,
    recoveries: u32,
    /// Counts how often callers asked for the state. Asking shows demand, even though no call is
    /// refused.
    inquiries: u32,
    has_own_evidence: bool,
}

impl Counters {
    pub(super) fn note_inquiry(&mut self) {
        self.inquiries = self.inquiries.wrapping_add(1);
    }

    pub(super) fn note_command(&mut self, mode: Mode) {
        self.commands = self.commands.wrapping_add(1);
        self.last_command = mode;
    }

    pub(super) fn note_transition(&mut self, from: &Phase, to: &Phase, reason: Reason) {
        let is_trip = match (from, reason) {
            (_, Reason::Fleet) => false,
            // A round that had no probe is no evidence of an outage.
            (Phase::HalfOpen(round), Reason::HalfOpenTimeout) => round.progress() != (0, 0),
            _ => matches!(to, Phase::Open { .. }),
        };
        let is_recovery = reason == Reason::ProbesSucceeded;
        self.trips = self.trips.wrapping_add(is_trip.into());
        self.recoveries = self.recoveries.wrapping_add(is_recovery.into());
        self.has_own_evidence = match to {
            Phase::Closed | Phase::ForcedOpen => false,
            Phase::Open { .. } | Phase::HalfOpen(_) => self.has_own_evidence || is_trip,
        };
    }
}

impl Machine {
    pub(crate) fn fleet_view(&self, rejections: u64) -> View {
        let (cooldown_left, is_exempt) = match self.phase {
            Phase::Open { until, obeys_hold } => (until.saturating_sub(self.now), !obeys_hold),
            _ => (Duration::ZERO, false),
        };
        let (probes_running, probes_failed) = self.probe_progress();
        View {
            state: self.state(),
            mode: self.mode,
            commands: self.notes.fleet.commands,
            last_command: self.notes.fleet.last_command,
            trips: self.notes.fleet.trips,
            recoveries: self.notes.fleet.recoveries,
            has_own_evidence: self.notes.fleet.has_own_evidence,
            demand: rejections.wrapping_add(self.notes.fleet.inquiries.into()),
            successes: self.totals.successes,
            streak: self.history.streak.len(),
            cooldown: self.settings.cooldown(),
            cooldown_left,
            is_exempt,
            probes_running,
            probes_failed,
        }
    }

    pub(crate) fn apply_for_fleet(&mut self, commands_seen: u32, action: Action) {
        if commands_seen != self.notes.fleet.commands {
            return;
        }
        let (now, is_closed) = (self.now, self.state() == State::Closed);
        let is_borrowed = !is_closed && !self.notes.fleet.has_own_evidence;
        let is_probing = self.probe_progress().0 > 0;
        match (action, &mut self.phase) {
            (Action::Open, _) if self.mode == Mode::Auto && is_closed => {
                self.open(now, Reason::Fleet);
            }
            (Action::Withdraw, _) if self.mode == Mode::Auto && is_borrowed && !is_probing => {
                self.start_afresh(Mode::Auto, Reason::Fleet);
            }
            (Action::Restart(Mode::Auto), _) => {
                self.start_afresh(self.mode_after_reset(), Reason::Fleet);
            }
            (Action::Restart(mode), _) => self.start_afresh(mode, Reason::Fleet),
            (Action::Hold(time), _) => {
                self.notes.fleet.probes_held_until = now.saturating_add(time)
            }
            (Action::ProbeAfter(time), Phase::Open { until, obeys_hold }) => {
                (*until, *obeys_hold) = (now.saturating_add(time), false);
                self.await_call_from(now.saturating_add(time));
            }
            (Action::TakeTurn { failed_turns }, Phase::Open { until, obeys_hold }) => {
                (*until, *obeys_hold) = (now, false);
                self.openings = self.openings.max(failed_turns.saturating_add(1));
                self.await_call_from(now);
            }
            (Action::EndTurn, Phase::Open { obeys_hold, .. }) => *obeys_hold = true,
            _ => {}
        }
    }

    fn probe_progress(&self) -> (u32, u64) {
        match &self.phase {
            Phase::HalfOpen(round) => round.progress(),
            _ => (0, 0),
        }
    }
}
