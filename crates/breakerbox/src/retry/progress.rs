//! The retries of one call: whether another attempt follows, and when.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use crate::circuit::repeats::RepeatedFailures;
use crate::clock::sleep;
use crate::judgement::AttemptEnd;
use crate::report::snapshots::RetryTotal;
use crate::{GiveUpReason, Outcome, PolicyEventKind, Retry, RetryBudget, RetryDecision, Timer};

pub(crate) struct RetryProgress<'a> {
    policy: &'a Retry,
    retries: u32,
    deadline: Option<Duration>,
    pub(crate) max_retry_after: Duration,
    /// Set before a pipeline drops the call at its deadline.
    pub(crate) deadline_passed: Option<&'a AtomicBool>,
}

impl<'a> RetryProgress<'a> {
    pub(crate) fn begin(
        policy: &'a Retry,
        deadline: Option<Duration>,
        now: impl FnOnce() -> Duration,
    ) -> Self {
        let own = policy
            .give_up_after
            .map(|limit| now().saturating_add(limit));
        Self {
            policy,
            retries: 0,
            deadline: own.into_iter().chain(deadline).min(),
            max_retry_after: policy.max_retry_after,
            deadline_passed: None,
        }
    }

    /// `may_repeat` is told the delay, and `set_aside` gets each result that is not the last.
    pub(crate) async fn repeat_async<F: Future>(
        mut self,
        timer: &dyn Timer,
        mut call: impl FnMut() -> F,
        mut judge: impl FnMut(&F::Output) -> AttemptEnd,
        mut may_repeat: impl FnMut(Duration) -> bool,
        mut set_aside: impl FnMut(F::Output),
    ) -> F::Output {
        let mut repeats = RepeatedFailures::new();
        loop {
            // This future holds no result through the sleep, so results need not be `Send`.
            let delay = {
                let result = repeats.attempt(&mut call).await;
                let Some(delay) = self.next_delay(judge(&result), || timer.now(), &mut may_repeat)
                else {
                    return result;
                };
                set_aside(result);
                delay
            };
            if delay.is_zero() {
                yield_once().await;
            }
            sleep(timer, delay).await;
        }
    }

    /// The delay before the next attempt, or `None` if there is to be none.
    pub(super) fn next_delay(
        &mut self,
        end: AttemptEnd,
        now: impl FnOnce() -> Duration,
        may_repeat: impl FnOnce(Duration) -> bool,
    ) -> Option<Duration> {
        self.credit_budget(end);
        let Some(delay) = self.wanted_delay(end) else {
            match end {
                AttemptEnd::Judged(it, _) if it.outcome == Outcome::Success => {
                    self.count_call(Outcome::Success);
                }
                // A retry was refused, so the call gives up although the previous result needed
                // another attempt.
                AttemptEnd::NotMade { .. } if self.retries > 0 => {
                    self.give_up(end, GiveUpReason::NotRepeatable);
                }
                _ => self.count_call(Outcome::Failure),
            }
            return None;
        };
        if let Some(reason) = self.reason_to_give_up(end, delay, now, may_repeat) {
            self.give_up(end, reason);
            return None;
        }
        self.retries += 1;
        (self.policy.reporter).report(RetryTotal::Retries, || PolicyEventKind::Retry {
            attempt: self.retries,
            delay,
            cause: end.cause(),
        });
        Some(delay)
    }

    fn give_up(&self, end: AttemptEnd, reason: GiveUpReason) {
        self.count_call(Outcome::Failure);
        (self.policy.reporter).report(RetryTotal::GaveUp, || PolicyEventKind::GaveUp {
            attempt: self.retries.saturating_add(1),
            cause: end.cause(),
            reason,
        });
    }

    /// The reason not to make another attempt. If the result is `None`, a token has been spent.
    fn reason_to_give_up(
        &self,
        end: AttemptEnd,
        delay: Duration,
        now: impl FnOnce() -> Duration,
        may_repeat: impl FnOnce(Duration) -> bool,
    ) -> Option<GiveUpReason> {
        let asks_too_much = delay > self.max_retry_after
            && matches!(end, AttemptEnd::Judged(it, _) if it.retry == RetryDecision::After(delay));
        let is_too_late = |deadline| now().saturating_add(delay) >= deadline;
        if self.retries >= self.policy.retries {
            Some(GiveUpReason::Retries)
        } else if asks_too_much || self.deadline.is_some_and(is_too_late) {
            Some(GiveUpReason::Time)
        } else if !may_repeat(delay) {
            Some(GiveUpReason::NotRepeatable)
        } else if !self.policy.budget().is_none_or(RetryBudget::try_spend) {
            Some(GiveUpReason::Budget)
        } else {
            None
        }
    }

    fn count_call(&self, outcome: Outcome) {
        self.policy.reporter.count(match (outcome, self.retries) {
            (Outcome::Success, 0) => RetryTotal::SuccessfulWithoutRetry,
            (Outcome::Success, _) => RetryTotal::SuccessfulWithRetry,
            (_, 0) => RetryTotal::FailedWithoutRetry,
            (_, _) => RetryTotal::FailedWithRetry,
        });
    }

    fn credit_budget(&self, end: AttemptEnd) {
        let Some(budget) = &self.policy.budget else {
            return;
        };
        match end {
            AttemptEnd::NotMade { .. } if self.retries > 0 => budget.refund(),
            AttemptEnd::Judged(judged, _) if judged == Outcome::Success.into() => budget.earn(),
            _ => {}
        }
    }

    fn wanted_delay(&self, end: AttemptEnd) -> Option<Duration> {
        let backoff = || self.policy.backoff.delay(self.retries);
        match end {
            AttemptEnd::Judged(judged, _) => match judged.retry {
                RetryDecision::Stop => None,
                RetryDecision::Retry => Some(backoff()),
                RetryDecision::After(delay) => Some(delay),
            },
            // The backoff is added, so that callers who were told the same time do not all return
            // at once.
            AttemptEnd::NotMade { retry_after, .. } => self
                .policy
                .retry_rejections
                .then(|| retry_after.unwrap_or_default().saturating_add(backoff())),
        }
    }
}

impl Drop for RetryProgress<'_> {
    fn drop(&mut self) {
        if self
            .deadline_passed
            .is_some_and(|passed| passed.load(Relaxed))
        {
            self.count_call(Outcome::Failure);
        }
    }
}

/// Yields to the runtime, so that attempts which fail at once with no delay cannot block the thread.
async fn yield_once() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
