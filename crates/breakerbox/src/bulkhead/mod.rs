//! A limit on how many calls run at once.

mod adaptive;
mod builder;
mod claim;
mod permit;
mod shares;
mod slots;
mod waiter;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::clock::Alarm;
use crate::field::Fields;
use crate::handle::Handle;
use crate::report::Reporter;
use crate::report::snapshots::BulkheadTotal;
use crate::{
    BulkheadSnapshot, ConfigError, PolicyEventKind, Priority, Rejected, RejectedKind, Timer,
};
use adaptive::Adaptive;
pub(crate) use adaptive::SlotEnd;
pub use builder::BulkheadBuilder;
pub use claim::Claim;
pub use permit::BulkheadPermit;
use permit::BulkheadState;
use waiter::Waiter;

/// How long a call waits for the slot of a less important call, if the bulkhead has no queue.
const YIELD_WAIT: Duration = Duration::from_secs(1);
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
    shared: Handle<BulkheadState>,
    pub(crate) reporter: Reporter,
    pub(crate) priority: Priority,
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

    /// A bulkhead that finds its own limit, from the latency, throughput and results of calls. The
    /// bulkhead has no limit until there is evidence of overload, and lifts the limit when the
    /// overload ends.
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
        Self::builder(u32::MAX).adaptive()
    }

    /// A clone whose calls have this priority. The clone shares the slots and the totals.
    ///
    /// When less important calls have filled an adaptive bulkhead, a call goes ahead at once,
    /// beyond the limit. A fixed limit or a ceiling is never exceeded. At such a limit the call
    /// waits for the next free slot, for up to 1 s even if there is no queue. Only
    /// [`try_acquire`](Self::try_acquire) never waits.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self {
            priority,
            ..self.clone()
        }
    }

    /// Takes a slot without waiting.
    ///
    /// # Errors
    ///
    /// No slot is free.
    #[inline]
    pub fn try_acquire(&self) -> Result<BulkheadPermit, Rejected> {
        self.try_acquire_as(self.claim())
    }

    /// Takes a slot, blocking the thread in the queue if need be.
    ///
    /// # Errors
    ///
    /// The queue is full, or `max_wait` has passed on the system's clock.
    pub fn acquire(&self) -> Result<BulkheadPermit, Rejected> {
        self.acquire_as(self.claim(), None)
    }

    /// Takes a slot, waiting in the queue if need be. Dropping the future gives up its place.
    ///
    /// # Errors
    ///
    /// The queue is full, or `max_wait` has passed.
    pub async fn acquire_async(&self, timer: &dyn Timer) -> Result<BulkheadPermit, Rejected> {
        self.acquire_async_as(self.claim(), Some(timer), None).await
    }

    #[inline]
    pub(crate) fn claim(&self) -> Claim {
        Claim {
            priority: self.priority,
            ..Claim::default()
        }
    }

    #[inline]
    pub(crate) fn try_acquire_as(&self, claim: Claim) -> Result<BulkheadPermit, Rejected> {
        self.take_free_slot(claim).ok_or_else(|| self.reject(claim))
    }

    /// `time_left` is the time until the call's deadline.
    pub(crate) fn acquire_as(
        &self,
        claim: Claim,
        time_left: Option<Duration>,
    ) -> Result<BulkheadPermit, Rejected> {
        if let Some(permit) = self.take_free_slot(claim) {
            return Ok(permit);
        }
        let wait = |waiter: Waiter| waiter.block(self.longest_wait(time_left));
        self.after_wait(claim, self.join_queue(claim).and_then(wait))
    }

    /// Like [`acquire_async`](Self::acquire_async), for any claim. `time_left` is the time until the
    /// call's deadline.
    #[doc(hidden)]
    pub async fn acquire_async_as(
        &self,
        claim: Claim,
        timer: Option<&dyn Timer>,
        time_left: Option<Duration>,
    ) -> Result<BulkheadPermit, Rejected> {
        if let Some(permit) = self.take_free_slot(claim) {
            return Ok(permit);
        }
        // With no queue, the wait lasts at most `YIELD_WAIT`, which needs a timer.
        let waiter = (self.queue > 0 || timer.is_some()).then(|| self.join_queue(claim));
        let mut waiter = waiter.flatten().ok_or_else(|| self.reject(claim))?;
        let permit = match timer.zip(self.longest_wait(time_left)) {
            Some((timer, limit)) => {
                let alarm = Alarm::after(timer, limit);
                alarm.limit(Pin::new(&mut waiter)).await.flatten()
            }
            None => (&mut waiter).await,
        };
        // Leave the queue first, so that listeners do not count this call as waiting.
        drop(waiter);
        self.after_wait(claim, permit)
    }

    /// How long a call may wait for a slot, given the time until its deadline.
    ///
    /// A queue leaves half of `time_left` for the call. Otherwise an overload would hand out each
    /// slot just before its deadline, no call could finish, and a healthy dependency would get the
    /// blame. A bulkhead with no queue was sized for calls that do not wait, so it leaves calls
    /// nearly all of their time.
    fn longest_wait(&self, time_left: Option<Duration>) -> Option<Duration> {
        let (limit, parts) = match self.queue {
            0 => (Some(YIELD_WAIT), 8),
            _ => (self.max_wait, 2),
        };
        limit
            .into_iter()
            .chain(time_left.map(|left| left / parts))
            .min()
    }

    fn after_wait(
        &self,
        claim: Claim,
        permit: Option<BulkheadPermit>,
    ) -> Result<BulkheadPermit, Rejected> {
        let permit = permit.ok_or_else(|| self.reject(claim))?;
        self.reporter.count(BulkheadTotal::Permitted);
        Ok(permit)
    }

    /// Takes a slot if the claim can have one at once. Finding no slot is not counted as a refusal.
    #[doc(hidden)]
    #[inline(always)]
    pub fn take_free_slot(&self, mut claim: Claim) -> Option<BulkheadPermit> {
        let BulkheadState { slots, adaptive } = &*self.shared;
        if slots.limit() == u32::MAX {
            // Recording the client would cost each call a lock, and matters only under a limit.
            claim.client = 0;
        }
        let number = slots.take(claim).or_else(|| {
            let adaptive = adaptive.as_ref()?;
            // Reporting the refusal may raise the limit, so the call tries again.
            adaptive.note_refusal(slots);
            (slots.take(claim)).or_else(|| slots.borrow(claim, adaptive.lends_up_to.load(Relaxed)))
        });
        self.announce_limit();
        let number = number?;
        self.reporter.count(BulkheadTotal::Permitted);
        Some(BulkheadPermit::new(self.shared.clone(), claim, number))
    }

    /// Tells the listeners if an adaptive limit has come into force or has lifted.
    #[inline]
    fn announce_limit(&self) {
        let Some(adaptive) = &self.shared.adaptive else {
            return;
        };
        let limit = self.shared.slots.limit();
        let is_engaged = limit < adaptive.ceiling.load(Relaxed);
        if adaptive.is_announced.load(Relaxed) != is_engaged {
            self.announce_change(adaptive, limit, is_engaged);
        }
    }

    #[cold]
    fn announce_change(&self, adaptive: &Adaptive, limit: u32, is_engaged: bool) {
        if adaptive.is_announced.swap(is_engaged, Relaxed) != is_engaged {
            self.reporter.announce(match is_engaged {
                true => PolicyEventKind::LimitEngaged { limit },
                false => PolicyEventKind::LimitLifted,
            });
        }
    }

    fn join_queue(&self, claim: Claim) -> Option<Waiter> {
        Some(Waiter {
            place: self.shared.slots.join_queue(claim, self.queue)?,
            shared: Some(self.shared.clone()),
            claim,
        })
    }

    /// How many calls may run at once now. `None` for an adaptive bulkhead with no ceiling, while it
    /// sees no overload.
    pub fn limit(&self) -> Option<u32> {
        let BulkheadState { slots, adaptive } = &*self.shared;
        let Some(adaptive) = adaptive else {
            return Some(self.max_concurrent);
        };
        adaptive.catch_up(slots);
        self.announce_limit();
        Some(slots.limit()).filter(|limit| *limit < u32::MAX)
    }

    /// Whether the bulkhead finds its own limit.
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

    /// The bulkhead's totals and slots.
    pub fn snapshot(&self) -> BulkheadSnapshot {
        let totals = BulkheadSnapshot::of(&self.reporter);
        BulkheadSnapshot {
            rejected: totals.rejected_critical + totals.rejected_normal + totals.rejected_low,
            limit: self.limit(),
            in_flight: self.in_flight(),
            waiting: self.waiting(),
            ..totals
        }
    }

    pub(crate) fn state_id(&self) -> usize {
        Arc::as_ptr(self.shared.shared()).addr()
    }

    /// Tells an adaptive bulkhead the timeout of its calls, from which it learns which waits are
    /// harmless.
    #[doc(hidden)]
    pub fn set_timeout(&self, timeout: Duration) {
        if let Some(adaptive) = &self.shared.adaptive {
            adaptive.set_timeout(timeout);
        }
    }

    /// Whether a call of this bulkhead's own priority could have to wait.
    #[inline]
    pub(crate) fn can_wait(&self) -> bool {
        self.queue > 0 || self.shared.slots.may_yield_to(self.claim())
    }

    /// Gives this clone a reference count of its own, so that its permits do not contend with other
    /// clones.
    pub(crate) fn make_local(&mut self) {
        self.shared = self.shared.to_local();
    }

    /// Refuses a call that needs a thread, if this is an adaptive bulkhead with no ceiling and its
    /// calls hold [`MAX_THREADS`] already.
    pub(crate) fn check_threads(&self, claim: Claim) -> Result<(), Rejected> {
        let threads = self
            .shared
            .adaptive
            .as_ref()
            .map(|it| it.threads.load(Relaxed));
        match self.max_concurrent == u32::MAX && threads >= Some(MAX_THREADS) {
            true => Err(self.reject(claim)),
            false => Ok(()),
        }
    }

    /// Gives this clone slots of its own, under the same limits.
    pub(crate) fn detach(&mut self) {
        let time = self.shared.adaptive.as_ref().map(|it| it.time.clone());
        self.shared = BulkheadState::share(self.max_concurrent, time);
    }

    /// Shares the slots of `running`, under the limits of this bulkhead. Slots in use count against
    /// those limits.
    #[doc(hidden)]
    pub fn take_over_slots(&mut self, running: &Self) {
        if self.is_adaptive() != running.is_adaptive() {
            return;
        }
        self.shared = running.shared.clone();
        let BulkheadState { slots, adaptive } = &*self.shared;
        match adaptive {
            Some(adaptive) => adaptive.set_ceiling(slots, self.max_concurrent),
            None => slots.set_limit(self.max_concurrent),
        }
        slots.serve_waiters();
    }

    #[inline]
    pub(crate) fn reject(&self, claim: Claim) -> Rejected {
        let rejected = || Rejected::new(RejectedKind::BulkheadFull, self.reporter.name(), None);
        let total = match claim.priority {
            Priority::Low => BulkheadTotal::RejectedLow,
            Priority::Normal => BulkheadTotal::RejectedNormal,
            Priority::Critical => BulkheadTotal::RejectedCritical,
        };
        (self.reporter).report(total, || PolicyEventKind::Rejected(rejected()));
        rejected()
    }
}
