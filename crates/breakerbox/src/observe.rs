//! How listeners and exporters get at policies and pipelines of every kind.

use std::sync::Arc;

use crate::field::Fields;
use crate::report::{Named, PolicyListener, Reporter};
use crate::{
    Breaker, Bulkhead, Hedge, KeyedRateLimiter, PipelineSnapshot, PolicyEvent, RateLimiter, Retry,
    RetryBudget, TimedOutKind, Timeout,
};

/// A policy or a pipeline of any kind, whose figures the crate `breakerbox-admin` can export.
///
/// Only the breakerbox crates implement it.
pub trait Observable: Send + Sync + 'static {
    /// Adds a snapshot of each policy to `figures`.
    #[doc(hidden)]
    fn add_figures(&self, figures: &mut Figures);

    /// Adds the totals of each pipeline to `pipelines`.
    #[doc(hidden)]
    fn add_pipelines(&self, _pipelines: &mut Vec<PipelineTotals>) {}

    /// The settings of the pipeline of this name, by policy.
    #[doc(hidden)]
    fn settings_of(&self, _pipeline: &str) -> Fields {
        Fields::new()
    }

    /// The breaker, if there is a permanent breaker. The breakers of a keyed pipeline can be evicted.
    #[doc(hidden)]
    fn own_breaker(&self) -> Option<&Breaker> {
        None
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

impl Figures {
    fn add(&mut self, kind: &'static str, reporter: &Reporter, state_id: usize, of: impl Named) {
        self.policies.push(Observed {
            kind,
            reporter: reporter.clone(),
            state_id,
            values: of.named(),
        });
    }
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

/// What the callers of one pipeline got.
#[derive(Debug)]
pub struct PipelineTotals {
    /// The pipeline's own name, its key, or else its breaker's name.
    pub name: String,
    /// A number that clones of a pipeline share, and that no other live pipeline has.
    pub id: usize,
    /// The pipeline's breaker.
    pub breaker: Option<Breaker>,
    /// The pipeline's bulkhead.
    pub bulkhead: Option<Bulkhead>,
    /// How the pipeline's calls have ended.
    pub calls: PipelineSnapshot,
    /// The number of the pipeline's retries and backups.
    pub retries: u64,
}

impl Observable for Retry {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add("retry", &self.reporter, 0, self.snapshot());
        self.budget.add_figures(figures);
    }
}

impl Observable for Hedge {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add("hedge", &self.reporter, 0, self.snapshot());
        self.budget.add_figures(figures);
    }
}

impl Observable for RetryBudget {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add("budget", &self.reporter, self.state_id(), self.snapshot());
    }
}

impl Observable for RateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add(
            "rate_limiter",
            &self.reporter,
            self.state_id(),
            self.snapshot(),
        );
    }
}

impl Observable for KeyedRateLimiter {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add(
            "rate_limiter",
            &self.reporter,
            self.state_id(),
            self.snapshot(),
        );
    }
}

impl Observable for Bulkhead {
    fn add_figures(&self, figures: &mut Figures) {
        figures.add("bulkhead", &self.reporter, self.state_id(), self.snapshot());
    }
}

impl Observable for Timeout {
    fn add_figures(&self, figures: &mut Figures) {
        let kind = match self.kind {
            TimedOutKind::Deadline => "deadline",
            _ => "timeout",
        };
        figures.add(kind, &self.reporter, 0, self.snapshot());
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

    fn add_pipelines(&self, pipelines: &mut Vec<PipelineTotals>) {
        self.iter().for_each(|inner| inner.add_pipelines(pipelines));
    }

    fn settings_of(&self, pipeline: &str) -> Fields {
        (self.iter().flat_map(|inner| inner.settings_of(pipeline))).collect()
    }

    fn own_breaker(&self) -> Option<&Breaker> {
        self.as_ref()?.own_breaker()
    }
}

impl<T: Observable + ?Sized> Observable for Arc<T> {
    fn add_figures(&self, figures: &mut Figures) {
        T::add_figures(self, figures);
    }

    fn add_pipelines(&self, pipelines: &mut Vec<PipelineTotals>) {
        T::add_pipelines(self, pipelines);
    }

    fn settings_of(&self, pipeline: &str) -> Fields {
        T::settings_of(self, pipeline)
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
