//! Gives listeners and exporters access to the policies of a pipeline.

use std::sync::Arc;

use super::PolicySet;
use crate::field::Fields;
use crate::listeners::PolicyListener;
use crate::report::Reporter;
use crate::{
    BlockingPipeline, Breaker, Bulkhead, Hedge, Pipeline, PipelineSnapshot, PolicyEvent,
    RateLimiter, Retry, Timeout,
};

impl PolicySet {
    /// Calls `visit` with each policy's reporter, and that policy's name in a pipeline called `name`.
    pub(super) fn visit_reporters(
        &mut self,
        name: &Arc<str>,
        mut visit: impl FnMut(&mut Reporter, &Arc<str>),
    ) {
        if let Some(retry) = &mut self.retry {
            retry.visit_reporters(name, &mut visit);
        }
        if let Some(hedge) = &mut self.hedge {
            hedge.visit_reporters(name, &mut visit);
        }
        let others = [
            Some(&mut self.reporter),
            self.deadline.as_mut().map(|it| &mut it.reporter),
            self.rate_limiter.as_mut().map(|it| &mut it.reporter),
            self.bulkhead.as_mut().map(|it| &mut it.reporter),
            self.timeout.as_mut().map(|it| &mut it.reporter),
        ];
        (others.into_iter().flatten()).for_each(|reporter| visit(reporter, name));
    }
}

impl<C> Pipeline<C> {
    fn policies(&self) -> &PolicySet {
        &self.policies
    }

    /// The reporter that has the pipeline's name and totals.
    #[doc(hidden)]
    pub fn reporter(&self) -> &Reporter {
        &self.policies.reporter
    }

    /// The settings of each policy but the breaker, outermost first.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        crate::fields![
            "deadline_ms": self.deadline().map(Timeout::limit),
            "retry": self.retry().map(Retry::describe),
            "hedge": self.hedge().map(Hedge::describe),
            "rate_limiter": self.rate_limiter().map(RateLimiter::describe),
            "bulkhead": self.bulkhead().map(Bulkhead::describe),
            "timeout_ms": self.timeout().map(Timeout::limit),
        ]
    }

    /// Like [`on_event`](Self::on_event). A policy that already has this listener does not get it twice.
    #[doc(hidden)]
    pub fn listen(&self, listener: &PolicyListener) {
        let listen = |reporter: &mut Reporter, _: &_| reporter.listen(listener);
        PolicySet::clone(&self.policies).visit_reporters(&Arc::default(), listen);
    }

    /// [Adds a listener](Retry::on_event) to each of the pipeline's policies and budgets. For the
    /// breaker's transitions, use [`Breaker::subscribe`].
    pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
        self.listen(&(Arc::new(listener) as PolicyListener));
    }

    /// How the pipeline's calls have ended for their callers.
    pub fn snapshot(&self) -> PipelineSnapshot {
        PipelineSnapshot::of(self.reporter())
    }
}

impl<C> BlockingPipeline<C> {
    fn policies(&self) -> &PolicySet {
        &self.0.policies
    }

    /// Like [`Pipeline::on_event`].
    pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
        self.0.on_event(listener);
    }

    /// How the pipeline's calls have ended for their callers.
    pub fn snapshot(&self) -> PipelineSnapshot {
        self.0.snapshot()
    }
}

macro_rules! policy_accessors {
    ($pipeline:ident { $($field:ident: $policy:ty = $words:literal),* }) => {
        impl<C> $pipeline<C> {$(
            #[doc = concat!("The pipeline's ", $words, ", if any.")]
            pub fn $field(&self) -> Option<&$policy> {
                self.policies().$field.as_ref()
            }
        )*}
    };
}

policy_accessors!(Pipeline {
    deadline: Timeout = "deadline",
    retry: Retry = "retry",
    hedge: Hedge = "hedge",
    rate_limiter: RateLimiter = "rate limiter",
    bulkhead: Bulkhead = "bulkhead",
    breaker: Breaker = "breaker",
    timeout: Timeout = "timeout"
});

policy_accessors!(BlockingPipeline {
    retry: Retry = "retry",
    rate_limiter: RateLimiter = "rate limiter",
    bulkhead: Bulkhead = "bulkhead",
    breaker: Breaker = "breaker"
});
