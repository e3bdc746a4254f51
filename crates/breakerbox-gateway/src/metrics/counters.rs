//! The counts that one worker keeps for one route.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use breakerbox_admin::internals::{COUNTERS, Counter};

use crate::ending::{Ending, FailureKind};

/// The upper bounds of the latency histogram, in microseconds.
pub(super) const BOUNDS: [u64; 14] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// A count that only one worker writes, so adding takes no locked instruction.
#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    /// Indexed by the status's first digit, and then by its other two. A class is allocated when it is first seen.
    pub(super) statuses: [OnceLock<Box<[Count; 100]>>; 10],
    pub(super) latencies: [Count; BOUNDS.len() + 1],
    pub(super) total_micros: Count,
    /// Indexed by [`Counter`].
    pub(super) totals: [Count; COUNTERS],
    /// The endings of requests that other routes have forwarded to this route.
    pub(super) forwarded: [Count; COUNTERS],
    pub(super) started: Count,
    pub(super) limited: Count,
}

impl Counters {
    pub(crate) fn count_request(&self, status: u16, latency: Duration) {
        let class = &self.statuses[usize::from(status / 100)];
        let class = class.get_or_init(|| Box::new(std::array::from_fn(|_| Count::default())));
        class[usize::from(status % 100)].add(1);
        let micros = latency.as_micros() as u64;
        self.latencies[BOUNDS.partition_point(|bound| *bound < micros)].add(1);
        self.total_micros.add(micros);
    }

    pub(crate) fn count_ending(&self, ending: &Ending) {
        self.total(
            ending
                .reason()
                .map_or(Counter::Served, FailureKind::counter),
        )
        .add(1);
    }

    pub(crate) fn count_start(&self) {
        self.started.add(1);
    }

    pub(crate) fn count_forwarded(&self, reason: Option<FailureKind>) {
        self.forwarded[reason.map_or(Counter::Served, FailureKind::counter) as usize].add(1);
    }

    pub(crate) fn count_failed_fallback(&self) {
        self.total(Counter::FailedFallback).add(1);
    }

    pub(crate) fn count_fallback(&self) {
        self.total(Counter::Fallback).add(1);
    }

    pub(crate) fn count_limited(&self) {
        self.limited.add(1);
    }

    pub(crate) fn count_retry(&self) {
        self.total(Counter::Retry).add(1);
    }

    pub(super) fn total(&self, counter: Counter) -> &Count {
        &self.totals[counter as usize]
    }
}
