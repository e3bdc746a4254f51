//! How listeners and exporters get at policies and pipelines of every kind.

use std::sync::Arc;

use crate::listeners::PolicyListener;
use crate::report::Reporter;
use crate::{
    BlockingPipeline, Breaker, Bulkhead, Hedge, KeyedPipeline, KeyedRateLimiter, Pipeline,
    PolicyEvent, RateLimiter, Retry, RetryBudget, TimedOutKind, Timeout,
};

/// A policy or a pipeline of any kind, whose figures the crate `breakerbox-admin` can export.
///
/// Only the breakerbox crates implement it.
pub trait Observable: Send + Sync + 'static {
    /// Adds a snapshot of each policy to `figures`.
    #[doc(hidden)]
    fn add_figures(&self, figures: &mut Figures) {
        for pipeline in self.pipelines() {
            add_if_some(pipeline.deadline(), figures);
            add_if_some(pipeline.retry(), figures);
            add_if_some(pipeline.hedge(), figures);
            add_if_some(pipeline.rate_limiter(), figures);
            add_if_some(pipeline.bulkhead(), figures);
            add_if_some(pipeline.breaker(), figures);
            add_if_some(pipeline.timeout(), figures);
        }
    }

    /// The pipelines, without their classifiers.
    #[doc(hidden)]
    fn pipelines(&self) -> Vec<Pipeline> {
        Vec::new()
    }

    /// The breaker, if there is a permanent breaker. The breakers of a keyed pipeline can be evicted.
    #[doc(hidden)]
    fn own_breaker(&self) -> Option<&Breaker> {
        None
    }
}

fn add_if_some(policy: Option<&impl Observable>, figures: &mut Figures) {
    if let Some(policy) = policy {
        policy.add_figures(figures);
    }
}

/// The figures of policies. A policy that is reached in several ways is listed once for each way.
#[derive(Debug, Default)]
pub struct Figures {
    /// The breakers, which exporters read for themselves.
    pub breakers: Vec<Breaker>,
    /// All other policies.
    pub policies: Vec<Observed>,
}

/// One policy's snapshot.
#[derive(Debug)]
pub struct Observed {
    /// `retry`, `hedge`, `budget`, `rate_limiter`, `bulkhead`, `timeout` or `deadline`.
    pub kind: &'static str,
    /// The reporter that counted the totals.
    pub reporter: Reporter,
    /// Identifies the policy's tokens, permits or slots, which policies with different reporters
    /// may share.
    pub state_id: usize,
    /// The fields of the snapshot, by name.
    pub values: Vec<(&'static str, Option<u64>)>,
}

impl Observed {
    /// The value of the snapshot's field of this name, if that field has a value now.
    pub fn get(&self, field: &str) -> Option<u64> {
        self.values.iter().find(|(name, _)| *name == field)?.1
    }
}

impl Observable for Retry {
    fn add_figures(&self, figures: &mut Figures) {
        figures.policies.push(self.observed("retry", 0));
        add_if_some(self.budget(), figures);
    }
}

impl Observable for Hedge {
    fn add_figures(&self, figures: &mut Figures) {
        figures.policies.push(self.observed("hedge", 0));
        add_if_some(self.budget(), figures);
    }
}

impl Observable for RetryBudget {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.policies).push(self.observed("budget", self.state_id()));
    }
}

impl Observable for RateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.policies).push(self.observed("rate_limiter", self.state_id()));
    }
}

impl Observable for KeyedRateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.policies).push(self.observed("rate_limiter", self.state_id()));
    }
}

impl Observable for Bulkhead {
    fn add_figures(&self, figures: &mut Figures) {
        (figures.policies).push(self.observed("bulkhead", self.state_id()));
    }
}

impl Observable for Timeout {
    fn add_figures(&self, figures: &mut Figures) {
        let kind = match self.kind {
            TimedOutKind::Deadline => "deadline",
            _ => "timeout",
        };
        figures.policies.push(self.observed(kind, 0));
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

impl<C: Send + Sync + 'static> Observable for Pipeline<C> {
    fn pipelines(&self) -> Vec<Pipeline> {
        vec![Pipeline::new(Arc::clone(&self.policies))]
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        self.breaker()
    }
}

impl<C: Send + Sync + 'static> Observable for BlockingPipeline<C> {
    fn pipelines(&self) -> Vec<Pipeline> {
        self.0.pipelines()
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        self.breaker()
    }
}

impl<P: 'static, C: Send + Sync + 'static> Observable for KeyedPipeline<P, C> {
    fn pipelines(&self) -> Vec<Pipeline> {
        let all = self.registry().all_attached(&self.template.policies);
        all.into_iter().map(Pipeline::new).collect()
    }
}

impl<T: Observable> Observable for Option<T> {
    fn add_figures(&self, figures: &mut Figures) {
        add_if_some(self.as_ref(), figures);
    }

    fn pipelines(&self) -> Vec<Pipeline> {
        self.as_ref().map(T::pipelines).unwrap_or_default()
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        self.as_ref()?.own_breaker()
    }
}

impl<T: Observable + ?Sized> Observable for Arc<T> {
    fn add_figures(&self, figures: &mut Figures) {
        T::add_figures(self, figures);
    }

    fn pipelines(&self) -> Vec<Pipeline> {
        T::pipelines(self)
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        T::own_breaker(self)
    }
}

/// A policy with a [`Reporter`].
pub trait Reports {
    /// The policy's reporter, so that a reload can replace it with the running policy's reporter.
    fn reporter_mut(policy: &mut Self) -> &mut Reporter;
}

macro_rules! reports {
    ($($policy:ty),*) => {$(
        impl $policy {
            /// The policy's name, which is empty by default.
            pub fn name(&self) -> &str {
                self.reporter.name()
            }

            /// Adds a listener to this policy, its clones and its copies in pipelines. The listener
            /// cannot be removed.
            ///
            /// The listener runs within the call that causes the event, with no lock held, and so
            /// on several threads at once. If the listener panics, the call goes on. The listener
            /// is not told of events that its own calls cause.
            pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
                self.reporter.listen(&(Arc::new(listener) as PolicyListener));
            }

            fn observed(&self, kind: &'static str, state_id: usize) -> Observed {
                let (reporter, values) = (self.reporter.clone(), self.snapshot().named());
                Observed { kind, reporter, state_id, values }
            }
        }

        #[doc(hidden)]
        impl Reports for $policy {
            fn reporter_mut(policy: &mut Self) -> &mut Reporter {
                &mut policy.reporter
            }
        }
    )*};
}

reports!(
    Bulkhead,
    Hedge,
    KeyedRateLimiter,
    RateLimiter,
    Retry,
    RetryBudget,
    Timeout
);
