//! The slots of a bulkhead, shared between threads. A plain call that finds a free slot takes no lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::task::{Poll, Waker};

use super::claim::Claim;
use super::shares::Shares;
use crate::unpoisoned;

// The state is, from the top: a count of admissions that wraps, a flag, and the slots in use.
const IN_USE: u64 = u32::MAX as u64;
const HAS_WAITERS: u64 = 1 << 32;
const ADMISSION: u64 = HAS_WAITERS << 1;

/// Every call writes this word, so the alignment keeps it apart from the fields that calls only read.
#[derive(Debug, Default)]
#[repr(align(64))]
struct SlotWord(AtomicU64);

/// A slot that is given back goes to a waiter, and a newcomer takes no free slot while any call waits.
#[derive(Debug)]
pub(super) struct Slots {
    state: SlotWord,
    limit: AtomicU32,
    /// How many slots `shares` has recorded. While this is zero, no slot yields to a plain call.
    recorded: AtomicU32,
    shares: Mutex<Shares>,
}

impl Slots {
    pub(super) fn new(limit: u32) -> Self {
        Self {
            state: SlotWord::default(),
            limit: AtomicU32::new(limit),
            recorded: AtomicU32::new(0),
            shares: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn limit(&self) -> u32 {
        self.limit.load(Acquire)
    }

    #[inline]
    pub(super) fn in_use(&self) -> u32 {
        (self.state.0.load(Relaxed) & IN_USE) as u32
    }

    pub(super) fn waiting(&self) -> u32 {
        self.shares().waiting
    }

    /// Whether any slot could yield to `claim`.
    #[inline]
    pub(super) fn may_yield_to(&self, claim: Claim) -> bool {
        self.recorded.load(Relaxed) > 0 || claim.is_critical()
    }

    /// Takes a slot if one is free and nobody waits, and returns the number of this admission.
    #[inline]
    pub(super) fn take(&self, claim: Claim) -> Option<u32> {
        let number = match self.limit() {
            // With no limit there is nothing to check, and an addition never has to be retried.
            u32::MAX => (self.state.0.fetch_add(ADMISSION + 1, AcqRel) / ADMISSION) as u32,
            limit => self.take_below(limit, HAS_WAITERS)?,
        };
        if !claim.is_plain() {
            self.change(|shares| shares.hold(claim));
        }
        Some(number)
    }

    /// Takes a slot beyond the limit, in place of a slot that yields to `claim`. Worse claims get no
    /// slot until the calls are within the limit again.
    #[cold]
    pub(super) fn borrow(&self, claim: Claim, ceiling: u32) -> Option<u32> {
        if self.limit() >= ceiling || !self.may_yield_to(claim) {
            return None;
        }
        self.change(|shares| {
            let in_use = self.in_use();
            let borrowed = in_use.saturating_sub(self.limit());
            let may_borrow = shares.yield_more_than(borrowed, claim, in_use);
            let number = may_borrow.then(|| self.take_below(ceiling, 0))??;
            shares.hold(claim);
            Some(number)
        })
    }

    #[inline]
    fn take_below(&self, limit: u32, unless_flag: u64) -> Option<u32> {
        let take = |state: u64| {
            let has_room = state & (unless_flag | IN_USE) < limit.into();
            has_room.then(|| state.wrapping_add(ADMISSION + 1))
        };
        let before = self.state.0.fetch_update(AcqRel, Acquire, take).ok()?;
        Some((before / ADMISSION) as u32)
    }

    #[inline]
    pub(super) fn give_back(&self, claim: Claim) {
        if !claim.is_plain() {
            self.change(|shares| shares.release(claim));
        }
        if self.state.0.fetch_sub(1, AcqRel) & HAS_WAITERS != 0 {
            self.serve_waiters();
        }
    }

    /// Changes the limit. Slots in use count against the new limit. After raising the limit, call
    /// [`Self::serve_waiters`].
    pub(super) fn set_limit(&self, limit: u32) {
        self.limit.store(limit, Release);
    }

    /// Joins a queue that holds `length` calls, and returns the place. If the queue is full, a
    /// waiter with a worse claim loses its place.
    ///
    /// With a length of zero, up to `limit` calls may still wait for slots that yield to them.
    /// Critical calls may wait even if no slot yields, up to a quarter of the limit. Otherwise they
    /// would be refused whenever several arrive together.
    pub(super) fn join_queue(&self, claim: Claim, length: u32) -> Option<u64> {
        if length == 0 && !self.may_yield_to(claim) {
            return None;
        }
        let mut shares = self.shares();
        let room = match length {
            0 if shares.yield_more_than(0, claim, self.in_use()) => self.limit(),
            0 if claim.is_critical() => self.limit().div_ceil(4),
            0 => return None,
            _ => length,
        };
        let displaced = match shares.waiting < room {
            true => None,
            false => Some(shares.displace_for(claim)?),
        };
        let place = shares.wait(claim);
        self.state.0.fetch_or(HAS_WAITERS, AcqRel);
        drop(shares);
        displaced.into_iter().for_each(Waker::wake);
        // A slot may have come back before the flag was set.
        self.serve_waiters();
        Some(place)
    }

    /// Once the wait is over, says whether the waiter was given a slot.
    pub(super) fn poll_place(&self, claim: Claim, place: u64, waker: &Waker) -> Poll<bool> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut waker = waker.clone();
        let mut shares = self.shares();
        let Some(old) = shares.waker_of(claim, place) else {
            return Poll::Ready(!shares.displaced.remove(&place));
        };
        std::mem::swap(old, &mut waker);
        Poll::Pending
    }

    pub(super) fn leave_queue(&self, claim: Claim, place: u64) {
        let (waker, was_displaced) = self.change(|shares| {
            let waker = shares.stop_waiting(claim, place);
            (waker, shares.displaced.remove(&place))
        });
        match waker.is_some() || was_displaced {
            true => self.serve_waiters(),
            // The waiter was handed a slot that it will never use.
            false => self.give_back(claim),
        }
    }

    #[cold]
    pub(super) fn serve_waiters(&self) {
        let serve_one = |shares: &mut Shares| {
            let has_turn = shares.waiting > 0 && self.take_below(self.limit(), 0).is_some();
            let served = has_turn.then(|| shares.serve_next()).flatten();
            if shares.waiting == 0 {
                self.state.0.fetch_and(!HAS_WAITERS, AcqRel);
            }
            served
        };
        while let Some(waker) = self.change(serve_one) {
            waker.wake();
        }
    }

    #[inline(never)]
    fn change<T>(&self, change: impl FnOnce(&mut Shares) -> T) -> T {
        let mut shares = self.shares();
        let value = change(&mut shares);
        self.recorded.store(shares.held, Relaxed);
        value
    }

    fn shares(&self) -> MutexGuard<'_, Shares> {
        unpoisoned(self.shares.lock())
    }
}
