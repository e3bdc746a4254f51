//! Reservations freed by cancelled waiters.
//!
//! A reservation is a range of the bucket's time, and ranges never overlap. If the last waiter
//! cancels, its range is taken off the end. An earlier waiter leaves a gap, because the waiters
//! behind it already have their times, and moving the end would give one time to two callers. A new
//! call fills the gap instead.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rate::{Grant, Quota};

/// A large request may fit in no gap, so the search stops after this many gaps.
const GAPS_TO_TRY: usize = 16;

/// The end of each gap, by its bucket's key and its start.
#[derive(Debug, Default)]
pub(super) struct Gaps {
    ends: BTreeMap<(u64, u64), u64>,
    /// Counts the changes of rate. Each change invalidates earlier reservations.
    pub(super) generation: u64,
}

impl Gaps {
    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn start_over(&mut self) {
        self.ends.clear();
        self.generation += 1;
    }

    pub(super) fn forget(&mut self, key: u64) {
        while let Some(gap) = self.last_before(key, u64::MAX) {
            self.ends.remove(&(key, gap.start));
        }
    }

    /// Merges `gap` with adjacent gaps, and stores the result unless `take_off_end` returns true
    /// for it.
    pub(super) fn add(
        &mut self,
        key: u64,
        mut gap: Range<u64>,
        take_off_end: impl FnOnce(&Range<u64>) -> bool,
    ) {
        if let Some(before) = self
            .last_before(key, gap.start)
            .filter(|before| before.end == gap.start)
        {
            self.ends.remove(&(key, before.start));
            gap.start = before.start;
        }
        gap.end = self.ends.remove(&(key, gap.end)).unwrap_or(gap.end);
        if !take_off_end(&gap) {
            self.ends.insert((key, gap.start), gap.end);
        }
    }

    /// Takes permits from the first gap that has room for them within `max_wait`.
    pub(super) fn fill(
        &mut self,
        key: u64,
        quota: Quota,
        now: u64,
        permits: u32,
        max_wait: u64,
    ) -> Option<Grant> {
        loop {
            let first = self.of(key).next()?;
            if first.end >= now + quota.interval {
                break;
            }
            self.ends.remove(&(key, first.start));
        }
        let (gap, grant) = self.of(key).take(GAPS_TO_TRY).find_map(|gap| {
            let grant = quota.take(gap.start, now, permits, max_wait).ok()?;
            (grant.full_at <= gap.end).then_some((gap, grant))
        })?;
        self.ends.remove(&(key, gap.start));
        if grant.full_at < gap.end {
            self.ends.insert((key, grant.full_at), gap.end);
        }
        Some(grant)
    }

    fn of(&self, key: u64) -> impl Iterator<Item = Range<u64>> {
        let gaps = self.ends.range((key, 0)..(key, u64::MAX));
        gaps.map(|((_, start), end)| *start..*end)
    }

    fn last_before(&self, key: u64, time: u64) -> Option<Range<u64>> {
        let ((_, start), end) = self.ends.range((key, 0)..(key, time)).next_back()?;
        Some(*start..*end)
    }
}
