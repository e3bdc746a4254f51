//! A limit on extra attempts, so that an outage does not multiply traffic.

// Unlike gRPC's retry throttling, the budget charges for extra attempts and not for failures, so
// calls to a dependency that fails steadily still get some retries. An attempt that is refused gets
// its token back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::config_error::{ConfigError, require, require_count, validate_name};
use crate::field::Fields;
use crate::report::Reporter;
use crate::report::snapshots::BudgetTotal;
use crate::{BudgetSnapshot, PolicyEventKind};

/// Tokens are kept in millionths, so that a success can earn a fraction of a token.
const TOKEN: u64 = 1_000_000;

/// Limits retries and hedged backups to a share of the successful calls. Clones share their tokens.
///
/// The budget starts full. Each extra attempt needs a token, and each success puts a fraction of a
/// token back. In an outage nothing succeeds, so retries stop once the remaining tokens are spent.
///
/// ```
/// use breakerbox::{Hedge, Retry, RetryBudget};
/// use std::time::Duration;
///
/// let budget = RetryBudget::new(50, 0.05)?; // a reserve of 50, then one for every 20 successes
/// let retry = Retry::builder().budget(budget.clone()).build()?;
/// let hedge = Hedge::builder(Duration::from_millis(20)).budget(budget.clone()).build()?;
/// assert_eq!(budget.available(), 50);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RetryBudget {
    balance: Arc<AtomicU64>,
    full: u64,
    per_success: u64,
    pub(crate) reporter: Reporter,
}

impl RetryBudget {
    /// A budget that holds up to `tokens`, and earns `per_success` of a token with each success:
    /// from 0.001 to 1,000.
    ///
    /// # Errors
    ///
    /// Names the argument that is out of its range.
    pub fn new(tokens: u32, per_success: f64) -> Result<Self, ConfigError> {
        require_count("budget.tokens", tokens, u32::MAX)?;
        let in_range = (0.001..=1000.0).contains(&per_success);
        require(
            in_range,
            "budget.per_success",
            per_success,
            "from 0.001 to 1000",
        )?;
        Ok(Self::full(
            tokens,
            (per_success * TOKEN as f64).round() as u64,
        ))
    }

    fn full(tokens: u32, per_success: u64) -> Self {
        let full = u64::from(tokens) * TOKEN;
        Self {
            balance: Arc::new(AtomicU64::new(full)),
            full,
            per_success,
            reporter: Reporter::default(),
        }
    }

    /// Sets the name that the budget's events and metrics carry. An unnamed budget takes the name
    /// of its retry, or the name of its hedge followed by `/hedge`.
    ///
    /// # Errors
    ///
    /// The name is longer than 1,024 bytes.
    pub fn with_name(mut self, name: &str) -> Result<Self, ConfigError> {
        validate_name(name)?;
        self.reporter.rename(name.into());
        Ok(self)
    }

    /// The budget's totals and tokens.
    pub fn snapshot(&self) -> BudgetSnapshot {
        BudgetSnapshot {
            available: self.available(),
            capacity: (self.full / TOKEN) as u32,
            ..BudgetSnapshot::of(&self.reporter)
        }
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        let per_success = self.per_success as f64 / TOKEN as f64;
        crate::fields!["tokens": self.full / TOKEN, "per_success": per_success]
    }

    /// How many extra attempts the budget would allow now.
    pub fn available(&self) -> u32 {
        (self.balance.load(Relaxed) / TOKEN) as u32
    }

    pub(crate) fn try_spend(&self) -> bool {
        let spend = |balance: u64| balance.checked_sub(TOKEN);
        let had_token = self.balance.fetch_update(Relaxed, Relaxed, spend).is_ok();
        match had_token {
            true => self.reporter.count(BudgetTotal::Permitted),
            false => self
                .reporter
                .report(BudgetTotal::Rejected, || PolicyEventKind::BudgetSpent),
        }
        had_token
    }

    pub(crate) fn earn(&self) {
        self.add(self.per_success);
    }

    /// Returns the token of an attempt that was refused, and so cost the dependency nothing.
    pub(crate) fn refund(&self) {
        self.add(TOKEN);
    }

    /// A full budget is only read, so successful calls do not contend for its cache line.
    fn add(&self, amount: u64) {
        let topped_up = |balance| (balance < self.full).then(|| self.full.min(balance + amount));
        let _ = self.balance.fetch_update(Relaxed, Relaxed, topped_up);
    }

    /// Gives this clone a full balance of its own, which other clones do not share.
    pub(crate) fn detach(&mut self) {
        self.balance = Arc::new(AtomicU64::new(self.full));
    }

    pub(crate) fn share_tokens_of(&mut self, other: &Self) {
        self.balance = Arc::clone(&other.balance);
    }

    pub(crate) fn state_id(&self) -> usize {
        Arc::as_ptr(&self.balance).addr()
    }
}

/// 100 tokens, and one more for every 10 successes.
impl Default for RetryBudget {
    fn default() -> Self {
        Self::full(100, TOKEN / 10)
    }
}

/// The budget that the builder of a retry or a hedge has been told to use.
#[derive(Clone, Debug, Default)]
pub(crate) enum BudgetChoice {
    /// Each policy gets a new default budget, so that clones of the builder share no tokens.
    #[default]
    Own,
    Given(RetryBudget),
    Removed,
}

impl BudgetChoice {
    /// Returns the budget, or an error if `extra` attempts need more tokens than a full budget has.
    pub(crate) fn build(
        self,
        setting: &str,
        extra: u32,
    ) -> Result<Option<RetryBudget>, ConfigError> {
        let budget = match self {
            Self::Own => RetryBudget::default(),
            Self::Given(budget) => budget,
            Self::Removed => return Ok(None),
        };
        let tokens = budget.full / TOKEN;
        let range =
            format_args!("at most the {tokens} tokens of the budget, unless that is removed");
        require(u64::from(extra) <= tokens, setting, extra, range)?;
        Ok(Some(budget))
    }
}
