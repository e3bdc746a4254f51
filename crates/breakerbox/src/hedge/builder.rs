//! Building a hedging policy.

use std::sync::Arc;
use std::time::Duration;

use crate::budget::BudgetChoice;
use crate::config_error::{require_count, validate_name};
use crate::report::Reporter;
use crate::{ConfigError, Hedge, RetryBudget};

const MAX_BACKUPS: u32 = 100;

/// Builds a [`Hedge`].
#[derive(Clone, Debug)]
#[must_use]
pub struct HedgeBuilder {
    name: String,
    hedge: Hedge,
    budget: BudgetChoice,
}

impl Hedge {
    /// Starts building a policy with more backups, or another budget.
    pub fn builder(delay: Duration) -> HedgeBuilder {
        HedgeBuilder {
            name: String::new(),
            hedge: Hedge::new(delay),
            budget: BudgetChoice::Own,
        }
    }
}

impl HedgeBuilder {
    /// Sets the name that the hedge's events and metrics carry, of up to 1,024 bytes. The name is
    /// empty by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets how many backups may follow the first attempt: 1 by default, and up to 100.
    pub fn backups(mut self, backups: u32) -> Self {
        self.hedge.backups = backups;
        self
    }

    /// Sets the budget. By default the hedge has a [`RetryBudget::default`] of its own.
    pub fn budget(mut self, budget: RetryBudget) -> Self {
        self.budget = BudgetChoice::Given(budget);
        self
    }

    /// Removes the budget. A slow dependency then gets every backup, when it can least afford them.
    pub fn without_budget(mut self) -> Self {
        self.budget = BudgetChoice::Removed;
        self
    }

    /// Builds the policy.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<Hedge, ConfigError> {
        let mut hedge = self.hedge;
        require_count("backups", hedge.backups, MAX_BACKUPS)?;
        hedge.budget = self.budget.build("backups", hedge.backups)?;
        validate_name(&self.name)?;
        let name = self.name.into();
        hedge.reporter = Reporter::new(Arc::clone(&name));
        hedge.visit_reporters(&name, Reporter::name_if_unnamed);
        Ok(hedge)
    }
}
