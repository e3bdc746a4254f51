//! The calls that every source of traffic produces, and their counts. Times are nanoseconds from the traffic's start.

use std::f64::consts::TAU;
use std::sync::Arc;

use breakerbox::Outcome;
use derive_more::AddAssign;
use fastrand::Rng;

use super::request::LoggedRequest;

pub(super) const SECOND: u64 = 1_000_000_000;

/// The longest traffic and the longest call. Sums of a few such times still fit in 64 bits.
pub(super) const MAX_YEARS: u64 = 10;
pub(super) const MAX_TIME: u64 = MAX_YEARS * 365 * 86_400 * SECOND;

/// A call, and how it ends if it is admitted.
#[derive(Clone, Copy)]
pub(super) struct OfferedCall<'a> {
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
pub(super) struct TrueRates {
    pub(super) failure_rate: f64,
    pub(super) calls_a_second: f64,
}

/// Counts of calls, by their outcome and by whether they were admitted.
#[derive(Clone, Copy, Default, AddAssign)]
pub(super) struct CallCounts {
    pub(super) good_admitted: u64,
    pub(super) failed_admitted: u64,
    pub(super) good_refused: u64,
    pub(super) failed_refused: u64,
    pub(super) ignored: u64,
}

impl CallCounts {
    pub(super) fn count(&mut self, outcome: Outcome, admitted: bool) {
        *match (outcome, admitted) {
            (Outcome::Success, true) => &mut self.good_admitted,
            (Outcome::Success, false) => &mut self.good_refused,
            (Outcome::Failure, true) => &mut self.failed_admitted,
            (Outcome::Failure, false) => &mut self.failed_refused,
            _ => &mut self.ignored,
        } += 1;
    }

    pub(super) fn good(&self) -> u64 {
        self.good_admitted + self.good_refused
    }

    pub(super) fn failed(&self) -> u64 {
        self.failed_admitted + self.failed_refused
    }

    pub(super) fn refused(&self) -> u64 {
        self.good_refused + self.failed_refused
    }

    /// What share of all calls `calls` are.
    pub(super) fn share(&self, calls: u64) -> Option<f64> {
        (self.all() > 0).then(|| calls as f64 / self.all() as f64)
    }

    pub(super) fn all(&self) -> u64 {
        self.good() + self.failed() + self.ignored
    }
}

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / SECOND as f64
}

/// Draws from the standard normal distribution, by the Box-Muller method.
pub(super) fn standard_normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}
