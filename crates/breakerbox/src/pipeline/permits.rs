//! What an attempt holds, and how its result reaches the limit and the breakers.

use std::time::Duration;

use crate::bulkhead::SlotEnd;
use crate::{Breaker, BulkheadPermit, Judgement, Outcome, OwnedPermit, Rejected};

/// The permits and the slot that an admitted attempt holds. If they are dropped with no result, the
/// attempt is judged as a dropped call.
#[derive(Debug, Default)]
pub struct Permits {
    /// The permit of the request's own breaker and the permit of the pipeline's breaker, if those
    /// exist.
    pub breakers: [Option<OwnedPermit>; 2],
    /// The bulkhead's slot, if there is a bulkhead.
    pub slot: Option<BulkheadPermit>,
}

impl Permits {
    /// Takes a permit from each breaker, or from none.
    #[doc(hidden)]
    #[inline(always)]
    pub fn admit(
        &mut self,
        breakers: [Option<&Breaker>; 2],
        on_drop: Option<Outcome>,
    ) -> Result<(), Rejected> {
        if let Some(slot) = &mut self.slot {
            slot.on_drop(SlotEnd::Abandoned);
        }
        for (place, breaker) in breakers.into_iter().enumerate() {
            let Some(breaker) = breaker else { continue };
            let admitted = breaker.try_acquire_owned();
            let permit = admitted.inspect_err(|_| self.refuse())?;
            let permit = self.breakers[place].insert(permit);
            on_drop
                .into_iter()
                .for_each(|outcome| permit.on_drop(outcome));
        }
        Ok(())
    }

    fn refuse(&mut self) {
        if let Some(slot) = &mut self.slot {
            slot.end(SlotEnd::CircuitOpen);
        }
        self.record(Outcome::Ignore);
    }

    /// Reports the outcome to an adaptive bulkhead and gives its slot back. Call this when a
    /// response begins, because reading the body is not time spent waiting for the dependency.
    ///
    /// `is_breakers_verdict` says whether the breakers would record the same outcome. If so, and
    /// the bulkhead attributes a failure to overload, the breakers' permits end here, and the
    /// failure does not count towards opening.
    #[inline]
    pub fn answer(&mut self, outcome: Outcome, is_breakers_verdict: bool) {
        let Some(slot) = self.slot.as_mut().filter(|slot| slot.is_adaptive()) else {
            return;
        };
        let is_overloaded = slot.end(outcome.into());
        self.slot = None;
        if is_overloaded && is_breakers_verdict {
            let permits = self.breakers.iter_mut().filter_map(Option::take);
            permits.for_each(OwnedPermit::record_overloaded);
        }
    }

    /// Runs a part of the attempt. If `work` panics, each breaker records a failure.
    #[inline(always)]
    pub(crate) fn fail_on_panic<T>(
        &mut self,
        work: impl FnOnce(&mut Option<BulkheadPermit>) -> T,
    ) -> T {
        let Self {
            breakers: [outer, inner],
            slot,
        } = self;
        let work = || match inner {
            Some(permit) => permit.fail_on_panic(|| work(slot)),
            None => work(slot),
        };
        match outer {
            Some(permit) => permit.fail_on_panic(work),
            None => work(),
        }
    }

    /// Handles an attempt that its caller's deadline cut off after `allowed`. A breaker that has more
    /// patient callers ignores the attempt. The other permits stay, and count as a dropped call.
    pub(crate) fn miss_deadline(&mut self, allowed: Duration) {
        for place in &mut self.breakers {
            if let Some(permit) = place.take_if(|it| it.has_more_patient_callers(allowed)) {
                permit.record(Outcome::Ignore);
            }
        }
    }

    /// Records the result and gives the slot back.
    #[inline]
    pub fn record(&mut self, judged: impl Into<Judgement>) {
        let judged = judged.into();
        self.answer(judged.outcome, true);
        for place in &mut self.breakers {
            if let Some(permit) = place {
                permit.end(judged);
                *place = None;
            }
        }
        self.slot = None;
    }
}
