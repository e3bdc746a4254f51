//! What every source of traffic produces. Times are nanoseconds from its start.

use std::sync::Arc;

use breakerbox::Outcome;

use super::request::Request;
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
    /// Its number among the config's routes.
    pub(super) route: u32,
    /// Set if the call is for the gateway's judge.
    pub(super) request: Option<&'a Arc<Request>>,
}

/// What a scenario knows about a stretch of time, and a log does not.
#[derive(Clone, Copy)]
pub(super) struct Truth {
    pub(super) failure_rate: f64,
    pub(super) calls_a_second: f64,
}

/// Takes traffic in the order of time.
pub(super) trait Sink {
    /// What is true from `at` on.
    fn phase(&mut self, at: u64, truth: Truth);

    fn calls(&mut self, calls: &[Call<'_>]) -> Result<(), Failure>;
}

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / SECOND as f64
}
