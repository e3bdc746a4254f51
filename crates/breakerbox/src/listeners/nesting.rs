//! Stops the endless loop in which a listener's own calls run that listener again.
//!
//! A listener is not told of the policy events that its own calls cause. Transitions are always
//! delivered, so they nest up to a limit. A transition that exceeds the limit is delivered when its
//! breaker next changes.

use std::cell::Cell;

use crate::sync::thread_local;

/// How many breakers' deliveries may run inside each other on one thread.
const MAX_DELIVERIES: u32 = 32;
/// How many transitions the listeners may cause during one call, and leave for later delivery.
const MAX_DEFERRED: u32 = 1000;
/// How many listeners to events may run inside each other on one thread.
const MAX_RUNNING: usize = 4;

thread_local! {
    static DELIVERIES: Cell<u32> = const { Cell::new(0) };
    static DEFERRED: Cell<u32> = const { Cell::new(0) };
    static RUNNING: Cell<[Option<usize>; MAX_RUNNING]> = const { Cell::new([None; MAX_RUNNING]) };
}

/// A delivery of transitions that is under way on this thread.
pub(crate) struct NestedDelivery(());

impl NestedDelivery {
    pub(crate) fn begin() -> Self {
        if DELIVERIES.with(|depth| depth.replace(depth.get() + 1)) == 0 {
            DEFERRED.with(|deferred| deferred.set(0));
        }
        Self(())
    }

    pub(crate) fn may_go_on(&self) -> bool {
        let is_too_deep = DELIVERIES.with(Cell::get) > MAX_DELIVERIES;
        if is_too_deep {
            note_deferred();
        }
        !is_too_deep && DEFERRED.with(Cell::get) <= MAX_DEFERRED
    }
}

impl Drop for NestedDelivery {
    fn drop(&mut self) {
        DELIVERIES.with(|depth| depth.set(depth.get() - 1));
    }
}

/// Notes that this thread has caused a transition which it cannot deliver at once.
pub(crate) fn note_deferred() {
    DEFERRED.with(|deferred| deferred.set(deferred.get().saturating_add(1)));
}

/// Runs the listener with this `id`, unless this thread is running it already. `listener` must not
/// panic.
pub(super) fn unless_running(id: usize, listener: impl FnOnce()) {
    let outer = RUNNING.with(Cell::get);
    let depth = outer.iter().flatten().count();
    if depth < MAX_RUNNING && !outer.contains(&Some(id)) {
        let mut inner = outer;
        inner[depth] = Some(id);
        RUNNING.with(|running| running.set(inner));
        listener();
        RUNNING.with(|running| running.set(outer));
    }
}
