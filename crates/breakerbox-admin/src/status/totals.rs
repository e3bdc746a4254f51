//! What the clients of a route got, or the callers of a pipeline.

use std::ops::{AddAssign, Index, IndexMut};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Outcome {
    Failed,
    Refused,
    /// Refused for what the request itself is or lacks, which makes no outage.
    #[serde(rename = "refused")]
    Denied,
}

/// A way for a request not to be served, with its words.
pub(super) type Reason = (Counter, Outcome, &'static str);

macro_rules! reasons {
    ($($reason:ident: $outcome:ident, $words:literal;)*) => {
        /// One way for a request to end, or else an extra attempt, a fallback that failed, or any fallback. A request ends in exactly
        /// one way. The reasons have the names that they have in the gateway's log.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum Counter { Served, $($reason,)* Retry, FailedFallback, Fallback }

        pub(super) const REASONS: &[Reason] = &[$((Counter::$reason, Outcome::$outcome, $words)),*];
    };
}

reasons! {
    Error: Failed, "the call ended in an error";
    ErrorStatus: Failed, "the answer was an error";
    Unreachable: Failed, "no connection to the upstream";
    Reset: Failed, "the upstream broke off";
    InvalidReply: Failed, "the upstream's reply was not HTTP";
    Declined: Failed, "the upstream did not take the request";
    NoInstance: Failed, "every instance was forced open";
    Timeout: Failed, "no answer in time";
    OutOfResources: Failed, "the gateway ran out of resources";
    AuthUnavailable: Failed, "credentials could not be checked";
    Loop: Failed, "the request went round in a loop";
    ClientLeft: Failed, "no answer before the client gave up";
    Breaker: Refused, "the circuit was open";
    EndpointBreaker: Refused, "the endpoint was cut off";
    AdaptiveLimit: Refused, "the upstream was overloaded";
    Bulkhead: Refused, "too many at once";
    RateLimiter: Refused, "over the rate limit";
    Auth: Denied, "not authorized";
    Cors: Denied, "the origin is not allowed";
    Size: Denied, "the request was too large";
    RequestTimeout: Denied, "the request came too slowly";
    BadRequest: Denied, "the request was malformed or incomplete";
    NoRoute: Denied, "no route matched";
}

/// How many counters there are.
pub const COUNTERS: usize = Counter::Fallback as usize + 1;

/// A count for each [`Counter`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals(pub [u64; COUNTERS]);

impl Totals {
    fn sum(&self, outcome: Outcome) -> u64 {
        let reasons = REASONS.iter().filter(|it| it.1 == outcome);
        reasons.map(|it| self[it.0]).sum()
    }

    pub(super) fn failed(&self) -> u64 {
        self.sum(Outcome::Failed)
    }

    pub(super) fn denied(&self) -> u64 {
        self.sum(Outcome::Denied)
    }

    pub(super) fn refused(&self) -> u64 {
        self.sum(Outcome::Refused) + self.denied()
    }

    /// The requests that were not served, through no fault of their own.
    pub(super) fn lost(&self) -> u64 {
        self.failed() + self.sum(Outcome::Refused)
    }

    /// What share of the requests `count` is.
    pub(super) fn share(&self, count: u64) -> f64 {
        count as f64 / self.requests().max(1) as f64
    }

    pub(super) fn lost_share(&self) -> f64 {
        self.share(self.lost())
    }

    /// The requests that have ended.
    pub fn requests(&self) -> u64 {
        self[Counter::Served] + self.failed() + self.refused()
    }

    /// The commonest reason among those with these outcomes.
    pub(super) fn commonest(&self, outcomes: &[Outcome]) -> Option<Reason> {
        let reasons = REASONS
            .iter()
            .copied()
            .filter(|it| outcomes.contains(&it.1));
        (reasons.filter(|it| self[it.0] > 0)).max_by_key(|it| self[it.0])
    }

    /// The commonest reason for which requests were lost.
    pub(super) fn commonest_loss(&self) -> Option<Reason> {
        self.commonest(&[Outcome::Failed, Outcome::Refused])
    }
}

impl Index<Counter> for Totals {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Totals {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(sum, more)| *sum += more);
    }
}
