//! How exporters read policies, whatever holds them.

use std::sync::Arc;

use super::{
    BudgetSnapshot, BulkheadSnapshot, HedgeSnapshot, RateLimiterSnapshot, Reporter, RetrySnapshot,
    TimeoutSnapshot,
};
use crate::internals::describe::Fields;
use crate::{
    Breaker, Bulkhead, Hedge, KeyedRateLimiter, RateLimiter, Retry, RetryBudget, TimedOutKind,
    Timeout,
};

/// A policy or a pipeline of any kind, whose figures the crate `breakerbox-admin` can export.
///
/// Only the breakerbox crates implement it.
pub trait Observable: Send + Sync + 'static {
    /// Adds a snapshot of each of its policies.
    #[doc(hidden)]
    fn add_figures(&self, figures: &mut Figures);

    /// Adds each of its bulkheads that works with a breaker.
    #[doc(hidden)]
    fn add_limits(&self, _limits: &mut Vec<Limit>) {}

    /// The settings of the policies that work with the breaker of this name, by policy.
    #[doc(hidden)]
    fn settings_beside(&self, _breaker: &str) -> Fields {
        Fields::new()
    }

    /// Its breaker, if it has one for good. Those of a keyed pipeline come and go.
    #[doc(hidden)]
    fn own_breaker(&self) -> Option<&Breaker> {
        None
    }
}

/// Snapshots by their kind. A policy that is reached in several ways is there as often.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Figures {
    pub breakers: Vec<Breaker>,
    pub retries: Vec<Observed<RetrySnapshot>>,
    pub hedges: Vec<Observed<HedgeSnapshot>>,
    pub budgets: Vec<Observed<BudgetSnapshot>>,
    pub rate_limiters: Vec<Observed<RateLimiterSnapshot>>,
    pub bulkheads: Vec<Observed<BulkheadSnapshot>>,
    pub timeouts: Vec<Observed<TimeoutSnapshot>>,
    pub deadlines: Vec<Observed<TimeoutSnapshot>>,
}

/// One policy's snapshot.
#[derive(Debug)]
pub struct Observed<Snapshot> {
    /// Whose totals they are.
    pub reporter: Reporter,
    /// Whose tokens, permits or slots they are. Policies with different reporters may share those.
    pub state_id: usize,
    /// The figures.
    pub snapshot: Snapshot,
}

/// The concurrency limit in front of a breaker.
#[derive(Debug)]
pub struct Limit {
    /// The breaker's name.
    pub breaker: String,
    /// The limit.
    pub slots: Bulkhead,
    /// The calls that it has kept from that breaker.
    pub refusals: u64,
}

fn observed<S>(reporter: &Reporter, state_id: usize, snapshot: S) -> Observed<S> {
    Observed {
        reporter: reporter.clone(),
        state_id,
        snapshot,
    }
}

impl Observable for Retry {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.retries).push(observed(&self.reporter, 0, self.snapshot()));
        self.budget.add_figures(figures);
    }
}

impl Observable for Hedge {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.hedges).push(observed(&self.reporter, 0, self.snapshot()));
        self.budget.add_figures(figures);
    }
}

impl Observable for RetryBudget {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.budgets).push(observed(&self.reporter, self.state_id(), self.snapshot()));
    }
}

impl Observable for RateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.rate_limiters).push(observed(&self.reporter, self.state_id(), self.snapshot()));
    }
}

impl Observable for KeyedRateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.rate_limiters).push(observed(&self.reporter, self.state_id(), self.snapshot()));
    }
}

impl Observable for Bulkhead {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.bulkheads).push(observed(&self.reporter, self.state_id(), self.snapshot()));
    }
}

impl Observable for Timeout {
    fn add_figures(&self, figures: &mut Figures) {
        let kind = match self.kind {
            TimedOutKind::Deadline => &mut figures.deadlines,
            _ => &mut figures.timeouts,
        };
        kind.push(observed(&self.reporter, 0, self.snapshot()));
    }
}

impl Observable for Breaker {
    fn add_figures(&self, figures: &mut Figures) {
        figures.breakers.push(self.clone());
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        Some(self)
    }
}

impl<T: Observable> Observable for Option<T> {
    fn add_figures(&self, figures: &mut Figures) {
        self.iter().for_each(|inner| inner.add_figures(figures));
    }

    fn add_limits(&self, limits: &mut Vec<Limit>) {
        self.iter().for_each(|inner| inner.add_limits(limits));
    }

    fn settings_beside(&self, breaker: &str) -> Fields {
        (self.iter().flat_map(|inner| inner.settings_beside(breaker))).collect()
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        self.as_ref()?.own_breaker()
    }
}

impl<T: Observable + ?Sized> Observable for Arc<T> {
    fn add_figures(&self, figures: &mut Figures) {
        T::add_figures(self, figures);
    }

    fn add_limits(&self, limits: &mut Vec<Limit>) {
        T::add_limits(self, limits);
    }

    fn settings_beside(&self, breaker: &str) -> Fields {
        T::settings_beside(self, breaker)
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        T::own_breaker(self)
    }
}
