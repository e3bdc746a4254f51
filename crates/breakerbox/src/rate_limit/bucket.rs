//! A token bucket that threads share through one compare-and-swap.
//!
//! Reading the clock costs more than the rest of a call. So a call that reads the clock and finds
//! permits to spare leaves an *advance*: the next `ADVANCE` nanoseconds' worth of permits may be taken
//! without a reading. The next call that reads the clock charges those permits as if they were taken at
//! that moment. That moment is never earlier than the true time, so the limit is never exceeded.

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
/// The value of `full_at` while the rate is being changed.
const CHANGING: u64 = u64::MAX;

/// Every grant writes this word, so the alignment keeps it apart from the fields that grants only read.
#[derive(Debug)]
#[repr(align(128))]
struct PaddedWord(AtomicU64);

#[derive(Debug)]
pub(super) struct Bucket {
    full_at: PaddedWord,
    /// `full_at` as of the last reading of the clock.
    settled: AtomicU64,
    /// Equal to `settled` if that reading left an advance, and otherwise `NO_ADVANCE`.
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

impl Bucket {
    pub(super) fn new(rate: Rate, quota: Quota) -> Self {
        Self {
            rate: Mutex::new(rate),
            full_at: PaddedWord(AtomicU64::new(0)),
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
        self.load().1
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    fn with_gaps<T>(&self, change: impl FnOnce(&mut Gaps) -> T) -> T {
        let mut gaps = unpoisoned(self.gaps.lock());
        let value = change(&mut gaps);
        self.has_gaps.store(!gaps.is_empty(), Relaxed);
        self.generation.store(gaps.generation, Release);
        value
    }

    /// Returns unused permits. `generation` must have been read before the permits were taken.
    pub(super) fn give_back(&self, stretch: Range<u64>, generation: u64) {
        self.with_gaps(|gaps| {
            if gaps.generation == generation {
                gaps.add(0, stretch, |gap| self.swap(gap.end, gap.start));
            }
        });
    }

    #[cold]
    fn fill_gap(&self, permits: u32, max_wait: u64, timing: &LimiterClock) -> Option<Grant> {
        let now = timing.now();
        self.with_gaps(|gaps| gaps.fill(0, self.quota(), now, permits, max_wait))
    }

    /// Returns `full_at` and the quota. The two are consistent if a compare-and-swap from that
    /// `full_at` then succeeds.
    #[inline]
    fn load(&self) -> (u64, Quota) {
        let mut full_at = self.full_at.0.load(Acquire);
        while full_at == CHANGING {
            std::thread::yield_now();
            full_at = self.full_at.0.load(Acquire);
        }
        (
            full_at,
            Quota {
                interval: self.interval.load(Acquire),
                depth: self.depth.load(Acquire),
            },
        )
    }

    #[inline]
    fn swap(&self, old: u64, new: u64) -> bool {
        self.full_at
            .0
            .compare_exchange(old, new, AcqRel, Relaxed)
            .is_ok()
    }

    /// The nanoseconds' worth of permits that were taken on an advance, and are not charged yet.
    fn advanced(&self, full_at: u64, quota: Quota) -> u64 {
        if quota.interval > ADVANCE {
            return 0;
        }
        full_at
            .saturating_sub(self.settled.load(Relaxed))
            .min(ADVANCE)
    }

    /// `full_at`, after the permits taken on an advance are charged at `now`.
    fn charged(&self, full_at: u64, quota: Quota, now: u64) -> u64 {
        full_at.max(now + self.advanced(full_at, quota))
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
            let (full_at, quota) = self.load();
            let advanced = full_at.checked_sub(self.advance_from.load(Relaxed));
            match advanced.zip(quota.cost(permits)) {
                Some((advanced, cost)) if advanced + cost <= ADVANCE => {
                    if self.swap(full_at, full_at + cost) {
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
            let (full_at, quota) = self.load();
            let now = timing.coarse_now()?;
            if full_at < now + COARSE_LAG_NANOS + ADVANCE {
                return None;
            }
            let new = full_at + quota.cost(permits)?;
            match new.saturating_sub(now + quota.depth) {
                0 if self.settle(full_at, new, quota, now) => return Some(Ok(Grant::default())),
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
            let (full_at, quota) = self.load();
            // The clock is read after the state, so that `now` is later than every permit being
            // charged.
            let now = timing.now();
            let charged = self.charged(full_at, quota, now);
            let grant = quota.take(charged, now, permits, max_wait);
            let new = grant.as_ref().map_or(charged, |grant| grant.full_at);
            // A refusal also settles an advance. Otherwise the advance would be charged again on
            // the next call.
            let unchanged = grant.is_err() && self.advanced(full_at, quota) == 0;
            if unchanged || self.settle(full_at, new, quota, now) {
                return grant;
            }
        }
    }

    #[inline]
    fn settle(&self, old: u64, new: u64, quota: Quota, now: u64) -> bool {
        let swapped = self.swap(old, new);
        if swapped && quota.interval <= ADVANCE {
            let has_room = new + ADVANCE <= now + quota.depth;
            self.settled.store(new, Relaxed);
            self.advance_from
                .store(if has_room { new } else { NO_ADVANCE }, Relaxed);
        }
        swapped
    }

    pub(super) fn available(&self, timing: &LimiterClock) -> u32 {
        // Taking zero permits settles any advance, which would otherwise be charged anew at each
        // reading.
        let _ = self.take_by_precise_clock(0, 0, timing);
        let ((full_at, quota), now) = (self.load(), timing.now());
        quota.available(self.charged(full_at, quota, now), now)
    }

    pub(super) fn set_quota(&self, new: Quota, now: u64) {
        self.with_gaps(|gaps| {
            gaps.start_over();
            self.change_quota(new, now);
        });
    }

    fn change_quota(&self, new: Quota, now: u64) {
        let (full_at, old) = loop {
            let (full_at, old) = self.load();
            if self.swap(full_at, CHANGING) {
                break (full_at, old);
            }
        };
        let carried = old.carry_over(self.charged(full_at, old, now), now, new);
        self.interval.store(new.interval, Release);
        self.depth.store(new.depth, Release);
        self.settled.store(carried, Relaxed);
        self.advance_from.store(NO_ADVANCE, Relaxed);
        self.full_at.0.store(carried, Release);
    }
}
