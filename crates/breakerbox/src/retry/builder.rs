//! Building a retry policy.

use std::sync::Arc;
use std::time::Duration;

use crate::budget::BudgetChoice;
use crate::clock::Time;
use crate::config_error::{require_positive, validate_name};
use crate::report::Reporter;
use crate::{Backoff, Clock, ConfigError, Retry, RetryBudget};

/// Builds a [`Retry`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RetryBuilder {
    name: String,
    retry: Retry,
    budget: BudgetChoice,
}

impl RetryBuilder {
    /// Sets the name that the retry's events and metrics carry, of up to 1,024 bytes. The name is
    /// empty by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets how many attempts may follow the first: 3 by default, and 0 for none.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retry.retries = retries;
        self
    }

    /// Sets the delays between attempts, in place of [`Backoff::default`]. They may be zero.
    pub fn backoff(mut self, backoff: impl Into<Backoff>) -> Self {
        self.retry.backoff = backoff.into();
        self
    }

    /// Sets the budget. By default the retry has a [`RetryBudget::default`] of its own.
    pub fn budget(mut self, budget: RetryBudget) -> Self {
        self.budget = BudgetChoice::Given(budget);
        self
    }

    /// Removes the budget. An outage then multiplies traffic by the number of attempts.
    pub fn without_budget(mut self) -> Self {
        self.budget = BudgetChoice::Removed;
        self
    }

    /// Gives up if the next retry would start this long or longer after the first attempt began. Unlike
    /// a pipeline's deadline, this limit never cuts short an attempt, or an attempt's wait in a queue.
    pub fn give_up_after(mut self, limit: Duration) -> Self {
        self.retry.give_up_after = Some(limit);
        self
    }

    /// Sets the longest [`RetryDecision::After`](crate::RetryDecision::After) to wait for, 30 s by
    /// default. A result that asks for more is returned at once.
    pub fn max_retry_after(mut self, limit: Duration) -> Self {
        self.retry.max_retry_after = limit;
        self
    }

    /// Also retries attempts that a breaker, rate limiter or bulkhead refused, no sooner than the
    /// refusal's [`retry_after`](crate::Rejected::retry_after). This is off by default, because
    /// refusals exist to fail fast.
    pub fn retry_rejections(mut self, retry: bool) -> Self {
        self.retry.retry_rejections = retry;
        self
    }

    /// Sets the clock that blocking calls sleep on. Async calls are given a timer.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.retry.time = Time::custom(clock);
        self
    }

    /// Builds the policy.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<Retry, ConfigError> {
        let mut retry = self.retry;
        retry.backoff.validate("backoff")?;
        retry.budget = self.budget.build("retries", retry.retries)?;
        if let Some(limit) = retry.give_up_after {
            require_positive("give_up_after", limit)?;
        }
        validate_name(&self.name)?;
        let name = self.name.into();
        retry.reporter = Reporter::new(Arc::clone(&name));
        retry.visit_reporters(&name, Reporter::name_if_unnamed);
        Ok(retry)
    }
}
