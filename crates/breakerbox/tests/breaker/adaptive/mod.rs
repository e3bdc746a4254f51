//! The adaptive preset: its rules one by one, and the guarantees under random histories.

mod cooldowns;
mod guarantees;
mod opening;
mod probation;
mod probing;
mod settings;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use breakerbox::Outcome::{Failure, Ignore, Success};
use breakerbox::{
    Backoff, Breaker, Clock, Jitter, Mode, Outcome, OwnedPermit, Reason, Settings, State,
    Transition, Verdict, Window,
};
use fastrand::Rng;

use crate::support::{Rig, ms};

fn without_jitter() -> Settings {
    Settings::adaptive().with_cooldown(Settings::adaptive().cooldown().with_jitter(Jitter::None))
}

impl Rig {
    fn record(&self, outcome: Outcome, calls: u32) {
        (0..calls).for_each(|_| self.acquire().record(outcome));
    }

    fn acquire(&self) -> OwnedPermit {
        self.breaker.try_acquire_owned().unwrap()
    }

    fn all_slots(&self) -> Vec<OwnedPermit> {
        (0..100)
            .map_while(|_| self.breaker.try_acquire_owned().ok())
            .collect()
    }

    /// How many such results it takes to reach `state`.
    fn until(&self, state: State, outcome: Outcome) -> u32 {
        let reached = |_: &u32| {
            self.record(outcome, 1);
            self.state() == state
        };
        (1..1_000).find(reached).expect("the state is reached")
    }

    fn state(&self) -> State {
        self.breaker.snapshot().state
    }

    fn evidence(&self) -> Option<f64> {
        self.breaker.snapshot().evidence
    }

    fn cooldown(&self) -> Duration {
        self.breaker.snapshot().retry_after.unwrap()
    }

    /// The cooldowns of an outage in which each probe comes `gap` after it could have.
    fn cooldowns(&self, gap: Duration, count: usize) -> Vec<u128> {
        self.until(State::Open, Failure);
        let next = |_| {
            let cooldown = self.cooldown();
            self.clock.advance(cooldown + gap);
            self.record(Failure, 1);
            cooldown.as_millis()
        };
        (0..count).map(next).collect()
    }
}
