//! Rolling figures, as differences of lifetime totals.
//!
//! A breaker's own window will not do: it may count calls instead of seconds, stands still while the
//! circuit is open, and holds no rejections.

use std::collections::VecDeque;
use std::time::Duration;

use breakerbox::Latencies;
use tokio::time::Instant;

use crate::reading::Reading;

const COUNT_WINDOW: Duration = Duration::from_secs(10);
/// Percentiles cover one to two of these, which takes two histograms a breaker.
const LATENCY_STEP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub(super) successes: u64,
    pub(super) failures: u64,
    pub(super) ignored: u64,
    pub(super) rejected: u64,
}

impl Counts {
    fn of(Reading { snapshot, .. }: &Reading) -> Self {
        Self {
            successes: snapshot.total_successes,
            failures: snapshot.total_failures,
            ignored: snapshot.total_ignored,
            rejected: snapshot.total_rejected,
        }
    }

    /// `None` if a total went down, because the name now belongs to a new breaker.
    fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            successes: self.successes.checked_sub(earlier.successes)?,
            failures: self.failures.checked_sub(earlier.failures)?,
            ignored: self.ignored.checked_sub(earlier.ignored)?,
            rejected: self.rejected.checked_sub(earlier.rejected)?,
        })
    }
}

#[derive(Clone)]
pub(super) struct Durations {
    pub(super) latencies: Latencies,
    pub(super) sum: Duration,
}

impl Durations {
    fn of(reading: &Reading) -> Option<Self> {
        let timings = reading.snapshot.timings?;
        Some(Self {
            latencies: reading.breaker.latencies()?,
            sum: timings.success_time + timings.failure_time,
        })
    }

    fn since(&self, earlier: &Self) -> Self {
        Self {
            latencies: self.latencies.since(&earlier.latencies),
            sum: self.sum.saturating_sub(earlier.sum),
        }
    }
}

pub(super) struct Rolling {
    /// The time that `counts` were taken over.
    pub(super) span: Duration,
    pub(super) counts: Counts,
    pub(super) durations: Option<Durations>,
}

/// The earlier totals of one breaker.
pub(super) struct History {
    counts: VecDeque<(Instant, Counts)>,
    older: Option<Durations>,
    newer: Option<Durations>,
    newer_at: Instant,
}

impl History {
    pub(super) fn start(reading: &Reading, now: Instant) -> Self {
        let durations = Durations::of(reading);
        Self {
            counts: VecDeque::from([(now, Counts::of(reading))]),
            older: durations.clone(),
            newer: durations,
            newer_at: now,
        }
    }

    pub(super) fn advance(&mut self, reading: &Reading, now: Instant) -> Option<Rolling> {
        let totals = Counts::of(reading);
        totals.since(self.counts.back()?.1)?;
        while self
            .counts
            .get(1)
            .is_some_and(|(at, _)| now - *at >= COUNT_WINDOW)
        {
            self.counts.pop_front();
        }
        let (start, earlier) = *self.counts.front()?;
        self.counts.push_back((now, totals));

        let durations = Durations::of(reading);
        if now - self.newer_at >= LATENCY_STEP {
            self.older = std::mem::replace(&mut self.newer, durations.clone());
            self.newer_at = now;
        }
        let pair = durations.zip(self.older.as_ref());
        Some(Rolling {
            span: now - start,
            counts: totals.since(earlier)?,
            durations: pair.map(|(durations, older)| durations.since(older)),
        })
    }
}
