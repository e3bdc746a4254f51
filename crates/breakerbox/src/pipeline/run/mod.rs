//! One call through an async pipeline. The methods are its layers, outermost first.

mod admission;
pub(crate) mod direct;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::PolicySet;
use super::permits::Permits;
use super::work::{Start, Work};
use crate::clock::Alarm;
use crate::judgement::{AttemptEnd, JudgedAttempt, LastMade, without_result};
use crate::retry::RetryProgress;
use crate::{Breaker, CallOptions, Error, Outcome, RetryDecision, Timer, unpoisoned};
use admission::Queueing;

struct PipelineRun<'a, T, E, W> {
    policies: &'a PolicySet,
    options: &'a CallOptions,
    breakers: [Option<&'a Breaker>; 2],
    /// Hedged attempts share the work. They run on one task, so the lock is never contended. A
    /// `RefCell` would keep the future from being `Send`.
    work: Mutex<W>,
    last_made: Mutex<LastMade<T, E>>,
    attempts: AtomicU32,
    /// The earlier of the caller's deadline and the pipeline's, on the pipeline's timer.
    deadline: Option<Duration>,
    is_callers_deadline: bool,
    deadline_passed: AtomicBool,
}

/// Runs `work` through the policies, and also through `breaker` if that is given.
pub(crate) async fn run_work<T, E, F, Target, W>(
    policies: &PolicySet,
    options: &CallOptions,
    breaker: Option<&Breaker>,
    work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    let own_limit = policies.deadline.as_ref().map(|deadline| deadline.limit);
    let callers_limit =
        (options.time_left()).filter(|left| own_limit.is_none_or(|own| *left < own));
    if callers_limit == Some(Duration::ZERO) {
        return Err(policies.count_missed_deadline(options).into());
    }
    let timed = policies.timer.as_deref().zip(callers_limit.or(own_limit));
    let alarm = timed.map(|(timer, limit)| Alarm::after(timer, limit));
    let run = PipelineRun {
        policies,
        options,
        breakers: [breaker, policies.breaker.as_ref()],
        work: Mutex::new(work),
        last_made: Mutex::default(),
        attempts: AtomicU32::new(0),
        deadline: alarm.as_ref().map(Alarm::deadline),
        is_callers_deadline: callers_limit.is_some(),
        deadline_passed: AtomicBool::new(false),
    };
    let attempts = pin!(run.retried());
    let in_time = match alarm {
        Some(alarm) => alarm.limit(attempts).await,
        None => Some(attempts.await),
    };
    let Some(ended) = in_time else {
        run.deadline_passed.store(true, Relaxed);
        return match (callers_limit, &policies.deadline) {
            (None, Some(deadline)) => policies.count_call(without_result(deadline.expire())),
            _ => Err(policies.count_missed_deadline(options).into()),
        };
    };
    if let Some(deadline) = &policies.deadline {
        deadline.count_in_time(ended.0.is_ok());
    }
    policies.count_call(ended)
}

