//! A scenario: its phases, its dependency and its callers, and the calls that it makes.

use breakerbox::{Outcome, Priority};
use fastrand::Rng;

use crate::Failure;
use crate::simulate::progress::Progress;
use crate::simulate::routes::NO_ROUTE;
use crate::simulate::status::NO_STATUS;
use crate::simulate::text::count;
use crate::simulate::traffic::{BATCH, Call, MAX_TIME, MAX_YEARS, SECOND, Sink, Truth, seconds};

/// Calls a second. Above it, whole nanoseconds are too coarse for the gaps between calls.
pub(in crate::simulate) const MAX_RATE: f64 = 1e7;
const MAX_CALLS: f64 = 1e10;
const MAX_PHASES: f64 = 1e7;

#[derive(Clone)]
pub(in crate::simulate) struct Scenario {
    pub(super) cycles: Vec<Cycle>,
    /// Only in a scenario with workers.
    pub(in crate::simulate) callers: Option<Callers>,
    /// Empty if all calls are alike.
    pub(in crate::simulate) groups: Vec<Group>,
}

/// Phases that follow each other, `repeat` times over.
#[derive(Clone)]
pub(super) struct Cycle {
    pub(super) repeat: u32,
    pub(super) phases: Vec<Phase>,
}

#[derive(Clone, Copy)]
pub(in crate::simulate) struct Phase {
    pub(in crate::simulate) duration: u64,
    /// Calls a second.
    pub(super) rate: f64,
    pub(in crate::simulate) failure_rate: f64,
    pub(in crate::simulate) latency: u64,
    pub(in crate::simulate) failure_latency: u64,
    /// This and `is_scored` apply only in a scenario with workers.
    pub(in crate::simulate) work: Work,
    pub(in crate::simulate) is_scored: bool,
}

impl Phase {
    /// The defaults for keys that a scenario leaves out.
    pub(in crate::simulate) const USUAL: Self = Self {
        duration: 0,
        rate: 100.0,
        failure_rate: 0.01,
        latency: SECOND / 100,
        failure_latency: SECOND / 100,
        work: Work::USUAL,
        is_scored: true,
    };

    /// Gaps are exponential and so have no memory: the one that crosses `end` is dropped.
    #[inline]
    pub(in crate::simulate) fn next_arrival(
        &self,
        after: u64,
        end: u64,
        random: &mut Rng,
    ) -> Option<u64> {
        let mean_gap = SECOND as f64 / self.rate;
        let at = after.saturating_add((0.5 - mean_gap * (1.0 - random.f64()).ln()) as u64);
        (at < end && self.rate != 0.0).then_some(at)
    }

    /// The number of the group that a call belongs to, given a `draw` from 0 to 1. If the groups'
    /// rates are more than the phase's, they all shrink in proportion.
    pub(in crate::simulate) fn group_of(&self, groups: &[Group], draw: f64) -> usize {
        let rates = groups.iter().filter_map(|group| group.rate);
        let mut left = draw * self.rate.max(rates.clone().sum());
        let is_before = |rate: &f64| {
            left -= rate;
            left >= 0.0
        };
        rates.take_while(is_before).count()
    }

    /// The calls a second that the workers can do.
    pub(in crate::simulate) fn capacity(&self) -> f64 {
        let work = &self.work;
        let mean_cost = 1.0 + work.heavy_share * (work.heavy_cost - 1.0);
        f64::from(work.workers) / (seconds(work.service_time) * mean_cost)
    }

    /// Of the calls that need a worker, the share that the workers can serve.
    pub(in crate::simulate) fn share_within_capacity(&self) -> f64 {
        let demand = match self.work.failures_skip_workers {
            true => self.rate * (1.0 - self.failure_rate),
            false => self.rate,
        };
        (self.capacity() / demand).min(1.0)
    }

