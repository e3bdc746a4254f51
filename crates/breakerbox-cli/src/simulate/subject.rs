//! A breaker under test, with its own clock and a record of its transitions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use breakerbox::{Breaker, Clock, Mode, State};

use super::contenders::Contender;
use crate::Failure;

/// A manual clock that is set, not advanced, and takes no lock: it is read several times a call.
#[derive(Clone, Default)]
struct SimulatedClock(Arc<AtomicU64>);

impl Clock for SimulatedClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

pub(super) struct Subject {
    pub(super) breaker: Breaker,
    clock: SimulatedClock,
    transitions: mpsc::Receiver<(u64, State)>,
}

impl Subject {
    pub(super) fn new(contender: &Contender, seed: u64) -> Result<Self, Failure> {
        let clock = SimulatedClock::default();
        let (sender, transitions) = mpsc::channel();
        let time = clock.0.clone();
        let breaker = Breaker::builder()
            .settings(contender.settings.clone().unwrap_or_default())
            .clock(clock.clone())
            .seed(seed)
            .on_state_change(move |transition| _ = sender.send((time.load(Relaxed), transition.to)))
            .build()
            .map_err(|error| Failure::Input(format!("{}: {error}", contender.name)))?;
        if contender.settings.is_none() {
            breaker.set_mode(Mode::Disabled);
        }
        Ok(Self {
            breaker,
            clock,
            transitions,
        })
    }

    pub(super) fn set_time(&self, nanos: u64) {
        self.clock.0.store(nanos, Relaxed);
    }

    /// The states entered since this was last asked, each with its time.
    pub(super) fn transitions(&self) -> impl Iterator<Item = (u64, State)> {
        self.transitions.try_iter()
    }
}
