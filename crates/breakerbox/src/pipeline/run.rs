//! One call through an async pipeline. The methods are its layers, outermost first.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use super::Pipeline;
use super::work::{Held, Work};
use crate::clock::{Alarm, sleep};
use crate::judgement::{Attempt, Finish, without_result};
use crate::{
    Breaker, BulkheadPermit, Error, Outcome, Rejected, RetryDecision, TimedOut, TimedOutKind,
    Timer, unpoisoned,
};

struct Run<'a, W> {
    pipeline: &'a Pipeline,
    breaker: Option<&'a Breaker>,
    /// Hedged attempts share it. They are on one task, so it is never contended; a `RefCell` would
    /// keep the future from being `Send`.
    work: Mutex<W>,
    deadline: Option<Duration>,
    deadline_passed: AtomicBool,
}

/// Runs `work` through `pipeline`, with `breaker` in place of the pipeline's own if it is given.
pub async fn run_work<T, E, F, Target, W>(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    let limit = pipeline.policies.deadline;
    let alarm = limit.map(|limit| Alarm::after(pipeline.timer(), limit));
    let run = Run {
        pipeline,
        breaker: breaker.or(pipeline.policies.breaker.as_ref()),
        work: Mutex::new(work),
        deadline: alarm.as_ref().map(Alarm::deadline),
        deadline_passed: AtomicBool::new(false),
    };
    let attempts = pin!(run.retried());
    let Some((alarm, limit)) = alarm.zip(limit) else {
        return attempts.await;
    };
    alarm.limit(attempts).await.unwrap_or_else(|| {
        run.deadline_passed.store(true, Relaxed);
        Err(TimedOut {
            kind: TimedOutKind::Deadline,
            limit,
        }
        .into())
    })
}

