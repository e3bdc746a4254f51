//! What rate limiters of both kinds count.

use std::time::Duration;

use super::rate::Refusal;
use crate::report::Reporter;
use crate::{PolicyEventKind, RateLimiterSnapshot, Rejected};

const PERMITTED: usize = 0;
const REJECTED: usize = 1;
const WAITS_ENDED: usize = 2;
const WAITS_BEGUN: usize = 3;

#[inline(always)]
pub(super) fn report<T>(reporter: &Reporter, taken: Result<T, Refusal>) -> Result<T, Rejected> {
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
pub(super) struct Waiting<'a>(&'a Reporter);

impl<'a> Waiting<'a> {
    pub(super) fn begin(reporter: &'a Reporter, wait: Duration) -> Option<Self> {
        (!wait.is_zero()).then(|| {
            reporter.count(WAITS_BEGUN);
            Self(reporter)
        })
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.count(WAITS_ENDED);
    }
}
