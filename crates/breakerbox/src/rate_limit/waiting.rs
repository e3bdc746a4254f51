//! What rate limiters of both kinds do once the bucket has decided: count the call, and wait for its
//! permits.

use std::ops::Range;
use std::time::Duration;

use super::rate::{Grant, Shortfall};
use crate::clock::{Time, sleep};
use crate::report::Reporter;
use crate::report::snapshots::RateLimiterTotal;
use crate::{PolicyEventKind, Rejected, RejectedKind, Timer};

#[inline(always)]
pub(super) fn report<T>(reporter: &Reporter, taken: Result<T, Shortfall>) -> Result<T, Rejected> {
    match taken {
        Ok(grant) => {
            reporter.count(RateLimiterTotal::Permitted);
            Ok(grant)
        }
        Err(Shortfall(wait)) => {
            let rejected = move || Rejected::new(RejectedKind::RateLimited, reporter.name(), wait);
            let event = move || PolicyEventKind::Rejected(rejected());
            reporter.report(RateLimiterTotal::Rejected, event);
            Err(rejected())
        }
    }
}

impl Grant {
    /// Blocks the thread until the permits are due.
    pub(super) fn block(self, reporter: &Reporter, time: &Time) {
        if self.wait > 0 {
            let _waiting = WaitGuard::begin(reporter, || ());
            time.sleep(Duration::from_nanos(self.wait));
        }
    }

    /// Sleeps until the permits are due. If the future is dropped sooner, `give_back` gets the
    /// range of the bucket's time that was reserved.
    pub(super) async fn wait_on(
        self,
        reporter: &Reporter,
        timer: &dyn Timer,
        give_back: impl FnOnce(Range<u64>),
    ) {
        if self.wait > 0 {
            let reserved = self.full_at - self.cost..self.full_at;
            let mut waiting = WaitGuard::begin(reporter, || give_back(reserved));
            sleep(timer, Duration::from_nanos(self.wait)).await;
            waiting.on_cancel = None;
        }
    }
}

/// A call that counts as waiting until this guard is dropped.
struct WaitGuard<'a, F: FnOnce()> {
    reporter: &'a Reporter,
    on_cancel: Option<F>,
}

impl<'a, F: FnOnce()> WaitGuard<'a, F> {
    fn begin(reporter: &'a Reporter, on_cancel: F) -> Self {
        reporter.count(RateLimiterTotal::Waiting);
        let on_cancel = Some(on_cancel);
        Self {
            reporter,
            on_cancel,
        }
    }
}

impl<F: FnOnce()> Drop for WaitGuard<'_, F> {
    fn drop(&mut self) {
        if let Some(on_cancel) = self.on_cancel.take() {
            on_cancel();
        }
        self.reporter.uncount(RateLimiterTotal::Waiting);
    }
}