impl<T, E, F, Target, W> Run<'_, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    async fn retried(&self) -> Result<T, Error<E>> {
        let Some(retry) = &self.pipeline.policies.retry else {
            return self.hedged().await.0;
        };
        let judge = |(_, finish): &Attempt<T, E>| *finish;
        let may_repeat = || self.work().may_repeat();
        retry
            .repeat_async(
                self.timer(),
                self.deadline,
                || self.hedged(),
                judge,
                may_repeat,
            )
            .await
            .0
    }

    async fn hedged(&self) -> Attempt<T, E> {
        let Some(hedge) = &self.pipeline.policies.hedge else {
            return self.attempt(Queueing::Allowed).await;
        };
        let mut queueing = Queueing::Allowed;
        let start = || self.attempt(std::mem::replace(&mut queueing, Queueing::Pointless));
        // What any attempt of the race says against a retry holds, whichever finishes last.
        let mut strictest = RetryDecision::Retry;
        let judge = |(_, finish): &Attempt<T, E>| {
            if let Finish::Judged(judged) = finish {
                strictest = strictest.stricter(judged.retry);
            }
            *finish
        };
        let may_repeat = || self.work().may_repeat();
        let (result, mut finish) = hedge.race(self.timer(), start, judge, may_repeat).await;
        if let Finish::Judged(judged) = &mut finish {
            judged.retry = strictest;
        }
        (result, finish)
    }

    async fn attempt(&self, queueing: Queueing) -> Attempt<T, E> {
        let (slot, mut target) = match self.queue_for_target(queueing).await {
            Ok(turn) => turn,
            Err(rejected) => return without_result(rejected),
        };
        match self.wait_until_ready(&mut target).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                let settle = |held| self.settle(Err(error), held);
                return self.admit(slot).map_or_else(without_result, settle);
            }
            Err(timed_out) => return without_result(timed_out),
        }
        if self.time_left() == Some(Duration::ZERO) {
            // The deadline ends the call as soon as this yields.
            return std::future::pending().await;
        }
        let mut running = match self.admit(slot) {
            Ok(held) => Running {
                held,
                deadline_passed: &self.deadline_passed,
            },
            Err(rejected) => return without_result(rejected),
        };
        let finished = {
            let mut call = pin!(running.fail_on_panic(|| self.work().start(target)));
            let call = poll_fn(|cx| running.fail_on_panic(|| call.as_mut().poll(cx)));
            match self.pipeline.policies.timeout {
                Some(timeout) => timeout.limit(self.timer(), call).await,
                None => Ok(call.await),
            }
        };
        match finished {
            Ok(result) => self.settle(result, running.finish()),
            Err(timed_out) => {
                running.finish().record(Outcome::Failure);
                without_result(timed_out)
            }
        }
    }

    fn settle(&self, mut result: Result<T, E>, held: Held) -> Attempt<T, E> {
        let judged = self.work().settle(&mut result, held);
        (result.map_err(Error::Inner), Finish::Judged(judged))
    }

    /// A target's capacity is never held in a queue: an attempt that has a slot may be waiting for it.
    async fn queue_for_target(
        &self,
        queueing: Queueing,
    ) -> Result<(Option<BulkheadPermit>, Target), Rejected> {
        let mut target = Some(self.work().target());
        let mut queue = pin!(self.queue(queueing));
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

    async fn queue(&self, queueing: Queueing) -> Result<Option<BulkheadPermit>, Rejected> {
        let policies = &self.pipeline.policies;
        if let Some(limiter) = &policies.rate_limiter {
            let patience = match queueing {
                Queueing::Allowed => self.time_left().map_or(Duration::MAX, just_under),
                Queueing::Pointless => Duration::ZERO,
            };
            let wait = limiter.reserve(1, patience)?;
            if !wait.is_zero() {
                sleep(self.timer(), wait).await;
            }
        }
        Ok(match (&policies.bulkhead, queueing) {
            (Some(bulkhead), Queueing::Allowed) => {
                // Without a limit, overload would hand out each slot just before the deadline. No
                // call could finish, and a healthy dependency would get the blame.
                let limit = bulkhead.max_wait.or_else(|| Some(self.time_left()? / 2));
                let limit = self.pipeline.timer.as_deref().zip(limit);
                Some(bulkhead.wait_for_slot(limit).await?)
            }
            (Some(bulkhead), Queueing::Pointless) => Some(bulkhead.try_acquire()?),
            (None, _) => None,
        })
    }

    /// A busy target is one more local queue. So its wait comes before the permit and the attempt's
    /// timeout, and like the bulkhead's it leaves half of the deadline for the call.
    async fn wait_until_ready(&self, target: &mut Target) -> Result<Result<(), E>, TimedOut> {
        let is_open = |breaker: &Breaker| breaker.circuit.rejection().is_some();
        let mut ready = poll_fn(|cx| match self.breaker.is_some_and(is_open) {
            true => Poll::Ready(Ok(())),
            false => W::poll_ready(target, cx),
        });
        let mut ready = Pin::new(&mut ready);
        // Most targets are ready at once, and are spared the clock.
        if let Poll::Ready(result) = poll_fn(|cx| Poll::Ready(ready.as_mut().poll(cx))).await {
            return Ok(result);
        }
        let ready = pin!(async {
            match self.pipeline.policies.timeout {
                Some(timeout) => timeout.limit(self.timer(), ready).await,
                None => Ok(ready.await),
            }
        });
        let Some(limit) = self.time_left().map(|left| left / 2) else {
            return ready.await;
        };
        let kind = TimedOutKind::Attempt;
        let in_time = Alarm::after(self.timer(), limit).limit(ready).await;
        in_time.unwrap_or(Err(TimedOut { kind, limit }))
    }

    fn admit(&self, slot: Option<BulkheadPermit>) -> Result<Held, Rejected> {
        let mut permit = self.breaker.map(Breaker::try_acquire_owned).transpose()?;
        if let (Some(permit), Some(outcome)) = (&mut permit, self.work().on_drop()) {
            permit.on_drop(outcome);
        }
        Ok(Held { permit, slot })
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_sub(self.timer().now()))
    }

    fn work(&self) -> MutexGuard<'_, W> {
        unpoisoned(self.work.lock())
    }

    fn timer(&self) -> &dyn Timer {
        self.pipeline.timer()
    }
}

/// Whether an attempt waits for the rate limiter and the bulkhead.
#[derive(Clone, Copy)]
enum Queueing {
    Allowed,
    /// A backup would only take the turn of another call.
    Pointless,
}

fn just_under(limit: Duration) -> Duration {
    limit.saturating_sub(Duration::from_nanos(1))
}

/// An attempt that has reached the dependency. If the deadline cuts it off, it is a failure.
struct Running<'a> {
    held: Held,
    deadline_passed: &'a AtomicBool,
}

impl Running<'_> {
    fn fail_on_panic<T>(&mut self, work: impl FnOnce() -> T) -> T {
        match &mut self.held.permit {
            Some(permit) => permit.fail_on_panic(work),
            None => work(),
        }
    }

    fn finish(&mut self) -> Held {
        Held {
            permit: self.held.permit.take(),
            slot: self.held.slot.take(),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.deadline_passed.load(Relaxed) {
            self.finish().record(Outcome::Failure);
        }
    }
}
