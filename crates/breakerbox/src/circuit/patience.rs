//! How long the most patient of a breaker's recent callers would wait.
//!
//! A call that misses its caller's deadline may have met a hang, or a dependency that is only
//! slower than that caller allows. If other callers wait longer, their calls will show whether the
//! dependency hangs, and opening the circuit would refuse calls that could have been served. So
//! while there are such callers, a missed deadline is ignored.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Time;

/// A caller is remembered for one or two periods of this many seconds.
const PERIOD: u64 = 10;
/// A caller is more patient only if it would wait longer by more than this factor.
const MORE_PATIENT: f64 = 1.5;

#[derive(Default)]
pub(crate) struct CallerPatience {
    /// The longest wait that a caller allowed in the current period, in hundredths of a second, up
    /// to 11 minutes. `longest_before` is the same for the previous period.
    longest: AtomicU16,
    longest_before: AtomicU16,
    period: AtomicU16,
}

impl CallerPatience {
    /// Records how long an attempt would wait, even if the attempt is then refused. Most attempts
    /// only read.
    #[inline]
    pub(crate) fn note(&self, would_wait: Duration) {
        let hundredths =
            would_wait.as_secs().min(654) as u16 * 100 + (would_wait.subsec_millis() / 10) as u16;
        if hundredths > self.longest.load(Relaxed) {
            self.longest.fetch_max(hundredths, Relaxed);
        }
    }

    /// Starts a new period if one is due. Only calls with a deadline do this, so that other calls
    /// need not read the clock.
    pub(crate) fn catch_up(&self, time: &Time) {
        let period = (time.now().as_secs() / PERIOD) as u16;
        if self.period.load(Relaxed) != period && self.period.swap(period, Relaxed) != period {
            (self.longest_before).store(self.longest.swap(0, Relaxed), Relaxed);
        }
    }

    /// Whether a recent caller would have waited clearly longer than `waited`.
    pub(crate) fn exceeds(&self, waited: Duration) -> bool {
        let longest = (self.longest.load(Relaxed)).max(self.longest_before.load(Relaxed));
        f64::from(longest) / 100.0 > MORE_PATIENT * waited.as_secs_f64()
    }
}
