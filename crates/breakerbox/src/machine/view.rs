//! What can be asked of the machine without changing it.

use std::time::Duration;

use super::{Machine, Phase, Wait, trip};
use crate::{Mode, Settings, Snapshot, State};

/// How calls are admitted until the machine next changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    All,
    AllUnrecorded,
    /// No call is admitted until the clock reads `end`, which is `length` after the circuit opened.
    AfterCooldown {
        end: Duration,
        length: Duration,
    },
    Never,
    /// Each call must ask [`Machine::admit`].
    OneByOne,
}

impl Machine {
    pub(crate) fn state(&self) -> State {
        self.phase.state()
    }

    pub(crate) fn has_no_success_yet(&self) -> bool {
        self.admission() == Admission::All && !self.has_succeeded
    }

    pub(crate) fn results_so_far(&self) -> u64 {
        self.totals.successes + self.totals.failures + self.totals.ignored
    }

    /// The settings that calls are judged by. A half-open round keeps the settings that it began with.
    pub(crate) fn settings_in_force(&self) -> &Settings {
        match &self.phase {
            Phase::HalfOpen(round) => &round.settings,
            _ => &self.settings,
        }
    }

    pub(crate) fn admission(&self) -> Admission {
        if let Some(end) = self.cooldown_end() {
            let length = end - self.phase_start;
            return Admission::AfterCooldown {
                end: self.origin.saturating_add(end),
                length,
            };
        }
        match (self.state(), self.mode) {
            (State::Closed, Mode::Disabled) => Admission::AllUnrecorded,
            (State::Closed, _) if self.history.hold.is_some() => Admission::OneByOne,
            (State::Closed, _) => Admission::All,
            (State::Open, _) => Admission::Never,
            (State::HalfOpen, _) => Admission::OneByOne,
        }
    }

    /// What [`Machine::admit`] would say, once it has caught up.
    pub(crate) fn would_admit(&self) -> bool {
        match &self.phase {
            Phase::HalfOpen(round) => round.has_room(self.now),
            _ => self.state() == State::Closed,
        }
    }

    fn cooldown_end(&self) -> Option<Duration> {
        let Phase::Open { until, obeys_hold } = self.phase else {
            return None;
        };
        Some(if obeys_hold {
            until.max(self.rare.fleet.probes_held_until)
        } else {
            until
        })
    }

    pub(crate) fn cooldown_left(&self) -> Option<Duration> {
        self.cooldown_end().map(|end| end.saturating_sub(self.now))
    }

    /// The clock's reading at which results next leave the window, if they ever do with time.
    pub(crate) fn window_expiry(&self) -> Option<Duration> {
        let expiry = self.history.window.expiry;
        (expiry != Duration::MAX).then(|| self.origin.saturating_add(expiry))
    }

    /// The clock's reading from which the next success should be sampled.
    pub(crate) fn next_sample(&self, wait: Wait) -> Duration {
        let latency = match wait {
            Wait::Answer => &self.latency,
            Wait::Body => &self.rare.bodies,
        };
        self.origin.saturating_add(latency.next_sample())
    }

    /// Whether quick successes can be counted in the stripes and recorded later. They can if no
    /// success before [`Self::window_expiry`] could cause a transition.
    pub(crate) fn successes_can_wait(&self) -> bool {
        self.admission() == Admission::All
            && (self.mode != Mode::Auto || !self.history.successes_could_open(&self.settings))
    }

    /// Whether no possible next result could cause a transition or an expiry, or make
    /// [`Self::successes_can_wait`] false.
    pub(crate) fn absorbs_any_result(&self) -> bool {
        self.admission() == Admission::All
            && self.now < self.history.window.expiry
            && (self.mode != Mode::Auto || !self.history.any_result_could_open(&self.settings))
    }

    /// A snapshot without the refusals and the timings, which the circuit adds.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let counts = match self.phase {
            Phase::Closed => self.history.window.total_at(self.now),
            _ => self.history.window.total,
        };
        let judged = trip::is_judged(&counts, &self.settings);
        Snapshot {
            state: self.state(),
            mode: self.mode,
            reason: self.reason,
            time_in_state: self.now - self.phase_start,
            retry_after: self.cooldown_left(),
            successes: counts.results - counts.failures,
            failures: counts.failures,
            slow_calls: counts.slow,
            slow_failures: counts.slow_failures,
            failure_rate: judged.then(|| counts.failure_rate()),
            slow_call_rate: judged.then(|| counts.slow_rate()),
            consecutive_failures: self.history.streak.len(),
            evidence: self.history.evidence.share_of_limit(&self.settings),
            total_successes: self.totals.successes,
            total_failures: self.totals.failures,
            total_ignored: self.totals.ignored,
            total_rejected: 0,
            timings: None,
        }
    }
}
