//! The breaker's decisions, as plain data: no atomics, no lock, no clock and no user code.

mod counts;
mod evidence;
mod fleet;
mod round;
mod traffic;
mod trip;
mod view;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use crate::random::Random;
use crate::{Mode, Outcome, Reason, Settings, State, Transition, Verdict};
use counts::Sample;
use evidence::Evidence;
use round::{Decision, Round};
use traffic::Traffic;
use trip::History;
pub(crate) use view::Admission;
use window::Results;

pub(crate) struct Machine {
    settings: Settings,
    mode: Mode,
    phase: Phase,
    history: History,
    /// The clock's reading when the breaker was built. All other times are counted from it.
    origin: Duration,
    now: Duration,
    /// Stamped on each admitted call. It grows at each transition, and when probe slots are revoked.
    epoch: u64,
    /// The epoch of the latest transition. Calls from before it decide nothing.
    phase_epoch: u64,
    phase_start: Duration,
    reason: Option<Reason>,
    /// Openings in this outage: the place in the cooldown schedule.
    openings: u32,
    /// Kept through an outage under [`Verdict::Evidence`].
    traffic: Option<Box<Traffic>>,
    fleet: fleet::Notes,
    random: Random,
    totals: Totals,
    /// Transitions that listeners have not had yet. They lack the name, which is not known here.
    pub(crate) outbox: VecDeque<Transition>,
}

enum Phase {
    Closed,
    Open { until: Duration, obeys_hold: bool },
    ForcedOpen,
    HalfOpen(Box<Round>),
}

#[derive(Default)]
struct Totals {
    successes: u64,
    failures: u64,
    ignored: u64,
}

/// A call that has ended.
pub(crate) struct Report {
    pub(crate) epoch: u64,
    pub(crate) outcome: Outcome,
    /// `None` if the call was not timed.
    pub(crate) elapsed: Option<Duration>,
    /// The call was already confirmed as a success, which used up its probe slot.
    pub(crate) follow_up: bool,
}

impl Machine {
    pub(crate) fn new(settings: Settings, random: Random, origin: Duration) -> Self {
        Self {
            history: History::new(&settings, Duration::ZERO),
            settings,
            mode: Mode::Auto,
            phase: Phase::Closed,
            origin,
            now: Duration::ZERO,
            epoch: 0,
            phase_epoch: 0,
            phase_start: Duration::ZERO,
            reason: None,
            openings: 0,
            traffic: None,
            fleet: fleet::Notes::default(),
            random,
            totals: Totals::default(),
            outbox: VecDeque::new(),
        }
    }

    /// Threads read the clock before they take the lock, so readings can arrive out of order.
    pub(crate) fn set_time(&mut self, reading: Duration) {
        self.now = self.now.max(reading.saturating_sub(self.origin));
    }

    /// Makes the transitions that time has brought due.
    pub(crate) fn catch_up(&mut self) {
        self.fleet.note_inquiry();
        self.apply_half_open_timeout();
        if self.cooldown_left() == Some(Duration::ZERO) {
            let round = Round::new(self.settings.clone(), self.now);
            self.enter(
                Phase::HalfOpen(Box::new(round)),
                self.mode,
                Reason::CooldownElapsed,
                None,
            );
        }
    }

    /// Whether a call may go ahead. If so, it belongs to the current epoch.
    pub(crate) fn admit(&mut self) -> bool {
        self.catch_up();
        match &mut self.phase {
            Phase::Closed => true,
            Phase::Open { .. } | Phase::ForcedOpen => false,
            Phase::HalfOpen(round) => {
                if let Some(traffic) = &mut self.traffic {
                    traffic.note_call(self.now);
                }
                if round.revoke_expired_slots(self.now) {
                    self.epoch += 1;
                }
                round.take_slot(self.now)
            }
        }
    }

    pub(crate) fn record(&mut self, report: Report) {
        self.apply_half_open_timeout();
        let late = report.epoch < self.phase_epoch;
        if self.mode == Mode::Disabled && !late {
            return;
        }
        *match report.outcome {
            Outcome::Success => &mut self.totals.successes,
            Outcome::Failure => &mut self.totals.failures,
            Outcome::Ignore => &mut self.totals.ignored,
        } += 1;
        if late {
            return;
        }
        let sample = self.sample_of(&report);
        if let Phase::HalfOpen(round) = &mut self.phase {
            let holds_slot = report.epoch == self.epoch && !report.follow_up;
            match round.finish(sample, holds_slot, self.now) {
                Some(Decision::Close) => self.start_afresh(self.mode, Reason::ProbesSucceeded),
                Some(Decision::CloseOnProbation { latency }) => self.close_on_probation(latency),
                Some(Decision::Reopen(reason)) => self.open(self.now, reason),
                None => {}
            }
        } else if let Some(sample) = sample {
            self.history.add(sample, &self.settings, self.now);
            if self.mode == Mode::Auto
                && let Some(reason) = self.history.reason_to_open(&self.settings)
            {
                self.open(self.now, reason);
            }
        }
    }

