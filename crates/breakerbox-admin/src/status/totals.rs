//! What the clients of a route got, or the callers of a pipeline.

use std::ops::{AddAssign, Index, IndexMut};

use derive_more::Display;

#[derive(Clone, Copy, PartialEq, Eq, Display)]
#[display(rename_all = "kebab-case")]
pub(super) enum RequestOutcome {
    Failed,
    Refused,
    /// The request was refused because it was unauthorized or malformed. Such refusals never make an outage.
    #[display("refused")]
    Denied,
}

/// A reason why a request was not served, with the text that the dashboard shows for the reason.
#[derive(Clone, Copy)]
pub(super) struct ReasonInfo {
    pub(super) outcome: RequestOutcome,
    pub(super) counter: Counter,
    pub(super) text: &'static str,
}

macro_rules! reasons {
    ($($reason:ident: $outcome:ident, $words:literal;)*) => {
        /// What a unit counts. Each request counts once, as `Served` or under a reason, which has the same name in the
        /// gateway's log. `Retry`, `FailedFallback` and `Fallback` are counted in addition.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
        #[display(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum Counter { Served, $($reason,)* Retry, FailedFallback, Fallback }

        pub(super) const REASONS: &[ReasonInfo] = &[
            $(ReasonInfo { outcome: RequestOutcome::$outcome, counter: Counter::$reason, text: $words }),*
        ];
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
    Bulkhead: Refused, "the bulkhead was full";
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
    fn sum(&self, outcome: RequestOutcome) -> u64 {
        let reasons = REASONS.iter().filter(|it| it.outcome == outcome);
        reasons.map(|it| self[it.counter]).sum()
    }

    pub(super) fn failed(&self) -> u64 {
        self.sum(RequestOutcome::Failed)
    }

    pub(super) fn denied(&self) -> u64 {
        self.sum(RequestOutcome::Denied)
    }

    pub(super) fn refused(&self) -> u64 {
        self.sum(RequestOutcome::Refused) + self.denied()
    }

    /// The requests that failed or were refused, apart from unauthorized and malformed requests.
    pub(super) fn lost(&self) -> u64 {
        self.failed() + self.sum(RequestOutcome::Refused)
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

    /// The commonest of the reasons that have one of these outcomes.
    pub(super) fn commonest(&self, outcomes: &[RequestOutcome]) -> Option<ReasonInfo> {
        let has_occurred =
            |it: &&ReasonInfo| outcomes.contains(&it.outcome) && self[it.counter] > 0;
        let reasons = REASONS.iter().filter(has_occurred);
        reasons.max_by_key(|it| self[it.counter]).copied()
    }

    /// The commonest reason for which requests were lost.
    pub(super) fn commonest_loss(&self) -> Option<ReasonInfo> {
        self.commonest(&[RequestOutcome::Failed, RequestOutcome::Refused])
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