    fn call(&self, at: u64, random: &mut Rng) -> Call<'static> {
        let (outcome, latency) = if random.f64() < self.failure_rate {
            (Outcome::Failure, self.failure_latency)
        } else {
            (Outcome::Success, self.latency)
        };
        Call {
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
    pub(in crate::simulate) fn phases(&self) -> impl Iterator<Item = &Phase> {
        let cycles = self.cycles.iter();
        cycles.flat_map(|cycle| (0..cycle.repeat).flat_map(|_| &cycle.phases))
    }

    fn sum(&self, of: impl Fn(&Phase) -> f64) -> f64 {
        let of_cycle =
            |cycle: &Cycle| f64::from(cycle.repeat) * cycle.phases.iter().map(&of).sum::<f64>();
        self.cycles.iter().map(of_cycle).sum()
    }

    pub(in crate::simulate) fn expected_calls(&self) -> f64 {
        self.sum(|phase| phase.rate * seconds(phase.duration))
    }

    /// Says which limit the scenario is over, if any.
    pub(in crate::simulate) fn check_size(&self) -> Result<(), String> {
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

    /// Plays all calls into `sink`, and returns the time at which the scenario ends.
    pub(in crate::simulate) fn play(
        &self,
        random: &mut Rng,
        sink: &mut impl Sink,
        progress: &Progress,
    ) -> Result<u64, Failure> {
        let mut batch = Vec::with_capacity(BATCH);
        let mut start = 0;
        for phase in self.phases() {
            let truth = Truth {
                failure_rate: phase.failure_rate,
                calls_a_second: phase.rate,
            };
            sink.phase(start, truth);
            let end = start + phase.duration;
            let mut at = start;
            while let Some(next) = phase.next_arrival(at, end, random) {
                at = next;
                batch.push(phase.call(at, random));
                if batch.len() == BATCH {
                    hand_over(&mut batch, sink, progress)?;
                }
            }
            hand_over(&mut batch, sink, progress)?;
            start = end;
        }
        Ok(start)
    }
}

fn hand_over(
    batch: &mut Vec<Call>,
    sink: &mut impl Sink,
    progress: &Progress,
) -> Result<(), Failure> {
    sink.calls(batch)?;
    progress.advance(batch.drain(..).len());
    Ok(())
}

#[derive(Clone, Copy)]
pub(in crate::simulate) struct Work {
    pub(in crate::simulate) workers: u32,
    /// The mean, for a call that is not heavy.
    pub(in crate::simulate) service_time: u64,
    /// The standard deviation, as a share of the mean.
    pub(in crate::simulate) spread: f64,
    pub(in crate::simulate) heavy_share: f64,
    pub(in crate::simulate) heavy_cost: f64,
    pub(in crate::simulate) queue: u32,
    /// How much longer work takes for each call that waits for each worker.
    pub(in crate::simulate) thrashing: f64,
    pub(in crate::simulate) failures_skip_workers: bool,
}

impl Work {
    pub(super) const USUAL: Self = Self {
        workers: 0,
        service_time: SECOND / 100,
        spread: 0.5,
        heavy_share: 0.0,
        heavy_cost: 10.0,
        queue: u32::MAX,
        thrashing: 0.0,
        failures_skip_workers: false,
    };
}

#[derive(Clone, Copy)]
pub(in crate::simulate) struct Callers {
    pub(in crate::simulate) timeout: u64,
    pub(in crate::simulate) retries: u32,
    pub(in crate::simulate) clients: u32,
    /// The number of workers that the callers expect the dependency to have.
    pub(in crate::simulate) usual_workers: u32,
}

/// A part of the traffic, with a priority of its own.
#[derive(Clone)]
pub(in crate::simulate) struct Group {
    pub(in crate::simulate) name: String,
    pub(in crate::simulate) priority: Priority,
    /// Calls a second. The last group has `None`, and takes what is left of each phase's rate.
    pub(in crate::simulate) rate: Option<f64>,
    /// The number of client addresses. With 0 the senders are unknown, as in the library.
    pub(in crate::simulate) senders: u32,
}
