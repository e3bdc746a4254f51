//! A slot that a call holds.

use std::sync::Arc;

use super::adaptive::{Adaptive, CallTiming, SlotEnd};
use super::claim::Claim;
use super::slots::Slots;
use crate::Outcome;
use crate::clock::Time;
use crate::handle::Handle;

/// What the clones of a bulkhead share.
#[derive(Debug)]
pub(super) struct BulkheadState {
    pub(super) slots: Slots,
    pub(super) adaptive: Option<Box<Adaptive>>,
}

impl BulkheadState {
    /// Creates the state that clones share. The bulkhead is adaptive if `time` is given.
    pub(super) fn share(max_concurrent: u32, time: Option<Time>) -> Handle<Self> {
        Handle::Shared(Arc::new(Self {
            slots: Slots::new(max_concurrent),
            adaptive: time.map(|time| Box::new(Adaptive::new(time, max_concurrent))),
        }))
    }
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
