//! How long a dependency's calls take, and whether a call that its caller dropped had hung.
//!
//! A dropped call had hung if nearly all calls end sooner. Where quick and slow calls are mixed, one
//! drop proves nothing, since its caller may have left a slow call. A hang then shows as a change:
//! drops go on, and the quick successes stop. A cumulative-sum test looks for that change.

use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::settings::LONG_WAIT;

/// The first bucket is for calls under a millisecond, and the last for calls over 22 minutes.
const BUCKETS: usize = 63;
const BUCKETS_PER_DOUBLING: f32 = 3.0;
/// About 20 calls a second are sampled, so that the other successes write nothing shared.
const SAMPLE_EVERY: Duration = Duration::from_millis(50);
/// Unused chances to sample are saved for up to this long. Otherwise the quick calls that follow a
/// slow call would be missed.
const SAVED_TURNS: Duration = Duration::from_secs(1);
/// With fewer samples, the slower calls may not have had time to end.
const FEW_SAMPLES: u32 = 16;
/// A call is unusually long if less than one sample in this many lasted as long.
const RARE: u32 = 16;
/// Timers and schedulers add about this much to the age of a call that is dropped at once.
const TIMER_SLACK: Duration = Duration::from_millis(2);

// The suspicion is the log-likelihood ratio of "three calls in four hang" to "no call hangs".
const HANGING_SHARE: f32 = 0.75;
/// A quick success makes a hang four times less likely. No drop weighs more than that.
const QUICK_SUCCESS: f32 = 2.0 * std::f32::consts::LN_2;
/// Slow successes weigh a little, so that a dependency which has only become slower is learned.
const SLOW_SUCCESS: f32 = 0.25;
/// From this suspicion on, slow successes are not sampled, because they would make the hang look
/// normal.
const SUSPECTED: f32 = 3.0;
/// Chance alone brings the suspicion this high once in about 160,000 samples.
const CERTAIN: f32 = 12.0;
const MAX_SUSPICION: f32 = 16.0;

/// An estimate of how long calls take, from the last 128 to 255 that were sampled.
///
/// The estimate is 80 bytes of plain data. Every `now` must be measured from the same origin.
#[derive(Clone, Debug)]
pub struct LatencyEstimate {
    /// A histogram on a logarithmic scale. All counts are halved when their sum passes 255.
    counts: [u8; BUCKETS],
    /// Nanoseconds. Calls that end before this time are not sampled.
    next_sample: u64,
    suspicion: f32,
    /// The bucket of the longest recent drop. A success in an earlier bucket counts as quick.
    drop_bucket: u8,
    /// Drops that were not hangs. They enter the histogram, as slow calls, with the next quick
    /// success. Otherwise callers who cancel slow calls would make every call look quick.
    pending_drops: u8,
    /// The total milliseconds that dropped calls have waited before the first success.
    waited_millis: u16,
    presumes_hang: bool,
}

impl Default for LatencyEstimate {
    fn default() -> Self {
        Self {
            counts: [0; BUCKETS],
            next_sample: 0,
            suspicion: 0.0,
            drop_bucket: 0,
            pending_drops: 0,
            waited_millis: 0,
            presumes_hang: false,
        }
    }
}

impl LatencyEstimate {
    /// The time within which nearly all calls end, rounded up by as much as 26%. `None` until
    /// a call has succeeded.
    pub fn usual(&self) -> Option<Duration> {
        self.quantile(self.samples() - self.samples() / RARE)
    }

    /// The time within which the quickest quarter of the calls end.
    pub(crate) fn quick(&self) -> Option<Duration> {
        self.quantile(self.samples().div_ceil(4))
    }

    /// The time from which [`Self::record_success`] has a use for a success. Earlier successes need
    /// not be reported.
    pub fn next_sample(&self) -> Duration {
        match self.presumes_hang {
            true => Duration::ZERO,
            false => Duration::from_nanos(self.next_sample),
        }
    }

    /// Whether so many calls are being dropped that slow successes are no longer sampled.
    pub(crate) fn suspects_hang(&self) -> bool {
        self.suspicion >= SUSPECTED
    }

    /// Whether drops have been judged as hangs on so few samples that one slow success would
    /// disprove the hang.
    pub(crate) fn presumes_hang(&self) -> bool {
        self.presumes_hang
    }

    /// Records a call that succeeded after `duration`.
    pub fn record_success(&mut self, duration: Duration, now: Duration) {
        if self.would_disprove_hang(duration) {
            // The samples so far cover only the quick calls, so they are discarded.
            (self.counts, self.suspicion) = ([0; BUCKETS], 0.0);
            self.presumes_hang = false;
        } else if !self.take_turn(now) {
            return;
        }
        let bucket = bucket_of(duration);
        let is_quick = bucket < self.drop_bucket;
        let weight = if is_quick {
            QUICK_SUCCESS
        } else {
            SLOW_SUCCESS
        };
        self.suspicion = (self.suspicion - weight).max(0.0);
        if is_quick {
            self.add_pending_drops();
        }
        if is_quick || !self.suspects_hang() {
            self.add_sample(bucket);
        }
        self.presumes_hang &= self.samples() < FEW_SAMPLES;
    }

    /// Whether a success after `duration` would show that the presumed hangs were only slow calls.
    pub(crate) fn would_disprove_hang(&self, duration: Duration) -> bool {
        self.presumes_hang && bucket_of(duration) >= self.drop_bucket
    }

