//! One call through an async pipeline. The methods are its layers, outermost first.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::work::{Held, Work};
use super::{Pipeline, REJECTED};
use crate::clock::{Alarm, sleep};
use crate::hedge::Finish;
use crate::{
    Breaker, Error, Judgement, Outcome, Rejected, RetryDecision, TimedOut, TimedOutKind, Timer,
    unpoisoned,
};

type Judged<T, E> = (Result<T, Error<E>>, Judgement);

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
pub async fn run_work<T, E, F, W>(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F>,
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

impl<T, E, F, W> Run<'_, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F>,
{
    async fn retried(&self) -> Result<T, Error<E>> {
        let Some(retry) = &self.pipeline.policies.retry else {
            return self.hedged().await.0;
        };
        let judge = |(result, judged): &Judged<T, E>, n| {
            let judged = retry.judge_guarded(result, *judged, n);
            let can_follow = judged.retry == RetryDecision::Stop || self.work().may_repeat();
            if can_follow {
                judged
            } else {
                (judged.outcome, RetryDecision::Stop).into()
            }
        };
        retry
            .repeat_async(self.timer(), self.deadline, || self.hedged(), judge)
            .await
            .0
    }

    async fn hedged(&self) -> Judged<T, E> {
        let Some(hedge) = &self.pipeline.policies.hedge else {
            return self.attempt().await;
        };
        let judge = |(result, judged): &Judged<T, E>| match result {
            Err(Error::Rejected(_)) => Finish::NotMade,
            _ => Finish::Judged(*judged),
        };
        hedge
            .race(
                self.timer(),
                || self.attempt(),
                judge,
                || self.work().may_repeat(),
            )
            .await
    }

    async fn attempt(&self) -> Judged<T, E> {
        let mut running = match self.admit().await {
            Ok(held) => Running {
                held,
                deadline_passed: &self.deadline_passed,
            },
            Err(rejected) => return (Err(rejected.into()), REJECTED),
        };
        let finished = {
            let mut call = pin!(running.fail_on_panic(|| self.work().start()));
            let call = poll_fn(|cx| running.fail_on_panic(|| call.as_mut().poll(cx)));
            match self.pipeline.policies.timeout {
                Some(timeout) => timeout.limit(self.timer(), call).await,
                None => Ok(call.await),
            }
        };
        match finished {
            Ok(mut result) => {
                let judged = self.work().settle(&mut result, running.finish());
                (result.map_err(Error::Inner), judged)
            }
            Err(timed_out) => {
                running.finish().record(Outcome::Failure);
                (Err(timed_out.into()), Outcome::Failure.into())
            }
        }
    }

    async fn admit(&self) -> Result<Held, Rejected> {
        let policies = &self.pipeline.policies;
        if let Some(limiter) = &policies.rate_limiter {
            let wait = limiter.reserve(1, self.time_to_wait())?;
            if !wait.is_zero() {
                sleep(self.timer(), wait).await;
            }
        }
        let slot = match &policies.bulkhead {
            Some(bulkhead) => Some(
                bulkhead
                    .wait_for_slot(self.pipeline.timer.as_deref())
                    .await?,
            ),
            None => None,
        };
        let mut permit = self.breaker.map(Breaker::try_acquire_owned).transpose()?;
        if let (Some(permit), Some(outcome)) = (&mut permit, self.work().on_drop()) {
            permit.on_drop(outcome);
        }
        Ok(Held { permit, slot })
    }

    /// The longest wait that ends before the deadline.
    fn time_to_wait(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_sub(self.timer().now() + Duration::from_nanos(1))
        })
    }

    fn work(&self) -> MutexGuard<'_, W> {
        unpoisoned(self.work.lock())
    }

    fn timer(&self) -> &dyn Timer {
        self.pipeline.timer()
    }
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
