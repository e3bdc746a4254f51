//! A slot that a call holds, and a call's place in the queue.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::adaptive::{Adaptive, CallTiming, SlotEnd};
use super::claim::Claim;
use super::slots::Slots;
use crate::Outcome;
use crate::handle::Handle;

/// What the clones of a bulkhead share.
#[derive(Debug)]
pub(super) struct BulkheadState {
    pub(super) slots: Slots,
    pub(super) adaptive: Option<Box<Adaptive>>,
}

/// One of a [`Bulkhead`](crate::Bulkhead)'s slots, which is given back when the permit is dropped.
/// An adaptive bulkhead counts a dropped permit as a success. Use [`record`](Self::record) to
/// report another outcome.
#[must_use = "the slot is given back when the permit is dropped"]
pub struct BulkheadPermit {
    shared: Handle<BulkheadState>,
    claim: Claim,
    timing: CallTiming,
    /// What a drop counts as. `None` once the end of the call has been reported.
    on_drop: Option<SlotEnd>,
}

impl BulkheadPermit {
    #[inline]
    pub(super) fn new(shared: Handle<BulkheadState>, claim: Claim, number: u32) -> Self {
        let begin = |adaptive: &Adaptive| adaptive.begin(&shared.slots, number);
        Self {
            timing: shared.adaptive.as_deref().map(begin).unwrap_or_default(),
            on_drop: Some(SlotEnd::Success),
            shared,
            claim,
        }
    }

    /// Gives the slot back, and tells an adaptive bulkhead how the call went.
    #[inline]
    pub fn record(mut self, outcome: Outcome) {
        self.end(outcome.into());
    }

    #[inline]
    pub(crate) fn is_adaptive(&self) -> bool {
        self.shared.adaptive.is_some()
    }

    /// The count of the threads that an adaptive bulkhead's calls hold.
    #[cfg(feature = "tokio")]
    pub(crate) fn threads(&self) -> Option<&std::sync::atomic::AtomicU32> {
        Some(&self.shared.adaptive.as_ref()?.threads)
    }

    #[inline]
    pub(crate) fn on_drop(&mut self, end: SlotEnd) {
        self.on_drop = Some(end);
    }

    /// Reports the end of the call, and returns whether the adaptive limit attributes a failure to
    /// overload.
    #[inline]
    pub(crate) fn end(&mut self, end: SlotEnd) -> bool {
        match (self.on_drop.take(), &self.shared.adaptive) {
            (Some(_), Some(adaptive)) => adaptive.end(&self.shared.slots, self.timing, end),
            _ => false,
        }
    }
}

impl Drop for BulkheadPermit {
    #[inline]
    fn drop(&mut self) {
        if let Some(end) = self.on_drop {
            self.end(end);
        }
        self.shared.slots.give_back(self.claim);
    }
}

opaque_debug!(BulkheadPermit);

/// A place in the queue. The future gives a slot, or `None` if a better claim has taken the place.
pub(super) struct Waiter {
    pub(super) shared: Option<Handle<BulkheadState>>,
    pub(super) claim: Claim,
    pub(super) place: u64,
}

impl Future for Waiter {
    type Output = Option<BulkheadPermit>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { claim, place, .. } = *self;
        let BulkheadState { slots, adaptive } =
            self.shared.as_deref().expect("polled after its end");
        if let Some(adaptive) = adaptive {
            adaptive.note_refusal(slots);
        }
        let is_served = ready!(slots.poll_place(claim, place, cx.waker()));
        let shared = self.shared.take().filter(|_| is_served);
        Poll::Ready(shared.map(|shared| BulkheadPermit::new(shared, claim, place as u32)))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.slots.leave_queue(self.claim, self.place);
        }
    }
}
