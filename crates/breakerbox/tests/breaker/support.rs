use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use breakerbox::{Breaker, ManualClock, Outcome, Reason, Settings, State, Transition};

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Opens at the first failure, for five seconds.
pub(crate) fn fragile() -> Settings {
    Settings::consecutive(1, secs(5))
}

/// A breaker on a manual clock, with a log of its transitions.
pub(crate) struct Rig {
    pub(crate) breaker: Breaker,
    pub(crate) clock: ManualClock,
    pub(crate) log: Arc<Mutex<Vec<Transition>>>,
}

impl Rig {
    pub(crate) fn new(settings: Settings) -> Self {
        let (clock, log) = (ManualClock::new(), Arc::<Mutex<Vec<_>>>::default());
        let writer = log.clone();
        let breaker = Breaker::builder()
            .name("orders")
            .settings(settings)
            .clock(clock.clone())
            .seed(1)
            .on_state_change(move |t| writer.lock().unwrap().push(t.clone()))
            .build()
            .unwrap();
        Self {
            breaker,
            clock,
            log,
        }
    }

    /// A breaker that has failed until it opened, and has just turned half-open.
    pub(crate) fn half_open(settings: Settings) -> Self {
        let rig = Self::new(settings);
        while rig.breaker.state() == State::Closed {
            rig.fail(1);
        }
        rig.clock
            .advance(rig.breaker.snapshot().retry_after.unwrap());
        assert_eq!(rig.breaker.state(), State::HalfOpen);
        rig
    }

    pub(crate) fn succeed(&self, calls: u32) {
        (0..calls).for_each(|_| self.breaker.try_acquire().unwrap().record(Outcome::Success));
    }

    pub(crate) fn fail(&self, calls: u32) {
        (0..calls).for_each(|_| self.breaker.try_acquire().unwrap().record(Outcome::Failure));
    }

    pub(crate) fn last_reason(&self) -> Reason {
        self.log.lock().unwrap().last().unwrap().reason
    }
}