    /// Records a call whose caller left after waiting for `age`, and returns whether it had hung.
    ///
    /// Until a call has succeeded, there is no latency to compare with. Dropped calls then count as
    /// hangs once their waits add up to a second.
    pub fn record_drop(&mut self, age: Duration, now: Duration) -> bool {
        let bucket = bucket_of(age.saturating_sub(TIMER_SLACK));
        let samples = self.samples();
        if samples == 0 {
            return bucket > 0 && self.record_drop_before_any_success(age, bucket);
        }
        let as_long = sum(&self.counts[bucket.into()..]);
        let is_unusual = as_long * RARE < samples;
        let is_certain = self.suspicion >= CERTAIN && as_long < samples;
        let has_hung = is_unusual || is_certain;
        if has_hung && samples < FEW_SAMPLES && age < LONG_WAIT {
            (self.drop_bucket, self.presumes_hang) = (bucket, true);
        }
        if self.take_turn(now) {
            let odds = HANGING_SHARE * (samples - as_long) as f32 / as_long as f32;
            let weight = odds.ln_1p().min(QUICK_SUCCESS);
            self.suspicion = (self.suspicion + weight).min(MAX_SUSPICION);
            self.drop_bucket = bucket.max(self.drop_bucket.saturating_sub(1));
            self.pending_drops = match has_hung {
                true => 0,
                false => self.pending_drops.saturating_add(1),
            };
        }
        has_hung
    }

    fn record_drop_before_any_success(&mut self, age: Duration, bucket: u8) -> bool {
        let millis = u16::try_from(age.as_millis()).unwrap_or(u16::MAX);
        self.waited_millis = self.waited_millis.saturating_add(millis);
        self.drop_bucket = bucket;
        self.presumes_hang = u128::from(self.waited_millis) >= LONG_WAIT.as_millis();
        self.presumes_hang
    }

    /// How long the dropped calls would have taken is unknown. They are counted among the slowest
    /// calls, which makes a false hang less likely.
    fn add_pending_drops(&mut self) {
        let drops = std::mem::take(&mut self.pending_drops);
        if let Some(slowest) = self.counts.iter().rposition(|count| *count > 0) {
            (0..drops).for_each(|_| self.add_sample(slowest as u8));
        }
    }

    fn add_sample(&mut self, bucket: u8) {
        if self.samples() == u8::MAX.into() {
            self.counts.iter_mut().for_each(|count| *count /= 2);
        }
        self.counts[usize::from(bucket)] += 1;
    }

    fn take_turn(&mut self, now: Duration) -> bool {
        let due = Duration::from_nanos(self.next_sample);
        if now < due {
            return false;
        }
        let turn = match self.samples() {
            0 => now,
            _ => due.max(now.saturating_sub(SAVED_TURNS)),
        };
        self.next_sample = saturating_nanos(turn.saturating_add(SAMPLE_EVERY));
        true
    }

    fn samples(&self) -> u32 {
        sum(&self.counts)
    }

    /// The end of the bucket that holds the sample of this rank, where the quickest has rank 1.
    fn quantile(&self, rank: u32) -> Option<Duration> {
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += u32::from(*count);
            seen >= rank.max(1)
        })?;
        let millis = (bucket as f32 / BUCKETS_PER_DOUBLING).exp2();
        Some(Duration::from_secs_f32(millis / 1000.0))
    }
}

fn sum(counts: &[u8]) -> u32 {
    counts.iter().copied().map(u32::from).sum()
}

fn bucket_of(duration: Duration) -> u8 {
    let doublings = (duration.as_micros() as f32 / 1000.0).log2();
    // The cast makes 0 of every negative number.
    ((doublings * BUCKETS_PER_DOUBLING + 1.0) as u8).min(BUCKETS as u8 - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// One call a second, of which every third is a long poll of 30 s.
    fn with_long_polls() -> LatencyEstimate {
        let mut latency = LatencyEstimate::default();
        for call in 0..300 {
            let millis = if call % 3 == 0 { 30_000 } else { 5 };
            latency.record_success(Duration::from_millis(millis), call * SECOND);
        }
        latency
    }

    #[test]
    fn the_usual_duration_is_rounded_up_by_about_a_quarter_at_most() {
        assert_eq!(LatencyEstimate::default().usual(), None);
        for millis in [1, 7, 300, 1024, 45_000, 1_000_000] {
            let (mut latency, duration) =
                (LatencyEstimate::default(), Duration::from_millis(millis));
            latency.record_success(duration, Duration::MAX);
            let ratio = latency.usual().unwrap().div_duration_f64(duration);
            assert!((1.0..1.27).contains(&ratio), "{millis} ms: {ratio}");
        }
    }

    #[test]
    fn callers_may_leave_every_long_poll_while_quick_calls_succeed() {
        let mut latency = with_long_polls();
        for call in 300..5000 {
            match call % 3 {
                0 => assert!(!latency.record_drop(10 * SECOND, call * SECOND)),
                _ => latency.record_success(Duration::from_millis(5), call * SECOND),
            }
        }
        assert!(latency.record_drop(60 * SECOND, 5000 * SECOND));
    }

    #[test]
    fn the_same_drops_are_hangs_once_the_quick_calls_stop() {
        let mut latency = with_long_polls();
        let first_hang = (1..100).find(|n| latency.record_drop(10 * SECOND, (300 + n) * SECOND));
        assert!(matches!(first_hang, Some(10..20)), "{first_hang:?}");
    }
}
