//! Durations and concurrency, kept only by breakers that are `timed`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::Outcome;

/// Each doubling of the duration is split into 2^3 buckets, so a bucket's middle is within 1/16 of
/// all that it holds.
const SPLIT_BITS: u32 = 3;
const LONGEST_MICROS: u64 = u32::MAX as u64;
const BUCKETS: usize = bucket_of(LONGEST_MICROS) + 1;

const fn bucket_of(micros: u64) -> usize {
    let dropped_bits = (micros | 1).ilog2().saturating_sub(SPLIT_BITS);
    ((dropped_bits << SPLIT_BITS) as u64 + (micros >> dropped_bits)) as usize
}

fn middle_of(bucket: usize) -> Duration {
    let dropped_bits = (bucket >> SPLIT_BITS).saturating_sub(1);
    let leading = (bucket - (dropped_bits << SPLIT_BITS)) as u64;
    Duration::from_micros((leading << dropped_bits) + ((1 << dropped_bits) >> 1))
}

/// The concurrency of a [`timed`](crate::BreakerBuilder::timed) breaker, and the time that its
/// calls have taken since it was built. A stream counts until it is confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Timings {
    /// Calls that were admitted and have no result yet.
    pub in_flight: u64,
    /// The sum of the durations of successes.
    pub success_time: Duration,
    /// The sum of the durations of failures.
    pub failure_time: Duration,
    /// The sum of the durations of ignored calls.
    pub ignored_time: Duration,
}

/// A histogram of the durations of successes and failures, from
/// [`Breaker::latencies`](crate::Breaker::latencies).
///
/// ```
/// use breakerbox::{Breaker, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let breaker = Breaker::builder().clock(clock.clone()).timed(true).build()?;
/// let before = breaker.latencies().expect("the breaker is timed");
/// breaker.call(|| Ok::<_, ()>(clock.advance(Duration::from_millis(20)))).unwrap();
///
/// let recent = breaker.latencies().expect("the breaker is timed").since(&before);
/// assert_eq!(recent.count(), 1);
/// assert_eq!(recent.quantile(0.5).unwrap().as_millis(), 19);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latencies {
    buckets: Box<[u64]>,
}

impl Latencies {
    /// How many calls the histogram holds.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// The calls that finished after `earlier` was taken from the same breaker.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let pairs = self.buckets.iter().zip(&earlier.buckets);
        Self {
            buckets: pairs.map(|(now, then)| now.saturating_sub(*then)).collect(),
        }
    }

    /// The duration that the share `q` of the calls did not exceed, to within 1/16 or a
    /// microsecond. Calls longer than 71 minutes count as that long. `None` if there are no calls
    /// or `q` is not from 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<Duration> {
        if !(0.0..=1.0).contains(&q) {
            return None;
        }
        let rank = ((q * self.count() as f64).ceil() as u64).max(1);
        let mut seen = 0;
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        })?;
        Some(middle_of(bucket))
    }
}

/// Sums are in microseconds: nanoseconds would overflow in weeks at high concurrency.
pub(crate) struct Stopwatch {
    in_flight: AtomicU64,
    success_micros: AtomicU64,
    failure_micros: AtomicU64,
    ignored_micros: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

impl Stopwatch {
    pub(crate) fn new() -> Self {
        Self {
            in_flight: AtomicU64::new(0),
            success_micros: AtomicU64::new(0),
            failure_micros: AtomicU64::new(0),
            ignored_micros: AtomicU64::new(0),
            buckets: [const { AtomicU64::new(0) }; BUCKETS],
        }
    }

    pub(crate) fn start(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    /// Ends a call. Its duration is kept if it has an outcome to be recorded.
    pub(crate) fn stop(&self, outcome: Option<Outcome>, elapsed_nanos: u64) {
        self.in_flight.fetch_sub(1, Relaxed);
        let micros = elapsed_nanos.saturating_add(500) / 1000;
        let sum = match outcome {
            Some(Outcome::Success) => &self.success_micros,
            Some(Outcome::Failure) => &self.failure_micros,
            Some(Outcome::Ignore) => &self.ignored_micros,
            None => return,
        };
        sum.fetch_add(micros, Relaxed);
        if outcome != Some(Outcome::Ignore) {
            self.buckets[bucket_of(micros.min(LONGEST_MICROS))].fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn timings(&self) -> Timings {
        let time = |micros: &AtomicU64| Duration::from_micros(micros.load(Relaxed));
        Timings {
            in_flight: self.in_flight.load(Relaxed),
            success_time: time(&self.success_micros),
            failure_time: time(&self.failure_micros),
            ignored_time: time(&self.ignored_micros),
        }
    }

    pub(crate) fn latencies(&self) -> Latencies {
        Latencies {
            buckets: self
                .buckets
                .iter()
                .map(|count| count.load(Relaxed))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_is_within_a_sixteenth_of_its_bucket() {
        let edges = (4..=32).flat_map(|bits| [(1 << bits) - 1, 1 << (bits - 1), 3 << (bits - 2)]);
        for micros in (0..5000).chain(edges) {
            let middle = middle_of(bucket_of(micros)).as_micros() as u64;
            assert!(
                middle.abs_diff(micros) <= micros / 16,
                "{micros} reads as {middle}"
            );
        }
    }
}
