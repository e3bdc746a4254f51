//! Permits: admission now, the result later.

use std::time::Duration;

use super::call::{AdmittedCall, OnDrop};
use crate::circuit::Circuit;
use crate::handle::Handle;
use crate::{Judgement, Outcome};

/// Permission to make one call, from [`Breaker::try_acquire`](crate::Breaker::try_acquire).
///
/// A permit that is dropped without a result is a failure if it is
/// [older than calls usually get](crate::Settings::with_abandoned_after), or its thread is
/// panicking, and is otherwise ignored. [`on_drop`](Self::on_drop) replaces that rule.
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
pub struct Permit<'a>(pub(super) AdmittedCall<&'a Circuit>);

/// A [`Permit`] that borrows nothing, from
/// [`Breaker::try_acquire_owned`](crate::Breaker::try_acquire_owned). It can move to another task,
/// or travel with a response body.
#[must_use = "a permit that is dropped at once tells the breaker nothing"]
pub struct OwnedPermit(pub(super) AdmittedCall<Handle<Circuit>>);

impl OwnedPermit {
    /// Records the result without moving the permit. The caller must then drop the permit.
    #[inline(always)]
    pub(crate) fn end(&mut self, judged: Judgement) {
        match judged.retry_after() {
            Some(wait) => self.0.end_with_retry_after(wait),
            None => self.0.end(judged.outcome),
        }
    }

    /// Whether the breaker has recently had callers who would wait clearly longer than `waited`.
    pub(crate) fn has_more_patient_callers(&self, waited: Duration) -> bool {
        self.0.circuit.patience.exceeds(waited)
    }

    pub(crate) fn record_overloaded(self) {
        self.0.end_overloaded();
    }

    /// Runs a part of the call, such as one poll of its future. If that part panics, the permit is a
    /// failure when it is dropped, whatever [`on_drop`](Self::on_drop) said.
    #[inline]
    pub fn fail_on_panic<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.0.fail_on_panic(work)
    }
}

macro_rules! permit_methods {
    ($permit:ty) => {
        impl $permit {
            /// Ends the call. After [`confirm`](Self::confirm), only a failure is recorded.
            #[inline]
            pub fn record(self, outcome: Outcome) {
                self.0.record(outcome);
            }

            /// Ends the call as a failure that asked for a pause, as with `Retry-After`. If this
            /// failure opens the circuit, the circuit stays open for `wait`, [up to a
            /// limit](crate::Settings::with_max_retry_after).
            pub fn record_retry_after(mut self, wait: Duration) {
                self.0.end_with_retry_after(wait);
            }

            /// Records a success now and keeps the permit, for a stream that has started well. If
            /// the stream then breaks or stalls, record a failure, which takes the success back.
            /// Confirming again does nothing.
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
    };
}

permit_methods!(Permit<'_>);
permit_methods!(OwnedPermit);
opaque_debug!(Permit<'a>);
opaque_debug!(OwnedPermit);
