//! What an attempt passes before it starts: the rate limiter, the bulkhead, its target's readiness
//! and the breaker.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use super::Run;
use crate::clock::Alarm;
use crate::pipeline::permits::Permits;
use crate::pipeline::work::Work;
use crate::{BulkheadPermit, Rejected, TimedOut, TimedOutKind};

impl<T, E, F, Target, W> Run<'_, T, E, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    /// A target's capacity is never held in a queue: an attempt that has a slot may be waiting for it.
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
                Queueing::Pointless => Duration::ZERO,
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
        Ok(Some(match queueing {
            Queueing::Allowed => {
                // Whoever sets `max_wait` knows the pipeline's deadline, but not the callers' deadlines.
                let time_left = match bulkhead.max_wait {
                    Some(_) => self.options.time_left(),
                    None => self.time_left(),
                };
                bulkhead.acquire_async_as(claim, timer, time_left).await?
            }
            Queueing::Pointless => bulkhead.try_acquire_as(claim)?,
        }))
    }

    /// A busy target is one more local queue. So its wait comes before the permit and the attempt's
    /// timeout, and like the bulkhead's it leaves half of the deadline for the call.
    pub(super) async fn wait_until_ready(
        &self,
        target: &mut Target,
    ) -> Result<Result<(), E>, TimedOut> {
        let mut ready = poll_fn(|cx| match self.rejection().is_some() {
            true => Poll::Ready(Ok(())),
            false => W::poll_ready(target, cx),
        });
        let mut ready = Pin::new(&mut ready);
        // Most targets are ready at once, and are spared the clock.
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
        let kind = TimedOutKind::Attempt;
        let in_time = Alarm::after(self.timer(), limit).limit(ready).await;
        in_time.unwrap_or_else(|| {
            let (timed_out, timeout) = (TimedOut { kind, limit }, self.policies.timeout.as_ref());
            Err(timeout.map_or(timed_out, |timeout| timeout.report(timed_out)))
        })
    }

    /// How a breaker would reject an attempt now, if one would.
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
    /// A backup would only take the turn of another call.
    Pointless,
}

fn just_under(limit: Duration) -> Duration {
    limit.saturating_sub(Duration::from_nanos(1))
}
