//! How long the dependency's calls usually take, and what that says of a call that was dropped.

// The usual duration is the third longest of the samples, or at first the longest or the second
// longest. They are taken about 20 times a second, so that other successes write nothing shared.

use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::settings::LONG_WAIT;

const SAMPLES: u8 = 16;
/// A caller who leaves sooner than this has lost interest, however quick the dependency is.
const MIN_HANG: Duration = Duration::from_millis(20);
/// Each sampled drop leaves out this many successes, up to the maximum.
const SKIPS_PER_DROP: i8 = 4;
const MAX_SKIPS: i8 = 64;

/// The durations of a few recent successes.
#[derive(Default)]
pub(super) struct Latency {
    samples: [Short; SAMPLES as usize],
    /// Nanoseconds. Successes before this time are not sampled, and so write nothing here.
    next_sample: u64,
    /// The age of the latest drop that was sampled, or that came before there were enough samples.
    dropped_at: Short,
    /// How long the callers who left before any success had waited, together.
    waited: Short,
    /// The samples so far. It goes round from twice their number to their number.
    count: u8,
    /// How many successes to leave out: those quicker than `dropped_at`, or if negative, slower.
    skips: i8,
    is_presuming: bool,
}

impl Latency {
    /// What about six calls in seven stay within. The maximum would hide a hang wherever a few
    /// calls come close to their callers' timeout.
    pub(super) fn usual(&self) -> Option<Duration> {
        let len = usize::from(self.count.min(SAMPLES));
        let rank = len.checked_sub(1 + (len + 5) / 8)?;
        let mut samples = self.samples;
        let (_, usual, _) = samples[..len].select_nth_unstable(rank);
        Some(usual.duration())
    }

    pub(super) fn next_sample(&self) -> Duration {
        Duration::from_nanos(self.next_sample)
    }

    /// Whether calls have been dropped before any has succeeded.
    pub(super) fn lacks_comparison(&self) -> bool {
        self.count == 0 && self.waited > Short::default()
    }

    /// Whether drops were counted as failures before the slower calls have had time to end.
    pub(super) fn presumes_hang(&self) -> bool {
        self.is_presuming
    }

    /// Returns whether it disproves a hang that was presumed.
    pub(super) fn add_success(&mut self, duration: Duration, now: Duration) -> bool {
        let duration = Short::of(duration);
        if self.is_presuming && duration >= self.dropped_at {
            // The samples so far are of the quicker calls alone.
            self.samples[..2].fill(duration);
            (self.count, self.is_presuming) = (2, false);
            (self.skips, self.next_sample) = (SKIPS_PER_DROP, saturating_nanos(now));
            return true;
        }
        if !self.take_turn(now) {
            return false;
        }
        if self.skips != 0 && (duration < self.dropped_at) == (self.skips > 0) {
            self.skips -= self.skips.signum();
            return false;
        }
        self.samples[usize::from(self.count % SAMPLES)] = duration;
        self.count = (self.count + 1) % (2 * SAMPLES);
        self.count = if self.count == 0 { SAMPLES } else { self.count };
        self.is_presuming &= self.count < SAMPLES;
        false
    }

    /// Takes note of a call that was dropped at this age, and says whether it had hung.
    pub(super) fn add_drop(&mut self, age: Duration, now: Duration) -> bool {
        if age < MIN_HANG {
            return false;
        }
        let has_hung = match self.usual() {
            Some(usual) => age > usual,
            None => {
                self.waited = Short::of(self.waited.duration() + age);
                self.waited.duration() >= LONG_WAIT
            }
        };
        if has_hung && (self.count == 0 || (self.count < SAMPLES && age < LONG_WAIT)) {
            (self.dropped_at, self.is_presuming) = (Short::of(age), true);
        } else if self.count > 0 && (!has_hung || age >= LONG_WAIT) && self.take_turn(now) {
            // Drops change which calls succeed. If the slower ones are cut short, the quicker ones
            // would pull the usual duration down; if most hang, a few slow ones would pull it up.
            let step = if has_hung {
                -SKIPS_PER_DROP
            } else {
                SKIPS_PER_DROP
            };
            self.skips = (self.skips + step).clamp(-MAX_SKIPS, MAX_SKIPS);
            self.dropped_at = Short::of(age);
        }
        has_hung
    }

    /// The pause varies, so that it cannot fall in step with periodic traffic.
    fn take_turn(&mut self, now: Duration) -> bool {
        let (now, pause) = (
            saturating_nanos(now),
            20 + 4 * u64::from(self.count % SAMPLES),
        );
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
pub(super) struct Short(u16);

impl Short {
    const SECONDS: u16 = 1 << 15;

    pub(super) fn of(duration: Duration) -> Self {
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
