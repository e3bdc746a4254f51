//! Counters of admissions, successes and refusals that threads add to without sharing a cache line.
//!
//! A stripe accepts a success only while the stripe is armed for the call's epoch. One
//! compare-and-swap both checks the epoch and counts the success. The locked path seals the stripes
//! before any decision that a success could affect. So each success is either collected before the
//! decision, or takes the lock after it.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{AtomicU64, OnceLock, thread_local};

// A stripe's word is, from the top: the epoch, the seal, and the count. A count that reaches FULL
// refuses more successes until the stripe is armed again.
const FULL: u64 = 1 << 23;
const SEALED: u64 = FULL << 1;
const COUNT: u64 = SEALED - 1;
const EPOCH_SHIFT: u32 = SEALED.ilog2() + 1;

/// A power of two, with room for every core to find a stripe of its own.
static STRIPE_COUNT: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if cfg!(breakerbox_loom) {
        2
    } else {
        cores.clamp(4, 64).next_power_of_two()
    }
});

thread_local! {
    static CHOICE: Cell<usize> = const { Cell::new(0) };
}

struct Stripe {
    admissions: AtomicU64,
    successes: AtomicU64,
    rejections: AtomicU64,
}

/// Two cache lines, because processors fetch them in pairs.
#[repr(align(128))]
struct PaddedStripe(Stripe);

pub(super) struct Stripes {
    /// The only stripe until threads first collide, so that a quiet breaker stays small.
    first: Stripe,
    spread: OnceLock<Box<[PaddedStripe]>>,
}

/// What the locked path knows about the stripes. A reference to the ledger proves that the lock is
/// held.
pub(super) struct Ledger {
    /// Successes already collected since the stripes were armed, or [`NOT_ARMED`] while they are sealed.
    collected: u32,
}

/// This value replaces an `Option`, which would make an idle breaker larger than a kibibyte.
const NOT_ARMED: u32 = u32::MAX;

impl Default for Ledger {
    fn default() -> Self {
        Self {
            collected: NOT_ARMED,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Added {
    Yes,
    /// Another thread wrote the same stripe at the same moment.
    Collided,
    Refused,
}

impl Stripe {
    fn new() -> Self {
        Self {
            admissions: AtomicU64::new(0),
            successes: AtomicU64::new(SEALED),
            rejections: AtomicU64::new(0),
        }
    }
}

impl Stripes {
    pub(super) fn new() -> Self {
        Self {
            first: Stripe::new(),
            spread: OnceLock::new(),
        }
    }

    #[inline]
    fn own(&self) -> &Stripe {
        match self.spread.get() {
            None => &self.first,
            Some(stripes) => &stripes[CHOICE.with(|choice| choice.get()) & (stripes.len() - 1)].0,
        }
    }

    /// Counts with a load and a store, which cost far less than an atomic addition. Threads that
    /// collide lose a count, so the calls in flight can be underestimated. The only effect is that
    /// an opening on hold happens sooner.
    #[inline]
    pub(super) fn add_admission(&self) {
        let stripe = &self.own().admissions;
        stripe.store(stripe.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub(super) fn add_success(&self, epoch: u64) -> Added {
        let stripe = &self.own().successes;
        let word = stripe.load(Relaxed);
        if word ^ (epoch << EPOCH_SHIFT) >= FULL {
            return Added::Refused;
        }
        match stripe.compare_exchange(word, word + 1, Release, Relaxed) {
            Ok(_) => Added::Yes,
            Err(_) => Added::Collided,
        }
    }

    /// Counts a refusal, and returns whether another thread wrote the stripe at the same moment.
    #[inline]
    pub(super) fn add_rejection(&self) -> bool {
        let stripe = &self.own().rejections;
        let expected = stripe.load(Relaxed);
        stripe.fetch_add(1, Relaxed) != expected
    }

    pub(super) fn admissions(&self) -> u64 {
        let counts = self.all().map(|stripe| stripe.admissions.load(Relaxed));
        counts.sum()
    }

    pub(super) fn rejections(&self) -> u64 {
        let counts = self.all().map(|stripe| stripe.rejections.load(Relaxed));
        counts.sum()
    }

    fn all(&self) -> impl Iterator<Item = &Stripe> {
        let spread = self.spread.get().into_iter().flatten();
        spread.map(|padded| &padded.0).chain([&self.first])
    }

    /// Whether threads have ever collided here.
    pub(super) fn is_spread(&self) -> bool {
        self.spread.get().is_some()
    }

    /// Moves this thread to another stripe after a collision. Returns false if there is only one
    /// stripe.
    pub(super) fn move_over(&self) -> bool {
        CHOICE.with(|choice| {
            // The cell's address differs between threads, so threads that collide move to different
            // stripes.
            let own = if cfg!(breakerbox_loom) {
                1
            } else {
                choice.as_ptr().addr()
            };
            let mixed = (choice.get().wrapping_add(own) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            choice.set((mixed >> 32) as usize);
        });
        self.is_spread()
    }

    /// Allocates more stripes, so that threads can avoid each other. The stripes must be sealed.
    pub(super) fn spread_out(&self, ledger: &Ledger) {
        debug_assert!(ledger.collected == NOT_ARMED);
        self.spread.get_or_init(|| {
            (0..*STRIPE_COUNT)
                .map(|_| PaddedStripe(Stripe::new()))
                .collect()
        });
    }

    fn in_use(&self) -> impl Iterator<Item = &AtomicU64> {
        let spread = self.spread.get();
        let first = spread.is_none().then_some(&self.first);
        let spread = spread.into_iter().flatten().map(|padded| &padded.0);
        spread.chain(first).map(|stripe| &stripe.successes)
    }

    /// Returns the number of successes since the last collection, without writing to any stripe.
    pub(super) fn collect(&self, ledger: &mut Ledger) -> u64 {
        if ledger.collected == NOT_ARMED {
            return 0;
        }
        // At most 64 stripes of 2^23 each.
        let sum = self
            .in_use()
            .map(|stripe| (stripe.load(Acquire) & COUNT) as u32)
            .sum();
        (sum - std::mem::replace(&mut ledger.collected, sum)).into()
    }

    /// Like `collect`, and refuses all successes from now on.
    pub(super) fn seal(&self, ledger: &mut Ledger) -> u64 {
        let collected = std::mem::replace(&mut ledger.collected, NOT_ARMED);
        if collected == NOT_ARMED {
            return 0;
        }
        let sum: u64 = self
            .in_use()
            .map(|stripe| stripe.swap(SEALED, AcqRel) & COUNT)
            .sum();
        sum - u64::from(collected)
    }

    /// Lets sealed stripes take the successes of `epoch`.
    pub(super) fn arm(&self, ledger: &mut Ledger, epoch: u64) {
        debug_assert!(ledger.collected == NOT_ARMED);
        self.in_use()
            .for_each(|stripe| stripe.store(epoch << EPOCH_SHIFT, Release));
        ledger.collected = 0;
    }
}

#[cfg(all(test, not(breakerbox_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_full_stripe_refuses_and_loses_nothing() {
        let (stripes, mut ledger) = (Stripes::new(), Ledger::default());
        stripes.arm(&mut ledger, 5);
        stripes.first.successes.fetch_add(FULL - 1, Relaxed);
        assert!(stripes.add_success(5) == Added::Yes);
        assert!(stripes.add_success(5) == Added::Refused);
        assert_eq!(stripes.collect(&mut ledger), FULL);
        assert_eq!(stripes.seal(&mut ledger), 0);
    }
}
