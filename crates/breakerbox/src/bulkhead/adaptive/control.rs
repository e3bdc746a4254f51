//! The limit's decisions, as plain data with time as an argument. All times are seconds.
//!
//! `watch` decides when a limit begins, and `search` adjusts the limit. `hang` covers calls that
//! never end.

use std::time::Duration;

use super::SlotEnd;
use super::hang::{FIRST_PATIENCE, HangDetector};
use super::search::{Search, TrialResult};
use super::tally::CallSums;
use super::trial::Trial;
use super::watch::{
    Newest, OverloadDetector, finds_loss, harmless_wait, is_more_load, is_round_over,
};
use crate::latency::LatencyEstimate;

/// Above this many calls a second, only one call in up to `MAX_STRIDE` is timed.
const SAMPLES_A_SECOND: f64 = 2000.0;
const MAX_STRIDE: u32 = 64;
/// The weight of recent calls decays over this many mean latencies, or over this many timed calls
/// if that takes longer.
const MEMORY: (f64, f64) = (20.0, 100.0);
/// If slow calls begin this many times as fast as they end, they may be queueing. Such a round is
/// not added to the recent calls.
const BACKING_UP: f64 = 1.2;
/// Lost calls reveal a timeout if they took this many times the recent latency. The learned timeout
/// is forgotten when a success takes this many times as long as that timeout.
const TIMEOUT_MARGIN: f64 = 1.5;
/// A call has hung once it has taken both this many times the usual latency, and this many seconds.
const HUNG: (f64, f64) = (10.0, 1.0);
/// A call has not hung until it has taken this many times the slowest recent success and the timeout.
const NOT_HUNG: f64 = 3.0;
/// The backlog that exists when a limit begins is expected to clear within this many times its wait.
const BACKLOG_TIME: f64 = 2.5;
/// After a limit that proved needless, the next limit needs a wait this many times as long.
const FALSE_ALARM: f64 = 2.0;
/// The dependency counts as alive for this many times its slowest call after each success.
const ALIVE: f64 = 2.0;

enum LimitPhase {
    Free(OverloadDetector),
    Limited(Search),
}

impl Default for LimitPhase {
    fn default() -> Self {
        Self::Free(OverloadDetector::default())
    }
}

#[derive(Default)]
pub(super) struct Controller {
    phase: LimitPhase,
    now: f64,
    /// The calls in flight, without the hung calls, which keep their slots but cause no load.
    in_flight: f64,
    stuck: f64,
    round: CallSums,
    first_success: Option<f64>,
    /// An open circuit has kept some of the round's calls away, so the round does not show the load.
    was_cut_off: bool,
    /// When the last success came, and how long that call took.
    last_success: f64,
    last_took: f64,
    newest: Newest,
    /// The sums of the rounds that had no limit and no queue. Older rounds weigh less.
    recent: CallSums,
    latency: LatencyEstimate,
    /// The seconds after which a call has hung, as derived from `latency`.
    hung_after: Option<f64>,
    hang: HangDetector,
    timeout: Option<f64>,
    learned_timeout: Option<f64>,
    backlog_until: f64,
    /// The wait that triggered the last limit, if that limit never proved necessary. Otherwise zero.
    false_alarm: f64,
}

impl Controller {
    pub(super) fn limit(&self) -> Option<f64> {
        self.hang.limit().or(match &self.phase {
            LimitPhase::Free(_) => None,
            LimitPhase::Limited(search) => Some(search.limit + self.stuck),
        })
    }

    pub(super) fn lends_up_to(&self) -> Option<f64> {
        self.hang.lends_up_to()
    }

    pub(super) fn set_timeout(&mut self, timeout: f64) {
        self.timeout = Some(timeout);
    }

    /// The seconds after which a call has hung.
    pub(super) fn patience(&self) -> f64 {
        let timeout = self.timeout.or(self.learned_timeout).unwrap_or(0.0);
        let longest = self.recent.slowest.max(self.round.slowest).max(timeout);
        (self.hung_after.unwrap_or(FIRST_PATIENCE)).max(NOT_HUNG * longest)
    }

