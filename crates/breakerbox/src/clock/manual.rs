//! A clock for tests and simulations.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::{Clock, Sleep, Timer, unpoisoned};

/// A clock and timer that starts at zero and moves only when told to. Clones share their time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock {
    state: Arc<Mutex<ManualTime>>,
}

#[derive(Debug, Default)]
struct ManualTime {
    now: Duration,
    /// The key is the deadline, and a number that tells sleeps with the same deadline apart.
    sleepers: BTreeMap<(Duration, u64), Waker>,
    sleeps: u64,
}

impl ManualClock {
    /// A clock at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the clock forward, and wakes the tasks whose sleep is over.
    pub fn advance(&self, duration: Duration) {
        let mut state = self.state();
        state.now = state.now.saturating_add(duration);
        if state.sleepers.is_empty() {
            return;
        }
        let first_later = (state.now, u64::MAX);
        let later = state.sleepers.split_off(&first_later);
        let due = std::mem::replace(&mut state.sleepers, later);
        drop(state);
        due.into_values().for_each(Waker::wake);
    }

    fn state(&self) -> MutexGuard<'_, ManualTime> {
        unpoisoned(self.state.lock())
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        self.state().now
    }

    /// Advances the clock, and returns at once.
    fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}

impl Timer for ManualClock {
    fn sleep_until(&self, deadline: Duration) -> Sleep {
        let mut state = self.state();
        state.sleeps += 1;
        Box::pin(ManualSleep {
            clock: self.clone(),
            key: (deadline, state.sleeps),
        })
    }
}

struct ManualSleep {
    clock: ManualClock,
    key: (Duration, u64),
}

impl Future for ManualSleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let waker = cx.waker().clone();
        let mut state = self.clock.state();
        if state.now >= self.key.0 {
            return Poll::Ready(());
        }
        let _replaced = state.sleepers.insert(self.key, waker);
        drop(state);
        Poll::Pending
    }
}

impl Drop for ManualSleep {
    fn drop(&mut self) {
        let _waker = self.clock.state().sleepers.remove(&self.key);
    }
}
