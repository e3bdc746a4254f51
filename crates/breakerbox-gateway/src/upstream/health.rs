//! How one instance of a service has been doing. Its routes and all workers share this.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use crate::exchange::Witnesses;

/// The successes in a row after which an instance that has failed is trusted again.
const PROOF: u32 = 5;

/// An instance that is new or back goes from this part of its share to all of it, in this time.
const FIRST_WEIGHT: f64 = 0.1;
const RAMP: Duration = Duration::from_secs(10);

/// What an instance's last health check came to; the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    /// Also where there are no checks.
    Passed,
    Pending,
    Failed,
}

#[derive(Default)]
#[repr(align(128))]
pub(super) struct Health {
    /// Requests whose clients await their reply's head.
    pub(super) busy: AtomicU32,
    /// Requests that it has kept waiting for long: hung ones, or long polls.
    pub(super) long_calls: AtomicU32,
    /// Tells whether it has had a success since some moment.
    pub(super) successes: AtomicU32,
    successes_owed: AtomicU32,
    /// A moving mean, in microseconds; 0 before the first success.
    latency: AtomicU64,
    /// When it was last seen out of rotation; 0 if it has its whole share.
    out_at: AtomicU64,
    verdict: AtomicU8,
    pub(super) witnesses: Arc<Witnesses>,
}

impl Health {
    /// For an instance that has had no check. If it `ramps`, it gets its share gradually.
    pub(super) fn newcomer(ramps: bool) -> Self {
        Self {
            out_at: AtomicU64::new(if ramps { micros() } else { 0 }),
            verdict: AtomicU8::new(Verdict::Pending as u8),
            ..Self::default()
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        [Verdict::Passed, Verdict::Pending, Verdict::Failed]
            [usize::from(self.verdict.load(Relaxed))]
    }

    /// Returns the one before.
    pub(super) fn set_verdict(&self, verdict: Verdict) -> Verdict {
        let before = self.verdict();
        let is_ramping = self.out_at.load(Relaxed) > 0;
        // Its ramp starts when it passes.
        if verdict < before && (before == Verdict::Failed || is_ramping) {
            self.note_out();
        }
        self.verdict.store(verdict as u8, Relaxed);
        before
    }

    pub(super) fn add_success(&self, latency: Duration) {
        self.successes.fetch_add(1, Relaxed);
        _ = (self.successes_owed).fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1));
        let latency = latency.as_micros() as u64 + 1;
        let mean = match self.latency.load(Relaxed) {
            0 => latency,
            mean => mean - mean / 8 + latency / 8,
        };
        self.latency.store(mean, Relaxed);
    }

    pub(super) fn add_failure(&self) {
        self.successes_owed.store(PROOF, Relaxed);
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.successes_owed.load(Relaxed) == 0
    }

    pub(super) fn latency(&self) -> Option<Duration> {
        Some(Duration::from_micros(self.latency.load(Relaxed))).filter(|it| !it.is_zero())
    }

    pub(super) fn note_out(&self) {
        self.out_at.store(micros(), Relaxed);
    }

    /// The part of its share that it gets, while that is not all.
    pub(super) fn weight(&self) -> Option<f64> {
        let out_at = Some(self.out_at.load(Relaxed)).filter(|at| *at > 0)?;
        let back_for = Duration::from_micros(micros().saturating_sub(out_at));
        if back_for >= RAMP {
            _ = self.out_at.compare_exchange(out_at, 0, Relaxed, Relaxed);
            return None;
        }
        Some(back_for.div_duration_f64(RAMP).max(FIRST_WEIGHT))
    }
}

fn micros() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_micros() as u64 + 1
}