    /// One call in this many should be timed. The number is a power of two.
    pub(super) fn stride(&self) -> u32 {
        let stride = (self.recent.per_second(self.recent.admitted) / SAMPLES_A_SECOND) as u32;
        match self.limit() {
            None => 1 << stride.clamp(1, MAX_STRIDE).ilog2(),
            Some(_) => 1,
        }
    }

    /// Whether a failure now is more likely caused by overload than by an outage. That is the case
    /// while a known backlog clears, and while the load is high and calls still succeed.
    pub(super) fn is_overloaded(&self) -> bool {
        let (is_loaded, slowest) = match &self.phase {
            LimitPhase::Free(_) => (
                is_more_load(&self.round, self.in_flight, &self.recent),
                self.recent.slowest,
            ),
            LimitPhase::Limited(search) => (self.in_flight >= search.limit / 2.0, search.slowest),
        };
        self.now < self.backlog_until
            || (is_loaded && self.now - self.last_success < ALIVE * slowest)
    }

    /// Moves the time forward. Call this before reporting any event. `stuck` is how many of the
    /// calls in flight have hung.
    pub(super) fn advance(&mut self, now: f64, in_flight: f64, stuck: f64) {
        let elapsed = (now - self.now).max(0.0);
        self.now += elapsed;
        self.round.elapsed += elapsed;
        self.round.occupied += elapsed * self.in_flight;
        (self.in_flight, self.stuck) = (in_flight - stuck, stuck);
        if let LimitPhase::Limited(search) = &self.phase
            && search.is_spare(&self.round, self.in_flight)
        {
            self.enter(LimitPhase::default());
        }
        if self.timeout.is_none() {
            let rate = self.recent.per_second(self.recent.admitted);
            (self.hang).update(self.now, in_flight, self.patience(), rate);
        }
    }

    pub(super) fn add_admitted(&mut self, calls: f64, started: f64) {
        self.round.admitted += calls;
        if let LimitPhase::Limited(search) = &mut self.phase {
            search
                .trial
                .add_admitted(started, calls, self.in_flight, search.limit);
        }
    }

    pub(super) fn add_refusal(&mut self) {
        if let LimitPhase::Limited(search) = &mut self.phase {
            search.trial.opened.get_or_insert(self.now);
        }
    }

    /// Records the end of a call. The `in_flight` last given to [`Self::advance`] must include the
    /// call.
    pub(super) fn add_end(&mut self, end: SlotEnd, calls: f64, started: f64) {
        self.in_flight = (self.in_flight - 1.0).max(0.0);
        let took = (self.now - started).max(0.0);
        let known = if self.recent.good > 0.0 {
            &self.recent
        } else {
            &self.round
        };
        // A dropped call is not a loss if its caller left before the mean latency, or well before
        // the duration of the last success.
        let expected = known.latency().max(self.last_took / TIMEOUT_MARGIN);
        let has_waited = known.good > 0.0 && took > expected;
        let add = |tally: &mut CallSums| {
            tally.weight = tally.weight.max(calls);
            match end {
                SlotEnd::Success => tally.add_good(calls, took),
                SlotEnd::Failure => tally.add_lost(calls, took),
                SlotEnd::Abandoned if has_waited => tally.add_lost(calls, took),
                SlotEnd::Abandoned | SlotEnd::Ignored => tally.ignored += calls,
                SlotEnd::CircuitOpen => tally.admitted = (tally.admitted - calls).max(0.0),
            }
        };
        add(&mut self.round);
        match end {
            SlotEnd::Success => self.add_success(started, took),
            // Calls that began before the circuit opened say nothing of a queue after it.
            SlotEnd::CircuitOpen => {
                (self.was_cut_off, self.newest) = (true, Newest::after(self.now))
            }
            _ => {}
        }
        if let LimitPhase::Limited(search) = &mut self.phase {
            if end == SlotEnd::CircuitOpen {
                // Keep the limit as it is, because all traffic returns at once when the circuit closes.
                return self.start_round();
            } else if search.trial.includes(started) {
                add(&mut search.trial.calls);
            }
        }
        self.decide();
    }

