//! What every source of traffic produces. Times are nanoseconds from its start.

use std::f64::consts::TAU;
use std::sync::Arc;

use breakerbox::Outcome;
use fastrand::Rng;

use super::request::LoggedRequest;
use crate::Failure;

pub(super) const SECOND: u64 = 1_000_000_000;

/// The longest traffic and the longest call. Sums of a few such times still fit in 64 bits.
pub(super) const MAX_YEARS: u64 = 10;
pub(super) const MAX_TIME: u64 = MAX_YEARS * 365 * 86_400 * SECOND;

/// Calls are handed over in batches that fit the processor's first cache.
pub(super) const BATCH: usize = 1024;

/// A call, and how it ends if it is admitted.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) at: u64,
    pub(super) latency: u64,
    pub(super) outcome: Outcome,
    /// The HTTP status behind the outcome, which a route or a breaker may judge otherwise.
    pub(super) status: u16,
    /// The number of the call's route in the config.
    pub(super) route: u32,
    /// Set if the call is for the gateway's judge.
    pub(super) request: Option<&'a Arc<LoggedRequest>>,
}

/// The true rates during a phase, which a scenario knows and a log does not.
#[derive(Clone, Copy)]
pub(super) struct Truth {
    pub(super) failure_rate: f64,
    pub(super) calls_a_second: f64,
}

/// Takes traffic in the order of time.
pub(super) trait Sink {
    /// Announces the true rates from `at` on.
    fn phase(&mut self, at: u64, truth: Truth);

    fn calls(&mut self, calls: &[Call<'_>]) -> Result<(), Failure>;
}

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / SECOND as f64
}

/// Draws from the standard normal distribution, by the Box-Muller method.
pub(super) fn standard_normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}
