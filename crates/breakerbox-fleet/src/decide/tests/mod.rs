//! Tests of a real breaker on a manual clock. Each test plays the store.

mod commands;
mod following;
mod turns;

use std::time::Duration;

use breakerbox::{Breaker, Clock, Error, ManualClock, Settings, State};

use super::SharedBreaker;
use crate::protocol::{Message, Record, StoreClock};

const COOLDOWN: Duration = Duration::from_secs(5);
const JITTER: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(200);
/// The store's time when a test begins.
const EPOCH: u64 = 1_000_000;
const VOTE: Message = Message::Vote {
    generation: Some(0),
};
const LEASE: Message = Message::Lease { generation: 0 };

fn votes(open: u32, nodes: u32) -> Record {
    Record {
        open,
        nodes,
        ..Record::default()
    }
}

struct TestNode {
    clock: ManualClock,
    breaker: Breaker,
    shared: SharedBreaker,
}

impl TestNode {
    /// A node that has joined a quiet fleet, and whose breaker opens after ten failures in a row.
    fn new() -> Self {
        Self::with(Settings::consecutive(10, COOLDOWN))
    }

    fn with(settings: Settings) -> Self {
        let mut node = Self::before_joining(settings);
        assert_eq!(node.send(), [Message::Have]);
        node.receive(votes(0, 20));
        node
    }

    fn before_joining(settings: Settings) -> Self {
        let clock = ManualClock::new();
        let breaker = Breaker::builder()
            .settings(settings)
            .clock(clock.clone())
            .build()
            .unwrap();
        let shared = SharedBreaker::new(&breaker.fleet_view(), 0, 0.5, JITTER);
        Self {
            clock,
            breaker,
            shared,
        }
    }

    fn step(&mut self) {
        let seen = self.breaker.fleet_view();
        for action in self.shared.step(&seen, self.clock.now()) {
            self.breaker.apply_for_fleet(&seen, action);
        }
    }

    fn store_clock(&self) -> StoreClock {
        let received_at = self.clock.now();
        StoreClock {
            millis: EPOCH + received_at.as_millis() as u64,
            received_at,
        }
    }

    fn send(&mut self) -> Vec<Message> {
        self.step();
        self.shared
            .messages(Some(self.store_clock()), self.clock.now())
    }

    fn receive(&mut self, record: Record) {
        self.shared.receive(record, self.store_clock());
        self.step();
    }

    fn lose_contact(&mut self) {
        self.shared.lose_contact();
        self.step();
    }

    /// Lets time pass in polls that bring no changes, and returns all messages that were sent.
    fn pass(&mut self, time: Duration) -> Vec<Message> {
        self.pass_with(time, |_| {})
    }

    fn pass_with(&mut self, time: Duration, mut each_tick: impl FnMut(&Self)) -> Vec<Message> {
        let ticks = 0..time.as_millis() / TICK.as_millis();
        let said = ticks.flat_map(|_| {
            self.clock.advance(TICK);
            each_tick(self);
            self.send()
        });
        said.collect()
    }

    /// Returns whether the call was admitted.
    fn call(&self, succeeds: bool) -> bool {
        !matches!(
            self.breaker.call(|| succeeds.then_some(()).ok_or(())),
            Err(Error::Rejected(_))
        )
    }

    fn trip(&self) {
        while self.state() == State::Closed {
            self.call(false);
        }
    }

    fn state(&self) -> State {
        self.breaker.snapshot().state
    }
}
