//! Trying a failed call again.

mod builder;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use crate::clock::{Time, sleep};
use crate::{Backoff, Error, Judgement, Outcome, Rejected, RetryBudget, RetryDecision, Timer};
pub use builder::RetryBuilder;

/// Tries a failed call again, and returns the last result. Clones share their budget.
///
/// By default it makes up to 3 retries, with [`Backoff::default`] between them and a
/// [`RetryBudget::default`] over all calls. Keep one for each dependency, so that the budget sees them.
///
/// ```
/// use breakerbox::{ManualClock, Retry};
///
/// let retry = Retry::builder().clock(ManualClock::new()).build()?;
/// let mut answers = [Err("busy"), Err("busy"), Ok(7)].into_iter();
/// assert_eq!(retry.call(|| answers.next().unwrap()), Ok(7));
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Retry {
    retries: u32,
    backoff: Backoff,
    pub(crate) budget: Option<RetryBudget>,
    give_up_after: Option<Duration>,
    retry_rejections: bool,
    time: Time,
}

impl Retry {
    /// The default policy.
    pub fn new() -> Self {
        Self {
            retries: 3,
            backoff: Backoff::default(),
            budget: Some(RetryBudget::default()),
            give_up_after: None,
            retry_rejections: false,
            time: Time::System,
        }
    }

    /// Starts building a policy from the defaults.
    pub fn builder() -> RetryBuilder {
        RetryBuilder::default()
    }

    /// Makes a blocking call, and retries every `Err`. If the call goes through a breaker or another
    /// policy, use [`call_guarded`](Self::call_guarded), which knows a rejection.
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn call<T, E>(&self, call: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        self.call_with(call, Result::is_err)
    }

    /// Makes a blocking call, and asks `decide` about each result: it returns a `bool`, or a
    /// [`RetryDecision`] that can name the delay.
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn call_with<T, E, D: Into<RetryDecision>>(
        &self,
        call: impl FnMut() -> Result<T, E>,
        mut decide: impl FnMut(&Result<T, E>) -> D,
    ) -> Result<T, E> {
        self.repeat(call, |result, _| {
            (Outcome::of(result), decide(result).into()).into()
        })
    }

    /// Makes a blocking call that goes through another policy, and retries every error but a rejection.
    ///
    /// ```
    /// use breakerbox::{Breaker, Error, Mode, Retry};
    ///
    /// let breaker = Breaker::new();
    /// breaker.set_mode(Mode::ForcedOpen);
    /// let result = Retry::new().call_guarded(|| breaker.call(|| Ok::<_, String>(7)));
    /// assert!(matches!(result, Err(Error::Rejected(_))));
    /// assert_eq!(breaker.snapshot().total_rejected, 1);
    /// ```
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn call_guarded<T, E>(
        &self,
        call: impl FnMut() -> Result<T, Error<E>>,
    ) -> Result<T, Error<E>> {
        self.repeat(call, |result, n| {
            self.judge_guarded(result, Outcome::of(result).into(), n)
        })
    }

    /// The async form of [`call`](Self::call).
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub async fn call_async<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
    ) -> Result<T, E> {
        self.call_async_with(timer, call, |result| result.is_err())
            .await
    }

    /// The async form of [`call_with`](Self::call_with).
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub async fn call_async_with<T, E, F: Future<Output = Result<T, E>>, D: Into<RetryDecision>>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
        mut decide: impl FnMut(&Result<T, E>) -> D,
    ) -> Result<T, E> {
        self.repeat_async(timer, None, call, |result, _| {
            (Outcome::of(result), decide(result).into()).into()
        })
        .await
    }

    /// The async form of [`call_guarded`](Self::call_guarded).
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub async fn call_async_guarded<T, E, F: Future<Output = Result<T, Error<E>>>>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
    ) -> Result<T, Error<E>> {
        self.repeat_async(timer, None, call, |result, n| {
            self.judge_guarded(result, Outcome::of(result).into(), n)
        })
        .await
    }

    /// `usual`, unless attempt number `n` was rejected.
    pub(crate) fn judge_guarded<T, E>(
        &self,
        result: &Result<T, Error<E>>,
        usual: Judgement,
        n: u32,
    ) -> Judgement {
        match result {
            Err(Error::Rejected(rejected)) => (Outcome::Ignore, self.after(rejected, n)).into(),
            _ => usual,
        }
    }

    fn after(&self, rejected: &Rejected, n: u32) -> RetryDecision {
        if !self.retry_rejections {
            return RetryDecision::Stop;
        }
        // Added, so that all who were told the same moment do not come back at once.
        let wait = rejected.retry_after().unwrap_or_default();
        RetryDecision::After(wait.saturating_add(self.backoff.delay(n)))
    }

    /// `judge` also gets the number of the attempt, from 0.
    pub(crate) fn repeat<R>(
        &self,
        mut call: impl FnMut() -> R,
        mut judge: impl FnMut(&R, u32) -> Judgement,
    ) -> R {
        let mut progress = self.begin(None, || self.time.now());
        loop {
            let result = call();
            match progress.next_delay(judge(&result, progress.retries), || self.time.now()) {
                Some(delay) => {
                    drop(result);
                    self.time.sleep(delay);
                }
                None => return result,
            }
        }
    }

    pub(crate) async fn repeat_async<F: Future>(
        &self,
        timer: &dyn Timer,
        deadline: Option<Duration>,
        mut call: impl FnMut() -> F,
        mut judge: impl FnMut(&F::Output, u32) -> Judgement,
    ) -> F::Output {
        let mut progress = self.begin(deadline, || timer.now());
        loop {
            // The result is gone before the sleep: it may hold a connection, or not be `Send`.
            let delay = {
                let result = call().await;
                match progress.next_delay(judge(&result, progress.retries), || timer.now()) {
                    Some(delay) => delay,
                    None => return result,
                }
            };
            if delay.is_zero() {
                yield_once().await;
            }
            sleep(timer, delay).await;
        }
    }

    fn begin(&self, deadline: Option<Duration>, now: impl FnOnce() -> Duration) -> Progress<'_> {
        let own = self.give_up_after.map(|limit| now().saturating_add(limit));
        Progress {
            policy: self,
            retries: 0,
            deadline: own.into_iter().chain(deadline).min(),
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::new()
    }
}

/// The retries of one call.
struct Progress<'a> {
    policy: &'a Retry,
    retries: u32,
    deadline: Option<Duration>,
}

impl Progress<'_> {
    /// The delay before the next attempt, or `None` if there is to be none.
    fn next_delay(
        &mut self,
        judged: Judgement,
        now: impl FnOnce() -> Duration,
    ) -> Option<Duration> {
        let Retry {
            retries,
            backoff,
            budget,
            ..
        } = self.policy;
        let delay = match judged.retry {
            RetryDecision::Stop => {
                if let (Outcome::Success, Some(budget)) = (judged.outcome, budget) {
                    budget.earn();
                }
                return None;
            }
            RetryDecision::Retry => backoff.delay(self.retries),
            RetryDecision::After(delay) => delay,
        };
        let allowed = self.retries < *retries
            && self
                .deadline
                .is_none_or(|deadline| now().saturating_add(delay) < deadline)
            && budget.as_ref().is_none_or(RetryBudget::try_spend);
        self.retries += u32::from(allowed);
        allowed.then_some(delay)
    }
}

/// Attempts that fail at once, with no delay between them, must not keep the thread to themselves.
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
