//! Gives listeners and exporters access to the policies of a pipeline.

use std::sync::Arc;

use super::PolicySet;
use crate::field::Fields;
use crate::observe::{Figures, PipelineTotals};
use crate::report::{PolicyListener, Reporter};
use crate::{
    BlockingPipeline, Breaker, Bulkhead, Hedge, KeyedPipeline, Observable, Pipeline,
    PipelineSnapshot, PolicyEvent, RateLimiter, Retry, Timeout,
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

    /// The settings of each policy but the breaker, outermost first.
    pub(crate) fn describe(&self) -> Fields {
        crate::fields![
            "deadline_ms": self.deadline.as_ref().map(Timeout::limit),
            "retry": self.retry.as_ref().map(Retry::describe),
            "hedge": self.hedge.as_ref().map(Hedge::describe),
            "rate_limiter": self.rate_limiter.as_ref().map(RateLimiter::describe),
            "bulkhead": self.bulkhead.as_ref().map(Bulkhead::describe),
            "timeout_ms": self.timeout.as_ref().map(Timeout::limit),
        ]
    }

    pub(crate) fn listen(&self, listener: &PolicyListener) {
        let listen = |reporter: &mut Reporter, _: &_| reporter.listen(listener);
        self.clone().visit_reporters(&Arc::default(), listen);
    }
}

impl Observable for PolicySet {
    fn add_figures(&self, figures: &mut Figures) {
        self.deadline.add_figures(figures);
        self.retry.add_figures(figures);
        self.hedge.add_figures(figures);
        self.rate_limiter.add_figures(figures);
        self.bulkhead.add_figures(figures);
        self.breaker.add_figures(figures);
        self.timeout.add_figures(figures);
    }

    fn add_pipelines(&self, pipelines: &mut Vec<PipelineTotals>) {
        let retries = self.retry.iter().map(|retry| retry.snapshot().retries);
        let backups = self.hedge.iter().map(|hedge| hedge.snapshot().backups);
        pipelines.push(PipelineTotals {
            name: self.reporter.name().to_owned(),
            id: self.reporter.id(),
            breaker: self.breaker.clone(),
            bulkhead: self.bulkhead.clone(),
            calls: self.snapshot(),
            retries: retries.chain(backups).sum(),
        });
    }

    fn settings_of(&self, pipeline: &str) -> Fields {
        match self.reporter.name() == pipeline {
            true => self.describe(),
            false => Fields::new(),
        }
    }
}

macro_rules! policy_accessors {
    ($pipeline:ident { $($field:ident: $policy:ty = $words:literal),* }) => {
        impl<C> $pipeline<C> {
            /// How the pipeline's calls have ended for their callers.
            pub fn snapshot(&self) -> PipelineSnapshot {
                self.policies.snapshot()
            }

            $(
                #[doc = concat!("The pipeline's ", $words, ", if any.")]
                pub fn $field(&self) -> Option<&$policy> {
                    self.policies.$field.as_ref()
                }
            )*

            /// [Adds a listener](Retry::on_event) to each of the pipeline's policies and budgets.
            /// For the breaker's transitions, use [`Breaker::subscribe`].
            pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
                self.policies.listen(&(Arc::new(listener) as PolicyListener));
            }
        }

        impl<C: Send + Sync + 'static> Observable for $pipeline<C> {
            fn add_pipelines(&self, pipelines: &mut Vec<PipelineTotals>) {
                self.policies.add_pipelines(pipelines);
            }

            fn settings_of(&self, pipeline: &str) -> Fields {
                self.policies.settings_of(pipeline)
            }

            fn add_figures(&self, figures: &mut Figures) {
                self.policies.add_figures(figures);
            }

            fn own_breaker(&self) -> Option<&Breaker> {
                self.breaker()
            }
        }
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

impl<P, C> KeyedPipeline<P, C> {
    /// [Adds a listener](Pipeline::on_event) to the pipelines of all keys, present and future.
    pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
        (self.template_policies()).listen(&(Arc::new(listener) as PolicyListener));
    }
}

impl<P: 'static, C: Send + Sync + 'static> Observable for KeyedPipeline<P, C> {
    fn add_pipelines(&self, pipelines: &mut Vec<PipelineTotals>) {
        self.all().for_each(|key| key.add_pipelines(pipelines));
    }

    fn settings_of(&self, pipeline: &str) -> Fields {
        (self.all().flat_map(|key| key.settings_of(pipeline))).collect()
    }

    fn add_figures(&self, figures: &mut Figures) {
        self.all().for_each(|key| key.add_figures(figures));
    }
}
