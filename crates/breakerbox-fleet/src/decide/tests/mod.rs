//! A real breaker on a manual clock, with the test in the part of the store.

mod following;
mod orders;
mod turns;

use std::time::Duration;

use breakerbox::internals::fleet::{apply, view};
use breakerbox::{Breaker, Clock, Error, ManualClock, Settings, State};

use super::Member;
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

struct Rig {
    clock: ManualClock,
    breaker: Breaker,
    member: Member,
}

impl Rig {
    /// Opens after ten failures in a row, and has joined a quiet fleet.
    fn new() -> Self {
        Self::with(Settings::consecutive(10, COOLDOWN))
    }

    fn with(settings: Settings) -> Self {
        let mut rig = Self::before_joining(settings);
        assert_eq!(rig.say(), [Message::Have]);
        rig.hear(votes(0, 20));
        rig
    }

    fn before_joining(settings: Settings) -> Self {
        let clock = ManualClock::new();
        let breaker = Breaker::builder()
            .settings(settings)
            .clock(clock.clone())
            .build()
            .unwrap();
        let member = Member::new(&view(&breaker), 0, 0.5, JITTER);
        Self {
            clock,
            breaker,
            member,
        }
    }

    fn step(&mut self) {
        let seen = view(&self.breaker);
        for action in self.member.step(&seen, self.clock.now()) {
            apply(&self.breaker, &seen, action);
        }
    }

    fn store_clock(&self) -> StoreClock {
        let heard_at = self.clock.now();
        StoreClock {
            millis: EPOCH + heard_at.as_millis() as u64,
            heard_at,
        }
    }

    fn say(&mut self) -> Vec<Message> {
        self.step();
        self.member
            .messages(Some(self.store_clock()), self.clock.now())
    }

    fn hear(&mut self, record: Record) {
        self.member.hear(record, self.store_clock());
        self.step();
    }

    fn lose_contact(&mut self) {
        self.member.lose_contact();
        self.step();
    }

    /// Lets time pass in polls that bring no news, and returns all that was said.
    fn pass(&mut self, time: Duration) -> Vec<Message> {
        self.pass_with(time, |_| {})
    }

    fn pass_with(&mut self, time: Duration, mut each_tick: impl FnMut(&Self)) -> Vec<Message> {
        let ticks = 0..time.as_millis() / TICK.as_millis();
        let said = ticks.flat_map(|_| {
            self.clock.advance(TICK);
            each_tick(self);
            self.say()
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
