//! The breaker's decisions, as plain data: no atomics, no lock, no clock and no user code.
//!
//! This file has the states and the transitions between them. `results` takes in the end of each
//! call, and passes it to `closed` or to `probes`. A closed circuit opens by the rules of `trip`,
//! unless `hold` or `drops` makes it wait. A half-open circuit is one `round` of probes.

mod broken_streams;
mod closed;
mod counts;
mod drops;
mod evidence;
pub(crate) mod fleet;
mod hold;
mod lease;
mod pause;
mod probes;
mod rare;
mod results;
mod round;
mod streak;
mod traffic;
mod trip;
mod view;
mod window;

use std::time::Duration;

use crate::latency::LatencyEstimate;
use crate::random::Random;
use crate::{Mode, Reason, Settings, State, Transition, Verdict};
use drops::EarlyDrops;
use evidence::Evidence;
use lease::ProbeLease;
use pause::Pause;
use rare::LazyRareState;
pub(crate) use results::{CallPart, CallReport, Wait};
use round::Round;
use traffic::OutageTraffic;
use trip::ClosedHistory;
pub(crate) use view::Admission;
use window::ResultWindow;

pub(crate) struct Machine {
    pub(crate) settings: Settings,
    pub(crate) mode: Mode,
    /// The mode that applies when no operator overrules the breaker.
    pub(crate) configured_mode: Mode,
    phase: Phase,
    history: ClosedHistory,
    /// The clock's reading when the breaker was built. All other times are counted from it.
    origin: Duration,
    now: Duration,
    /// Stamped on each admitted call. It grows at each transition, and when probe slots are revoked.
    pub(crate) epoch: u64,
    /// The epoch of the latest transition. Calls from earlier epochs affect only the totals.
    phase_epoch: u64,
    phase_start: Duration,
    reason: Option<Reason>,
    /// The number of openings in this outage, which is the position in the cooldown schedule.
    openings: u32,
    pub(crate) latency: LatencyEstimate,
    early_drops: EarlyDrops,
    rare: LazyRareState,
    /// `admitted` minus `ended` is the number of this phase's calls that are in flight. Both counts
    /// wrap.
    admitted: u32,
    ended: u32,
    has_succeeded: bool,
    random: Random,
    totals: ResultTotals,
}

enum Phase {
    Closed,
    Open { until: Duration, obeys_hold: bool },
    ForcedOpen,
    HalfOpen(Box<Round>),
}

#[derive(Default)]
struct ResultTotals {
    successes: u64,
    failures: u64,
    ignored: u64,
}

impl Machine {
    pub(crate) fn new(settings: Settings, random: Random, origin: Duration) -> Self {
        Self {
            history: ClosedHistory::new(&settings, Duration::ZERO),
            settings,
            mode: Mode::Auto,
            configured_mode: Mode::Auto,
            phase: Phase::Closed,
            origin,
            now: Duration::ZERO,
            epoch: 0,
            phase_epoch: 0,
            phase_start: Duration::ZERO,
            reason: None,
            openings: 0,
            latency: LatencyEstimate::default(),
            early_drops: EarlyDrops::default(),
            rare: LazyRareState::default(),
            admitted: 0,
            ended: 0,
            has_succeeded: false,
            random,
            totals: ResultTotals::default(),
        }
    }

    /// Threads read the clock before they take the lock, so readings can arrive out of order.
    pub(crate) fn set_time(&mut self, reading: Duration) {
        self.now = self.now.max(reading.saturating_sub(self.origin));
    }

    /// Makes any transitions that have become due with time.
    pub(crate) fn catch_up(&mut self) {
        self.rare.fleet.note_inquiry();
        self.apply_half_open_timeout();
        self.count_lasting_probes();
        if self.cooldown_left() == Some(Duration::ZERO) {
            let failure_age = self.early_drops.failure_age();
            let lease = ProbeLease::new(&self.settings, &self.latency, failure_age);
            let round = Round::new(self.settings.clone(), lease, self.now);
            self.enter(
                Phase::HalfOpen(Box::new(round)),
                self.mode,
                Reason::CooldownElapsed,
                None,
            );
        }
    }

    /// Whether a call may go ahead. An admitted call belongs to the current epoch.
    pub(crate) fn admit(&mut self) -> bool {
        self.catch_up();
        match &mut self.phase {
            Phase::Closed => {
                self.admit_while_closed();
                true
            }
            Phase::Open { .. } | Phase::ForcedOpen => false,
            Phase::HalfOpen(round) => {
                if let Some(traffic) = &mut self.rare.traffic {
                    traffic.note_call(self.now);
                }
                if round.revoke_expired_slots(self.now) {
                    self.epoch += 1;
                }
                round.take_slot(self.now)
            }
        }
    }

    pub(crate) fn has_transitions(&self) -> bool {
        !self.rare.outbox.is_empty()
    }

    /// The oldest transition that has not been delivered to listeners.
    pub(crate) fn next_transition(&mut self) -> Option<Transition> {
        self.rare.outbox.pop_front()
    }

