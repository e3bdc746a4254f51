//! A limit on how many calls run at once.

mod builder;
mod slots;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::clock::Alarm;
use crate::{ConfigError, Rejected, RejectedKind, Timer};
pub use builder::BulkheadBuilder;
pub use slots::BulkheadPermit;
use slots::{Entry, Slots, Waiter};

/// Limits how many calls run at once, so that one slow dependency cannot take every thread or
/// connection. Clones share their slots, and blocking and async callers share one queue.
///
/// ```
/// use breakerbox::{Bulkhead, RejectedKind};
///
/// let bulkhead = Bulkhead::new(1)?;
/// let permit = bulkhead.try_acquire()?;
/// assert_eq!(bulkhead.try_acquire().unwrap_err().kind(), RejectedKind::BulkheadFull);
/// drop(permit);
/// assert_eq!(bulkhead.available(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bulkhead {
    slots: Arc<Slots>,
    name: Arc<str>,
    max_concurrent: u32,
    queue: u32,
    pub(crate) max_wait: Option<Duration>,
}

impl Bulkhead {
    /// A bulkhead with no queue.
    ///
    /// # Errors
    ///
    /// `max_concurrent` is zero.
    pub fn new(max_concurrent: u32) -> Result<Self, ConfigError> {
        Self::builder(max_concurrent).build()
    }

    /// Starts building a bulkhead with a queue.
    pub fn builder(max_concurrent: u32) -> BulkheadBuilder {
        BulkheadBuilder::new(max_concurrent)
    }

    /// Takes a slot without waiting.
    ///
    /// # Errors
    ///
    /// None is free.
    pub fn try_acquire(&self) -> Result<BulkheadPermit, Rejected> {
        match self.slots.enter(0) {
            Entry::Admitted(permit) => Ok(permit),
            Entry::Queued(_) | Entry::Full => Err(self.full()),
        }
    }

    /// Takes a slot, blocking the thread in the queue if need be.
    ///
    /// # Errors
    ///
    /// The queue is full, or `max_wait` has passed on the system's clock.
    pub fn acquire(&self) -> Result<BulkheadPermit, Rejected> {
        match self.slots.enter(self.queue) {
            Entry::Admitted(permit) => Ok(permit),
            Entry::Queued(waiter) => block_on(waiter, self.max_wait).ok_or_else(|| self.full()),
            Entry::Full => Err(self.full()),
        }
    }

    /// Takes a slot, waiting in the queue if need be. Dropping the future gives up its place.
    ///
    /// # Errors
    ///
    /// The queue is full, or `max_wait` has passed.
    pub async fn acquire_async(&self, timer: &dyn Timer) -> Result<BulkheadPermit, Rejected> {
        self.wait_for_slot(Some(timer).zip(self.max_wait)).await
    }

    pub(crate) async fn wait_for_slot(
        &self,
        limit: Option<(&dyn Timer, Duration)>,
    ) -> Result<BulkheadPermit, Rejected> {
        let mut waiter = match self.slots.enter(self.queue) {
            Entry::Admitted(permit) => return Ok(permit),
            Entry::Queued(waiter) => waiter,
            Entry::Full => return Err(self.full()),
        };
        match limit {
            Some((timer, limit)) => Alarm::after(timer, limit)
                .limit(Pin::new(&mut waiter))
                .await
                .ok_or_else(|| self.full()),
            None => Ok(waiter.await),
        }
    }

    /// How many calls may run at once.
    pub fn max_concurrent(&self) -> u32 {
        self.max_concurrent
    }

    /// How many slots are free.
    pub fn available(&self) -> u32 {
        self.slots.free()
    }

    /// How many calls are in the queue.
    pub fn waiting(&self) -> u32 {
        self.slots.waiting()
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.queue > 0
    }

    /// The same limits on slots of its own.
    pub(crate) fn fresh_copy(&self, name: &Arc<str>) -> Self {
        Self {
            slots: Arc::new(Slots::new(self.max_concurrent)),
            name: Arc::clone(name),
            ..*self
        }
    }

    pub(crate) fn take_over_slots(&mut self, running: &Self) {
        self.slots = Arc::clone(&running.slots);
        self.slots.set_limit(self.max_concurrent);
    }

    fn full(&self) -> Rejected {
        Rejected::new(RejectedKind::BulkheadFull, None).by(&self.name)
    }
}

fn block_on(mut waiter: Waiter, limit: Option<Duration>) -> Option<BulkheadPermit> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let began = Instant::now();
    loop {
        if let Poll::Ready(permit) = Pin::new(&mut waiter).poll(&mut Context::from_waker(&waker)) {
            return Some(permit);
        }
        match limit {
            Some(limit) => thread::park_timeout(limit.checked_sub(began.elapsed())?),
            None => thread::park(),
        }
    }
}
