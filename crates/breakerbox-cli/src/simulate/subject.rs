//! One client's policies under test, with their own clock and a record of the breaker's transitions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use breakerbox::internals::Held;
use breakerbox::{Breaker, Bulkhead, Clock, Mode, State};

use super::contenders::{Contender, Limit};
use super::scenario::Callers;
use crate::Failure;

/// A manual clock that is set, not advanced, and takes no lock: it is read several times a call.
#[derive(Clone, Default)]
pub(super) struct SimulatedClock(Arc<AtomicU64>);

impl SimulatedClock {
    pub(super) fn set(&self, nanos: u64) {
        self.0.store(nanos, Relaxed);
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

pub(super) struct Subject {
    pub(super) breaker: Breaker,
    bulkhead: Option<Bulkhead>,
    clock: SimulatedClock,
    transitions: mpsc::Receiver<(u64, State)>,
}

impl Subject {
    pub(super) fn new(
        contender: &Contender,
        seed: u64,
        callers: Option<&Callers>,
    ) -> Result<Self, Failure> {
        let clock = SimulatedClock::default();
        let (sender, transitions) = mpsc::channel();
        let time = clock.0.clone();
        let invalid = |error| Failure::Input(format!("{}: {error}", contender.name));
        let bulkhead = contender.limit.map(|limit| match limit {
            Limit::Adaptive => Bulkhead::adaptive_builder().clock(clock.clone()),
            Limit::Fixed(calls) => Bulkhead::builder(calls),
            Limit::Sized => {
                let share = |it: &Callers| (2 * it.usual_workers).div_ceil(it.clients);
                Bulkhead::builder(callers.map_or(0, share).max(1))
            }
        });
        let bulkhead = bulkhead.map(|it| it.build()).transpose().map_err(invalid)?;
        if let Some((bulkhead, callers)) = bulkhead.as_ref().zip(callers) {
            breakerbox::internals::set_timeout(bulkhead, Duration::from_nanos(callers.timeout));
        }
        let breaker = Breaker::builder()
            .settings(contender.settings.clone().unwrap_or_default())
            .clock(clock.clone())
            .seed(seed)
            .on_state_change(move |transition| _ = sender.send((time.load(Relaxed), transition.to)))
            .build()
            .map_err(invalid)?;
        if contender.settings.is_none() {
            breaker.set_mode(Mode::Disabled);
        }
        Ok(Self {
            breaker,
            bulkhead,
            clock,
            transitions,
        })
    }

    /// Admits an attempt by the steps that a pipeline takes.
    pub(super) fn admit(&self) -> Option<Held> {
        let slot = self.bulkhead.as_ref().map(Bulkhead::try_acquire);
        let mut held = Held {
            slot: slot.transpose().ok()?,
            ..Held::default()
        };
        held.admit([None, Some(&self.breaker)], None).ok()?;
        Some(held)
    }

    pub(super) fn has_bulkhead(&self) -> bool {
        self.bulkhead.is_some()
    }

    pub(super) fn limit(&self) -> Option<u32> {
        self.bulkhead.as_ref()?.limit()
    }

    pub(super) fn set_time(&self, nanos: u64) {
        self.clock.set(nanos);
    }

    /// The states entered since this was last asked, each with its time.
    pub(super) fn transitions(&self) -> impl Iterator<Item = (u64, State)> {
        self.transitions.try_iter()
    }
}
