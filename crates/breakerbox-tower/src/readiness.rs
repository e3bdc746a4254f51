//! Readiness behind a breaker: wait for the inner service, but not while the circuit is open.

use std::task::{Context, Poll, Waker, ready};

use breakerbox::{Breaker, Outcome, Rejected};

/// Polls the inner service, unless the circuit is open. `skipped_for` is then set to the refusal.
///
/// An error counts as a failure. Otherwise a service that is cloned for each call, and connects
/// while it gets ready, would never open its circuit.
#[inline]
pub(crate) fn poll_unless_open<E>(
    breaker: &Breaker,
    skipped_for: &mut Option<Rejected>,
    poll_inner: impl FnOnce() -> Poll<Result<(), E>>,
) -> Poll<Result<(), E>> {
    *skipped_for = breaker.would_reject();
    if skipped_for.is_some() {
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

/// Polls once with a no-op waker, for use in `call`, which has no task to wake.
pub(crate) fn poll_now<T>(poll: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    poll(&mut Context::from_waker(Waker::noop()))
}