    fn add_success(&mut self, started: f64, took: f64) {
        self.newest.add_success(started, took);
        self.last_took = took;
        self.first_success.get_or_insert(self.now);
        (self.hang, self.last_success) = (HangDetector::default(), self.now);
        (self.learned_timeout).take_if(|timeout| took > TIMEOUT_MARGIN * *timeout);
        let now = Duration::from_secs_f64(self.now);
        if now >= self.latency.next_sample() {
            (self.latency).record_success(Duration::from_secs_f64(took), now);
            let hung_after = |usual: Duration| (HUNG.0 * usual.as_secs_f64()).max(HUNG.1);
            self.hung_after = self.latency.usual().map(hung_after);
        }
    }

    fn decide(&mut self) {
        let (round, recent, in_flight) = (self.round, self.recent, self.in_flight);
        if round.lost_latency() > round.latency().max(TIMEOUT_MARGIN * recent.latency())
            && round.excess_loss(recent.loss()) > 0.0
        {
            self.learned_timeout = Some(round.lost_latency().max(round.slowest));
        }
        let known = [self.timeout, self.learned_timeout].into_iter().flatten();
        let (timeout, patience) = (known.fold(f64::INFINITY, f64::min), self.patience());
        match &mut self.phase {
            LimitPhase::Free(watch) => {
                let onset = watch.last_round.merged(1.0, &round);
                let search = || Search::new(in_flight, &onset, &recent, timeout);
                let span = self.now - self.first_success.unwrap_or(self.now);
                let is_over = is_round_over(&round, span);
                let harmless = harmless_wait(&recent, timeout).max(FALSE_ALARM * self.false_alarm);
                let is_losing = finds_loss(&onset, in_flight, &recent);
                if is_losing && self.newest.have_queued(&onset, &recent) {
                    let mut search = search();
                    search.limit = in_flight;
                    search.drain(&onset);
                    self.enter(LimitPhase::Limited(search));
                } else if is_over
                    && watch.finds_queue(&round, in_flight, &recent, &self.newest, harmless)
                {
                    self.enter(LimitPhase::Limited(search()));
                    self.backlog_until = self.now + BACKLOG_TIME * in_flight / onset.goodput();
                } else if is_over && is_losing {
                    // Discard the round. If its losses became the usual rate, they would no longer
                    // count as overload, and would open the circuit.
                    self.start_round();
                } else if is_over {
                    self.remember(&round);
                }
            }
            LimitPhase::Limited(search) => {
                search.timeout = timeout;
                match search.update(self.now, &round, patience) {
                    Some(TrialResult::Keep) => self.start_round(),
                    Some(TrialResult::Lift) => {
                        // The recent calls led to a needless limit, so this round replaces them.
                        self.recent = round;
                        self.enter(LimitPhase::default());
                    }
                    None => {}
                }
            }
        }
    }

    fn remember(&mut self, round: &CallSums) {
        let is_backing_up = round.admitted > BACKING_UP * round.ended()
            && round.typical_latency() > self.recent.latency();
        if self.recent.good == 0.0 || !(is_backing_up || round.is_silent() || self.was_cut_off) {
            let age = round.elapsed / round.latency() / MEMORY.0;
            let age = age.min(round.samples(round.good) / MEMORY.1);
            self.recent = self.recent.merged((-age).exp(), round);
        }
        self.start_round();
    }

    /// Every limit begins and ends here, except the limit that `hang` sets.
    fn enter(&mut self, phase: LimitPhase) {
        if let LimitPhase::Limited(search) = &self.phase {
            self.false_alarm = search.unproven_wait;
        }
        (self.phase, self.backlog_until) = (phase, 0.0);
        self.start_round();
    }

    fn start_round(&mut self) {
        (self.round, self.first_success, self.was_cut_off) = (CallSums::default(), None, false);
        if let LimitPhase::Limited(search) = &mut self.phase {
            search.trial = Trial::default();
        }
    }
}
