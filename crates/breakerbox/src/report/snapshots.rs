//! Each policy's figures at one moment. Totals count from when it was built.

/// What [`Retry::snapshot`](crate::Retry::snapshot) saw. A call succeeds if its last result is a
/// success that asks for no retry. One that its caller drops is neither successful nor failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct RetrySnapshot {
    /// Calls that succeeded at the first attempt.
    pub successful_without_retry: u64,
    /// Calls that succeeded at a later one.
    pub successful_with_retry: u64,
    /// Calls that failed, and were not retried.
    pub failed_without_retry: u64,
    /// Calls that failed in spite of retries.
    pub failed_with_retry: u64,
    /// Attempts after the first, counted when their wait begins.
    pub retries: u64,
    /// Failed calls that needed another attempt, and got none or had it refused.
    pub gave_up: u64,
}

/// What [`Hedge::snapshot`](crate::Hedge::snapshot) saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct HedgeSnapshot {
    /// Calls that it has begun.
    pub calls: u64,
    /// Backups that it has started.
    pub backups: u64,
    /// Calls that a backup answered.
    pub backups_won: u64,
}

/// What [`RetryBudget::snapshot`](crate::RetryBudget::snapshot) saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct BudgetSnapshot {
    /// Extra attempts that got a token.
    pub permitted: u64,
    /// Extra attempts that were not made for want of one.
    pub rejected: u64,
    /// The whole tokens that it has now.
    pub available: u32,
    /// The most that it holds.
    pub capacity: u32,
}

/// What [`RateLimiter::snapshot`](crate::RateLimiter::snapshot) saw. It counts calls, however many
/// permits each takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct RateLimiterSnapshot {
    /// Calls that got their permits, at once or to wait for.
    pub permitted: u64,
    /// Calls that it refused.
    pub rejected: u64,
    /// Calls that are waiting now.
    pub waiting: u64,
    /// The permits that could be taken now; `None` if each key has its own.
    pub available: Option<u32>,
}

/// What [`Bulkhead::snapshot`](crate::Bulkhead::snapshot) saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct BulkheadSnapshot {
    /// Calls that got a slot.
    pub permitted: u64,
    /// Calls that it refused, at once or after a wait.
    pub rejected: u64,
    /// Calls that hold a slot now.
    pub in_flight: u32,
    /// Calls that are in the queue now.
    pub waiting: u32,
    /// Its [`limit`](crate::Bulkhead::limit).
    pub limit: Option<u32>,
}

/// What [`Timeout::snapshot`](crate::Timeout::snapshot) saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct TimeoutSnapshot {
    /// Calls that gave `Ok` in time.
    pub successful: u64,
    /// Calls that gave `Err` in time.
    pub failed: u64,
    /// Calls that it cut off.
    pub timed_out: u64,
}
