//! The limit's decisions, as plain data with time as an argument. All times are seconds.

// Results are averaged over rounds of 8 to 200, more where latency varies more. `watch` decides
// when a limit begins, `limited` moves it after each round, and `hang` covers calls that never end.
//
// Netflix's concurrency-limits, Envoy's adaptive concurrency filter, failsafe-go and Uber's
// Cinnamon all adapt a limit to latency. Cinnamon also checks whether more calls brought more
// throughput.

use super::hang::Hang;
use super::limited::Limited;
use super::tally::Tally;
use super::usual::Usual;
use super::watch::Watch;

/// A limit that has refused nothing for this many usual latencies, and this long, is dropped.
const IDLE: (f64, f64) = (30.0, 5.0);
/// Above this many calls a second, only some are timed.
const SAMPLES_A_SECOND: f64 = 2000.0;
const MAX_STRIDE: u32 = 32;

enum Phase {
    Free(Watch),
    Limited(Limited),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Free(Watch::default())
    }
}

#[derive(Default)]
pub(super) struct Controller {
    phase: Phase,
    usual: Usual,
    now: f64,
    round: Tally,
    /// After a change of limit, a round begins once the calls from before it have ended.
    settling: Option<Settling>,
    success_at: f64,
    /// When the limit last refused a call, or came into force.
    needed_at: f64,
    /// The same, not counting a limit that was imposed only because the circuit opened.
    limited_at: Option<f64>,
    hang: Hang,
    /// Calls that were in flight when a hang ended. They keep their slots, and are no load.
    stuck: f64,
    stuck_before: f64,
    /// The circuit has been open, and no round has been good since.
    is_recovering: bool,
}

#[derive(Clone, Copy)]
struct Settling {
    latency: f64,
    until: f64,
    deadline: f64,
}

impl Controller {
    pub(super) fn limit(&self) -> Option<f64> {
        let found = self.found_limit().map(|limit| limit + self.stuck);
        self.hang.limit().or(found)
    }

    fn found_limit(&self) -> Option<f64> {
        match &self.phase {
            Phase::Free(_) => None,
            Phase::Limited(limited) => Some(limited.limit),
        }
    }

    pub(super) fn set_timeout(&mut self, timeout: f64) {
        self.usual.timeout = timeout;
    }

    /// Calls that began before this are taken to have hung.
    pub(super) fn stuck_before(&self) -> f64 {
        self.stuck_before
    }

    pub(super) fn add_unstuck(&mut self, calls: f64) {
        self.stuck = (self.stuck - calls).max(0.0);
    }

    /// How long until the next look is of any use.
    pub(super) fn pause(&self) -> f64 {
        (self.usual.latency / 8.0).clamp(0.001, 0.1)
    }

    /// With fewer calls in flight, and no new results, there is nothing to look at.
    pub(super) fn crowd(&self) -> f64 {
        match self.limit() {
            None => self.usual.crowd() + self.stuck,
            Some(_) => 0.0,
        }
    }

    pub(super) fn stride(&self) -> u32 {
        let stride = (self.usual.throughput / SAMPLES_A_SECOND) as u32;
        match self.limit() {
            None => 1 << stride.clamp(1, MAX_STRIDE).ilog2(),
            Some(_) => 1,
        }
    }

    pub(super) fn is_too_long(&self, waited: f64) -> bool {
        self.usual.is_known() && waited > self.usual.times(3.0).max(0.02)
    }

    pub(super) fn add_failure(&mut self, calls: f64, seconds: f64) {
        self.round.failures += calls;
        self.round.failure_seconds += calls * seconds;
    }

    /// Whether a failure now is better put down to overload than to an outage: there are too many
    /// calls, successes still come, and fewer calls have not been found to fail just as often.
    pub(super) fn is_overloaded(&self) -> bool {
        let usual = &self.usual;
        let is_recent = |at: f64| self.now - at < usual.times(10.0);
        let was_surge = matches!(&self.phase, Phase::Free(watch) if watch.was_surge);
        let is_crowded =
            was_surge || usual.is_surge(&self.round) || self.limited_at.is_some_and(is_recent);
        let gap = f64::from(self.stride()) / usual.throughput;
        let is_alive = self.now - self.success_at < (8.0 * gap).max(usual.times(2.0));
        usual.is_known() && is_crowded && is_alive && usual.failure_share < 0.4
    }

