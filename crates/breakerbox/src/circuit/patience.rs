//! How long the most patient of a breaker's recent callers would wait.
//!
//! A call that misses its caller's deadline may have met a hang, or a dependency that is only slower
//! than that caller likes. While more patient callers are about, their calls will show which it is, and
//! an open circuit would refuse calls that could have been served. So the missed deadline is ignored.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Time;

/// A caller is remembered for one or two periods of this many seconds.
const PERIOD: u64 = 10;
/// Deadlines that differ by less than this factor are alike.
const MORE_PATIENT: f64 = 1.5;

#[derive(Default)]
pub(crate) struct Patience {
    /// The longest wait of this period and of the period before, in hundredths of a second, up to 11 minutes.
    longest: AtomicU16,
    longest_before: AtomicU16,
    period: AtomicU16,
}

impl Patience {
    /// Takes note of an attempt, also one that is refused. Most attempts write nothing.
    #[inline]
    pub(crate) fn note(&self, would_wait: Duration) {
        let hundredths =
            would_wait.as_secs().min(654) as u16 * 100 + (would_wait.subsec_millis() / 10) as u16;
        if hundredths > self.longest.load(Relaxed) {
            self.longest.fetch_max(hundredths, Relaxed);
        }
    }

    /// Forgets old callers. Only calls with a deadline need that, so the others read no clock.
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
