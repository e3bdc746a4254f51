//! One service's hold on its breaker.

use std::sync::Arc;

use breakerbox::internals::{Isolated, try_acquire_through};
use breakerbox::{Breaker, OwnedPermit, Rejected};

/// An owned permit writes a reference count, and threads that write the same one slow each other
/// down. So a service that is called again and again gets a count of its own. One that is cloned for
/// a single call, as axum and tonic do it, is spared the allocation.
#[derive(Debug)]
pub(super) struct Handle {
    pub(super) breaker: Breaker,
    own: Option<Arc<Isolated>>,
    was_called: bool,
}

impl Handle {
    pub(super) fn new(breaker: Breaker) -> Self {
        Self {
            breaker,
            own: None,
            was_called: false,
        }
    }

    #[inline(always)]
    pub(super) fn try_acquire(&mut self) -> Result<OwnedPermit, Rejected> {
        if self.own.is_none() && !std::mem::replace(&mut self.was_called, true) {
            return self.breaker.try_acquire_owned();
        }
        let share = || Arc::new(Isolated(self.breaker.clone()));
        try_acquire_through(self.own.get_or_insert_with(share))
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        Self::new(self.breaker.clone())
    }
}
