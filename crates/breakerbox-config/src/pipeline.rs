//! Pipelines as the files describe them, and how they become the library's policies.

use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::{
    Backoff, Bulkhead, BulkheadBuilder, ConfigError, Hedge, ManualClock, Pipeline, PipelineBuilder,
    Rate, RateLimiter, RateLimiterBuilder, Retry, RetryBudget, RetryBuilder, Timer, fields,
};

/// The policies of one named pipeline.
#[derive(Clone, Debug, Default)]
pub struct PipelineConfig {
    pub deadline: Option<Duration>,
    pub retry: Option<RetryConfig>,
    pub hedge: Option<HedgeConfig>,
    pub rate_limiter: Option<RateLimiterConfig>,
    pub bulkhead: Option<BulkheadConfig>,
    /// A key of [`Config::breakers`](crate::Config::breakers).
    pub breaker: Option<String>,
    pub timeout: Option<Duration>,
}

impl PipelineConfig {
    /// The settings of the pipeline's policies, as the library describes them.
    pub fn describe(&self) -> Fields {
        let policies = self
            .builder("", None::<&ManualClock>)
            .and_then(PipelineBuilder::share_totals);
        let mut fields = policies.map_or(Fields::new(), |it| it.preview().describe());
        fields.extend(fields!["breaker": self.breaker.as_deref()]);
        fields
    }

    /// Returns a builder with every policy but the breaker, which comes from the registry.
    pub(crate) fn builder<T: Timer + Clone>(
        &self,
        name: &str,
        timer: Option<&T>,
    ) -> Result<PipelineBuilder, ConfigError> {
        let mut pipeline = Pipeline::builder().name(name);
        let clock = || timer.cloned().into_iter();
        if let Some(limit) = self.deadline {
            pipeline = pipeline.deadline(limit);
        }
        if let Some(retry) = &self.retry {
            let retry = clock().fold(retry.builder()?.name(name), RetryBuilder::clock);
            pipeline = pipeline.retry(retry.build()?);
        }
        if let Some(hedge) = &self.hedge {
            pipeline = pipeline.hedge(hedge.build()?);
        }
        if let Some(limiter) = &self.rate_limiter {
            let limiter = clock().fold(limiter.builder().name(name), RateLimiterBuilder::clock);
            pipeline = pipeline.rate_limiter(limiter.build()?);
        }
        if let Some(bulkhead) = &self.bulkhead {
            let bulkhead = clock().fold(bulkhead.builder().name(name), BulkheadBuilder::clock);
            pipeline = pipeline.bulkhead(bulkhead.build()?);
        }
        if let Some(limit) = self.timeout {
            pipeline = pipeline.timeout(limit);
        }
        Ok(pipeline)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BudgetConfig {
    pub tokens: u32,
    pub per_success: f64,
}

impl Default for BudgetConfig {
    fn default() -> Self {
        Self {
            tokens: 100,
            per_success: 0.1,
        }
    }
}

impl BudgetConfig {
    fn build(self) -> Result<RetryBudget, ConfigError> {
        RetryBudget::new(self.tokens, self.per_success)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RetryConfig {
    pub retries: u32,
    pub backoff: Backoff,
    pub budget: Option<BudgetConfig>,
    pub give_up_after: Option<Duration>,
    pub max_retry_after: Option<Duration>,
    pub retry_rejections: bool,
}

impl Default for RetryConfig {
    fn default() -> Self {
        Self {
            retries: 3,
            backoff: Backoff::default(),
            budget: Some(BudgetConfig::default()),
            give_up_after: None,
            max_retry_after: None,
            retry_rejections: false,
        }
    }
}

impl RetryConfig {
    pub fn builder(&self) -> Result<RetryBuilder, ConfigError> {
        let retry = Retry::builder()
            .retries(self.retries)
            .backoff(self.backoff)
            .retry_rejections(self.retry_rejections);
        let retry = (self.give_up_after.into_iter()).fold(retry, RetryBuilder::give_up_after);
        let retry = (self.max_retry_after.into_iter()).fold(retry, RetryBuilder::max_retry_after);
        Ok(match self.budget {
            Some(budget) => retry.budget(budget.build()?),
            None => retry.without_budget(),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HedgeConfig {
    pub delay: Duration,
    pub backups: u32,
    pub budget: Option<BudgetConfig>,
}

impl HedgeConfig {
    pub fn build(&self) -> Result<Hedge, ConfigError> {
        let hedge = Hedge::builder(self.delay).backups(self.backups);
        match self.budget {
            Some(budget) => hedge.budget(budget.build()?).build(),
            None => hedge.without_budget().build(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RateLimiterConfig {
    pub rate: Rate,
    pub max_wait: Duration,
}

impl RateLimiterConfig {
    pub fn builder(&self) -> RateLimiterBuilder {
        RateLimiter::builder(self.rate).max_wait(self.max_wait)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BulkheadConfig {
    pub is_adaptive: bool,
    /// The number of slots. For an adaptive bulkhead this is the ceiling, which may be
    /// [`NO_CEILING`](Self::NO_CEILING).
    pub max_concurrent: u32,
    pub queue: u32,
    /// The longest wait in the queue, or `None` for no limit.
    pub max_wait: Option<Duration>,
}

impl BulkheadConfig {
    pub const NO_CEILING: u32 = u32::MAX;
    pub const ADAPTIVE: Self = Self {
        is_adaptive: true,
        max_concurrent: Self::NO_CEILING,
        queue: 0,
        max_wait: None,
    };

    /// A fixed bulkhead. A wait of zero leaves no queue. Any other wait gets a queue of 1,000, unless
    /// `queue` is given.
    pub fn new(max_concurrent: u32, queue: Option<u32>, max_wait: Option<Duration>) -> Self {
        let (queue, max_wait) = match max_wait {
            Some(Duration::ZERO) => (0, None),
            Some(_) => (queue.unwrap_or(1_000), max_wait),
            None => (queue.unwrap_or(0), None),
        };
        Self {
            is_adaptive: false,
            max_concurrent,
            queue,
            max_wait,
        }
    }

    pub fn longest_wait(&self) -> Duration {
        if self.queue == 0 {
            Duration::ZERO
        } else {
            self.max_wait.unwrap_or(Duration::MAX)
        }
    }

    pub fn builder(&self) -> BulkheadBuilder {
        let mut bulkhead = Bulkhead::builder(self.max_concurrent).queue(self.queue);
        if self.is_adaptive {
            bulkhead = bulkhead.adaptive();
        }
        self.max_wait
            .into_iter()
            .fold(bulkhead, BulkheadBuilder::max_wait)
    }
}
