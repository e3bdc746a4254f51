//! Pipelines as the files describe them, and how they become the library's policies.

use std::time::Duration;

use breakerbox::internals::report::share_totals;
use breakerbox::{
    Backoff, Bulkhead, BulkheadBuilder, ConfigError, Hedge, Pipeline, PipelineBuilder, Rate,
    RateLimiter, RateLimiterBuilder, Registry, Retry, RetryBudget, RetryBuilder, Timer,
};

/// The policies that go by one name.
#[derive(Clone, Debug, Default)]
pub(crate) struct PipelineConfig {
    pub(crate) deadline: Option<Duration>,
    pub(crate) retry: Option<RetryConfig>,
    pub(crate) hedge: Option<HedgeConfig>,
    pub(crate) rate_limiter: Option<RateLimiterConfig>,
    pub(crate) bulkhead: Option<BulkheadConfig>,
    /// A key of [`Config::breakers`](crate::Config::breakers).
    pub(crate) breaker: Option<String>,
    pub(crate) timeout: Option<Duration>,
}

impl PipelineConfig {
    pub(crate) fn builder<T: Timer + Clone>(
        &self,
        name: &str,
        registry: &Registry,
        timer: Option<&T>,
    ) -> Result<PipelineBuilder, ConfigError> {
        let mut pipeline = Pipeline::builder().name(name);
        if let Some(limit) = self.deadline {
            pipeline = pipeline.deadline(limit);
        }
        if let Some(retry) = &self.retry {
            let retry = timer
                .cloned()
                .into_iter()
                .fold(retry.builder()?.name(name), RetryBuilder::clock);
            pipeline = pipeline.retry(retry.build()?);
        }
        if let Some(hedge) = &self.hedge {
            pipeline = pipeline.hedge(hedge.build()?);
        }
        if let Some(limiter) = &self.rate_limiter {
            let limiter = timer
                .cloned()
                .into_iter()
                .fold(limiter.builder().name(name), RateLimiterBuilder::clock);
            pipeline = pipeline.rate_limiter(limiter.build()?);
        }
        if let Some(bulkhead) = &self.bulkhead {
            let bulkhead = timer
                .cloned()
                .into_iter()
                .fold(bulkhead.builder().name(name), BulkheadBuilder::clock);
            pipeline = pipeline.bulkhead(bulkhead.build()?);
        }
        if let Some(name) = &self.breaker {
            pipeline = pipeline.breaker(registry.get(name));
        }
        if let Some(limit) = self.timeout {
            pipeline = pipeline.timeout(limit);
        }
        share_totals(pipeline)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BudgetConfig {
    pub(crate) tokens: u32,
    pub(crate) per_success: f64,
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
pub(crate) struct RetryConfig {
    pub(crate) retries: u32,
    pub(crate) backoff: Backoff,
    pub(crate) budget: Option<BudgetConfig>,
    pub(crate) give_up_after: Option<Duration>,
    pub(crate) max_retry_after: Option<Duration>,
    pub(crate) retry_rejections: bool,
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
    pub(crate) fn builder(&self) -> Result<RetryBuilder, ConfigError> {
        let retry = Retry::builder()
            .retries(self.retries)
            .backoff(self.backoff)
            .retry_rejections(self.retry_rejections);
        let retry = self
            .give_up_after
            .into_iter()
            .fold(retry, RetryBuilder::give_up_after);
        let retry = self
            .max_retry_after
            .into_iter()
            .fold(retry, RetryBuilder::max_retry_after);
        Ok(match self.budget {
            Some(budget) => retry.budget(budget.build()?),
            None => retry.without_budget(),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HedgeConfig {
    pub(crate) delay: Duration,
    pub(crate) backups: u32,
    pub(crate) budget: Option<BudgetConfig>,
}

impl HedgeConfig {
    pub(crate) fn build(&self) -> Result<Hedge, ConfigError> {
        let hedge = Hedge::builder(self.delay).backups(self.backups);
        match self.budget {
            Some(budget) => hedge.budget(budget.build()?).build(),
            None => hedge.without_budget().build(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RateLimiterConfig {
    pub(crate) rate: Rate,
    pub(crate) max_wait: Duration,
}

impl RateLimiterConfig {
    pub(crate) fn builder(&self) -> RateLimiterBuilder {
        RateLimiter::builder(self.rate).max_wait(self.max_wait)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BulkheadConfig {
    pub(crate) is_adaptive: bool,
    /// If it is adaptive, its ceiling, which may be [`NO_CEILING`](Self::NO_CEILING).
    pub(crate) max_concurrent: u32,
    pub(crate) queue: u32,
    /// `None` for as long as it takes.
    pub(crate) max_wait: Option<Duration>,
}

impl BulkheadConfig {
    /// The queue of a bulkhead whose file limits only the wait.
    pub(crate) const DEFAULT_QUEUE: u32 = 1_000;
    pub(crate) const NO_CEILING: u32 = u32::MAX;
    pub(crate) const ADAPTIVE: Self = Self {
        is_adaptive: true,
        max_concurrent: Self::NO_CEILING,
        queue: 0,
        max_wait: None,
    };

    pub(crate) fn with_wait(max_concurrent: u32, max_wait: Duration) -> Self {
        match max_wait {
            Duration::ZERO => Self::with_queue(max_concurrent, 0),
            _ => Self {
                is_adaptive: false,
                max_concurrent,
                queue: Self::DEFAULT_QUEUE,
                max_wait: Some(max_wait),
            },
        }
    }

    pub(crate) fn with_queue(max_concurrent: u32, queue: u32) -> Self {
        Self {
            is_adaptive: false,
            max_concurrent,
            queue,
            max_wait: None,
        }
    }

    pub(crate) fn longest_wait(&self) -> Duration {
        if self.queue == 0 {
            Duration::ZERO
        } else {
            self.max_wait.unwrap_or(Duration::MAX)
        }
    }

    pub(crate) fn builder(&self) -> BulkheadBuilder {
        let mut bulkhead = Bulkhead::builder(self.max_concurrent).queue(self.queue);
        if self.is_adaptive {
            bulkhead = bulkhead.adaptive();
        }
        self.max_wait
            .into_iter()
            .fold(bulkhead, BulkheadBuilder::max_wait)
    }
}
