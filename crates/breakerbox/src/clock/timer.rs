//! Async sleeping, on whatever runtime the program uses.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::Clock;

/// A sleep in progress.
pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A [`Clock`] that async code can sleep on. [`ManualClock`](crate::ManualClock) is a timer, and
/// the `tokio` feature adds `TokioTimer`. For another runtime, wrap that runtime's `sleep`.
pub trait Timer: Clock {
    /// Completes once [`now`](Clock::now) has reached `deadline`, which may be `Duration::MAX`.
    fn sleep_until(&self, deadline: Duration) -> Sleep;
}

impl<T: Timer + ?Sized> Timer for Box<T> {
    fn sleep_until(&self, deadline: Duration) -> Sleep {
        T::sleep_until(self, deadline)
    }
}

impl<T: Timer + ?Sized> Timer for Arc<T> {
    fn sleep_until(&self, deadline: Duration) -> Sleep {
        T::sleep_until(self, deadline)
    }
}

/// A deadline that registers a sleep with the timer only when it is first polled.
pub(crate) struct Alarm<'a> {
    timer: &'a dyn Timer,
    deadline: Duration,
    sleep: Option<Sleep>,
}

impl<'a> Alarm<'a> {
    pub(crate) fn after(timer: &'a dyn Timer, delay: Duration) -> Self {
        Self {
            timer,
            deadline: timer.now().saturating_add(delay),
            sleep: None,
        }
    }

    pub(crate) fn deadline(&self) -> Duration {
        self.deadline
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Check the clock first, because a runtime may delay the sleep. Tokio does so once a busy
        // task has used up its budget.
        if self.timer.now() >= self.deadline {
            return Poll::Ready(());
        }
        self.sleep
            .get_or_insert_with(|| self.timer.sleep_until(self.deadline))
            .as_mut()
            .poll(cx)
    }

    /// The output of `work`, or `None` if the alarm goes off first. Work that is ready wins a tie.
    pub(crate) async fn limit<F: Future>(mut self, mut work: Pin<&mut F>) -> Option<F::Output> {
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.poll(cx).map(|()| None),
        })
        .await
    }
}

pub(crate) async fn sleep(timer: &dyn Timer, delay: Duration) {
    if !delay.is_zero() {
        timer.sleep_until(timer.now().saturating_add(delay)).await;
    }
}
