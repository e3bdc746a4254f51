//! The last n results.

use crate::machine::counts::{Counts, Sample};

/// Slots that were never written hold a quick success, so evicting such a slot subtracts no failure.
pub(in crate::machine) struct CallRing {
    slots: Box<[Sample]>,
    next: usize,
}

impl CallRing {
    pub(super) fn new(calls: u32) -> Self {
        Self {
            slots: vec![Sample::default(); calls as usize].into(),
            next: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.slots.fill(Sample::default());
    }

    pub(super) fn push(&mut self, sample: Sample, total: &mut Counts) {
        let evicted = std::mem::replace(&mut self.slots[self.next], sample);
        self.next = (self.next + 1) % self.slots.len();
        *total += sample.into();
        *total -= Counts {
            results: 0,
            ..evicted.into()
        };
        total.results = total.results.min(self.slots.len() as u64);
    }

    pub(super) fn push_successes(&mut self, successes: u64, total: &mut Counts) {
        let size = self.slots.len();
        let overwritten = successes.min(size as u64) as usize;
        if total.failures > 0 || total.slow > 0 {
            let (before, after) = self.slots.split_at_mut(self.next);
            let wrapped = overwritten.saturating_sub(after.len());
            evict(&mut after[..overwritten - wrapped], total);
            evict(&mut before[..wrapped], total);
        }
        self.next = (self.next + overwritten) % size;
        total.results = (total.results + overwritten as u64).min(size as u64);
    }
}

fn evict(slots: &mut [Sample], total: &mut Counts) {
    for slot in slots.iter_mut().filter(|slot| slot.failed | slot.slow) {
        *total -= Counts {
            results: 0,
            ..std::mem::take(slot).into()
        };
    }
}
