//! Stops an endless loop in which listeners cause transitions that run the same listeners again.
//!
//! No transition is lost. A transition that exceeds a limit is delivered when its breaker next changes.

use std::cell::Cell;

use super::sync::thread_local;

/// How many breakers' deliveries may run inside each other on one thread.
const MAX_DEPTH: u32 = 32;
/// How many transitions the listeners may cause during one call, and leave for later delivery.
const MAX_DEFERRED: u32 = 1000;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}
thread_local! {
    static DEFERRED: Cell<u32> = const { Cell::new(0) };
}

/// A delivery under way on this thread.
pub(super) struct Nesting(());

impl Nesting {
    pub(super) fn enter() -> Self {
        if DEPTH.with(|depth| depth.replace(depth.get() + 1)) == 0 {
            DEFERRED.with(|deferred| deferred.set(0));
        }
        Self(())
    }

    pub(super) fn may_deliver(&self) -> bool {
        let is_too_deep = DEPTH.with(Cell::get) > MAX_DEPTH;
        if is_too_deep {
            note_deferred();
        }
        !is_too_deep && DEFERRED.with(Cell::get) <= MAX_DEFERRED
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        DEPTH.with(|depth| depth.set(depth.get() - 1));
    }
}

/// Notes that this thread has caused a transition which it cannot deliver at once.
pub(super) fn note_deferred() {
    DEFERRED.with(|deferred| deferred.set(deferred.get().saturating_add(1)));
}
