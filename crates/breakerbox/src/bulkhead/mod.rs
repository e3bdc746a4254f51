//! A limit on how many calls run at once.

mod adaptive;
mod builder;
mod permit;
mod slots;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::breaker::handle::Handle;
use crate::clock::{Alarm, Time};
use crate::internals::describe::Fields;
use crate::report::Reporter;
use crate::{BulkheadSnapshot, ConfigError, PolicyEventKind, Rejected, RejectedKind, Timer};
use adaptive::Adaptive;
pub(crate) use adaptive::End;
pub use builder::BulkheadBuilder;
pub use permit::BulkheadPermit;
use permit::{Shared, Waiter};
use slots::Slots;

const PERMITTED: usize = 0;
const REJECTED: usize = 1;
/// A quarter of the blocking threads that tokio has by default.
const MAX_THREADS: u32 = 128;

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
    shared: Handle<Shared>,
    pub(crate) reporter: Reporter,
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

    /// A bulkhead that finds its own limit, from the latency, throughput and results of calls. It has
    /// none until there is evidence of overload, and lets go when that ends.
    ///
    /// ```
    /// use breakerbox::{Bulkhead, Outcome};
    ///
    /// let bulkhead = Bulkhead::adaptive();
    /// let permit = bulkhead.try_acquire()?;
    /// permit.record(Outcome::Success);
    /// assert_eq!(bulkhead.limit(), None);
    /// # Ok::<(), breakerbox::Rejected>(())
    /// ```
    pub fn adaptive() -> Self {
        Self::adaptive_builder()
            .build()
            .expect("the defaults are valid")
    }

    /// Starts building an [adaptive](Self::adaptive) bulkhead with a ceiling, a queue, a name or a clock.
    pub fn adaptive_builder() -> BulkheadBuilder {
        BulkheadBuilder::new(u32::MAX).adaptive()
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
    #[inline]
    pub fn try_acquire(&self) -> Result<BulkheadPermit, Rejected> {
        self.take().ok_or_else(|| self.reject())
    }

    /// Takes a slot, blocking the thread in the queue if need be.
    ///
    /// # Errors
    ///
    /// The queue is full, or `max_wait` has passed on the system's clock.
    pub fn acquire(&self) -> Result<BulkheadPermit, Rejected> {
        match self.take() {
            Some(permit) => Ok(permit),
            None => self.after_wait(self.join_queue().and_then(|it| block_on(it, self.max_wait))),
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
        if let Some(permit) = self.take() {
            return Ok(permit);
        }
        let mut waiter = self.join_queue().ok_or_else(|| self.reject())?;
        let permit = match limit {
            Some((timer, limit)) => {
                Alarm::after(timer, limit)
                    .limit(Pin::new(&mut waiter))
                    .await
            }
            None => Some((&mut waiter).await),
        };
        // Listeners should find it gone from the queue.
        drop(waiter);
        self.after_wait(permit)
    }

    fn after_wait(&self, permit: Option<BulkheadPermit>) -> Result<BulkheadPermit, Rejected> {
        let permit = permit.ok_or_else(|| self.reject())?;
        self.reporter.count(PERMITTED);
        Ok(permit)
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<BulkheadPermit> {
        let Shared { slots, adaptive } = &*self.shared;
        let number = slots.take().or_else(|| {
            // The limit may be due to rise.
            adaptive.as_ref()?.note_refusal(slots);
            slots.take()
        })?;
        self.reporter.count(PERMITTED);
        Some(BulkheadPermit::new(self.shared.clone(), number))
    }

    fn join_queue(&self) -> Option<Waiter> {
        let place = self.shared.slots.join_queue(self.queue)?;
        let shared = Some(self.shared.clone());
        Some(Waiter { shared, place })
    }

    /// How many calls may run at once now. `None` for an adaptive bulkhead with no ceiling, while it
    /// sees no overload.
    pub fn limit(&self) -> Option<u32> {
        let Shared { slots, adaptive } = &*self.shared;
        let found = adaptive.as_ref().and_then(|adaptive| adaptive.limit(slots));
        found
            .or((adaptive.is_none() || self.max_concurrent < u32::MAX)
                .then_some(self.max_concurrent))
    }

    /// Whether it finds its own limit.
    pub fn is_adaptive(&self) -> bool {
        self.shared.adaptive.is_some()
    }

    /// How many calls are running.
    pub fn in_flight(&self) -> u32 {
        self.shared.slots.in_use()
    }

    /// How many calls may ever run at once: for an adaptive bulkhead, its ceiling or `u32::MAX`.
    pub fn max_concurrent(&self) -> u32 {
        self.max_concurrent
    }

    /// How many slots are free.
    pub fn available(&self) -> u32 {
        self.shared.slots.limit().saturating_sub(self.in_flight())
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        let max_wait = match self.queue {
            0 => Duration::ZERO,
            _ => self.max_wait.unwrap_or(Duration::MAX),
        };
        crate::fields![
            "adaptive": self.is_adaptive(),
            "max_concurrent": Some(self.max_concurrent).filter(|calls| *calls != u32::MAX),
            "queue": self.queue,
            "max_wait_ms": max_wait,
        ]
    }

    /// How many calls are in the queue.
    pub fn waiting(&self) -> u32 {
        self.shared.slots.waiting()
    }

    /// Its totals and slots.
    pub fn snapshot(&self) -> BulkheadSnapshot {
        let totals = self.reporter.totals();
        BulkheadSnapshot {
            permitted: totals[PERMITTED],
            rejected: totals[REJECTED],
            limit: self.limit(),
            in_flight: self.in_flight(),
            waiting: self.waiting(),
        }
    }

    pub(crate) fn rejected(&self) -> u64 {
        self.reporter.totals()[REJECTED]
    }

    pub(crate) fn state_id(&self) -> usize {
        Arc::as_ptr(self.shared.shared()).addr()
    }

    /// Tells an adaptive one how long its calls may take, and so which queues are harmless.
    pub(crate) fn set_timeout(&self, timeout: Duration) {
        if let Some(adaptive) = &self.shared.adaptive {
            adaptive.set_timeout(timeout);
        }
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.queue > 0
    }

    /// Has its permits write no reference count that those of other clones do.
    pub(crate) fn make_local(&mut self) {
        self.shared = self.shared.to_local();
    }

    /// Refuses a call that needs a thread, if this is an adaptive bulkhead with no ceiling and its
    /// calls hold [`MAX_THREADS`] already.
    pub(crate) fn check_threads(&self) -> Result<(), Rejected> {
        let threads = self
            .shared
            .adaptive
            .as_ref()
            .map(|it| it.threads.load(Relaxed));
        match self.max_concurrent == u32::MAX && threads >= Some(MAX_THREADS) {
            true => Err(self.reject()),
            false => Ok(()),
        }
    }

    /// Gives it slots of its own, under the same limits.
    pub(crate) fn detach(&mut self) {
        let time = self.shared.adaptive.as_ref().map(|it| it.time.clone());
        self.shared = share(self.max_concurrent, time);
    }

    pub(crate) fn take_over_slots(&mut self, running: &Self) {
        if self.is_adaptive() != running.is_adaptive() {
            return;
        }
        self.shared = running.shared.clone();
        let Shared { slots, adaptive } = &*self.shared;
        match adaptive {
            Some(adaptive) => adaptive.set_ceiling(slots, self.max_concurrent),
            None => slots.set_limit(self.max_concurrent),
        }
        slots.serve_waiters();
    }

    #[inline]
    fn reject(&self) -> Rejected {
        let rejected = || Rejected::new(RejectedKind::BulkheadFull, None).by(self.name());
        (self.reporter).report(REJECTED, || PolicyEventKind::Rejected(rejected()));
        rejected()
    }
}

/// With a clock, it is adaptive.
fn share(max_concurrent: u32, time: Option<Time>) -> Handle<Shared> {
    Handle::Shared(Arc::new(Shared {
        slots: Slots::new(max_concurrent),
        adaptive: time.map(|time| Box::new(Adaptive::new(time, max_concurrent))),
    }))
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
