//! Each policy's figures at one moment. Totals count from when the policy was built.

use super::Reporter;
use crate::field::Field;

/// Defines each snapshot, and an enum that names the totals which the policy's [`Reporter`] counts.
/// A field that is a total is followed by its name in that enum.
macro_rules! snapshots {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident counts $total:ident {
            $($(#[$meta:meta])* pub $field:ident: $type:ty $(= $variant:ident)?,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$meta])* pub $field: $type,)*
        }

        pub(crate) enum $total {
            $($($variant,)?)*
        }

        impl From<$total> for usize {
            #[inline(always)]
            fn from(total: $total) -> Self {
                total as Self
            }
        }

        impl $name {
            /// Reads the totals. The other fields are left at zero, for the policy to fill in.
            pub(crate) fn of(reporter: &Reporter) -> Self {
                let mut snapshot = Self { $($field: Default::default()),* };
                $($(snapshot.$field = reporter.0.counters.read($total::$variant.into());)?)*
                snapshot
            }

            /// The figures under the names of their fields, which is the one shape that exporters read.
            #[allow(dead_code, reason = "exporters read a pipeline's snapshot by its fields")]
            pub(crate) fn named(self) -> Vec<(&'static str, Option<u64>)> {
                vec![$((stringify!($field), Field::from(self.$field).count())),*]
            }
        }
    )*};
}

snapshots! {
    /// What [`Retry::snapshot`](crate::Retry::snapshot) saw. A call succeeds if its last result is a
    /// success that asks for no retry. A call that its caller drops is neither successful nor failed.
    pub struct RetrySnapshot counts RetryTotal {
        /// Calls that succeeded at the first attempt.
        pub successful_without_retry: u64 = SuccessfulWithoutRetry,
        /// Calls that succeeded at a later attempt.
        pub successful_with_retry: u64 = SuccessfulWithRetry,
        /// Calls that failed, and were not retried.
        pub failed_without_retry: u64 = FailedWithoutRetry,
        /// Calls that failed in spite of retries.
        pub failed_with_retry: u64 = FailedWithRetry,
        /// Attempts after the first, counted when their wait begins.
        pub retries: u64 = Retries,
        /// Failed calls that needed another attempt, where that attempt was not started or was refused.
        pub gave_up: u64 = GaveUp,
    }

    /// What [`Hedge::snapshot`](crate::Hedge::snapshot) saw.
    pub struct HedgeSnapshot counts HedgeTotal {
        /// Calls that the hedge has begun.
        pub calls: u64 = Calls,
        /// Backups that the hedge has started.
        pub backups: u64 = Backups,
        /// Calls that a backup answered.
        pub backups_won: u64 = BackupsWon,
    }

    /// What [`RetryBudget::snapshot`](crate::RetryBudget::snapshot) saw.
    pub struct BudgetSnapshot counts BudgetTotal {
        /// Extra attempts that got a token.
        pub permitted: u64 = Permitted,
        /// Extra attempts that were not made, because there was no token.
        pub rejected: u64 = Rejected,
        /// The whole tokens that the budget has now.
        pub available: u32,
        /// The most tokens that the budget holds.
        pub capacity: u32,
    }

    /// What [`RateLimiter::snapshot`](crate::RateLimiter::snapshot) saw. It counts calls, however many
    /// permits each takes.
    pub struct RateLimiterSnapshot counts RateLimiterTotal {
        /// Calls that got their permits, at once or by reserving them for later.
        pub permitted: u64 = Permitted,
        /// Calls that the limiter refused.
        pub rejected: u64 = Rejected,
        /// Calls that are waiting now.
        pub waiting: u64 = Waiting,
        /// The permits that could be taken now. `None` for a keyed limiter.
        pub available: Option<u32>,
    }

    /// What [`Bulkhead::snapshot`](crate::Bulkhead::snapshot) saw.
    pub struct BulkheadSnapshot counts BulkheadTotal {
        /// Calls that got a slot.
        pub permitted: u64 = Permitted,
        /// Calls that the bulkhead refused, at once or after a wait.
        pub rejected: u64,
        /// The refused calls that were critical.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_critical: u64 = RejectedCritical,
        /// The refused calls of normal priority.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_normal: u64 = RejectedNormal,
        /// The refused calls of low priority.
        #[cfg_attr(feature = "serde", serde(default))]
        pub rejected_low: u64 = RejectedLow,
        /// Calls that hold a slot now.
        pub in_flight: u32,
        /// Calls that are in the queue now.
        pub waiting: u32,
        /// The bulkhead's [`limit`](crate::Bulkhead::limit).
        pub limit: Option<u32>,
    }

    /// What [`Timeout::snapshot`](crate::Timeout::snapshot) saw.
    pub struct TimeoutSnapshot counts TimeoutTotal {
        /// Calls that gave `Ok` in time.
        pub successful: u64 = Successful,
        /// Calls that gave `Err` in time.
        pub failed: u64 = Failed,
        /// Calls that the timeout cut off.
        pub timed_out: u64 = TimedOut,
    }

    /// What [`Pipeline::snapshot`](crate::Pipeline::snapshot) saw: how calls ended for their callers. Each
    /// call counts once, however many attempts it had. A call that its caller drops does not count.
    pub struct PipelineSnapshot counts PipelineTotal {
        /// Calls whose last result was no failure.
        pub served: u64 = Served,
        /// Calls whose last result was a failure.
        pub failed: u64 = Failed,
        /// Calls that ended in a timeout or at a deadline.
        pub timed_out: u64 = TimedOut,
        /// Calls that a breaker refused.
        pub circuit_open: u64 = CircuitOpen,
        /// Calls that the rate limiter refused.
        pub rate_limited: u64 = RateLimited,
        /// Calls that the bulkhead refused.
        pub bulkhead_full: u64 = BulkheadFull,
    }
}
