//! The results that a closed circuit remembers.

mod count;
mod time;

use std::time::Duration;

use super::counts::{Counts, Sample};
use crate::Window;
use count::CallRing;
use time::BucketRing;

pub(super) struct ResultWindow {
    /// The counts as of the latest result.
    pub(super) total: Counts,
    store: Store,
    /// When results next expire. `Duration::MAX` if time does not matter.
    pub(super) expiry: Duration,
}

enum Store {
    Unbounded,
    Fixed(Duration),
    Buckets(BucketRing),
    Calls(CallRing),
}

impl ResultWindow {
    pub(super) fn new(window: Option<Window>, now: Duration) -> Self {
        let store = match window {
            None => Store::Unbounded,
            Some(Window::Fixed(length)) => Store::Fixed(length),
            Some(Window::Count(calls)) => Store::Calls(CallRing::new(calls)),
            Some(Window::Time { length, buckets }) => {
                Store::Buckets(BucketRing::new(length, buckets))
            }
        };
        let mut results = Self {
            total: Counts::default(),
            store,
            expiry: Duration::MAX,
        };
        results.expire(now);
        results
    }

    pub(super) fn clear(&mut self, now: Duration) {
        self.total = Counts::default();
        match &mut self.store {
            Store::Buckets(ring) => ring.clear(),
            Store::Calls(ring) => ring.clear(),
            Store::Unbounded | Store::Fixed(_) => {}
        }
        self.expire(now);
    }

    fn expire(&mut self, now: Duration) {
        match &mut self.store {
            Store::Buckets(ring) => self.expiry = ring.advance(self.expiry, now, &mut self.total),
            Store::Fixed(length) => {
                self.total = Counts::default();
                self.expiry = now.saturating_add(*length);
            }
            Store::Unbounded | Store::Calls(_) => {}
        }
    }

    pub(super) fn add(&mut self, sample: Sample, now: Duration) {
        if now >= self.expiry {
            self.expire(now);
        }
        match &mut self.store {
            Store::Calls(ring) => ring.push(sample, &mut self.total),
            _ => self.add_to_current_period(sample.into()),
        }
    }

    /// Adds quick successes that all came before `expiry`.
    pub(super) fn add_successes(&mut self, successes: u64) {
        match &mut self.store {
            Store::Calls(ring) => ring.push_successes(successes, &mut self.total),
            _ => self.add_to_current_period(Counts::of_successes(successes)),
        }
    }

    fn add_to_current_period(&mut self, counts: Counts) {
        self.total += counts;
        if let Store::Buckets(ring) = &mut self.store {
            ring.add(counts);
        }
    }

    /// The counts without the buckets that have expired by `now`.
    pub(super) fn total_at(&self, now: Duration) -> Counts {
        match &self.store {
            Store::Buckets(ring) if now >= self.expiry => {
                ring.remaining(self.expiry, now, self.total)
            }
            _ => self.total,
        }
    }
}
