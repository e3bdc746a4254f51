//! Calls that go on after their clients have left. Without them, impatient clients would hide a hang from the breakers.

use std::rc::Rc;

use super::worker::{LocalPlan, Worker};

/// How many orphans a worker keeps at once. No limit on connections covers orphans, and a breaker learns enough
/// from this many.
const MAX_ORPHANS: usize = 512;

/// A place for one more orphan on a worker.
pub(super) struct Orphan {
    worker: Rc<Worker>,
    _counted: Rc<()>,
}

impl Orphan {
    /// Returns `None` if the worker has too many orphans, or is draining.
    pub(super) fn admit(local: &LocalPlan, worker: &Rc<Worker>) -> Option<Self> {
        let has_room = Rc::strong_count(&local.orphans) <= MAX_ORPHANS && !worker.is_draining();
        has_room.then(|| Self {
            worker: Rc::clone(worker),
            _counted: Rc::clone(&local.orphans),
        })
    }

    /// Awaits the call. A drain does not wait for orphans, so they end at its start, while they can still be logged.
    pub(super) async fn run<T>(self, call: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = call => Some(result),
            () = self.worker.draining() => None,
        }
    }
}
