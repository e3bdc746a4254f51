//! A clock for tests and simulations.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::{Clock, unpoisoned};

/// A clock that starts at zero and moves only when told to. Clones share their time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock {
    now: Arc<Mutex<Duration>>,
}

impl ManualClock {
    /// A clock at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the clock forward.
    pub fn advance(&self, duration: Duration) {
        let mut now = unpoisoned(self.now.lock());
        *now = now.saturating_add(duration);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        *unpoisoned(self.now.lock())
    }

    /// Advances the clock, and returns at once.
    fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}
