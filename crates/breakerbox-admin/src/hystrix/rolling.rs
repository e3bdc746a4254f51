//! The recent calls and latencies of one breaker.

use std::time::Duration;

use breakerbox::Latencies;

use crate::reading::Reading;
use crate::window::Window;

/// Percentiles cover one to two of these, which takes two histograms a breaker.
const LATENCY_STEP: Duration = Duration::from_secs(30);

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
    /// Successes, failures, ignored calls and rejections.
    pub(super) counts: [u64; 4],
    pub(super) durations: Option<Durations>,
}

/// The earlier totals of one breaker.
pub(super) struct History {
    window: Window<4>,
    older: Option<Durations>,
    newer: Option<Durations>,
    newer_at: Duration,
}

impl History {
    pub(super) fn start(reading: &Reading, now: Duration) -> Self {
        let durations = Durations::of(reading);
        Self {
            window: Window::new(reading.totals(), now),
            older: durations.clone(),
            newer: durations,
            newer_at: now,
        }
    }

    pub(super) fn advance(&mut self, reading: &Reading, now: Duration) -> Rolling {
        self.window.record(reading.totals(), now);
        let durations = Durations::of(reading);
        if now - self.newer_at >= LATENCY_STEP {
            self.older = std::mem::replace(&mut self.newer, durations.clone());
            self.newer_at = now;
        }
        let pair = durations.zip(self.older.as_ref());
        Rolling {
            span: self.window.span(),
            counts: self.window.counts(),
            durations: pair.map(|(durations, older)| durations.since(older)),
        }
    }
}
