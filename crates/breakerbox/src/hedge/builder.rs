//! Building a hedging policy.

use std::time::Duration;

use crate::config_error::require_count;
use crate::{ConfigError, Hedge, RetryBudget};

const MAX_BACKUPS: u32 = 100;

/// Builds a [`Hedge`].
#[derive(Clone, Debug)]
#[must_use]
pub struct HedgeBuilder {
    hedge: Hedge,
    /// If not, each clone of the builder makes a default one of its own.
    budget_chosen: bool,
}

impl HedgeBuilder {
    pub(super) fn new(delay: Duration) -> Self {
        Self {
            hedge: Hedge::new(delay),
            budget_chosen: false,
        }
    }

    /// Sets how many backups may follow the first attempt: 1 by default, and up to 100.
    pub fn backups(mut self, backups: u32) -> Self {
        self.hedge.backups = backups;
        self
    }

    /// Sets the budget, in place of a default one of its own.
    pub fn budget(mut self, budget: RetryBudget) -> Self {
        self.hedge.budget = Some(budget);
        self.budget_chosen = true;
        self
    }

    /// Removes the budget. A slow dependency then gets every backup, when it can least afford them.
    pub fn without_budget(mut self) -> Self {
        self.hedge.budget = None;
        self.budget_chosen = true;
        self
    }

    /// Builds the policy.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range.
    pub fn build(self) -> Result<Hedge, ConfigError> {
        let mut hedge = self.hedge;
        if !self.budget_chosen {
            hedge.budget = Some(RetryBudget::default());
        }
        require_count("backups", hedge.backups, MAX_BACKUPS)?;
        if let Some(budget) = &hedge.budget {
            budget.require_room("backups", hedge.backups)?;
        }
        Ok(hedge)
    }
}
