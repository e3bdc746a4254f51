//! Stops an endless loop in which listeners cause transitions that run the same listeners again.
//!
//! No transition is lost. A transition that exceeds a limit is delivered when its breaker next changes.

use std::cell::Cell;

use super::sync::thread_local;

/// How many breakers' deliveries may run inside each other on one thread.
const MAX_DEPTH: u32 = 32;
/// How many transitions the listeners may cause during one call, and leave for later delivery.
const MAX_ECHOES: u32 = 1000;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}
thread_local! {
    static ECHOES: Cell<u32> = const { Cell::new(0) };
}

/// A delivery under way on this thread.
pub(super) struct Nesting(());

impl Nesting {
    pub(super) fn enter() -> Self {
        if DEPTH.with(|depth| depth.replace(depth.get() + 1)) == 0 {
            ECHOES.with(|echoes| echoes.set(0));
        }
        Self(())
    }

    pub(super) fn may_deliver(&self) -> bool {
        let is_too_deep = DEPTH.with(Cell::get) > MAX_DEPTH;
        if is_too_deep {
            note_echo();
        }
        !is_too_deep && ECHOES.with(Cell::get) <= MAX_ECHOES
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        DEPTH.with(|depth| depth.set(depth.get() - 1));
    }
}

/// Notes that this thread has caused a transition which it cannot deliver at once.
pub(super) fn note_echo() {
    ECHOES.with(|echoes| echoes.set(echoes.get().saturating_add(1)));
}
