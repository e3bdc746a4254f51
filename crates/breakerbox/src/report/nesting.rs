//! Keeps a listener from getting the events that its own calls cause, which would recurse for ever.

use std::cell::Cell;

use super::contain_panic;

/// How many listeners may run inside each other on one thread.
const MAX_DEPTH: usize = 4;

thread_local! {
    static RUNNING: Cell<[Option<usize>; MAX_DEPTH]> = const { Cell::new([None; MAX_DEPTH]) };
}

/// Runs the listener with this `id`, unless this thread is running it already.
pub(super) fn run_unless_nested(id: usize, listener: impl FnOnce()) {
    let outer = RUNNING.get();
    let depth = outer.iter().flatten().count();
    if depth < MAX_DEPTH && !outer.contains(&Some(id)) {
        let mut running = outer;
        running[depth] = Some(id);
        RUNNING.set(running);
        contain_panic(listener);
        RUNNING.set(outer);
    }
}
