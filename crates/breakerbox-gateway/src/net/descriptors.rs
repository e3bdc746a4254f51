//! Divides up the process's limit on file descriptors, so that traffic cannot take them all.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Descriptors reserved for files, listeners, the fleet and the runtimes of background threads.
const FOR_THE_PROCESS: usize = 32;
const FOR_EACH_WORKER: usize = 4;
/// Descriptors reserved for the admin port's connections. At most an eighth of the limit is reserved.
const FOR_ADMIN: usize = 256;
/// Descriptors that clients must leave for connections to upstreams. At most half of the budget is reserved.
const FOR_UPSTREAMS: usize = 4096;

/// How many connections clients and upstreams may have together.
static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Reads the process's limit, sets the budget, and returns how many client connections fit.
pub(crate) fn share_out(workers: usize) -> usize {
    #[cfg(unix)]
    let limit = (rlimit::Resource::NOFILE.get_soft().ok()).and_then(|it| it.try_into().ok());
    #[cfg(not(unix))]
    let limit = None;
    let limit: usize = limit.unwrap_or(usize::MAX);
    let reserved = FOR_THE_PROCESS + FOR_EACH_WORKER * workers + FOR_ADMIN.min(limit / 8);
    let budget = limit.saturating_sub(reserved).max(2);
    BUDGET.store(budget, Relaxed);
    budget - FOR_UPSTREAMS.min(budget / 2)
}

/// Whether the budget is nearly used up, so that idle connections should be closed.
pub(crate) fn are_scarce() -> bool {
    let budget = BUDGET.load(Relaxed);
    TAKEN.load(Relaxed) > budget - budget / 8
}

/// One connection's part of the budget.
pub(crate) struct Descriptor(());

impl Descriptor {
    pub(crate) fn take() -> Option<Self> {
        let has_room = TAKEN.fetch_add(1, Relaxed) < BUDGET.load(Relaxed);
        let descriptor = Self(());
        has_room.then_some(descriptor)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        TAKEN.fetch_sub(1, Relaxed);
    }
}
