//! The adaptive concurrency limit. `control` makes the decisions as plain data, and this file
//! reports calls to the controller from many threads.
//!
//! A call that is timed takes the controller's lock as it begins and as it ends. At high rates only a
//! sample of the calls is timed, and the others write nothing here.

mod control;
mod hang;
mod search;
mod tally;
mod trial;
mod watch;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::slots::Slots;
use crate::clock::Time;
use crate::{Outcome, unpoisoned};
use control::Controller;

/// How a call that held a slot has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SlotEnd {
    Success,
    Failure,
    Ignored,
    /// The caller dropped the call. The call counts as lost if it had waited unusually long.
    Abandoned,
    /// The call was not made, because a circuit was open.
    CircuitOpen,
}

impl From<Outcome> for SlotEnd {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Success => Self::Success,
            Outcome::Failure => Self::Failure,
            Outcome::Ignore => Self::Ignored,
        }
    }
}

/// When a call began. A timed call represents `weight` calls, and an untimed call has the weight 0.
#[derive(Clone, Copy, Default)]
pub(super) struct CallTiming {
    started: u64,
    weight: u32,
    /// The number of the hang-check period in which the call began.
    period: u32,
}

pub(super) struct Adaptive {
    pub(super) time: Time,
    /// The calls that hold a blocking thread, or wait for a thread.
    pub(super) threads: AtomicU32,
    origin: u64,
    pub(super) ceiling: AtomicU32,
    /// The most calls in flight, counting those that have borrowed a slot beyond the limit.
    pub(super) lends_up_to: AtomicU32,
    /// Whether listeners were last told that a limit is in force.
    pub(super) is_announced: AtomicBool,
    /// One call in this many is timed. The number is a power of two.
    stride: AtomicU32,
    /// The number of the current hang-check period. Each period is long enough for a call to hang.
    period: AtomicU32,
    /// How many calls from earlier periods have ended in the current period.
    ended_in_period: AtomicU32,
    locked: Mutex<LockedController>,
}

/// The alignment keeps the lock off the cache line that every call reads.
#[derive(Default)]
#[repr(align(128))]
struct LockedController {
    controller: Controller,
    period_began: f64,
    /// The calls that were in flight when the current period began.
    counted: u32,
    /// The calls that have outlasted a whole period, and so have hung.
    stuck: u32,
}

impl Adaptive {
    pub(super) fn new(time: Time, ceiling: u32) -> Self {
        Self {
            origin: time.stamp(),
            time,
            threads: AtomicU32::new(0),
            ceiling: AtomicU32::new(ceiling),
            lends_up_to: AtomicU32::new(ceiling),
            is_announced: AtomicBool::new(false),
            stride: AtomicU32::new(1),
            period: AtomicU32::new(0),
            ended_in_period: AtomicU32::new(0),
            locked: Mutex::default(),
        }
    }

    pub(super) fn set_ceiling(&self, slots: &Slots, ceiling: u32) {
        self.ceiling.store(ceiling, Relaxed);
        self.catch_up(slots);
    }

    pub(super) fn set_timeout(&self, timeout: Duration) {
        self.lock().controller.set_timeout(timeout.as_secs_f64());
    }

    /// Lets the controller see how much time has passed, which can end a limit.
    pub(super) fn catch_up(&self, slots: &Slots) {
        self.change(slots, self.now(), |_| ());
    }

    #[inline]
    pub(super) fn begin(&self, slots: &Slots, number: u32) -> CallTiming {
        let (weight, period) = (self.stride.load(Relaxed), self.period.load(Relaxed));
        let untimed = CallTiming {
            period,
            ..CallTiming::default()
        };
        // The number is mixed, so that the choice cannot fall in step with a pattern in the calls.
        match (number.wrapping_mul(0x9e37_79b9) >> 24) & (weight - 1) {
            0 => CallTiming {
                started: self.add_admitted(slots, weight),
                weight,
                period,
            },
            _ => untimed,
        }
    }

    fn add_admitted(&self, slots: &Slots, weight: u32) -> u64 {
        let now = self.now();
        self.change(slots, now, |it| {
            it.add_admitted(weight.into(), seconds(now))
        });
        now
    }

    /// Records that a call found no free slot. Refusals can be very frequent, so the refusal is not
    /// recorded if another thread holds the lock.
    pub(super) fn note_refusal(&self, slots: &Slots) {
        let now = self.now();
        if let Ok(locked) = self.locked.try_lock() {
            self.change_locked(locked, slots, now, Controller::add_refusal);
        }
    }

    /// Records the end of a call, and returns whether the call failed because of overload.
    #[inline]
    pub(super) fn end(&self, slots: &Slots, timing: CallTiming, end: SlotEnd) -> bool {
        if timing.period != self.period.load(Relaxed) {
            self.ended_in_period.fetch_add(1, Relaxed);
        }
        (timing.weight > 0 || end == SlotEnd::Failure) && self.add_end(slots, timing, end)
    }

    fn add_end(&self, slots: &Slots, timing: CallTiming, end: SlotEnd) -> bool {
        let now = self.now();
        self.change(slots, now, |controller| {
            if timing.weight > 0 {
                controller.add_end(end, timing.weight.into(), seconds(timing.started));
            }
            end == SlotEnd::Failure && controller.is_overloaded()
        })
    }

    fn change<T>(&self, slots: &Slots, now: u64, change: impl FnOnce(&mut Controller) -> T) -> T {
        self.change_locked(self.lock(), slots, now, change)
    }

    /// Brings the controller up to date, runs `change` on it, and applies the limit that it decides on.
    fn change_locked<T>(
        &self,
        mut locked: MutexGuard<'_, LockedController>,
        slots: &Slots,
        now: u64,
        change: impl FnOnce(&mut Controller) -> T,
    ) -> T {
        let (now, in_flight) = (seconds(now), slots.in_use());
        let left = (locked.counted).saturating_sub(self.ended_in_period.load(Relaxed));
        locked.stuck = locked.stuck.min(left).min(in_flight);
        if now - locked.period_began >= locked.controller.patience() {
            self.period.fetch_add(1, Relaxed);
            self.ended_in_period.store(0, Relaxed);
            (locked.period_began, locked.counted) = (now, in_flight);
            locked.stuck = left.min(in_flight);
        }
        let LockedController {
            controller, stuck, ..
        } = &mut *locked;
        controller.advance(now, in_flight.into(), (*stuck).into());
        let value = change(controller);

        let stride = controller.stride();
        // A store of the same value would still take the cache line from other threads.
        if stride != self.stride.load(Relaxed) {
            self.stride.store(stride, Relaxed);
        }
        let found = controller
            .limit()
            .map_or(u32::MAX, |limit| limit.round() as u32);
        let ceiling = self.ceiling.load(Relaxed);
        let lends_up_to = controller
            .lends_up_to()
            .map_or(ceiling, |calls| ceiling.min(calls as u32));
        if lends_up_to != self.lends_up_to.load(Relaxed) {
            self.lends_up_to.store(lends_up_to, Relaxed);
        }
        let (old, new) = (slots.limit(), found.min(ceiling));
        if new != old {
            slots.set_limit(new);
        }
        drop(locked);
        if new > old {
            slots.serve_waiters();
        }
        value
    }

    fn lock(&self) -> MutexGuard<'_, LockedController> {
        unpoisoned(self.locked.lock())
    }

    /// Nanoseconds since the bulkhead was built.
    #[inline]
    fn now(&self) -> u64 {
        self.time.stamp().wrapping_sub(self.origin)
    }
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

opaque_debug!(Adaptive);