    pub(crate) fn set_mode(&mut self, mode: Mode) {
        // An override counts as a command even if this node has it already, since other nodes may not.
        if mode != self.mode || mode != Mode::Auto {
            self.rare.fleet.note_command(mode);
        }
        self.change_mode(mode);
    }

    pub(crate) fn configure_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.configured_mode, mode) != mode {
            self.change_mode(mode);
        }
    }

    fn change_mode(&mut self, mode: Mode) {
        if mode != self.mode {
            self.start_afresh(mode, Reason::ModeChanged);
        }
    }

    pub(crate) fn reset(&mut self) {
        self.rare.fleet.note_command(Mode::Auto);
        self.start_afresh(self.mode_after_reset(), Reason::Reset);
    }

    /// A reset always closes the circuit. Otherwise nothing could lift an opening that a file forces.
    fn mode_after_reset(&self) -> Mode {
        match self.configured_mode {
            Mode::ForcedOpen => Mode::Auto,
            mode => mode,
        }
    }

    pub(crate) fn reconfigure(&mut self, settings: Settings) {
        if settings.window() != self.settings.window() {
            self.history.window = ResultWindow::new(settings.window(), self.now);
        }
        self.history.evidence.reconfigure(&settings);
        self.settings = settings;
    }

    fn apply_half_open_timeout(&mut self) {
        if let Phase::HalfOpen(round) = &self.phase
            && let Some(deadline) = round.missed_deadline(self.now)
        {
            self.open(deadline, Reason::HalfOpenTimeout);
        }
    }

    fn open(&mut self, since: Duration, reason: Reason) {
        let asked = self.rare.pause.left_at(since);
        let cooldown = self.next_cooldown(since).max(asked);
        if matches!(self.phase, Phase::Closed) {
            let closed_for = self.now - self.phase_start;
            self.rare.broken_streams.note_opening(closed_for, self.now);
        }
        let until = since.saturating_add(cooldown);
        self.await_call_from(until);
        self.enter(
            Phase::Open {
                until,
                obeys_hold: true,
            },
            self.mode,
            reason,
            Some(cooldown),
        );
        self.phase_start = since;
    }

    fn next_cooldown(&mut self, since: Duration) -> Duration {
        if matches!(self.phase, Phase::Closed) && !self.history.evidence.is_on_probation() {
            (self.openings, self.rare.traffic) = (0, None);
        }
        let place = self.openings;
        self.openings = place.saturating_add(1);
        let schedule = self.settings.cooldown();
        if self.settings.verdict() != Verdict::Evidence {
            self.rare.traffic = None;
            return schedule.delay_from(place, &mut self.random);
        }
        let last_probe = match &self.phase {
            Phase::HalfOpen(round) => round.last_handed_out,
            _ => since,
        };
        let traffic = self
            .rare
            .traffic
            .get_or_insert_with(|| OutageTraffic::new(since));
        traffic
            .limit(schedule, since, last_probe)
            .delay_from(place, &mut self.random)
    }

    /// Measures the gap in traffic from `time`, because no call could be a probe before then.
    fn await_call_from(&mut self, time: Duration) {
        if let Some(traffic) = &mut self.rare.traffic {
            traffic.note_cooldown(time);
        }
    }

    /// Closes the circuit. If it reopens before the evidence has returned to zero, the same outage
    /// and its cooldown schedule continue.
    fn close_on_probation(&mut self) {
        let outage = (self.openings, self.rare.traffic.take());
        self.start_afresh(self.mode, Reason::ProbesSucceeded);
        (self.openings, self.rare.traffic) = outage;
        self.history.evidence = Evidence::on_probation(&self.settings);
    }

    fn start_afresh(&mut self, mode: Mode, reason: Reason) {
        self.history.clear(self.now);
        self.rare.pause = Pause::default();
        (self.openings, self.rare.traffic) = (0, None);
        let phase = match mode {
            Mode::ForcedOpen => Phase::ForcedOpen,
            Mode::Auto | Mode::Disabled | Mode::MetricsOnly => Phase::Closed,
        };
        self.enter(phase, mode, reason, None);
    }

    fn enter(&mut self, phase: Phase, mode: Mode, reason: Reason, cooldown: Option<Duration>) {
        self.rare.fleet.note_transition(&self.phase, &phase, reason);
        let transition = Transition {
            name: String::new(),
            from: self.state(),
            to: phase.state(),
            from_mode: self.mode,
            to_mode: mode,
            reason,
            cooldown,
        };
        self.rare.outbox.push_back(transition);
        self.phase = phase;
        self.history.hold = None;
        (self.ended, self.has_succeeded) = (self.admitted, false);
        self.mode = mode;
        self.reason = Some(reason);
        self.phase_start = self.now;
        self.epoch += 1;
        self.phase_epoch = self.epoch;
    }
}

impl Phase {
    fn state(&self) -> State {
        match self {
            Self::Closed => State::Closed,
            Self::Open { .. } | Self::ForcedOpen => State::Open,
            Self::HalfOpen(_) => State::HalfOpen,
        }
    }
}
