//! A token bucket that threads share through one compare-and-swap.
//!
//! Reading the clock costs more than the rest of a call. So a call that reads the clock and finds
//! permits to spare leaves an *advance*: the next `ADVANCE` nanoseconds' worth of permits may be taken
//! without a reading. The next call that reads the clock charges those permits as if they were taken at
//! that moment. That moment is never earlier than the true time, so the limit is never exceeded.
//!
//! A compare-and-swap must fail if the rate has changed since the word was read. Otherwise the call
//! would be charged at the old rate. A change can leave the bucket's time as it was, so the word holds
//! that time plus an *offset*, and each change picks a new offset.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::gaps::Gaps;
use super::rate::{Grant, Quota, Rate, Shortfall};
use super::timing::LimiterClock;
use crate::clock::COARSE_LAG_NANOS;
use crate::unpoisoned;

const ADVANCE: u64 = 100_000;
/// The value of the word while the rate is being changed.
const CHANGING: u64 = u64::MAX;

/// Every grant writes this word, so the alignment keeps it apart from the fields that grants only read.
#[derive(Debug)]
#[repr(align(128))]
struct PaddedWord(AtomicU64);

#[derive(Debug)]
pub(super) struct Bucket {
    /// `full_at`, which is the time at which the bucket will be full, plus the offset.
    word: PaddedWord,
    /// `full_at` as of the last reading of the clock.
    settled: AtomicU64,
    /// The word as of that reading if the reading left an advance, and otherwise `NO_ADVANCE`.
    advance_from: AtomicU64,
    interval: AtomicU64,
    depth: AtomicU64,
    gaps: Mutex<Gaps>,
    /// `has_gaps` and `generation` mirror `gaps`, so that calls need not take its lock.
    has_gaps: AtomicBool,
    generation: AtomicU64,
    /// The rate as the user gave it, which only descriptions read.
    pub(super) rate: Mutex<Rate>,
}

const NO_ADVANCE: u64 = u64::MAX;

/// The bucket at one moment.
#[derive(Clone, Copy)]
struct BucketState {
    full_at: u64,
    quota: Quota,
    offset: u64,
}

/// Spreads the offsets of successive rates evenly below 2^61. A bucket's time is at most four
/// centuries, so the word never overflows.
#[inline]
fn offset_of(generation: u64) -> u64 {
    generation.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 3
}

impl Bucket {
    pub(super) fn new(rate: Rate, quota: Quota) -> Self {
        Self {
            rate: Mutex::new(rate),
            word: PaddedWord(AtomicU64::new(0)),
            settled: AtomicU64::new(0),
            advance_from: AtomicU64::new(NO_ADVANCE),
            interval: AtomicU64::new(quota.interval),
            depth: AtomicU64::new(quota.depth),
            gaps: Mutex::default(),
            has_gaps: AtomicBool::new(false),
            generation: AtomicU64::new(0),
        }
    }

