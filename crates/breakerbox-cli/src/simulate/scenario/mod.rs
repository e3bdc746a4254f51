//! Made-up traffic: phases of Poisson arrivals, each with a known probability of failure.

mod file;
mod overload;
mod suite;
mod work;

use breakerbox::Outcome;
use fastrand::Rng;

use super::progress::Progress;
use super::routes::NO_ROUTE;
use super::status::NO_STATUS;
use super::text::count;
use super::traffic::{BATCH, Call, MAX_TIME, MAX_YEARS, SECOND, Sink, Truth, seconds};
use crate::Failure;
pub(super) use file::read;
use work::Work;
pub(super) use work::{Callers, Group};

pub(super) const GROUPS: [&str; 4] = ["suite", "overload", "health", "priorities"];

/// Calls a second. Above it, whole nanoseconds are too coarse for the gaps between calls.
pub(super) const MAX_RATE: f64 = 1e7;
const MAX_CALLS: f64 = 1e10;
const MAX_PHASES: f64 = 1e7;

#[derive(Clone)]
pub(super) struct Scenario {
    cycles: Vec<Cycle>,
    /// Only in a scenario with workers.
    pub(super) callers: Option<Callers>,
    /// Empty if all calls are alike.
    pub(super) groups: Vec<Group>,
}

/// The built-in scenarios of one of the [`GROUPS`].
pub(super) fn group(name: &str) -> Option<Vec<&'static str>> {
    match name {
        "suite" => Some(suite::SUITE.into()),
        "overload" => Some(overload::OVERLOAD.map(|it| it.0).into()),
        "health" => Some(overload::HEALTH.map(|it| it.0).into()),
        "priorities" => Some(overload::PRIORITIES.map(|it| it.0).into()),
        _ => None,
    }
}

pub(super) fn built_in(name: &str, rate: Option<f64>) -> Option<Scenario> {
    suite::built_in(name, rate).or_else(|| overload::built_in(name, rate))
}

/// Phases that follow each other, `repeat` times over.
#[derive(Clone)]
struct Cycle {
    repeat: u32,
    phases: Vec<Phase>,
}

#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub(super) duration: u64,
    /// Calls a second.
    rate: f64,
    pub(super) failure_rate: f64,
    pub(super) latency: u64,
    pub(super) failure_latency: u64,
    /// This and `is_scored` apply only in a scenario with workers.
    pub(super) work: Work,
    pub(super) is_scored: bool,
}

impl Phase {
    /// The defaults for keys that a scenario leaves out.
    pub(super) const USUAL: Self = Self {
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
    pub(super) fn next_arrival(&self, after: u64, end: u64, random: &mut Rng) -> Option<u64> {
        let mean_gap = SECOND as f64 / self.rate;
        let at = after.saturating_add((0.5 - mean_gap * (1.0 - random.f64()).ln()) as u64);
        (at < end && self.rate != 0.0).then_some(at)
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
    pub(super) fn phases(&self) -> impl Iterator<Item = &Phase> {
        let cycles = self.cycles.iter();
        cycles.flat_map(|cycle| (0..cycle.repeat).flat_map(|_| &cycle.phases))
    }

    fn sum(&self, of: impl Fn(&Phase) -> f64) -> f64 {
        let of_cycle =
            |cycle: &Cycle| f64::from(cycle.repeat) * cycle.phases.iter().map(&of).sum::<f64>();
        self.cycles.iter().map(of_cycle).sum()
    }

    pub(super) fn expected_calls(&self) -> f64 {
        self.sum(|phase| phase.rate * seconds(phase.duration))
    }

    /// Says which limit the scenario is over, if any.
    pub(super) fn check_size(&self) -> Result<(), String> {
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
    pub(super) fn play(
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
