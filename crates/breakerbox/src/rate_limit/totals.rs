//! What rate limiters of both kinds count.

use std::time::Duration;

use super::rate::Shortfall;
use crate::report::Reporter;
use crate::{PolicyEventKind, RateLimiterSnapshot, Rejected};

const PERMITTED: usize = 0;
const REJECTED: usize = 1;
const WAITS_ENDED: usize = 2;
const WAITS_BEGUN: usize = 3;

#[inline(always)]
pub(super) fn report<T>(reporter: &Reporter, taken: Result<T, Shortfall>) -> Result<T, Rejected> {
    match taken {
        Ok(grant) => {
            reporter.count(PERMITTED);
            Ok(grant)
        }
        Err(refusal) => {
            let event = move || PolicyEventKind::Rejected(refusal.by(reporter.name()));
            reporter.report(REJECTED, event);
            Err(refusal.by(reporter.name()))
        }
    }
}

pub(super) fn snapshot(reporter: &Reporter, available: Option<u32>) -> RateLimiterSnapshot {
    let totals = reporter.totals();
    RateLimiterSnapshot {
        permitted: totals[PERMITTED],
        rejected: totals[REJECTED],
        waiting: totals[WAITS_BEGUN].saturating_sub(totals[WAITS_ENDED]),
        available,
    }
}

/// A call that counts as waiting until this is dropped.
pub(super) struct WaitGuard<'a>(&'a Reporter);

impl<'a> WaitGuard<'a> {
    pub(super) fn begin(reporter: &'a Reporter, wait: Duration) -> Option<Self> {
        (!wait.is_zero()).then(|| {
            reporter.count(WAITS_BEGUN);
            Self(reporter)
        })
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.0.count(WAITS_ENDED);
    }
}
