//! A limit that finds itself. `control` decides, as plain data; this file feeds it from many threads.
//!
//! A healthy call waits for no lock. It adds its duration to atomic sums, or at high rates does
//! nothing at all, and now and then a call that finds the controller free hands the sums over.

mod control;
mod hang;
mod limited;
mod tally;
mod usual;
mod watch;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use super::slots::Slots;
use crate::clock::Time;
use crate::{Outcome, unpoisoned};
use control::Controller;
use tally::Tally;

/// Successes that a calm controller waits for before it looks again.
const BATCH: u32 = 8;

/// How a call that held a slot has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Success,
    Failure,
    Ignored,
    /// Its caller left. That is a failure if it had waited too long.
    Abandoned,
    /// An open circuit kept it from being made.
    CircuitOpen,
}

impl From<Outcome> for End {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Success => Self::Success,
            Outcome::Failure => Self::Failure,
            Outcome::Ignore => Self::Ignored,
        }
    }
}

/// The start of a call that stands for `weight` calls. One that is not timed has no weight.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    started: u64,
    weight: u32,
}

pub(super) struct Adaptive {
    pub(super) time: Time,
    origin: u64,
    ceiling: AtomicU32,
    /// One call in this many is timed.
    stride: AtomicU32,
    /// The controller looks no sooner than this, and with fewer than `crowd` in flight only after a batch.
    next_look: AtomicU64,
    crowd: AtomicU32,
    stuck_before: AtomicU64,
    sums: Sums,
    controller: Mutex<Controller>,
}

/// What has happened since the controller last looked.
#[derive(Default)]
#[repr(align(128))]
struct Sums {
    admitted: AtomicU32,
    successes: AtomicU32,
    samples: AtomicU32,
    nanos: AtomicU64,
    /// The bits of a float.
    squared_seconds: AtomicU64,
    has_refused: AtomicBool,
    is_circuit_open: AtomicBool,
}

impl Adaptive {
    pub(super) fn new(time: Time, ceiling: u32) -> Self {
        Self {
            origin: time.stamp(),
            time,
            ceiling: AtomicU32::new(ceiling),
            stride: AtomicU32::new(1),
            next_look: AtomicU64::new(0),
            crowd: AtomicU32::new(0),
            stuck_before: AtomicU64::new(0),
            sums: Sums::default(),
            controller: Mutex::default(),
        }
    }

    pub(super) fn set_ceiling(&self, slots: &Slots, ceiling: u32) {
        self.ceiling.store(ceiling, Relaxed);
        self.change(slots, self.now(), |_| ());
    }

    pub(super) fn set_timeout(&self, timeout: Duration) {
        unpoisoned(self.controller.lock()).set_timeout(timeout.as_secs_f64());
    }

    /// The limit that is in force below the ceiling, if one is.
    pub(super) fn limit(&self, slots: &Slots) -> Option<u32> {
        self.look_if_due(slots, self.now());
        Some(slots.limit()).filter(|limit| *limit < self.ceiling.load(Relaxed))
    }

    #[inline]
    pub(super) fn begin(&self, slots: &Slots, number: u32) -> Timing {
        let weight = self.stride.load(Relaxed);
        // Mixed, so that the choice cannot fall in step with a pattern in the calls.
        if (number.wrapping_mul(0x9e37_79b9) >> 24) & (weight - 1) != 0 {
            return Timing::default();
        }
        let started = self.now();
        self.sums.admitted.fetch_add(weight, Relaxed);
        self.look_if_due(slots, started);
        Timing { started, weight }
    }

    /// A call has found no free slot.
    pub(super) fn note_refusal(&self, slots: &Slots) {
        set(&self.sums.has_refused);
        self.look_if_due(slots, self.now());
    }

    #[inline]
    pub(super) fn end(&self, slots: &Slots, timing: Timing, end: End) -> bool {
        if timing.weight > 0 && timing.started < self.stuck_before.load(Relaxed) {
            let calls = timing.weight.into();
            self.change(slots, self.now(), |controller| {
                controller.add_unstuck(calls)
            });
            return false;
        }
        match end {
            End::Success if timing.weight > 0 => self.add_success(slots, timing),
            End::Failure | End::Abandoned => return self.add_failure(slots, timing, end),
            End::CircuitOpen => set(&self.sums.is_circuit_open),
            End::Success | End::Ignored => {}
        }
        false
    }

