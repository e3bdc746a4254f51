//! What calls need to know of the machine, mirrored in atomics so that they take no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::machine::{Admission, Machine, Wait};
use crate::sync::AtomicU64;

pub(super) const NO_EXPIRY: u64 = u64::MAX;

/// The epoch in the high bits, and in the low bits flags that say how the epoch's calls are
/// treated. A call keeps the word that admitted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word(u64);

impl Word {
    pub(super) const COOLING_DOWN: u64 = 1;
    pub(super) const FORCED_OPEN: u64 = 1 << 1;
    /// The circuit is half-open, or an opening is on hold, so each call must ask the machine.
    pub(super) const ONE_BY_ONE: u64 = 1 << 2;
    pub(super) const UNRECORDED: u64 = 1 << 3;
    /// Every call's duration is needed.
    pub(super) const TIMED: u64 = 1 << 4;
    /// The user has set `abandoned_after`, so a permit's age must come from the precise clock.
    pub(super) const PRECISE_AGE: u64 = 1 << 5;
    /// The time of the call's admission was read. This flag is set only in a call's own copy of the
    /// word.
    pub(super) const STAMPED: u64 = 1 << 6;
    /// No call has succeeded since the circuit closed. Blocking calls are counted as in flight only
    /// while this flag is set, because counting would double their cost.
    pub(super) const NO_SUCCESS_YET: u64 = 1 << 7;
    pub(super) const MAY_REJECT: u64 = Self::COOLING_DOWN | Self::FORCED_OPEN | Self::ONE_BY_ONE;
    const FLAG_BITS: u32 = 8;

    pub(super) fn of(machine: &Machine, has_stopwatch: bool) -> Self {
        let settings = machine.settings_in_force();
        let mut flags = match machine.admission() {
            Admission::All => 0,
            Admission::AllUnrecorded => Self::UNRECORDED,
            Admission::AfterCooldown { .. } => Self::COOLING_DOWN,
            Admission::Never => Self::FORCED_OPEN,
            Admission::OneByOne => Self::ONE_BY_ONE,
        };
        if has_stopwatch || settings.slow_calls().is_some() {
            flags |= Self::TIMED;
        }
        if machine.has_no_success_yet() {
            flags |= Self::NO_SUCCESS_YET;
        }
        if settings.has_fixed_abandoned_after() && settings.abandoned_after() != Duration::MAX {
            flags |= Self::PRECISE_AGE;
        }
        Self(machine.epoch << Self::FLAG_BITS | flags)
    }

    #[inline]
    pub(super) fn has_any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(super) fn with(self, flags: u64) -> Self {
        Self(self.0 | flags)
    }

    #[inline]
    pub(super) fn epoch(self) -> u64 {
        self.0 >> Self::FLAG_BITS
    }
}

/// Written only under the circuit's lock. Times are nanoseconds on the circuit's clock.
#[derive(Default)]
pub(super) struct Gate {
    word: Mirror,
    pub(super) window_expiry: Mirror,
    /// When the next latency sample is due, for each kind of [`Wait`].
    next_sample: [Mirror; 2],
    pub(super) cooldown_end: Mirror,
    pub(super) cooldown_length: Mirror,
    pub(super) slow_after: Mirror,
}

impl Gate {
    #[inline]
    pub(super) fn word(&self) -> Word {
        Word(self.word.get())
    }

    #[inline]
    pub(super) fn next_sample(&self, wait: Wait) -> u64 {
        self.next_sample[wait as usize].get()
    }

    /// Copies the machine's state to the gate. The word is stored last, so a thread that reads the
    /// word finds the other fields at least as new.
    pub(super) fn publish(&self, machine: &Machine, word: Word) {
        if let Admission::AfterCooldown { end, length } = machine.admission() {
            self.cooldown_length.set(saturating_nanos(length));
            self.cooldown_end.set(deadline_nanos(end));
        }
        let slow_after = machine
            .settings_in_force()
            .slow_calls()
            .map(|(duration, _)| duration);
        self.slow_after
            .set(slow_after.map_or(u64::MAX, saturating_nanos));
        self.window_expiry
            .set(machine.window_expiry().map_or(NO_EXPIRY, deadline_nanos));
        self.publish_next_sample(machine);
        self.word.set(word.0);
    }

    pub(super) fn publish_next_sample(&self, machine: &Machine) {
        for wait in [Wait::Answer, Wait::Body] {
            let time = deadline_nanos(machine.next_sample(wait));
            self.next_sample[wait as usize].set(time);
        }
    }
}

/// A deadline too distant for a `u64` is stored as already passed, so that calls ask the machine.
fn deadline_nanos(deadline: Duration) -> u64 {
    Some(saturating_nanos(deadline))
        .filter(|nanos| *nanos != u64::MAX)
        .unwrap_or(0)
}

/// One of the machine's values, which any thread may read.
#[derive(Default)]
pub(super) struct Mirror(AtomicU64);

impl Mirror {
    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// A store of the same value would still take the cache line from every reader.
    fn set(&self, value: u64) {
        if self.0.load(Relaxed) != value {
            self.0.store(value, Release);
        }
    }
}
