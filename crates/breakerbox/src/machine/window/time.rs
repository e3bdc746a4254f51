//! A ring of buckets over time.

use std::time::Duration;

use crate::clock::saturating_duration;
use crate::machine::counts::Counts;

/// Bucket `i` covers the times `t` with ⌊t × buckets / length⌋ = `i`, so a length that the number of
/// buckets does not divide loses nothing to rounding.
pub(in crate::machine) struct BucketRing {
    buckets: Box<[Counts]>,
    length: Duration,
    /// A time within the current bucket.
    current: Duration,
    slot: usize,
}

impl BucketRing {
    pub(super) fn new(length: Duration, buckets: u32) -> Self {
        let buckets = vec![Counts::default(); buckets as usize].into();
        Self {
            buckets,
            length,
            current: Duration::ZERO,
            slot: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.buckets.fill(Counts::default());
    }

    pub(super) fn add(&mut self, counts: Counts) {
        self.buckets[self.slot] += counts;
    }

    /// Makes the bucket of `now` the current one, and returns the time at which it ends.
    pub(super) fn advance(&mut self, now: Duration, total: &mut Counts) -> Duration {
        for slot in self.expired_slots(now) {
            *total -= std::mem::take(&mut self.buckets[slot]);
            self.slot = slot;
        }
        self.current = now;
        let scaled_end = (self.index(now) + 1) * self.length.as_nanos();
        saturating_duration(scaled_end.div_ceil(self.buckets.len() as u128))
    }

    /// What `advance` would leave of `total`.
    pub(super) fn remaining(&self, now: Duration, mut total: Counts) -> Counts {
        self.expired_slots(now)
            .for_each(|slot| total -= self.buckets[slot]);
        total
    }

    fn expired_slots(&self, now: Duration) -> impl Iterator<Item = usize> + use<> {
        let (slot, size) = (self.slot, self.buckets.len());
        let passed = (self.index(now) - self.index(self.current)).min(size as u128) as usize;
        (1..=passed).map(move |step| (slot + step) % size)
    }

    fn index(&self, time: Duration) -> u128 {
        time.as_nanos() * self.buckets.len() as u128 / self.length.as_nanos()
    }
}