    fn add_success(&self, slots: &Slots, timing: Timing) {
        let (now, sums) = (self.now(), &self.sums);
        let nanos = now.saturating_sub(timing.started);
        let add_square = |bits| Some((f64::from_bits(bits) + seconds(nanos).powi(2)).to_bits());
        let _ = (sums.squared_seconds).fetch_update(Relaxed, Relaxed, add_square);
        sums.nanos.fetch_add(nanos, Relaxed);
        sums.successes.fetch_add(timing.weight, Relaxed);
        sums.samples.fetch_add(1, Relaxed);
        self.look_if_due(slots, now);
    }

    #[cold]
    fn add_failure(&self, slots: &Slots, timing: Timing, end: End) -> bool {
        let now = self.now();
        let waited = seconds(now.saturating_sub(timing.started));
        self.change(slots, now, |controller| {
            if timing.weight > 0 && (end == End::Failure || controller.is_too_long(waited)) {
                controller.add_failure(timing.weight.into(), waited);
            }
            controller.is_overloaded()
        })
    }

    fn look_if_due(&self, slots: &Slots, now: u64) {
        let is_due = now >= self.next_look.load(Relaxed)
            && (self.sums.samples.load(Relaxed) >= BATCH
                || slots.in_use() >= self.crowd.load(Relaxed));
        if is_due && let Ok(mut controller) = self.controller.try_lock() {
            let has_grown = self.look(&mut controller, slots, now);
            drop(controller);
            if has_grown {
                slots.serve_waiters();
            }
        }
    }

    fn change<T>(&self, slots: &Slots, now: u64, change: impl FnOnce(&mut Controller) -> T) -> T {
        let mut controller = unpoisoned(self.controller.lock());
        let has_grown = self.look(&mut controller, slots, now);
        let value = change(&mut controller);
        drop(controller);
        if has_grown {
            slots.serve_waiters();
        }
        value
    }

    /// Hands the sums over and applies what the controller decides. Returns whether the limit grew.
    fn look(&self, controller: &mut Controller, slots: &Slots, now: u64) -> bool {
        let sums = &self.sums;
        let news = Tally {
            admitted: sums.admitted.swap(0, Relaxed).into(),
            successes: sums.successes.swap(0, Relaxed).into(),
            samples: sums.samples.swap(0, Relaxed).into(),
            seconds: seconds(sums.nanos.swap(0, Relaxed)),
            squared_seconds: f64::from_bits(sums.squared_seconds.swap(0, Relaxed)),
            has_refused: sums.has_refused.swap(false, Relaxed),
            ..Tally::default()
        };
        let is_circuit_open = sums.is_circuit_open.swap(false, Relaxed);
        controller.update(seconds(now), slots.in_use().into(), news, is_circuit_open);

        let pause = (controller.pause() * 1e9) as u64;
        self.next_look.store(now.saturating_add(pause), Relaxed);
        self.crowd.store(controller.crowd() as u32, Relaxed);
        let stuck_before = (controller.stuck_before() * 1e9) as u64;
        self.stuck_before.store(stuck_before, Relaxed);
        self.stride.store(controller.stride(), Relaxed);
        let found = controller
            .limit()
            .map_or(u32::MAX, |limit| limit.round() as u32);
        let (old, new) = (slots.limit(), found.min(self.ceiling.load(Relaxed)));
        if new != old {
            slots.set_limit(new);
        }
        new > old
    }

    /// Nanoseconds since it was built.
    #[inline]
    fn now(&self) -> u64 {
        self.time.stamp().wrapping_sub(self.origin)
    }
}

/// A store of the same value would still take the cache line from other threads.
fn set(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl fmt::Debug for Adaptive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adaptive").finish_non_exhaustive()
    }
}
