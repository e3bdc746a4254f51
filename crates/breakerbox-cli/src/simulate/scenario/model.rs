//! A scenario: its phases, its dependency and its callers, and the calls that it makes.

use breakerbox::{Outcome, Priority};
use fastrand::Rng;

use crate::output::CommandError;
use crate::simulate::engine::Engine;
use crate::simulate::progress::{CALLS_A_STEP, Progress};
use crate::simulate::routes::NO_ROUTE;
use crate::simulate::status::NO_STATUS;
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS, OfferedCall, SECOND, TrueRates, seconds};
use crate::text::count;

/// Calls a second. Above it, whole nanoseconds are too coarse for the gaps between calls.
pub(crate) const MAX_RATE: f64 = 1e7;
const MAX_CALLS: f64 = 1e10;
const MAX_PHASES: f64 = 1e7;

#[derive(Default)]
pub(crate) struct Scenario {
    pub(super) cycles: Vec<Cycle>,
    /// Only in a scenario with workers.
    pub(crate) callers: Option<Callers>,
    /// Empty if all calls are alike.
    pub(crate) groups: Vec<Group>,
}

/// Phases that follow each other, `repeat` times over.
pub(super) struct Cycle {
    pub(super) repeat: u32,
    pub(super) phases: Vec<ScenarioPhase>,
}

#[derive(Clone, Copy)]
pub(crate) struct ScenarioPhase {
    pub(crate) duration: u64,
    /// Calls a second.
    pub(super) rate: f64,
    pub(crate) failure_rate: f64,
    pub(crate) latency: u64,
    /// With `None`, failures take as long as successes, and occupy a worker.
    pub(crate) failure_latency: Option<u64>,
    // The remaining fields apply only in a scenario with workers.
    pub(crate) is_scored: bool,
    pub(crate) workers: u32,
    /// The mean, for a call that is not heavy.
    pub(crate) service_time: u64,
    /// The standard deviation of the service time, as a share of the mean.
    pub(crate) spread: f64,
    pub(crate) heavy_share: f64,
    pub(crate) heavy_cost: f64,
    pub(crate) queue: u32,
    /// How much longer work takes for each call that waits for each worker.
    pub(crate) thrashing: f64,
}

impl ScenarioPhase {
    /// The defaults for keys that a scenario leaves out.
    pub(crate) const USUAL: Self = Self {
        duration: 0,
        rate: 100.0,
        failure_rate: 0.01,
        latency: SECOND / 100,
        failure_latency: None,
        is_scored: true,
        workers: 0,
        service_time: SECOND / 100,
        spread: 0.5,
        heavy_share: 0.0,
        heavy_cost: 10.0,
        queue: u32::MAX,
        thrashing: 0.0,
    };

    /// Gaps are exponential and so have no memory: the gap that crosses `end` is dropped.
    #[inline]
    pub(crate) fn next_arrival(&self, after: u64, end: u64, random: &mut Rng) -> Option<u64> {
        let mean_gap = SECOND as f64 / self.rate;
        let at = after.saturating_add((0.5 - mean_gap * (1.0 - random.f64()).ln()) as u64);
        (at < end && self.rate != 0.0).then_some(at)
    }

    /// The number of the group that a call belongs to, given a `draw` from 0 to 1. If the groups'
    /// rates are more than the phase's, they all shrink in proportion.
    pub(crate) fn group_of(&self, groups: &[Group], draw: f64) -> usize {
        let rates = groups.iter().filter_map(|group| group.rate);
        let mut left = draw * self.rate.max(rates.clone().sum());
        let is_before = |rate: &f64| {
            left -= rate;
            left >= 0.0
        };
        rates.take_while(is_before).count()
    }

    /// The calls a second that the workers can do.
    pub(crate) fn capacity(&self) -> f64 {
        let mean_cost = 1.0 + self.heavy_share * (self.heavy_cost - 1.0);
        f64::from(self.workers) / (seconds(self.service_time) * mean_cost)
    }

    /// Of the calls that need a worker, the share that the workers can serve.
    pub(crate) fn share_within_capacity(&self) -> f64 {
        let demand = match self.failure_latency {
            Some(_) => self.rate * (1.0 - self.failure_rate),
            None => self.rate,
        };
        (self.capacity() / demand).min(1.0)
    }

    fn call(&self, at: u64, random: &mut Rng) -> OfferedCall<'static> {
        let (outcome, latency) = if random.f64() < self.failure_rate {
            (
                Outcome::Failure,
                self.failure_latency.unwrap_or(self.latency),
            )
        } else {
            (Outcome::Success, self.latency)
        };
        OfferedCall {
            at,
            latency,
            outcome,
            status: NO_STATUS,
            route: NO_ROUTE,
            request: None,
        }
    }
}

impl Scenario {
    pub(crate) fn phases(&self) -> impl Iterator<Item = &ScenarioPhase> {
        let cycles = self.cycles.iter();
        cycles.flat_map(|cycle| (0..cycle.repeat).flat_map(|_| &cycle.phases))
    }

    fn sum(&self, of: impl Fn(&ScenarioPhase) -> f64) -> f64 {
        let of_cycle =
            |cycle: &Cycle| f64::from(cycle.repeat) * cycle.phases.iter().map(&of).sum::<f64>();
        self.cycles.iter().map(of_cycle).sum()
    }

    pub(crate) fn expected_calls(&self) -> f64 {
        self.sum(|phase| phase.rate * seconds(phase.duration))
    }

    /// Says which limit the scenario is over, if any.
    pub(crate) fn check_size(&self) -> Result<(), String> {
        let limit = if self.sum(|phase| phase.duration as f64) > MAX_TIME as f64 {
            format!("{MAX_YEARS} years")
        } else if self.sum(|_| 1.0) > MAX_PHASES {
            format!("{} phases, counting repeats", count(MAX_PHASES))
        } else if self.expected_calls() > MAX_CALLS {
            format!("{} calls", count(MAX_CALLS))
        } else if self.sum(|phase| (phase.rate > MAX_RATE).into()) > 0.0 {
            format!("{} calls a second", count(MAX_RATE))
        } else {
            return Ok(());
        };
        Err(format!("is over the limit of {limit}"))
    }

    /// Offers all calls to `engine`, and returns the time at which the scenario ends.
    pub(crate) fn play(
        &self,
        random: &mut Rng,
        engine: &mut Engine<'_>,
        progress: &Progress,
    ) -> Result<u64, CommandError> {
        let (mut start, mut calls) = (0, 0);
        for phase in self.phases() {
            let truth = TrueRates {
                failure_rate: phase.failure_rate,
                calls_a_second: phase.rate,
            };
            engine.phase(start, truth);
            let (mut at, end) = (start, start + phase.duration);
            while let Some(next) = phase.next_arrival(at, end, random) {
                at = next;
                engine.offer(phase.call(at, random))?;
                calls += 1;
                if calls % CALLS_A_STEP == 0 {
                    progress.advance(CALLS_A_STEP);
                }
            }
            start = end;
        }
        progress.advance(calls % CALLS_A_STEP);
        Ok(start)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Callers {
    pub(crate) timeout: u64,
    pub(crate) retries: u32,
    pub(crate) clients: u32,
    /// The number of workers that the callers expect the dependency to have.
    pub(crate) usual_workers: u32,
}

/// A part of the traffic, with a priority of its own.
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) priority: Priority,
    /// Calls a second. The last group has `None`, and takes what is left of each phase's rate.
    pub(crate) rate: Option<f64>,
    /// The number of client addresses. With 0 the senders are unknown, as in the library.
    pub(crate) senders: u32,
}
