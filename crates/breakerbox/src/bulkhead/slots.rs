//! The slots of a bulkhead, and the queue for them.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use crate::unpoisoned;

#[derive(Debug)]
pub(super) struct Slots(Mutex<Tally>);

/// A slot that is given back goes straight to the first waiter, so none is free while any waits
/// and a newcomer cannot jump the queue. A waiter that is no longer in the queue has its slot.
#[derive(Debug)]
struct Tally {
    limit: u32,
    in_use: u32,
    queue: BTreeMap<u64, Waker>,
    arrivals: u64,
}

/// One of a [`Bulkhead`](crate::Bulkhead)'s slots, which is given back when this is dropped.
#[derive(Debug)]
#[must_use = "the slot is given back when the permit is dropped"]
pub struct BulkheadPermit(Arc<Slots>);

/// A place in the queue.
pub(super) struct Waiter {
    slots: Option<Arc<Slots>>,
    place: u64,
}

pub(super) enum Entry {
    Admitted(BulkheadPermit),
    Queued(Waiter),
    Full,
}

impl Slots {
    pub(super) fn new(slots: u32) -> Self {
        Self(Mutex::new(Tally {
            limit: slots,
            in_use: 0,
            queue: BTreeMap::new(),
            arrivals: 0,
        }))
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        unpoisoned(self.0.lock())
    }

    pub(super) fn free(&self) -> u32 {
        let tally = self.tally();
        tally.limit.saturating_sub(tally.in_use)
    }

    pub(super) fn waiting(&self) -> u32 {
        self.tally().queue.len() as u32
    }

    pub(super) fn enter(self: &Arc<Self>, queue_limit: u32) -> Entry {
        let mut tally = self.tally();
        if tally.in_use < tally.limit && tally.queue.is_empty() {
            tally.in_use += 1;
            return Entry::Admitted(BulkheadPermit(Arc::clone(self)));
        }
        if tally.queue.len() >= queue_limit as usize {
            return Entry::Full;
        }
        tally.arrivals += 1;
        let place = tally.arrivals;
        tally.queue.insert(place, Waker::noop().clone());
        Entry::Queued(Waiter {
            slots: Some(Arc::clone(self)),
            place,
        })
    }

    /// Slots in use count against the new limit.
    pub(super) fn set_limit(&self, limit: u32) {
        self.tally().limit = limit;
        while self.hand_on(self.tally()) {}
    }

    fn give_back(&self) {
        let mut tally = self.tally();
        tally.in_use -= 1;
        self.hand_on(tally);
    }

    /// Gives a free slot to the first waiter, if there are both.
    fn hand_on(&self, mut tally: MutexGuard<'_, Tally>) -> bool {
        let has_room = tally.in_use < tally.limit;
        let Some((_, waker)) = has_room.then(|| tally.queue.pop_first()).flatten() else {
            return false;
        };
        tally.in_use += 1;
        drop(tally);
        waker.wake();
        true
    }
}

impl Drop for BulkheadPermit {
    fn drop(&mut self) {
        self.0.give_back();
    }
}

impl Future for Waiter {
    type Output = BulkheadPermit;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<BulkheadPermit> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut waker = cx.waker().clone();
        let slots = self
            .slots
            .take()
            .expect("a waiter is not polled after it has its slot");
        let queued = slots
            .tally()
            .queue
            .get_mut(&self.place)
            .map(|old| std::mem::swap(old, &mut waker));
        if queued.is_none() {
            return Poll::Ready(BulkheadPermit(slots));
        }
        self.slots = Some(slots);
        Poll::Pending
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let Some(slots) = &self.slots else { return };
        let waker = slots.tally().queue.remove(&self.place);
        if waker.is_none() {
            // It was handed a slot that it will never use.
            slots.give_back();
        }
    }
}