impl<T, E, F, Target, W> PipelineRun<'_, T, E, W>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    async fn retried(&self) -> JudgedAttempt<T, E> {
        let Some(retry) = &self.policies.retry else {
            return self.hedged().await;
        };
        let judge = |(_, end): &JudgedAttempt<T, E>| *end;
        // There is no use in sleeping for an attempt that is sure to be refused.
        let stays_open = |delay| {
            let wait = self.rejection().and_then(|open| open.retry_after());
            !retry.retry_rejections && wait.is_some_and(|wait| wait > delay)
        };
        let may_repeat = |delay| !stays_open(delay) && self.work().may_repeat();
        let keep = |(result, _)| unpoisoned(self.last_made.lock()).keep(result);
        let mut progress = RetryProgress::begin(retry, self.deadline, || self.timer().now());
        progress.deadline_passed = Some(&self.deadline_passed);
        if let Some(limit) = self.work().max_retry_after() {
            progress.max_retry_after = limit;
        }
        let attempts =
            progress.repeat_async(self.timer(), || self.hedged(), judge, may_repeat, keep);
        let (result, end) = attempts.await;
        let last_made = self.take_last_made().unwrap_or_default();
        (last_made.in_place_of_refusal(result), end)
    }

    async fn hedged(&self) -> JudgedAttempt<T, E> {
        let hedge = self.policies.hedge.as_ref();
        let Some(hedge) = hedge.filter(|_| self.work().may_overlap()) else {
            return self.attempt(Queueing::Allowed).await;
        };
        let mut queueing = Queueing::Allowed;
        let start = || self.attempt(std::mem::replace(&mut queueing, Queueing::Skipped));
        // If any of the hedged attempts forbids or delays a retry, that decision holds.
        let mut strictest = RetryDecision::Retry;
        let judge = |(_, end): &JudgedAttempt<T, E>| {
            if let AttemptEnd::Judged(judged, _) = end {
                strictest = strictest.stricter(judged.retry);
            }
            *end
        };
        let may_repeat = || self.work().may_repeat();
        let (result, mut end) = hedge.race(self.timer(), start, judge, may_repeat).await;
        if let AttemptEnd::Judged(judged, _) = &mut end {
            judged.retry = strictest;
        }
        (result, end)
    }

    async fn attempt(&self, queueing: Queueing) -> JudgedAttempt<T, E> {
        // Only this call's task counts its attempts, so a load and a store are enough.
        let number = self.attempts.load(Relaxed).saturating_add(1);
        self.attempts.store(number, Relaxed);
        let (slot, mut target) = match self.queue_for_target(queueing, number).await {
            Ok(turn) => turn,
            Err(rejected) => return without_result(rejected),
        };
        match self.wait_until_ready(&mut target).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                let settle = |mut permits| self.settle(Err(error), &mut permits, None);
                return self.admit(slot).map_or_else(without_result, settle);
            }
            Err(timed_out) => return without_result(timed_out),
        }
        if self.deadline.is_some() && self.time_left() == Some(Duration::ZERO) {
            // The deadline ends the call as soon as this yields.
            return std::future::pending().await;
        }
        let allowed = self.options.time_left();
        self.policies.note_patience(self.breakers, allowed);
        let mut running = match self.admit(slot) {
            Ok(permits) => AdmittedAttempt {
                permits,
                deadline_passed: &self.deadline_passed,
                allowed: allowed.filter(|_| self.is_callers_deadline),
            },
            Err(rejected) => return without_result(rejected),
        };
        // The earlier result may hold a connection that this attempt needs.
        let mut earlier = self.take_last_made().filter(|_| W::MAY_BE_REJECTED);
        let finished = {
            #[cfg(feature = "tracing")]
            let span = self.policies.attempt_span(number);
            let mut call = pin!(running.permits.fail_on_panic(|slot| {
                #[cfg(feature = "tracing")]
                let _span = span.enter();
                let start = Start {
                    number,
                    policies: self.policies,
                    options: self.options,
                    deadline: self.deadline,
                    slot,
                };
                self.work().start(target, start)
            }));
            let call = poll_fn(|cx| {
                #[cfg(feature = "tracing")]
                let _span = span.enter();
                let polled = running.permits.fail_on_panic(|_| call.as_mut().poll(cx));
                earlier.take_if(|_| polled.is_pending());
                polled
            });
            match &self.policies.timeout {
                Some(timeout) => timeout.run(self.timer(), call).await,
                None => Ok(call.await),
            }
        };
        match finished {
            Ok(result) => match (self.settle(result, &mut running.permits, allowed), earlier) {
                ((Err(error), AttemptEnd::Judged(judged, _)), Some(earlier))
                    if judged == Outcome::Ignore.into() =>
                {
                    (earlier.or(Err(error)), AttemptEnd::judged(judged))
                }
                (attempt, _) => attempt,
            },
            Err(timed_out) => {
                running.permits.record(Outcome::Failure);
                without_result(timed_out)
            }
        }
    }

    /// Judges a finished attempt. `allowed` is the time that the caller's deadline left for the
    /// attempt.
    fn settle(
        &self,
        mut result: Result<T, E>,
        permits: &mut Permits,
        allowed: Option<Duration>,
    ) -> JudgedAttempt<T, E> {
        let judged = match allowed.filter(|_| self.options.is_due()) {
            None => self.work().settle(&mut result, permits),
            Some(allowed) => {
                // The dependency may have given up because of the caller's deadline, so the work must
                // not record the result. It gets only a fixed bulkhead's slot, for a body to keep.
                let slot = permits.slot.take_if(|slot| !slot.is_adaptive());
                let breakers = [None, None];
                let judged = (self.work()).settle(&mut result, &mut Permits { breakers, slot });
                match judged.outcome {
                    Outcome::Failure => permits.miss_deadline(allowed),
                    _ => permits.record(judged),
                }
                judged
            }
        };
        (result.map_err(Error::Inner), AttemptEnd::judged(judged))
    }

    fn take_last_made(&self) -> Option<LastMade<T, E>> {
        let retry = self.policies.retry.as_ref();
        retry.map(|_| std::mem::take(&mut *unpoisoned(self.last_made.lock())))
    }

    fn time_left(&self) -> Option<Duration> {
        match self.deadline {
            Some(deadline) => Some(deadline.saturating_sub(self.timer().now())),
            None => self.options.time_left(),
        }
    }

    fn work(&self) -> MutexGuard<'_, W> {
        unpoisoned(self.work.lock())
    }

    fn timer(&self) -> &dyn Timer {
        self.policies.timer()
    }
}

/// An attempt that has reached the dependency. If the pipeline's own deadline cuts it off, it is a failure.
struct AdmittedAttempt<'a> {
    permits: Permits,
    deadline_passed: &'a AtomicBool,
    /// The time that the attempt had, if the caller's deadline is earlier than the pipeline's.
    allowed: Option<Duration>,
}

impl Drop for AdmittedAttempt<'_> {
    fn drop(&mut self) {
        match self.allowed {
            _ if !self.deadline_passed.load(Relaxed) => {}
            Some(allowed) => self.permits.miss_deadline(allowed),
            None => self.permits.record(Outcome::Failure),
        }
    }
}
