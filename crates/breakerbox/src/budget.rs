//! A limit on extra attempts, so that an outage does not multiply traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::config_error::{ConfigError, require, require_count};

/// Tokens are kept in millionths, so that a success can earn a part of one.
const TOKEN: u64 = 1_000_000;

/// Limits retries and hedged backups to a share of the successful calls. Clones share their tokens.
///
/// It starts full. Each extra attempt takes a token, and none is made without one; each success
/// puts a part of a token back. In an outage nothing succeeds, so the dependency gets only the
/// calls that it would have got anyway, and what tokens were left.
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
        }
    }

    /// How many extra attempts it would allow now.
    pub fn available(&self) -> u32 {
        (self.balance.load(Relaxed) / TOKEN) as u32
    }

    pub(crate) fn try_spend(&self) -> bool {
        self.balance
            .fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(TOKEN))
            .is_ok()
    }

    pub(crate) fn earn(&self) {
        self.add(self.per_success);
    }

    /// Returns the token of an attempt that was rejected, and so cost the dependency nothing.
    pub(crate) fn refund(&self) {
        self.add(TOKEN);
    }

    /// A full budget is not written, so healthy calls share no cache line here.
    fn add(&self, amount: u64) {
        let topped_up = |balance| (balance < self.full).then(|| self.full.min(balance + amount));
        let _ = self.balance.fetch_update(Relaxed, Relaxed, topped_up);
    }

    /// A full budget of the same size.
    pub(crate) fn fresh_copy(&self) -> Self {
        Self::full((self.full / TOKEN) as u32, self.per_success)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.balance, &other.balance)
    }

    /// Refuses a number of extra attempts that even a full budget would cut short.
    pub(crate) fn require_room(
        &self,
        setting: &'static str,
        extra: u32,
    ) -> Result<(), ConfigError> {
        let tokens = self.full / TOKEN;
        let range =
            format_args!("at most the {tokens} tokens of the budget, unless that is removed");
        require(u64::from(extra) <= tokens, setting, extra, range)
    }
}

/// 100 tokens, and one more for every 10 successes.
impl Default for RetryBudget {
    fn default() -> Self {
        Self::full(100, TOKEN / 10)
    }
}
