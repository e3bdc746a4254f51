//! What an attempt passes before it starts: the rate limiter, the bulkhead, its target's readiness
//! and the breaker.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use super::PipelineRun;
use crate::bulkhead::SlotEnd;
use crate::clock::Alarm;
use crate::pipeline::permits::Permits;
use crate::pipeline::work::Work;
use crate::{BulkheadPermit, Rejected, TimedOut, TimedOutKind};

impl<T, E, F, Target, W> PipelineRun<'_, T, E, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    /// Passes the rate limiter and the bulkhead, and returns the slot and a target. The target is
    /// dropped while the attempt queues, because an attempt that has a slot may need the target's
    /// capacity.
    pub(super) async fn queue_for_target(
        &self,
        queueing: Queueing,
        number: u32,
    ) -> Result<(Option<BulkheadPermit>, Target), Rejected> {
        let mut target = Some(self.work().target());
        let mut queue = pin!(self.queue(queueing, number));
        let slot = poll_fn(|cx| {
            let polled = queue.as_mut().poll(cx);
            if polled.is_pending() {
                target = None;
            }
            polled
        })
        .await?;
        Ok((slot, target.unwrap_or_else(|| self.work().target())))
    }

    async fn queue(
        &self,
        queueing: Queueing,
        number: u32,
    ) -> Result<Option<BulkheadPermit>, Rejected> {
        let (policies, timer) = (self.policies, self.policies.timer.as_deref());
        if let Some(limiter) = &policies.rate_limiter {
            let patience = match queueing {
                Queueing::Allowed => self.time_left().map_or(Duration::MAX, just_under),
                Queueing::Skipped => Duration::ZERO,
            };

            limiter.acquire_within(timer, 1, patience).await?;
        }
        let Some(bulkhead) = &policies.bulkhead else {
            return Ok(None);
        };
        let claim = policies.claim(self.options, number);
        if self.work().needs_thread() {
            bulkhead.check_threads(claim)?;
        }
        let mut slot = match queueing {
            Queueing::Allowed => {
                // A `max_wait` was chosen with the pipeline's deadline in mind, so only the
                // caller's deadline shortens it.
                let time_left = match bulkhead.max_wait {
                    Some(_) => self.options.time_left(),
                    None => self.time_left(),
                };
                bulkhead.acquire_async_as(claim, timer, time_left).await?
            }
            Queueing::Skipped => bulkhead.try_acquire_as(claim)?,
        };
        // The attempt may end while it waits for its target, and must not then count as a success.
        slot.on_drop(SlotEnd::Abandoned);
        Ok(Some(slot))
    }

    /// Waits until the target is ready. A busy target is a local queue, so this wait comes before
    /// the breaker's permit and the attempt's timeout. Like the bulkhead's queue, the wait leaves
    /// half of the remaining time for the call.
    pub(super) async fn wait_until_ready(
        &self,
        target: &mut Target,
    ) -> Result<Result<(), E>, TimedOut> {
        let mut ready = poll_fn(|cx| match self.rejection().is_some() {
            true => Poll::Ready(Ok(())),
            false => W::poll_ready(target, cx),
        });
        let mut ready = Pin::new(&mut ready);
        // Most targets are ready at once, so poll before reading the clock.
        if let Poll::Ready(result) = poll_fn(|cx| Poll::Ready(ready.as_mut().poll(cx))).await {
            return Ok(result);
        }
        // The earlier result may hold the very connection that the target is waiting for.
        drop(self.take_last_made());
        let ready = pin!(async {
            match self.policies.timeout.as_ref() {
                Some(timeout) => {
                    let alarm = Alarm::after(self.timer(), timeout.limit);
                    alarm.limit(ready).await.ok_or_else(|| timeout.expire())
                }
                None => Ok(ready.await),
            }
        });
        let Some(limit) = self.deadline.and(self.time_left()).map(|left| left / 2) else {
            return ready.await;
        };
        let in_time = Alarm::after(self.timer(), limit).limit(ready).await;
        in_time.unwrap_or_else(|| Err(self.policies.report_timeout(TimedOutKind::Attempt, limit)))
    }

    /// The refusal that an attempt would get from a breaker now, if any.
    pub(super) fn rejection(&self) -> Option<Rejected> {
        let mut breakers = self.breakers.iter().flatten();
        breakers.find_map(|breaker| breaker.circuit.rejection())
    }

    pub(super) fn admit(&self, slot: Option<BulkheadPermit>) -> Result<Permits, Rejected> {
        let (breakers, on_drop) = ([None, None], self.work().on_drop());
        let mut permits = Permits { breakers, slot };
        permits.admit(self.breakers, on_drop).map(|()| permits)
    }
}

/// Whether an attempt waits for the rate limiter and the bulkhead.
#[derive(Clone, Copy)]
pub(super) enum Queueing {
    Allowed,
    /// For backups, which would only take the place of another call in the queue.
    Skipped,
}

fn just_under(limit: Duration) -> Duration {
    limit.saturating_sub(Duration::from_nanos(1))
}
