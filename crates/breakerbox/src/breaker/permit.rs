//! Permits: admission now, the result later.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::call::{Call, OnDrop};
use crate::circuit::Circuit;
use crate::{Breaker, Outcome, Rejected};

/// Permission to make one call, from [`Breaker::try_acquire`].
///
/// A permit that is dropped without a result is ignored if it is younger than
/// [`abandoned_after`](crate::Settings::with_abandoned_after). If it is older, or its thread is
/// panicking, it is a failure. [`on_drop`](Self::on_drop) replaces that rule.
///
/// ```
/// use breakerbox::{Breaker, Outcome};
///
/// let breaker = Breaker::new();
/// let mut permit = breaker.try_acquire()?;
/// permit.confirm(); // the stream's first message has arrived
/// assert_eq!(breaker.successes(), 1);
///
/// permit.record(Outcome::Failure); // minutes later, it broke off
/// assert_eq!((breaker.successes(), breaker.failures()), (1, 1));
/// # Ok::<(), breakerbox::Rejected>(())
/// ```
#[must_use = "a permit that is dropped at once tells the breaker nothing"]
pub struct Permit<'a>(Call<&'a Circuit>);

/// A [`Permit`] that borrows nothing, from [`Breaker::try_acquire_owned`]. It can move to another
/// task, or travel with a response body.
#[must_use = "a permit that is dropped at once tells the breaker nothing"]
pub struct OwnedPermit(Call<Owner>);

/// A breaker for an `Arc` whose reference count shares no cache line with another allocation.
#[derive(Debug)]
#[repr(align(128))]
pub struct Isolated(pub Breaker);

enum Owner {
    Direct(Breaker),
    Through(Arc<Isolated>),
}

impl Deref for Owner {
    type Target = Circuit;

    #[inline]
    fn deref(&self) -> &Circuit {
        match self {
            Self::Direct(breaker) => &breaker.circuit,
            Self::Through(handle) => &handle.0.circuit,
        }
    }
}

impl<'a> Permit<'a> {
    #[inline]
    pub(super) fn acquire(circuit: &'a Circuit) -> Result<Self, Rejected> {
        Call::acquire(circuit, OnDrop::ByPanicOrAge).map(Self)
    }
}

impl OwnedPermit {
    /// Admission comes first, so that a rejection writes no reference count.
    #[inline(always)]
    fn acquire_for(breaker: &Breaker, owner: impl FnOnce() -> Owner) -> Result<Self, Rejected> {
        let ticket = breaker.circuit.admit_abandonable()?;
        Ok(Self(Call::new(owner(), ticket, OnDrop::ByPanicOrAge)))
    }

    #[inline]
    pub(super) fn acquire(breaker: &Breaker) -> Result<Self, Rejected> {
        Self::acquire_for(breaker, || Owner::Direct(breaker.clone()))
    }

    #[inline(always)]
    pub(crate) fn acquire_through(handle: &Arc<Isolated>) -> Result<Self, Rejected> {
        Self::acquire_for(&handle.0, || Owner::Through(Arc::clone(handle)))
    }

    #[inline]
    pub(crate) fn fail_on_panic<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.0.fail_on_panic(work)
    }
}

macro_rules! permit_methods {
    ($permit:ty, $name:literal) => {
        impl $permit {
            /// Ends the call. After [`confirm`](Self::confirm), only a failure is recorded.
            #[inline]
            pub fn record(self, outcome: Outcome) {
                self.0.record(outcome);
            }

            /// Records a success now and keeps the permit, for a stream that has started well. If
            /// it then breaks, record a failure: that counts as one more result. Confirming again
            /// does nothing.
            #[inline]
            pub fn confirm(&mut self) {
                self.0.confirm();
            }

            /// Says what to record if the permit is dropped without a result, whatever its age.
            #[inline]
            pub fn on_drop(&mut self, outcome: Outcome) {
                self.0.on_drop = OnDrop::Always(outcome);
            }
        }

        impl fmt::Debug for $permit {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct($name).finish_non_exhaustive()
            }
        }
    };
}

permit_methods!(Permit<'_>, "Permit");
permit_methods!(OwnedPermit, "OwnedPermit");
