//! A call's place in the queue.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::claim::Claim;
use super::permit::{BulkheadPermit, BulkheadState};
use crate::handle::Handle;

/// A place in the queue. The future gives a slot, or `None` if a better claim has taken the place.
pub(super) struct Waiter {
    pub(super) shared: Option<Handle<BulkheadState>>,
    pub(super) claim: Claim,
    pub(super) place: u64,
}

impl Waiter {
    /// Waits on this thread, for up to `limit` on the system's clock.
    pub(super) fn block(mut self, limit: Option<Duration>) -> Option<BulkheadPermit> {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let began = Instant::now();
        loop {
            if let Poll::Ready(permit) = Pin::new(&mut self).poll(&mut Context::from_waker(&waker))
            {
                return permit;
            }
            match limit {
                Some(limit) => thread::park_timeout(limit.checked_sub(began.elapsed())?),
                None => thread::park(),
            }
        }
    }
}

impl Future for Waiter {
    type Output = Option<BulkheadPermit>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { claim, place, .. } = *self;
        let BulkheadState { slots, adaptive } =
            self.shared.as_deref().expect("polled after its end");
        if let Some(adaptive) = adaptive {
            adaptive.note_refusal(slots);
        }
        let is_served = ready!(slots.poll_place(claim, place, cx.waker()));
        let shared = self.shared.take().filter(|_| is_served);
        Poll::Ready(shared.map(|shared| BulkheadPermit::new(shared, claim, place as u32)))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.slots.leave_queue(self.claim, self.place);
        }
    }
}
