//! The slots of a bulkhead, and the queue for them. Only the queue takes a lock.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;

use crate::unpoisoned;

// The state is, from the top: a count of admissions that wraps, a flag, and the slots in use.
const IN_USE: u64 = u32::MAX as u64;
const HAS_WAITERS: u64 = 1 << 32;
const ADMISSION: u64 = HAS_WAITERS << 1;

/// Every call writes the state, so it shares no cache line with what calls only read.
#[derive(Debug, Default)]
#[repr(align(64))]
struct State(AtomicU64);

#[derive(Debug)]
pub(super) struct Slots {
    state: State,
    limit: AtomicU32,
    queue: Mutex<Queue>,
}

/// A slot that is given back goes to the first waiter, and a newcomer takes none while any waits.
/// A waiter that is no longer in the queue has its slot.
#[derive(Debug, Default)]
struct Queue {
    waiters: BTreeMap<u64, Waker>,
    arrivals: u64,
}

impl Slots {
    pub(super) fn new(limit: u32) -> Self {
        Self {
            state: State::default(),
            limit: AtomicU32::new(limit),
            queue: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn limit(&self) -> u32 {
        self.limit.load(Acquire)
    }

    #[inline]
    pub(super) fn in_use(&self) -> u32 {
        (self.state.0.load(Relaxed) & IN_USE) as u32
    }

    pub(super) fn waiting(&self) -> u32 {
        self.queue().waiters.len() as u32
    }

    /// Takes a slot if one is free and nobody waits, and returns the number of this admission.
    #[inline]
    pub(super) fn take(&self) -> Option<u32> {
        if self.limit() == u32::MAX {
            // With no limit there is nothing to check, and an addition cannot fail as a swap can.
            return Some((self.state.0.fetch_add(ADMISSION + 1, AcqRel) / ADMISSION) as u32);
        }
        self.take_unless(HAS_WAITERS)
    }

    #[inline]
    fn take_unless(&self, flag: u64) -> Option<u32> {
        let take = |state: u64| {
            let has_room = state & (flag | IN_USE) < self.limit().into();
            has_room.then(|| state.wrapping_add(ADMISSION + 1))
        };
        let before = self.state.0.fetch_update(AcqRel, Acquire, take).ok()?;
        Some((before / ADMISSION) as u32)
    }

    #[inline]
    pub(super) fn give_back(&self) {
        if self.state.0.fetch_sub(1, AcqRel) & HAS_WAITERS != 0 {
            self.serve_waiters();
        }
    }

    /// Slots in use count against the new limit. [`Self::serve_waiters`] must follow.
    pub(super) fn set_limit(&self, limit: u32) {
        self.limit.store(limit, Release);
    }

    /// Returns a place in the queue, unless `length` are there already.
    pub(super) fn join_queue(&self, length: u32) -> Option<u64> {
        let mut queue = (length > 0).then(|| self.queue())?;
        if queue.waiters.len() >= length as usize {
            return None;
        }
        queue.arrivals += 1;
        let place = queue.arrivals;
        queue.waiters.insert(place, Waker::noop().clone());
        self.state.0.fetch_or(HAS_WAITERS, AcqRel);
        drop(queue);
        // A slot may have come back before the flag was set.
        self.serve_waiters();
        Some(place)
    }

    /// Leaves a waker, and returns false if this place has been given its slot.
    pub(super) fn is_waiting(&self, place: u64, waker: &Waker) -> bool {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut waker = waker.clone();
        let mut queue = self.queue();
        let old = queue.waiters.get_mut(&place);
        old.map(|old| std::mem::swap(old, &mut waker)).is_some()
    }

    pub(super) fn leave_queue(&self, place: u64) {
        let waker = self.queue().waiters.remove(&place);
        match waker {
            Some(_) => self.serve_waiters(),
            // It was handed a slot that it will never use.
            None => self.give_back(),
        }
    }

    #[cold]
    pub(super) fn serve_waiters(&self) {
        loop {
            let mut queue = self.queue();
            let has_turn = !queue.waiters.is_empty() && self.take_unless(0).is_some();
            let served = has_turn.then(|| queue.waiters.pop_first()).flatten();
            if queue.waiters.is_empty() {
                self.state.0.fetch_and(!HAS_WAITERS, AcqRel);
            }
            drop(queue);
            match served {
                Some((_, waker)) => waker.wake(),
                None => return,
            }
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        unpoisoned(self.queue.lock())
    }
}
