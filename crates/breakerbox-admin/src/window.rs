//! Recent counts, as differences of lifetime totals.
//!
//! A breaker's own window will not do: it may count calls instead of seconds, stands still while the
//! circuit is open, and holds no refusals.

use std::collections::VecDeque;
use std::time::Duration;

/// The time that recent counts cover.
pub(crate) const RECENT: Duration = Duration::from_secs(10);

pub(crate) struct RecentCounts<const N: usize> {
    began: Duration,
    sampled_at: Duration,
    totals: [u64; N],
    /// The increases of the counters, oldest first. A counter that does not change takes no memory.
    steps: VecDeque<Step>,
}

struct Step {
    at: Duration,
    counter: u8,
    count: u32,
}

impl<const N: usize> RecentCounts<N> {
    /// Starts counting from `totals`. Earlier counts are never reported as recent.
    pub(crate) fn new(totals: [u64; N], now: Duration) -> Self {
        Self {
            began: now,
            sampled_at: now,
            totals,
            steps: VecDeque::new(),
        }
    }

    /// Takes a sample, and returns the counts since the previous sample.
    pub(crate) fn record(&mut self, totals: [u64; N], now: Duration) -> [u64; N] {
        let mut before = std::mem::replace(&mut self.totals, totals);
        // A total goes down only when new counters have taken the place of the old ones.
        if totals.iter().zip(before).any(|(new, old)| *new < old) {
            before = [0; N];
        }
        let counts: [u64; N] = std::array::from_fn(|it| totals[it] - before[it]);
        self.sampled_at = now;
        self.steps.retain(|step| step.at + RECENT > now);
        for (counter, count) in (0..).zip(counts).filter(|(_, count)| *count > 0) {
            self.steps.push_back(Step {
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
