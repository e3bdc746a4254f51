//! The limit's decisions, as plain data with time as an argument. All times are seconds.
//!
//! `watch` decides when a limit begins, `search` moves it, and `hang` covers calls that never end.

use std::time::Duration;

use super::End;
use super::hang::{FIRST_PATIENCE, Silence};
use super::search::{Search, Verdict};
use super::tally::Tally;
use super::trial::Trial;
use super::watch::{Newest, Watch, finds_loss, harmless_wait, is_more_load, is_round_over};
use crate::latency::Latency;

/// Above this many calls a second, only one call in up to `MAX_STRIDE` is timed.
const SAMPLES_A_SECOND: f64 = 2000.0;
const MAX_STRIDE: u32 = 64;
/// Recent calls fade over this many latencies, or this many timed calls if that is longer.
const MEMORY: (f64, f64) = (20.0, 100.0);
/// Slow calls that begin this much faster than they end may be in a queue, and are not remembered.
const BACKING_UP: f64 = 1.2;
/// Lost calls show a timeout if they took this many times the recent latency. A success that takes
/// this many times that timeout disproves it.
const TIMEOUT_MARGIN: f64 = 1.5;
/// A call has hung after this many times what nearly all calls take, and this many seconds.
const HUNG: (f64, f64) = (10.0, 1.0);
/// No call has hung within this many times the slowest recent success, or the timeout.
const NOT_HUNG: f64 = 3.0;
/// The queue that a limit finds is worked off within this many times its wait.
const BACKLOG_TIME: f64 = 2.5;
/// After a false alarm, only this many times the same wait brings a limit.
const FALSE_ALARM: f64 = 2.0;
/// The dependency is alive while a call has succeeded within this many slowest calls.
const ALIVE: f64 = 2.0;

enum Phase {
    Free(Watch),
    Limited(Search),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Free(Watch::default())
    }
}

#[derive(Default)]
pub(super) struct Controller {
    phase: Phase,
    now: f64,
    /// Without the stuck calls, which keep their slots but are no load.
    in_flight: f64,
    stuck: f64,
    round: Tally,
    first_success: Option<f64>,
    /// An open circuit has kept some of the round's calls away, so the round does not show the load.
    was_cut_off: bool,
    /// When the last success came, and what that call took.
    last_success: f64,
    last_took: f64,
    newest: Newest,
    /// The rounds without a limit or a queue, fading with age.
    recent: Tally,
    latency: Latency,
    /// The seconds after which a call has hung, by `latency`.
    hung_after: Option<f64>,
    silence: Silence,
    timeout: Option<f64>,
    learned_timeout: Option<f64>,
    backlog_until: f64,
    /// The wait that brought the last limit, if that limit was never shown to be needed.
    false_alarm: f64,
}

impl Controller {
    pub(super) fn limit(&self) -> Option<f64> {
        self.silence.limit().or(match &self.phase {
            Phase::Free(_) => None,
            Phase::Limited(search) => Some(search.limit + self.stuck),
        })
    }

