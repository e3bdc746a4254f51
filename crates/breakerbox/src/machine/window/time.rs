//! A ring of buckets over time.

use std::time::Duration;

use crate::clock::saturating_duration;
use crate::machine::counts::Counts;

/// Bucket `i` covers the times `t` with ⌊t × buckets / length⌋ = `i`, so a length that the number of
/// buckets does not divide loses nothing to rounding.
pub(in crate::machine) struct BucketRing {
    buckets: Box<[BucketCounts]>,
    /// Each bucket's counts of slow calls and broken streams. Empty until the first such call.
    rest: Box<[Counts]>,
    length: Duration,
    /// The place of the current bucket.
    slot: usize,
}

#[derive(Clone, Copy, Default)]
struct BucketCounts {
    calls: u64,
    failures: u64,
}

impl BucketRing {
    pub(super) fn new(length: Duration, buckets: u32) -> Self {
        let buckets = vec![BucketCounts::default(); buckets as usize].into();
        Self {
            buckets,
            rest: Box::default(),
            length,
            slot: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.buckets.fill(BucketCounts::default());
        self.rest.fill(Counts::default());
    }

    pub(super) fn add(&mut self, mut counts: Counts) {
        if counts.slow + counts.taken_back > 0 && self.rest.is_empty() {
            self.rest = vec![Counts::default(); self.buckets.len()].into();
        }
        counts += self.get(self.slot);
        self.set(self.slot, counts);
    }

    fn get(&self, slot: usize) -> Counts {
        Counts {
            results: self.buckets[slot].calls,
            failures: self.buckets[slot].failures,
            ..self.rest.get(slot).copied().unwrap_or_default()
        }
    }

    fn set(&mut self, slot: usize, counts: Counts) {
        self.buckets[slot] = BucketCounts {
            calls: counts.results,
            failures: counts.failures,
        };
        if let Some(rest) = self.rest.get_mut(slot) {
            *rest = counts;
        }
    }

    /// Advances to the bucket that contains `now`, and returns the time at which that bucket ends.
    /// `end` is the time at which the previous current bucket ends.
    pub(super) fn advance(&mut self, end: Duration, now: Duration, total: &mut Counts) -> Duration {
        for slot in self.expired_slots(end, now) {
            *total -= self.get(slot);
            self.set(slot, Counts::default());
            self.slot = slot;
        }
        let scaled_end = (self.index(now) + 1) * self.length.as_nanos();
        saturating_duration(scaled_end.div_ceil(self.buckets.len() as u128))
    }

    /// What `advance` would leave of `total`.
    pub(super) fn remaining(&self, end: Duration, now: Duration, mut total: Counts) -> Counts {
        self.expired_slots(end, now)
            .for_each(|slot| total -= self.get(slot));
        total
    }

    fn expired_slots(&self, end: Duration, now: Duration) -> impl Iterator<Item = usize> + use<> {
        let (slot, size) = (self.slot, self.buckets.len());
        let current = self.index(end - Duration::from_nanos(1));
        let passed = self.index(now).saturating_sub(current).min(size as u128) as usize;
        (1..=passed).map(move |step| (slot + step) % size)
    }

    fn index(&self, time: Duration) -> u128 {
        time.as_nanos() * self.buckets.len() as u128 / self.length.as_nanos()
    }
}
