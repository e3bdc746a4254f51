//! Recent counts, as differences of lifetime totals.
//!
//! A breaker's own window will not do: it may count calls instead of seconds, stands still while the
//! circuit is open, and holds no refusals.

use std::array::from_fn;
use std::collections::VecDeque;
use std::time::Duration;

/// The time that recent counts cover.
pub(crate) const RECENT: Duration = Duration::from_secs(10);

/// The lifetime totals of one route, pipeline or breaker, after a number that identifies their owner.
pub(crate) type OwnedTotals<const N: usize> = (usize, [u64; N]);

/// Adds up the counts of several owners. Each owner is compared with its own earlier totals, since the sum of the
/// totals falls when an owner is evicted.
pub(crate) struct RecentCounts<const N: usize> {
    began: Duration,
    sampled_at: Duration,
    /// Sorted by owner.
    totals: Vec<OwnedTotals<N>>,
    /// The increases of the counters, oldest first. A counter that does not change takes no memory.
    steps: VecDeque<Increase>,
}

struct Increase {
    at: Duration,
    counter: u8,
    count: u32,
}

impl<const N: usize> RecentCounts<N> {
    /// Starts counting from `totals`. Earlier counts are never reported as recent.
    pub(crate) fn new(totals: &[OwnedTotals<N>], now: Duration) -> Self {
        Self {
            began: now,
            sampled_at: now,
            totals: totals.into(),
            steps: VecDeque::new(),
        }
    }

    /// Makes the next sample count only what exceeds `totals`, which must be sorted by owner.
    pub(crate) fn count_from(&mut self, totals: &[OwnedTotals<N>]) {
        self.totals = totals.into();
    }

    /// Takes a sample of `totals`, which must be sorted by owner. Returns the counts since the previous sample.
    pub(crate) fn record(&mut self, totals: &[OwnedTotals<N>], now: Duration) -> [u64; N] {
        let mut counts = [0; N];
        for (owner, new) in totals {
            let place = self.totals.binary_search_by_key(owner, |it| it.0);
            // A total goes down only when new counters have taken the place of the old counters.
            let old = place.ok().map(|place| self.totals[place].1);
            let old = old.filter(|old| old.iter().zip(new).all(|(old, new)| old <= new));
            counts = from_fn(|it| counts[it] + new[it] - old.map_or(0, |old| old[it]));
        }
        self.count_from(totals);
        self.sampled_at = now;
        self.steps.retain(|step| step.at + RECENT > now);
        for (counter, count) in (0..).zip(counts).filter(|(_, count)| *count > 0) {
            self.steps.push_back(Increase {
                at: now,
                counter,
                count: count.try_into().unwrap_or(u32::MAX),
            });
        }
        counts
    }

    pub(crate) fn counts(&self) -> [u64; N] {
        let mut sums = [0; N];
        for step in &self.steps {
            sums[usize::from(step.counter)] += u64::from(step.count);
        }
        sums
    }

    pub(crate) fn sampled_at(&self) -> Duration {
        self.sampled_at
    }

    /// The time that the counts cover.
    pub(crate) fn span(&self) -> Duration {
        (self.sampled_at - self.began).min(RECENT)
    }
}
