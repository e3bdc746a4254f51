//! What an attempt holds, and how its result reaches the limit and the breakers.

use std::time::Duration;

use crate::bulkhead::End;
use crate::{Breaker, BulkheadPermit, Judgement, Outcome, OwnedPermit, Rejected};

/// What an admitted attempt holds. If these are dropped with no result, the attempt is judged as a
/// dropped call.
#[derive(Debug, Default)]
pub struct Permits {
    /// The permits of the request's own breaker and of the pipeline's breaker, where there are such.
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
            slot.on_drop(End::Abandoned);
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
            slot.end(End::CircuitOpen);
        }
        self.record(Outcome::Ignore);
    }

    /// Tells an adaptive limit how the attempt went and gives its slot back, as a response begins: the
    /// body that follows is no wait for the dependency.
    ///
    /// If `outcome` is the breakers' verdict too, and the limit puts that failure down to overload,
    /// the breakers' permits end here and the failure does not count towards opening.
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

    /// Runs a part of the attempt. If that panics, it is a failure to each breaker.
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

    /// Ends an attempt that was cut short by its caller's deadline, `allowed` after it began. It is left
    /// to count as a dropped call, except where more patient callers can judge the dependency.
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
