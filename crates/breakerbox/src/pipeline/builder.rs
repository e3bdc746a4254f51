//! Building pipelines.

use std::sync::Arc;
use std::time::Duration;

use super::PolicySet;
use crate::clock::Time;
use crate::config_error::{require, validate_name};
use crate::registry::Preference;
use crate::report::Reporter;
use crate::{
    BlockingPipeline, Breaker, Bulkhead, ConfigError, Hedge, KeyedPipeline, Pipeline, RateLimiter,
    Registry, Retry, Settings, TimedOutKind, Timeout, Timer,
};

/// Builds a [`Pipeline`] or a [`BlockingPipeline`]. The order of the calls does not matter.
#[derive(Clone, Default)]
#[must_use]
pub struct PipelineBuilder {
    name: Arc<str>,
    policies: PolicySet,
    /// The deadline and the timeout become policies only in `build`, so that clones of the builder
    /// share no totals.
    deadline: Option<Duration>,
    timeout: Option<Duration>,
    is_adaptive: bool,
    /// Whether the policies have been made and named, so that clones share their totals.
    is_complete: bool,
}

impl PipelineBuilder {
    /// Sets the pipeline's name, of up to 1,024 bytes, which its unnamed policies also take. The
    /// default is the breaker's name. In a keyed pipeline the key is the name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into().into();
        self
    }

    /// Adds an [adaptive bulkhead](Bulkhead::adaptive) unless a bulkhead is given, and a breaker with
    /// [`Settings::adaptive`] unless a breaker is given. Both run on the pipeline's timer. Together
    /// they tell an overload from an outage: an overload limits calls, and an outage opens the circuit.
    pub fn adaptive(mut self) -> Self {
        self.is_adaptive = true;
        self
    }

    /// Limits the whole call, with all its attempts and waits. Async only.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// Retries failures and timeouts.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.policies.retry = Some(retry);
        self
    }

    /// Starts backups of slow attempts. Async only.
    pub fn hedge(mut self, hedge: Hedge) -> Self {
        self.policies.hedge = Some(hedge);
        self
    }

    /// Takes one permit for each attempt.
    pub fn rate_limiter(mut self, limiter: RateLimiter) -> Self {
        self.policies.rate_limiter = Some(limiter);
        self
    }

    /// Takes a slot for each attempt.
    pub fn bulkhead(mut self, bulkhead: Bulkhead) -> Self {
        self.policies.bulkhead = Some(bulkhead);
        self
    }

    /// Puts each attempt through a breaker.
    pub fn breaker(mut self, breaker: Breaker) -> Self {
        self.policies.breaker = Some(breaker);
        self
    }

    /// Limits each attempt, not counting its waits for the rate limiter and the bulkhead. Async only.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Sets the timer of an async pipeline. With the `tokio` feature, the default is tokio's timer.
    pub fn timer(mut self, timer: impl Timer) -> Self {
        self.policies.timer = Some(Arc::new(timer));
        self
    }

    /// Builds a pipeline for async calls.
    ///
    /// # Errors
    ///
    /// A time limit is zero, or a policy has to sleep and there is no timer.
    pub fn build(mut self) -> Result<Pipeline, ConfigError> {
        self.add_adaptive_breaker()?;
        self.build_with_given_breaker()
    }

    fn build_with_given_breaker(self) -> Result<Pipeline, ConfigError> {
        let mut policies = self.share_totals()?.policies;
        #[cfg(feature = "tokio")]
        policies
            .timer
            .get_or_insert_with(|| Arc::new(crate::TokioTimer::new()));
        let range = "set, or the tokio feature on, for a pipeline that sleeps or times out";
        require(
            policies.timer.is_some() || !policies.need_timer(),
            "timer",
            "missing",
            range,
        )?;
        if let (Some(retry), Some(hedge)) = (&policies.retry, &mut policies.hedge)
            && let (Some(outer), Some(inner)) = (&retry.budget, &hedge.budget)
        {
            hedge.earns = outer.state_id() != inner.state_id();
        }
        policies.share_timeout();
        Ok(Pipeline::new(Arc::new(policies)))
    }

    /// Builds a pipeline for blocking calls. Its policies sleep on their own clocks.
    ///
    /// # Errors
    ///
    /// The builder has a deadline, a hedge or a timeout, none of which can interrupt a blocking
    /// call. A timer is also an error, unless the pipeline is adaptive.
    pub fn build_blocking(mut self) -> Result<BlockingPipeline, ConfigError> {
        self.add_adaptive_breaker()?;
        self.build_blocking_with_given_breaker()
    }

    fn build_blocking_with_given_breaker(mut self) -> Result<BlockingPipeline, ConfigError> {
        self = self.share_totals()?;
        let async_only = [
            ("deadline", self.policies.deadline.is_some()),
            ("hedge", self.policies.hedge.is_some()),
            ("timeout", self.policies.timeout.is_some()),
            ("timer", self.policies.timer.is_some() && !self.is_adaptive),
        ];
        for (setting, is_set) in async_only {
            require(!is_set, setting, "set", "left out of a blocking pipeline")?;
        }
        Ok(BlockingPipeline(Pipeline::new(Arc::new(self.policies))))
    }

    /// Builds a pipeline for each key. A key's breaker is the breaker of that name in `registry`.
    /// Its bulkhead, rate limiter and budgets are fresh copies of the policies in this builder.
    ///
    /// If the builder is [adaptive](Self::adaptive), new breakers have the adaptive preset unless
    /// the registry was given defaults. They run on the builder's timer unless the registry was
    /// given a clock.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build). A breaker in the builder is also an error, since no key would
    /// use it.
    pub fn build_keyed(self, registry: Registry) -> Result<KeyedPipeline, ConfigError> {
        let preference = self.preference();
        KeyedPipeline::new(self.build_with_given_breaker()?, registry, preference)
    }

    /// Like [`build_keyed`](Self::build_keyed), for blocking calls.
    ///
    /// # Errors
    ///
    /// As for [`build_blocking`](Self::build_blocking). A breaker in the builder is also an error.
    pub fn build_keyed_blocking(
        self,
        registry: Registry,
    ) -> Result<KeyedPipeline<BlockingPipeline>, ConfigError> {
        let preference = self.preference();
        let template = self.build_blocking_with_given_breaker()?.0;
        KeyedPipeline::new(template, registry, preference)
    }

    /// Creates and names the policies. Later clones of the builder share these policies and their
    /// totals.
    #[doc(hidden)]
    pub fn share_totals(mut self) -> Result<Self, ConfigError> {
        validate_name(&self.name)?;
        self.add_adaptive_bulkhead();
        let policies = &mut self.policies;
        if let Some(limit) = self.timeout.take() {
            policies.timeout = Some(Timeout::new(limit)?);
        }
        if let Some(limit) = self.deadline.take() {
            policies.deadline = Some(Timeout::of_kind(TimedOutKind::Deadline, "deadline", limit)?);
        }
        let name = match &policies.breaker {
            Some(breaker) if self.name.is_empty() => breaker.name().into(),
            _ => Arc::clone(&self.name),
        };
        if !std::mem::replace(&mut self.is_complete, true) {
            policies.reporter = Reporter::new(Arc::clone(&name));
        }
        policies.visit_reporters(&name, Reporter::name_if_unnamed);
        Ok(self)
    }

    /// The policies of a builder that has been through [`share_totals`](Self::share_totals), to be
    /// observed but not run.
    #[doc(hidden)]
    pub fn preview(&self) -> Pipeline {
        Pipeline::new(Arc::new(self.policies.clone()))
    }

    fn preference(&self) -> Option<Preference> {
        self.is_adaptive.then(|| Preference {
            settings: Settings::adaptive(),
            time: self.time(),
        })
    }

    fn add_adaptive_breaker(&mut self) -> Result<(), ConfigError> {
        if self.is_adaptive && self.policies.breaker.is_none() {
            let mut breaker = Breaker::builder().name(&*self.name);
            breaker.options.time = self.time();
            self.policies.breaker = Some(breaker.settings(Settings::adaptive()).build()?);
            self.policies.breaker_is_implied = true;
        }
        Ok(())
    }

    fn add_adaptive_bulkhead(&mut self) {
        if self.is_adaptive && self.policies.bulkhead.is_none() {
            let mut bulkhead = Bulkhead::adaptive_builder();
            bulkhead.time = self.time();
            self.policies.bulkhead = Some(bulkhead.build().expect("the defaults are valid"));
        }
    }

    fn time(&self) -> Time {
        (self.policies.timer.clone()).map_or_else(Time::of_runtime, |timer| Time::Custom(timer))
    }
}

opaque_debug!(PipelineBuilder);
