//! How long the dependency's calls usually take, and what that says of a call that was dropped.

use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::settings::LONE_DROP_AGE;

const SAMPLES: usize = 16;
/// A caller who leaves sooner than this has lost interest, however quick the dependency is.
const MIN_HANG: Duration = Duration::from_millis(20);
/// With no success to go by, it takes this many drops to presume a hang.
const DROPS_TO_PRESUME: u8 = 3;
/// Each sampled drop leaves out this many quicker successes, up to the maximum.
const SKIPS_PER_DROP: u8 = 4;
const MAX_SKIPS: u8 = 64;

/// The durations of a few recent successes.
#[derive(Default)]
pub(super) struct Latency {
    samples: [Short; SAMPLES],
    /// Nanoseconds. Successes before this time are not sampled, and so write nothing here.
    next_sample: u64,
    /// The age of the latest drop that was sampled, or that came before any success.
    dropped_at: Short,
    len: u8,
    next: u8,
    skips: u8,
    early_drops: u8,
}

impl Latency {
    /// What about six calls in seven stay within. The maximum would hide a hang wherever a few
    /// calls come close to their callers' timeout.
    pub(super) fn usual(&self) -> Option<Duration> {
        let len = usize::from(self.len);
        let rank = len.checked_sub(1 + len / 8)?;
        let mut samples = self.samples;
        let (_, usual, _) = samples[..len].select_nth_unstable(rank);
        Some(usual.duration())
    }

    pub(super) fn next_sample(&self) -> Duration {
        Duration::from_nanos(self.next_sample)
    }

    /// Whether drops are counted as failures with no success to compare them to.
    pub(super) fn presumes_hang(&self) -> bool {
        self.len == 0 && self.early_drops >= DROPS_TO_PRESUME
    }

    /// Whether a success that took this long shows that the presumption was wrong.
    pub(super) fn is_refuted_by(&self, duration: Duration) -> bool {
        self.presumes_hang() && Short::of(duration) >= self.dropped_at
    }

    pub(super) fn add_success(&mut self, duration: Duration, now: Duration) {
        if !self.take_turn(now) {
            return;
        }
        let duration = Short::of(duration);
        if duration < self.dropped_at && self.skips > 0 {
            self.skips -= 1;
            return;
        }
        self.samples[usize::from(self.next)] = duration;
        self.next = (self.next + 1) % SAMPLES as u8;
        self.len = (self.len + 1).min(SAMPLES as u8);
    }

    /// Takes note of a call that was dropped at this age, and says whether it had hung.
    pub(super) fn add_drop(&mut self, age: Duration, now: Duration) -> bool {
        if age < MIN_HANG {
            return false;
        }
        let Some(usual) = self.usual() else {
            self.early_drops = self.early_drops.saturating_add(1);
            self.dropped_at = Short::of(age);
            return self.presumes_hang() || age >= LONE_DROP_AGE;
        };
        let has_hung = age > usual;
        // While the slower calls are cut short, only the quicker ones succeed. Left to them, the
        // usual duration would sink until those drops looked like a hang.
        if !has_hung && self.take_turn(now) {
            self.dropped_at = Short::of(age);
            self.skips = (self.skips + SKIPS_PER_DROP).min(MAX_SKIPS);
        }
        has_hung
    }

    /// The pause varies, so that it cannot fall in step with periodic traffic.
    fn take_turn(&mut self, now: Duration) -> bool {
        let (now, pause) = (saturating_nanos(now), 20 + 4 * u64::from(self.next));
        let is_due = now >= self.next_sample;
        if is_due {
            self.next_sample = now.saturating_add(pause * 1_000_000);
        }
        is_due
    }
}

/// A duration in two bytes, so that an idle breaker stays small: milliseconds up to half a minute,
/// and above that seconds, up to nine hours.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Short(u16);

impl Short {
    const SECONDS: u16 = 1 << 15;

    fn of(duration: Duration) -> Self {
        let fit = |count: u128| {
            u16::try_from(count)
                .ok()
                .filter(|count| *count < Self::SECONDS)
        };
        let seconds =
            || fit(duration.as_millis().div_ceil(1000)).map(|count| Self::SECONDS + count);
        Self(
            fit(duration.as_millis())
                .or_else(seconds)
                .unwrap_or(u16::MAX),
        )
    }

    fn duration(self) -> Duration {
        match self.0.checked_sub(Self::SECONDS) {
            Some(seconds) => Duration::from_secs(seconds.into()),
            None => Duration::from_millis(self.0.into()),
        }
    }
}
