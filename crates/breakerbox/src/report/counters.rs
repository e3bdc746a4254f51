//! Exact totals, which a busy policy adds to without a locked instruction or a shared cache line.
//!
//! Totals start as plain atomics, so that a quiet policy stays small. Once a total has grown large,
//! each thread gets a stripe. A thread leases its stripe's number for its lifetime. No other thread
//! writes to that stripe, so a load and a store are enough.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

/// The most totals that a policy has.
const TOTALS: usize = 6;
const SPREAD_AT: i64 = 1 << 16;
const MAX_LEASES: usize = u64::BITS as usize;
const NOT_ASKED: usize = usize::MAX;

/// A bit for each number that a thread holds.
static LEASES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// This thread's stripe number. Numbers from `MAX_LEASES` on are shared with other threads. The
    /// cell has no destructor, which makes it cheap to read.
    static NUMBER: Cell<usize> = const { Cell::new(NOT_ASKED) };
    static LEASE: StripeLease = StripeLease::take();
}

struct StripeLease(usize);

impl StripeLease {
    fn take() -> Self {
        static UNLEASED: AtomicUsize = AtomicUsize::new(0);
        let take_lowest = |held: u64| Some(held | held.checked_add(1)?);
        Self(match LEASES.fetch_update(Acquire, Relaxed, take_lowest) {
            Ok(held) => held.trailing_ones() as usize,
            Err(_) => MAX_LEASES + UNLEASED.fetch_add(1, Relaxed) % MAX_LEASES,
        })
    }
}

impl Drop for StripeLease {
    fn drop(&mut self) {
        // The destructors of other thread-locals may still make calls.
        NUMBER.set(MAX_LEASES);
        if self.0 < MAX_LEASES {
            LEASES.fetch_and(!(1 << self.0), Release);
        }
    }
}

/// Two cache lines, because processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct TotalsStripe {
    leased: [AtomicI64; TOTALS],
    /// For threads whose number is beyond the stripes.
    shared: [AtomicI64; TOTALS],
}

pub(super) struct StripedTotals {
    stripes: OnceLock<Box<[TotalsStripe]>>,
    may_spread: bool,
    first: [AtomicI64; TOTALS],
}

impl StripedTotals {
    pub(super) fn new(may_spread: bool) -> Self {
        Self {
            stripes: OnceLock::new(),
            may_spread,
            first: Default::default(),
        }
    }

    #[inline(always)]
    pub(super) fn add(&self, total: usize, amount: i64) {
        match self.stripes.get().and_then(|all| all.get(NUMBER.get())) {
            Some(TotalsStripe { leased, .. }) => {
                leased[total].store(leased[total].load(Relaxed) + amount, Relaxed);
            }
            None => self.add_shared(total, amount),
        }
    }

    #[inline(never)]
    fn add_shared(&self, total: usize, amount: i64) {
        let Some(stripes) = self.stripes.get() else {
            if self.first[total].fetch_add(amount, Relaxed) == SPREAD_AT && self.may_spread {
                self.stripes.get_or_init(make_stripes);
            }
            return;
        };
        if NUMBER.get() == NOT_ASKED {
            NUMBER.set(LEASE.try_with(|lease| lease.0).unwrap_or(MAX_LEASES));
        }
        stripes[NUMBER.get() & (stripes.len() - 1)].shared[total].fetch_add(amount, Relaxed);
    }

    pub(super) fn read(&self, total: usize) -> u64 {
        let stripes = self.stripes.get().into_iter().flatten();
        let parts = stripes.flat_map(|stripe| [&stripe.leased, &stripe.shared]);
        let parts = parts.chain([&self.first]);
        let sum: i64 = parts.map(|part| part[total].load(Relaxed)).sum();
        // A reader can see a count being taken back on one stripe, and miss the count on another.
        sum.max(0) as u64
    }
}

/// A power of two, with room for each core's worker and a few other threads.
fn make_stripes() -> Box<[TotalsStripe]> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = (cores + 4).min(MAX_LEASES).next_power_of_two();
    (0..count).map(|_| TotalsStripe::default()).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_count_is_lost_with_more_threads_than_leases() {
        const THREADS: usize = MAX_LEASES + 16;
        let (counters, all_started) = (StripedTotals::new(true), Barrier::new(THREADS));
        // The first round spreads out, and the last gets numbers that were given back.
        for _ in 0..3 {
            std::thread::scope(|scope| {
                for _ in 0..THREADS {
                    scope.spawn(|| {
                        counters.add(0, 1);
                        all_started.wait();
                        (0..2_000).for_each(|_| counters.add(1, 1));
                    });
                }
            });
        }
        let threads = 3 * THREADS as u64;
        let totals: [u64; TOTALS] = std::array::from_fn(|total| counters.read(total));
        assert_eq!(totals, [threads, 2_000 * threads, 0, 0, 0, 0]);
        let mut stripes = counters.stripes.get().unwrap().iter();
        assert!(stripes.any(|stripe| stripe.leased[1].load(Relaxed) > 0));
    }

    #[test]
    fn a_keys_totals_never_grow_in_size() {
        let counters = StripedTotals::new(false);
        (0..2 * SPREAD_AT).for_each(|_| counters.add(0, 1));
        assert!(counters.stripes.get().is_none());
        assert_eq!(counters.read(0), 2 * SPREAD_AT as u64);
    }
}
