//! Readiness behind a breaker: wait for the inner service, but not while the circuit is open.

use std::task::{Context, Poll, Waker, ready};

use breakerbox::{Breaker, Outcome, Rejected};

/// Remembers whether a service reported itself ready without polling its inner service.
#[derive(Debug, Default)]
pub(crate) struct Readiness {
    skipped_for: Option<Rejected>,
}

impl Readiness {
    /// Polls the inner service, unless the circuit is open. An error counts as a failure. Otherwise
    /// a service that is cloned for each call, and connects while it gets ready, would never open
    /// its circuit.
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

    /// The refusal for which the last `poll` skipped the inner service, if it did.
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

/// Polls once with a no-op waker, for use in `call`, which has no task to wake.
pub(crate) fn poll_now<T>(poll: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    poll(&mut Context::from_waker(Waker::noop()))
}
