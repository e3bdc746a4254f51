//! What a fleet needs to know of one node's breaker, and the changes that it can make.

use std::time::Duration;

use super::{Machine, Phase};
use crate::{Backoff, Mode, Reason, State};

/// A breaker at one moment. The counters wrap, and only their changes mean anything.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The state, as a snapshot shows it.
    pub state: State,
    /// The mode.
    pub mode: Mode,
    /// Counts the calls of `set_mode` and `reset`, except `set_mode(Auto)` while already in `Auto`.
    pub commands: u32,
    /// The mode that the latest command asked for. A reset asks for `Auto`, whatever mode it leads to.
    pub last_command: Mode,
    /// Counts the openings that the breaker's own calls caused.
    pub trips: u32,
    /// Counts the closings by probes.
    pub recoveries: u32,
    /// Whether the breaker's own calls have caused an opening since the circuit was last closed.
    pub has_own_evidence: bool,
    /// Grows while callers ask for a circuit that is not closed.
    pub demand: u64,
    /// Successes since the breaker was built.
    pub successes: u64,
    /// Failures since the last success, while closed.
    pub streak: u64,
    /// The schedule of cooldowns.
    pub cooldown: Backoff,
    /// What is left of the cooldown, ignoring any [`Action::HoldProbes`].
    pub cooldown_left: Duration,
    /// Whether the circuit is open, and exempt from [`Action::HoldProbes`].
    pub is_exempt: bool,
    /// Probes of this round that have not finished.
    pub probes_running: u32,
    /// Probes of this round that failed.
    pub probes_failed: u64,
}

/// A change that a fleet makes to a breaker. An action does nothing in a state that it does not
/// mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Opens a closed circuit in `Auto` mode, for its usual cooldown.
    Open,
    /// Closes a circuit that only the fleet opened, unless a probe is running.
    Withdraw,
    /// Starts afresh in this mode, as `set_mode` would, or for `Auto` as `reset` would.
    Restart(Mode),
    /// Keeps the circuit from turning half-open for this long, even across later openings. A hold
    /// replaces any earlier hold, and expires if the fleet stops renewing it.
    HoldProbes(Duration),
    /// Ends the cooldown after this long, and exempts this opening from the hold.
    ProbeAfter(Duration),
    /// Ends the cooldown, and exempts this opening from the hold.
    TakeTurn {
        /// The fleet's failed rounds of probes, which advance this breaker's cooldown schedule.
        failed_turns: u32,
    },
    /// Makes the open circuit obey the hold again.
    EndTurn,
}

/// The fleet polls these counters. Unlike events, counters cannot be missed between polls.
#[derive(Default)]
pub(super) struct FleetCounters {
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

impl FleetCounters {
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
            commands: self.rare.fleet.commands,
            last_command: self.rare.fleet.last_command,
            trips: self.rare.fleet.trips,
            recoveries: self.rare.fleet.recoveries,
            has_own_evidence: self.rare.fleet.has_own_evidence,
            demand: rejections.wrapping_add(self.rare.fleet.inquiries.into()),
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
        if commands_seen != self.rare.fleet.commands {
            return;
        }
        let (now, is_closed) = (self.now, self.state() == State::Closed);
        let is_opened_by_fleet = !is_closed && !self.rare.fleet.has_own_evidence;
        let is_probing = self.probe_progress().0 > 0;
        match (action, &mut self.phase) {
            (Action::Open, _) if self.mode == Mode::Auto && is_closed => {
                self.open(now, Reason::Fleet);
            }
            (Action::Withdraw, _)
                if self.mode == Mode::Auto && is_opened_by_fleet && !is_probing =>
            {
                self.start_afresh(Mode::Auto, Reason::Fleet);
            }
            (Action::Restart(Mode::Auto), _) => {
                self.start_afresh(self.mode_after_reset(), Reason::Fleet);
            }
            (Action::Restart(mode), _) => self.start_afresh(mode, Reason::Fleet),
            (Action::HoldProbes(time), _) => {
                self.rare.fleet.probes_held_until = now.saturating_add(time)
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