    pub(super) fn update(&mut self, now: f64, in_flight: f64, news: Tally, is_circuit_open: bool) {
        let elapsed = (now - self.now).max(0.0);
        self.now += elapsed;
        let in_flight = self.bound_hang(in_flight, &news);
        let floor = (in_flight - news.admitted).max(0.0);
        self.round += Tally {
            elapsed,
            floor,
            ..news
        };
        if news.has_refused {
            (self.needed_at, self.limited_at) = (self.now, Some(self.now));
        }
        if news.samples > 0.0 {
            self.success_at = self.now;
        }
        if is_circuit_open && self.usual.is_known() {
            return self.prepare_for_recovery(in_flight);
        }
        let (round, usual) = (self.round, &mut self.usual);
        match &mut self.phase {
            Phase::Free(watch) if Watch::is_round_over(&round, in_flight, usual) => {
                if watch.finds_overload(&round, in_flight, usual) {
                    let limit = usual.limit_for(round.throughput().max(usual.throughput / 2.0));
                    self.impose(limit, round.latency());
                    self.limited_at = Some(self.now);
                }
                self.start_round(in_flight);
            }
            Phase::Free(_) => {}
            Phase::Limited(_) => self.keep_limit(in_flight),
        }
    }

    fn keep_limit(&mut self, in_flight: f64) {
        let (round, usual) = (self.round, &mut self.usual);
        let Phase::Limited(limited) = &mut self.phase else {
            return;
        };
        let is_idle = self.now - self.needed_at > usual.times(IDLE.0).max(IDLE.1);
        if is_idle && in_flight < limited.limit && !usual.is_failing(&round) {
            return self.let_go();
        }
        if let Some(settling) = &mut self.settling {
            if in_flight > limited.limit.round() {
                settling.until = self.now + settling.latency;
            }
            if self.now >= settling.until.min(settling.deadline) {
                self.settling = None;
                self.start_round(in_flight);
            }
            return;
        }
        if !limited.is_round_over(&round, usual) {
            return;
        }
        let before = limited.limit;
        if !usual.is_failing(&round) {
            self.is_recovering = false;
        }
        limited.adjust(&round, usual);
        let change = limited.limit / before;
        if limited.has_ended() {
            self.let_go();
        } else if !(0.8..1.25).contains(&change) {
            self.settle(round.latency());
        }
        self.start_round(in_flight);
    }

    fn impose(&mut self, limit: f64, latency: f64) {
        let expected = self
            .usual
            .throughput
            .max(0.5 * self.round.least_throughput());
        self.phase = Phase::Limited(Limited::new(limit, expected, &self.usual));
        self.needed_at = self.now;
        self.settle(latency);
    }

    fn settle(&mut self, latency: f64) {
        let latency = latency.max(self.usual.latency);
        self.settling = Some(Settling {
            latency,
            until: self.now + latency,
            deadline: self.now + 20.0 * latency,
        });
    }

    fn let_go(&mut self) {
        (self.phase, self.settling, self.is_recovering) = (Phase::default(), None, false);
    }

    fn start_round(&mut self, in_flight: f64) {
        self.round = Tally {
            floor: in_flight,
            ..Tally::default()
        };
    }

    /// When the circuit closes, all the traffic comes back at once, and perhaps more. It gets a limit
    /// that the earlier traffic fitted in, and half of that each time that it proves too much.
    fn prepare_for_recovery(&mut self, in_flight: f64) {
        let has_relapsed = self.round.successes > 0.0 && self.round.failures >= 4.0;
        match (&mut self.phase, self.is_recovering) {
            (Phase::Free(_), _) => self.impose(self.usual.crowd(), 0.0),
            (Phase::Limited(limited), true) if has_relapsed => limited.back_off(),
            _ => {}
        }
        (self.is_recovering, self.settling, self.needed_at) = (true, None, self.now);
        self.start_round(in_flight);
    }

    /// Returns the calls in flight that are not known to have hung.
    fn bound_hang(&mut self, in_flight: f64, news: &Tally) -> f64 {
        if news.samples > 0.0 && self.hang.limit().is_some() {
            (self.stuck, self.stuck_before) = (in_flight, self.now);
        }
        self.stuck = self.stuck.min(in_flight);
        let crowd = self.found_limit().map_or(self.usual.crowd(), f64::round);
        match news.samples > 0.0 {
            true => self.hang = Hang::default(),
            false => (self.hang).update(self.now, in_flight, crowd + self.stuck, &self.usual),
        }
        in_flight - self.stuck
    }
}
