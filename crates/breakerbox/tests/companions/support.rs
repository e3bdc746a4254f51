use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use breakerbox::{Clock, ManualClock, Timer};

pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[derive(Default)]
pub(crate) struct Woken(pub(crate) AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs a future, a millisecond at a time, and returns its output with the time at which it came.
/// It is polled only when it was woken, so a lost wake-up fails the test.
pub(crate) fn drive<F: Future>(clock: &ManualClock, future: F) -> (F::Output, u64) {
    let woken = Arc::new(Woken(true.into()));
    let (waker, mut future) = (Waker::from(woken.clone()), pin!(future));
    for _ in 0..100_000 {
        if !woken.0.swap(false, Ordering::Relaxed) {
            clock.advance(ms(1));
        } else if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, clock.now().as_millis() as u64);
        }
    }
    panic!("the future never finished");
}

/// A dependency whose attempts take the given milliseconds and succeed or not, the last entry over
/// and over. Each result holds the number of its attempt.
pub(crate) struct Script {
    clock: ManualClock,
    attempts: Vec<(u64, bool)>,
    starts: RefCell<Vec<u64>>,
}

impl Script {
    pub(crate) fn new(clock: &ManualClock, attempts: &[(u64, bool)]) -> Self {
        Self {
            clock: clock.clone(),
            attempts: attempts.to_vec(),
            starts: RefCell::default(),
        }
    }

    pub(crate) fn call(&self) -> impl Future<Output = Result<usize, usize>> + use<> {
        let number = self.starts.borrow().len();
        self.starts
            .borrow_mut()
            .push(self.clock.now().as_millis() as u64);
        let (millis, succeeds) = self.attempts[number.min(self.attempts.len() - 1)];
        let sleep = self.clock.sleep_until(self.clock.now() + ms(millis));
        async move {
            sleep.await;
            if succeeds { Ok(number) } else { Err(number) }
        }
    }

    pub(crate) fn starts(&self) -> Vec<u64> {
        self.starts.borrow().clone()
    }
}