    /// Takes in the quick successes that were counted while [`Self::successes_can_wait`].
    pub(crate) fn record_successes(&mut self, successes: u64) {
        if successes > 0 {
            self.totals.successes += successes;
            self.history.add_successes(successes, &self.settings);
        }
    }

    pub(crate) fn set_mode(&mut self, mode: Mode) {
        if mode != self.mode {
            self.start_afresh(mode, Reason::ModeChanged);
        } else if mode != Mode::Auto {
            // Other nodes of a fleet may not have this mode yet.
            self.fleet.note_command();
        }
    }

    pub(crate) fn reset(&mut self) {
        self.start_afresh(Mode::Auto, Reason::Reset);
    }

    pub(crate) fn reconfigure(&mut self, settings: Settings) {
        if settings.window() != self.settings.window() {
            self.history.window = Results::new(settings.window(), self.now);
        }
        self.history.evidence.reconfigure(&settings);
        self.settings = settings;
    }

    fn sample_of(&self, report: &Report) -> Option<Sample> {
        let limit = self.settings_in_force().slow_calls();
        let slow = limit
            .zip(report.elapsed)
            .is_some_and(|((limit, _), elapsed)| elapsed > limit);
        let failed = report.outcome == Outcome::Failure;
        (report.outcome != Outcome::Ignore).then_some(Sample {
            failed,
            slow,
            follow_up: report.follow_up,
        })
    }

    fn apply_half_open_timeout(&mut self) {
        if let Phase::HalfOpen(round) = &self.phase
            && let Some(deadline) = round.missed_deadline(self.now)
        {
            self.open(deadline, Reason::HalfOpenTimeout);
        }
    }

    fn open(&mut self, since: Duration, reason: Reason) {
        let cooldown = self.next_cooldown(since);
        let until = since.saturating_add(cooldown);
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
            (self.openings, self.traffic) = (0, None);
        }
        let place = self.openings;
        self.openings = place.saturating_add(1);
        let schedule = self.settings.cooldown();
        if self.settings.verdict() != Verdict::Evidence {
            self.traffic = None;
            return schedule.delay_from(place, &mut self.random);
        }
        let last_probe = match &self.phase {
            Phase::HalfOpen(round) => round.last_handed_out,
            _ => since,
        };
        let traffic = self
            .traffic
            .get_or_insert_with(|| Box::new(Traffic::new(since)));
        let cooldown = traffic
            .limit(schedule, since, last_probe)
            .delay_from(place, &mut self.random);
        traffic.note_cooldown(since.saturating_add(cooldown));
        cooldown
    }

    /// Closes, but an opening before the evidence has drained goes on with the same outage.
    fn close_on_probation(&mut self, latency: Duration) {
        let outage = (self.openings, self.traffic.take());
        self.start_afresh(self.mode, Reason::ProbesSucceeded);
        (self.openings, self.traffic) = outage;
        self.history.evidence =
            Evidence::on_probation(&self.settings, self.now.saturating_add(latency));
    }

    fn start_afresh(&mut self, mode: Mode, reason: Reason) {
        self.history.clear(self.now);
        (self.openings, self.traffic) = (0, None);
        let phase = match mode {
            Mode::ForcedOpen => Phase::ForcedOpen,
            Mode::Auto | Mode::Disabled | Mode::MetricsOnly => Phase::Closed,
        };
        self.enter(phase, mode, reason, None);
    }

    fn enter(&mut self, phase: Phase, mode: Mode, reason: Reason, cooldown: Option<Duration>) {
        self.fleet.note_transition(&self.phase, &phase, reason);
        self.outbox.push_back(Transition {
            name: String::new(),
            from: self.state(),
            to: phase.state(),
            from_mode: self.mode,
            to_mode: mode,
            reason,
            cooldown,
        });
        self.phase = phase;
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
