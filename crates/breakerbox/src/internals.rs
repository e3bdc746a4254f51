//! Hooks for the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::sync::Arc;

use crate::{Breaker, OwnedPermit, Rejected};

/// Like [`Breaker::try_acquire_owned`], but the permit counts a reference on `handle`. Threads
/// with a handle each then write no shared reference count.
#[inline]
pub fn try_acquire_through(handle: &Arc<Breaker>) -> Result<OwnedPermit, Rejected> {
    OwnedPermit::acquire_through(handle)
}

/// Runs `work`, typically one poll of the guarded future. If it panics, the permit is a failure
/// when it is dropped, whatever `on_drop` said.
#[inline]
pub fn fail_on_panic<T>(permit: &mut OwnedPermit, work: impl FnOnce() -> T) -> T {
    permit.fail_on_panic(work)
}
