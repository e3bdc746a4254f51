//! The recent calls and latencies of one breaker.

use std::time::Duration;

use breakerbox::Latencies;

use crate::reading::BreakerReading;
use crate::window::RecentCounts;

/// Each breaker keeps two copies of its histogram, taken this far apart. Percentiles cover the time since the older
/// copy, which is 30 to 60 s.
const LATENCY_STEP: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct CallDurations {
    pub(super) latencies: Latencies,
    pub(super) sum: Duration,
}

impl CallDurations {
    fn of(reading: &BreakerReading) -> Option<Self> {
        let timings = reading.snapshot.timings?;
        Some(Self {
            latencies: reading.breaker.latencies()?,
            sum: timings.success_time + timings.failure_time,
        })
    }
}

/// The earlier totals of one breaker.
pub(super) struct RollingWindow {
    /// The successful, failed, ignored and refused calls.
    pub(super) calls: RecentCounts<4>,
    older: Option<CallDurations>,
    newer: Option<CallDurations>,
    newer_at: Duration,
}

impl RollingWindow {
    pub(super) fn start(reading: &BreakerReading, now: Duration) -> Self {
        let durations = CallDurations::of(reading);
        Self {
            calls: RecentCounts::new(&[(0, reading.totals())], now),
            older: durations.clone(),
            newer: durations,
            newer_at: now,
        }
    }

    pub(super) fn advance(&mut self, reading: &BreakerReading, now: Duration) {
        self.calls.record(&[(0, reading.totals())], now);
        if now - self.newer_at >= LATENCY_STEP {
            self.older = std::mem::replace(&mut self.newer, CallDurations::of(reading));
            self.newer_at = now;
        }
    }

    /// The durations of the calls since the older copy, or `None` if the breaker is not timed.
    pub(super) fn durations(&self, reading: &BreakerReading) -> Option<CallDurations> {
        let (current, older) = (CallDurations::of(reading)?, self.older.as_ref()?);
        Some(CallDurations {
            latencies: current.latencies.since(&older.latencies),
            sum: current.sum.saturating_sub(older.sum),
        })
    }
}