    pub(super) fn quota(&self) -> Quota {
        self.load().quota
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    fn with_gaps<T>(&self, change: impl FnOnce(&mut Gaps) -> T) -> T {
        let mut gaps = unpoisoned(self.gaps.lock());
        let value = change(&mut gaps);
        self.has_gaps.store(!gaps.is_empty(), Relaxed);
        value
    }

    /// Returns unused permits. `generation` must have been read before the permits were taken.
    pub(super) fn give_back(&self, stretch: Range<u64>, generation: u64) {
        self.with_gaps(|gaps| {
            if gaps.generation == generation {
                let offset = offset_of(generation);
                gaps.add(0, stretch, |gap| {
                    self.swap(gap.end + offset, gap.start + offset)
                });
            }
        });
    }

    #[cold]
    fn fill_gap(&self, permits: u32, max_wait: u64, timing: &LimiterClock) -> Option<Grant> {
        let now = timing.now();
        self.with_gaps(|gaps| gaps.fill(0, self.quota(), now, permits, max_wait))
    }

    /// Returns the word and the quota. The two are consistent if a compare-and-swap from that word
    /// then succeeds.
    #[inline]
    fn load_word(&self) -> (u64, Quota) {
        let mut word = self.word.0.load(Acquire);
        while word == CHANGING {
            std::thread::yield_now();
            word = self.word.0.load(Acquire);
        }
        let (interval, depth) = (self.interval.load(Acquire), self.depth.load(Acquire));
        (word, Quota { interval, depth })
    }

    /// Returns a state that is consistent even if no compare-and-swap follows, as for a refusal.
    #[inline]
    fn load(&self) -> BucketState {
        loop {
            let generation = self.generation();
            let (word, quota) = self.load_word();
            if generation == self.generation() {
                let offset = offset_of(generation);
                let full_at = word - offset;
                return BucketState {
                    full_at,
                    quota,
                    offset,
                };
            }
        }
    }

    #[inline]
    fn swap(&self, old: u64, new: u64) -> bool {
        self.word
            .0
            .compare_exchange(old, new, AcqRel, Relaxed)
            .is_ok()
    }

    /// The nanoseconds' worth of permits that were taken on an advance, and are not charged yet.
    fn advanced(&self, BucketState { full_at, quota, .. }: BucketState) -> u64 {
        if quota.interval > ADVANCE {
            return 0;
        }
        full_at
            .saturating_sub(self.settled.load(Relaxed))
            .min(ADVANCE)
    }

    /// `full_at`, after the permits taken on an advance are charged at `now`.
    fn charged(&self, seen: BucketState, now: u64) -> u64 {
        seen.full_at.max(now + self.advanced(seen))
    }

    #[inline(always)]
    pub(super) fn take(
        &self,
        permits: u32,
        max_wait: u64,
        timing: &LimiterClock,
    ) -> Result<Grant, Shortfall> {
        if self.advance_from.load(Relaxed) != NO_ADVANCE && self.take_on_advance(permits) {
            return Ok(Grant::default());
        }
        if self.has_gaps.load(Relaxed)
            && let Some(grant) = self.fill_gap(permits, max_wait, timing)
        {
            return Ok(grant);
        }
        self.take_by_coarse_clock(permits, max_wait, timing)
            .unwrap_or_else(|| self.take_by_precise_clock(permits, max_wait, timing))
    }

    #[inline]
    fn take_on_advance(&self, permits: u32) -> bool {
        loop {
            let (word, quota) = self.load_word();
            let advanced = word.checked_sub(self.advance_from.load(Relaxed));
            match advanced.zip(quota.cost(permits)) {
                Some((advanced, cost)) if advanced + cost <= ADVANCE => {
                    if self.swap(word, word + cost) {
                        return true;
                    }
                }
                _ => return false,
            }
        }
    }

    /// Decides by the coarse clock. Returns `None` if that clock's lag could change the answer.
    #[inline(always)]
    fn take_by_coarse_clock(
        &self,
        permits: u32,
        max_wait: u64,
        timing: &LimiterClock,
    ) -> Option<Result<Grant, Shortfall>> {
        loop {
            let seen @ BucketState { full_at, quota, .. } = self.load();
            let now = timing.coarse_now()?;
            if full_at < now + COARSE_LAG_NANOS + ADVANCE {
                return None;
            }
            let new = full_at + quota.cost(permits)?;
            match new.saturating_sub(now + quota.depth) {
                0 if self.settle(seen, new, now) => return Some(Ok(Grant::default())),
                0 => {}
                wait if wait > max_wait + COARSE_LAG_NANOS => {
                    return Some(Err(Shortfall(Some(wait))));
                }
                _ => return None,
            }
        }
    }

    fn take_by_precise_clock(
        &self,
        permits: u32,
        max_wait: u64,
        timing: &LimiterClock,
    ) -> Result<Grant, Shortfall> {
        loop {
            let seen = self.load();
            // The clock is read after the state, so that `now` is later than every permit being
            // charged.
            let now = timing.now();
            let charged = self.charged(seen, now);
            let grant = seen.quota.take(charged, now, permits, max_wait);
            let new = grant.as_ref().map_or(charged, |grant| grant.full_at);
            // A refusal also settles an advance. Otherwise the advance would be charged again on
            // the next call.
            let unchanged = grant.is_err() && self.advanced(seen) == 0;
            if unchanged || self.settle(seen, new, now) {
                return grant;
            }
        }
    }

    #[inline]
    fn settle(&self, seen: BucketState, new: u64, now: u64) -> bool {
        let word = new + seen.offset;
        let swapped = self.swap(seen.full_at + seen.offset, word);
        if swapped && seen.quota.interval <= ADVANCE {
            let has_room = new + ADVANCE <= now + seen.quota.depth;
            self.settled.store(new, Relaxed);
            (self.advance_from).store(if has_room { word } else { NO_ADVANCE }, Relaxed);
        }
        swapped
    }

    pub(super) fn available(&self, timing: &LimiterClock) -> u32 {
        // Taking zero permits settles any advance, which would otherwise be charged anew at each
        // reading.
        let _ = self.take_by_precise_clock(0, 0, timing);
        let (seen, now) = (self.load(), timing.now());
        seen.quota.available(self.charged(seen, now), now)
    }

    pub(super) fn set_quota(&self, new: Quota, now: u64) {
        // The lock of the gaps also keeps two changes apart.
        self.with_gaps(|gaps| {
            gaps.start_over();
            let mut old = self.load();
            while !self.swap(old.full_at + old.offset, CHANGING) {
                old = self.load();
            }
            let carried = old.quota.carry_over(self.charged(old, now), now, new);
            // Store the generation first. A `load` that sees any new value then also sees the new
            // generation, and tries again.
            self.generation.store(gaps.generation, Release);
            self.interval.store(new.interval, Release);
            self.depth.store(new.depth, Release);
            self.settled.store(carried, Relaxed);
            self.advance_from.store(NO_ADVANCE, Relaxed);
            (self.word.0).store(carried + offset_of(gaps.generation), Release);
        });
    }
}
