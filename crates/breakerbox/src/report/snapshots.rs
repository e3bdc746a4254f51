//! Each policy's figures at one moment. Totals count from when the policy was built.

/// A snapshot's figures under the names of its fields, which is the one shape that exporters read.
pub(crate) trait Named {
    fn named(&self) -> Vec<(&'static str, Option<u64>)>;
}

macro_rules! snapshots {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$meta])* pub $field: $type,)*
        }

        impl Named for $name {
            fn named(&self) -> Vec<(&'static str, Option<u64>)> {
                vec![$((stringify!($field), Figure::widen(self.$field))),*]
            }
        }
    )*};
}

trait Figure {
    fn widen(self) -> Option<u64>;
}

impl Figure for u64 {
    fn widen(self) -> Option<u64> {
        Some(self)
    }
}

impl Figure for u32 {
    fn widen(self) -> Option<u64> {
        Some(self.into())
    }
}

impl Figure for Option<u32> {
    fn widen(self) -> Option<u64> {
        self.map(u64::from)
    }
}

snapshots! {
    /// What [`Retry::snapshot`](crate::Retry::snapshot) saw. A call succeeds if its last result is a
    /// success that asks for no retry. A call that its caller drops is neither successful nor failed.
    pub struct RetrySnapshot {
        /// Calls that succeeded at the first attempt.
        pub successful_without_retry: u64,
        /// Calls that succeeded at a later attempt.
        pub successful_with_retry: u64,
        /// Calls that failed, and were not retried.
        pub failed_without_retry: u64,
        /// Calls that failed in spite of retries.
        pub failed_with_retry: u64,
        /// Attempts after the first, counted when their wait begins.
        pub retries: u64,
        /// Failed calls that needed another attempt, where that attempt was not started or was refused.
        pub gave_up: u64,
    }

    /// What [`Hedge::snapshot`](crate::Hedge::snapshot) saw.
    pub struct HedgeSnapshot {
        /// Calls that the hedge has begun.
        pub calls: u64,
        /// Backups that the hedge has started.
        pub backups: u64,
        /// Calls that a backup answered.
        pub backups_won: u64,
    }

    /// What [`RetryBudget::snapshot`](crate::RetryBudget::snapshot) saw.
    pub struct BudgetSnapshot {
        /// Extra attempts that got a token.
        pub permitted: u64,
        /// Extra attempts that were not made, because there was no token.
        pub rejected: u64,
        /// The whole tokens that the budget has now.
        pub available: u32,
        /// The most tokens that the budget holds.
        pub capacity: u32,
    }

    /// What [`RateLimiter::snapshot`](crate::RateLimiter::snapshot) saw. It counts calls, however many
    /// permits each takes.
    pub struct RateLimiterSnapshot {
        /// Calls that got their permits, at once or by reserving them for later.
        pub permitted: u64,
        /// Calls that the limiter refused.
        pub rejected: u64,
        /// Calls that are waiting now.
        pub waiting: u64,
        /// The permits that could be taken now. `None` for a keyed limiter.
        pub available: Option<u32>,
    }

    /// What [`Bulkhead::snapshot`](crate::Bulkhead::snapshot) saw.
    pub struct BulkheadSnapshot {
        /// Calls that got a slot.
        pub permitted: u64,
        /// Calls that the bulkhead refused, at once or after a wait.
        pub rejected: u64,
        /// The refused calls that were critical.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_critical: u64,
        /// The refused calls of normal priority.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_normal: u64,
        /// The refused calls of low priority.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_low: u64,
        /// Calls that hold a slot now.
        pub in_flight: u32,
        /// Calls that are in the queue now.
        pub waiting: u32,
        /// The bulkhead's [`limit`](crate::Bulkhead::limit).
        pub limit: Option<u32>,
    }

    /// What [`Timeout::snapshot`](crate::Timeout::snapshot) saw.
    pub struct TimeoutSnapshot {
        /// Calls that gave `Ok` in time.
        pub successful: u64,
        /// Calls that gave `Err` in time.
        pub failed: u64,
        /// Calls that the timeout cut off.
        pub timed_out: u64,
    }

    /// What [`Pipeline::snapshot`](crate::Pipeline::snapshot) saw: how calls ended for their callers. Each
    /// call counts once, however many attempts it had. A call that its caller drops does not count.
    pub struct PipelineSnapshot {
        /// Calls whose last result was no failure.
        pub served: u64,
        /// Calls whose last result was a failure.
        pub failed: u64,
        /// Calls that ended in a timeout or at a deadline.
        pub timed_out: u64,
        /// Calls that a breaker refused.
        pub circuit_open: u64,
        /// Calls that the rate limiter refused.
        pub rate_limited: u64,
        /// Calls that the bulkhead refused.
        pub bulkhead_full: u64,
    }
}
