//! Readiness behind a breaker: wait for the inner service, but not while the circuit is open.

use std::task::{Context, Poll, Waker, ready};

use breakerbox::{Breaker, Outcome, Rejected};

/// Remembers whether a service said that it was ready without asking the one inside it.
#[derive(Debug, Default)]
pub(crate) struct Readiness {
    skipped_for: Option<Rejected>,
}

impl Readiness {
    /// An error counts as a failure: a service that is cloned for each call and connects while it
    /// gets ready would otherwise never open its circuit.
    #[inline]
    pub(crate) fn poll<E>(
        &mut self,
        breaker: &Breaker,
        poll_inner: impl FnOnce() -> Poll<Result<(), E>>,
    ) -> Poll<Result<(), E>> {
        self.skipped_for = breaker.would_reject();
        if self.skipped_for.is_some() {
            return Poll::Ready(Ok(()));
        }
        let result = ready!(poll_inner());
        if result.is_err()
            && let Ok(permit) = breaker.try_acquire()
        {
            permit.record(Outcome::Failure);
        }
        Poll::Ready(result)
    }

    /// The rejection for which the last `poll` skipped the inner service, if it did.
    #[inline]
    pub(crate) fn take_skipped(&mut self) -> Option<Rejected> {
        self.skipped_for.take()
    }
}

/// A clone has not been made ready.
impl Clone for Readiness {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// For `call`, which has no task to wake.
pub(crate) fn poll_now<T>(poll: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    poll(&mut Context::from_waker(Waker::noop()))
}
