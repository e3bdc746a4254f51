//! The access log, and the log of what went wrong with upstreams.

use std::time::Duration;

use breakerbox::{Outcome, Rate, RateLimiter};

use crate::exchange::Exchange;
use crate::plan::Route;
use crate::reply::{Failure, FailureKind};

/// Keeps an outage from flooding the log: ten lines at once, then one a second.
pub(crate) struct Throttle(RateLimiter);

impl Throttle {
    pub(crate) fn new() -> Self {
        let rate = Rate::new(1, Duration::from_secs(1)).with_burst(10);
        Self(RateLimiter::builder(rate).build().expect("a valid rate"))
    }

    pub(crate) fn allows(&self) -> bool {
        self.0.try_acquire(1).is_ok()
    }
}

pub(crate) struct FailureLog(Throttle);

impl FailureLog {
    pub(crate) fn new() -> Self {
        Self(Throttle::new())
    }

    /// Logs a failure once, however many filters it passes on its way out.
    pub(crate) fn note(&self, failure: &mut Failure, route: &Route) {
        let is_news = failure.kind.outcome() == Outcome::Failure
            || (matches!(
                failure.kind,
                FailureKind::Overloaded | FailureKind::Declined
            ) && failure.detail.is_some());
        if is_news && !std::mem::replace(&mut failure.is_logged, true) && self.0.allows() {
            tracing::warn!(target: "breakerbox_gateway", route = route.config.id, error = failure.describe(), "upstream failed");
        }
    }
}

/// The query is left out, since it often holds secrets.
pub(crate) fn access(exchange: &Exchange, status: u16, bytes: u64, is_complete: bool) {
    let plan = &exchange.site.plan;
    if plan.access_log {
        tracing::info!(
            target: "breakerbox_gateway::access",
            id = %exchange.id,
            client = %exchange.client.address.ip(),
            method = exchange.method.as_str(),
            path = exchange.target.path(),
            route = exchange.route.get().map(|place| plan.routes[place].config.id.as_str()),
            status,
            bytes,
            complete = is_complete,
            duration_ms = exchange.started.elapsed().as_micros() as f64 / 1e3,
            "request"
        );
    }
}
