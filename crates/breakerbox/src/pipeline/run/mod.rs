//! One call through an async pipeline. The methods are its layers, outermost first.

mod admission;
pub(crate) mod direct;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::Pipeline;
use super::held::Held;
use super::work::Work;
use crate::clock::Alarm;
use crate::judgement::{Attempt, Finish, LastMade, without_result};
use crate::retry::Progress;
use crate::{Breaker, Error, Outcome, RetryDecision, Timer, unpoisoned};
use admission::Queueing;

struct Run<'a, T, E, W> {
    pipeline: &'a Pipeline,
    breakers: [Option<&'a Breaker>; 2],
    /// Hedged attempts share it. They are on one task, so it is never contended; a `RefCell` would
    /// keep the future from being `Send`.
    work: Mutex<W>,
    last_made: Mutex<LastMade<T, E>>,
    deadline: Option<Duration>,
    deadline_passed: AtomicBool,
}

/// Runs `work` through `pipeline`, and through `breaker` beside the pipeline's own if it is given.
pub async fn run_work<T, E, F, Target, W>(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    let deadline = pipeline.deadline();
    let alarm = deadline.map(|deadline| Alarm::after(pipeline.timer(), deadline.limit));
    let run = Run {
        pipeline,
        breakers: [breaker, pipeline.policies.breaker.as_ref()],
        work: Mutex::new(work),
        last_made: Mutex::default(),
        deadline: alarm.as_ref().map(Alarm::deadline),
        deadline_passed: AtomicBool::new(false),
    };
    let attempts = pin!(run.retried());
    let Some((alarm, deadline)) = alarm.zip(deadline) else {
        return attempts.await;
    };
    let Some(result) = alarm.limit(attempts).await else {
        run.deadline_passed.store(true, Relaxed);
        return Err(deadline.expire().into());
    };
    deadline.count_in_time(result.is_ok());
    result
}

impl<T, E, F, Target, W> Run<'_, T, E, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    async fn retried(&self) -> Result<T, Error<E>> {
        let Some(retry) = &self.pipeline.policies.retry else {
            return self.hedged().await.0;
        };
        let judge = |(_, finish): &Attempt<T, E>| *finish;
        // There is no use in sleeping for an attempt that is sure to be rejected.
        let is_hopeless = |delay| {
            let wait = self.rejection().and_then(|open| open.retry_after());
            !retry.retry_rejections && wait.is_some_and(|wait| wait > delay)
        };
        let may_repeat = |delay| !is_hopeless(delay) && self.work().may_repeat();
        let keep = |(result, _)| unpoisoned(self.last_made.lock()).keep(result);
        let mut progress = Progress::begin(retry, self.deadline, || self.timer().now());
        progress.deadline_passed = Some(&self.deadline_passed);
        if let Some(limit) = self.work().max_retry_after() {
            progress.max_retry_after = limit;
        }
        let attempts =
            progress.repeat_async(self.timer(), || self.hedged(), judge, may_repeat, keep);
        let (result, _) = attempts.await;
        self.take_last_made()
            .unwrap_or_default()
            .unless_made(result)
    }

    async fn hedged(&self) -> Attempt<T, E> {
        let hedge = self.pipeline.policies.hedge.as_ref();
        let Some(hedge) = hedge.filter(|_| self.work().may_overlap()) else {
            return self.attempt(Queueing::Allowed).await;
        };
        let mut queueing = Queueing::Allowed;
        let start = || self.attempt(std::mem::replace(&mut queueing, Queueing::Pointless));
        // What any attempt of the race says against a retry holds, whichever finishes last.
        let mut strictest = RetryDecision::Retry;
        let judge = |(_, finish): &Attempt<T, E>| {
            if let Finish::Judged(judged, _) = finish {
                strictest = strictest.stricter(judged.retry);
            }
            *finish
        };
        let may_repeat = || self.work().may_repeat();
        let (result, mut finish) = hedge.race(self.timer(), start, judge, may_repeat).await;
        if let Finish::Judged(judged, _) = &mut finish {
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
                let settle = |mut held| self.settle(Err(error), &mut held);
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
        // The earlier result may hold a connection that this attempt needs.
        let mut earlier = self.take_last_made().filter(|_| W::MAY_BE_REJECTED);
        let finished = {
            let mut call = pin!(
                running
                    .held
                    .fail_on_panic(|slot| self.work().start(target, slot))
            );
            let call = poll_fn(|cx| {
                let polled = running.held.fail_on_panic(|_| call.as_mut().poll(cx));
                earlier.take_if(|_| polled.is_pending());
                polled
            });
            match self.pipeline.timeout() {
                Some(timeout) => timeout.run(self.timer(), call).await,
                None => Ok(call.await),
            }
        };
        match finished {
            Ok(result) => match (self.settle(result, &mut running.held), earlier) {
                ((Err(error), Finish::Judged(judged, _)), Some(earlier))
                    if judged == Outcome::Ignore.into() =>
                {
                    (earlier.or(Err(error)), Finish::judged(judged))
                }
                (attempt, _) => attempt,
            },
            Err(timed_out) => {
                running.held.record(Outcome::Failure);
                without_result(timed_out)
            }
        }
    }

    fn settle(&self, mut result: Result<T, E>, held: &mut Held) -> Attempt<T, E> {
        let judged = self.work().settle(&mut result, held);
        (result.map_err(Error::Inner), Finish::judged(judged))
    }

    fn take_last_made(&self) -> Option<LastMade<T, E>> {
        let retry = self.pipeline.policies.retry.as_ref();
        retry.map(|_| std::mem::take(&mut *unpoisoned(self.last_made.lock())))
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

/// An attempt that has reached the dependency. If the deadline cuts it off, it is a failure.
struct Running<'a> {
    held: Held,
    deadline_passed: &'a AtomicBool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.deadline_passed.load(Relaxed) {
            self.held.record(Outcome::Failure);
        }
    }
}
