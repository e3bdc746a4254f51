//! A timer for a deadline that moves often and seldom passes, such as a limit on silence.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Waits for a deadline that may be different at each poll. `Time` is a reading of any clock.
///
/// Setting a runtime's timer costs more than most waits do. So a sleep that ends too early is left running, and is
/// replaced only when it ends.
#[derive(Debug)]
pub struct ResettableTimer<Time, Sleep: ?Sized> {
    running: Option<(Time, Pin<Box<Sleep>>)>,
}

impl<Time, Sleep: ?Sized> Default for ResettableTimer<Time, Sleep> {
    fn default() -> Self {
        Self { running: None }
    }
}

impl<Time: Copy + Ord, Sleep: Future<Output = ()> + ?Sized> ResettableTimer<Time, Sleep> {
    /// Is ready once `deadline` has passed. `sleep_until` is called only if a new sleep is needed.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Time,
        sleep_until: impl Fn(Time) -> Pin<Box<Sleep>>,
    ) -> Poll<()> {
        self.running.take_if(|(end, _)| *end > deadline);
        loop {
            let start = || (deadline, sleep_until(deadline));
            let (end, sleep) = self.running.get_or_insert_with(start);
            ready!(sleep.as_mut().poll(cx));
            let has_passed = *end == deadline;
            self.running = None;
            if has_passed {
                return Poll::Ready(());
            }
        }
    }
}

#[cfg(test)]
mod tests;