    pub(super) fn lends_up_to(&self) -> Option<f64> {
        self.silence.lends_up_to()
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

    /// One call in this many should be timed. It is a power of two.
    pub(super) fn stride(&self) -> u32 {
        let stride = (self.recent.per_second(self.recent.admitted) / SAMPLES_A_SECOND) as u32;
        match self.limit() {
            None => 1 << stride.clamp(1, MAX_STRIDE).ilog2(),
            Some(_) => 1,
        }
    }

    /// Whether a failure now is better put down to overload than to an outage. That is so while a
    /// known queue is worked off, and while the load is high and successes still come.
    pub(super) fn is_overloaded(&self) -> bool {
        let (is_loaded, slowest) = match &self.phase {
            Phase::Free(_) => (
                is_more_load(&self.round, self.in_flight, &self.recent),
                self.recent.slowest,
            ),
            Phase::Limited(search) => (self.in_flight >= search.limit / 2.0, search.slowest),
        };
        self.now < self.backlog_until
            || (is_loaded && self.now - self.last_success < ALIVE * slowest)
    }

    /// Comes before any other news. `stuck` of the calls in flight have hung.
    pub(super) fn advance(&mut self, now: f64, in_flight: f64, stuck: f64) {
        let elapsed = (now - self.now).max(0.0);
        self.now += elapsed;
        self.round.elapsed += elapsed;
        self.round.occupied += elapsed * self.in_flight;
        (self.in_flight, self.stuck) = (in_flight - stuck, stuck);
        if let Phase::Limited(search) = &self.phase
            && search.is_spare(&self.round, self.in_flight)
        {
            self.enter(Phase::default());
        }
        if self.timeout.is_none() {
            let rate = self.recent.per_second(self.recent.admitted);
            (self.silence).update(self.now, in_flight, self.patience(), rate);
        }
    }

    pub(super) fn add_admitted(&mut self, calls: f64, started: f64) {
        self.round.admitted += calls;
        if let Phase::Limited(search) = &mut self.phase {
            search
                .trial
                .add_admitted(started, calls, self.in_flight, search.limit);
        }
    }

    pub(super) fn add_refusal(&mut self) {
        if let Phase::Limited(search) = &mut self.phase {
            search.trial.opened.get_or_insert(self.now);
        }
    }

    /// The call still counts among those in flight that [`Self::advance`] was given.
    pub(super) fn add_end(&mut self, end: End, calls: f64, started: f64) {
        self.in_flight = (self.in_flight - 1.0).max(0.0);
        let took = (self.now - started).max(0.0);
        let known = if self.recent.good > 0.0 {
            &self.recent
        } else {
            &self.round
        };
        // A caller who leaves before the mean call would have ended, or well before the last good call
        // did, has only lost interest.
        let expected = known.latency().max(self.last_took / TIMEOUT_MARGIN);
        let has_waited = known.good > 0.0 && took > expected;
        let add = |tally: &mut Tally| {
            tally.weight = tally.weight.max(calls);
            match end {
                End::Success => tally.add_good(calls, took),
                End::Failure => tally.add_lost(calls, took),
                End::Abandoned if has_waited => tally.add_lost(calls, took),
                End::Abandoned | End::Ignored => tally.ignored += calls,
                End::CircuitOpen => tally.admitted = (tally.admitted - calls).max(0.0),
            }
        };
        add(&mut self.round);
        match end {
            End::Success => self.add_success(started, took),
            // Calls that began before the circuit opened say nothing of a queue after it.
            End::CircuitOpen => (self.was_cut_off, self.newest) = (true, Newest::after(self.now)),
            _ => {}
        }
        if let Phase::Limited(search) = &mut self.phase {
            if end == End::CircuitOpen {
                // The limit is kept, untried, for when all the traffic comes back at once.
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
        (self.silence, self.last_success) = (Silence::default(), self.now);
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
            Phase::Free(watch) => {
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
                    self.enter(Phase::Limited(search));
                } else if is_over
                    && watch.finds_queue(&round, in_flight, &recent, &self.newest, harmless)
                {
                    self.enter(Phase::Limited(search()));
                    self.backlog_until = self.now + BACKLOG_TIME * in_flight / onset.goodput();
                } else if is_over && is_losing {
                    // Calls that are shed must not become the usual, or they would open the circuit.
                    self.start_round();
                } else if is_over {
                    self.remember(&round);
                }
            }
            Phase::Limited(search) => {
                search.timeout = timeout;
                match search.update(self.now, &round, patience) {
                    Some(Verdict::Keep) => self.start_round(),
                    Some(Verdict::Lift) => {
                        // The limit was a mistake, which the recent calls had led to.
                        self.recent = round;
                        self.enter(Phase::default());
                    }
                    None => {}
                }
            }
        }
    }

    fn remember(&mut self, round: &Tally) {
        let is_backing_up = round.admitted > BACKING_UP * round.ended()
            && round.typical_latency() > self.recent.latency();
        if self.recent.good == 0.0 || !(is_backing_up || round.is_silent() || self.was_cut_off) {
            let age = round.elapsed / round.latency() / MEMORY.0;
            let age = age.min(round.samples(round.good) / MEMORY.1);
            self.recent = self.recent.merged((-age).exp(), round);
        }
        self.start_round();
    }

    /// Every limit begins and ends here, except the limit of a hang.
    fn enter(&mut self, phase: Phase) {
        if let Phase::Limited(search) = &self.phase {
            self.false_alarm = search.unproven_wait;
        }
        (self.phase, self.backlog_until) = (phase, 0.0);
        self.start_round();
    }

    fn start_round(&mut self) {
        (self.round, self.first_success, self.was_cut_off) = (Tally::default(), None, false);
        if let Phase::Limited(search) = &mut self.phase {
            search.trial = Trial::default();
        }
    }
}
