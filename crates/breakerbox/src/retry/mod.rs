//! Trying a failed call again.

mod builder;
mod progress;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use crate::clock::{Time, sleep};
use crate::judgement::Finish;
use crate::{Backoff, Error, Outcome, RetryBudget, RetryDecision, Timer};
pub use builder::RetryBuilder;
use progress::Progress;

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
        self.repeat(call, |result| {
            Finish::judged((Outcome::of(result), decide(result).into()))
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
        self.repeat(call, Finish::of)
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
        let judge =
            |result: &Result<T, E>| Finish::judged((Outcome::of(result), decide(result).into()));
        self.repeat_async(timer, None, call, judge, || true).await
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
        self.repeat_async(timer, None, call, Finish::of, || true)
            .await
    }

    pub(crate) fn repeat<R>(
        &self,
        mut call: impl FnMut() -> R,
        mut judge: impl FnMut(&R) -> Finish,
    ) -> R {
        let mut progress = Progress::begin(self, None, || self.time.now());
        loop {
            let result = call();
            match progress.next_delay(judge(&result), || self.time.now(), || true) {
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
        mut judge: impl FnMut(&F::Output) -> Finish,
        mut may_repeat: impl FnMut() -> bool,
    ) -> F::Output {
        let mut progress = Progress::begin(self, deadline, || timer.now());
        loop {
            // The result is gone before the sleep: it may hold a connection, or not be `Send`.
            let delay = {
                let result = call().await;
                match progress.next_delay(judge(&result), || timer.now(), &mut may_repeat) {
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
}

impl Default for Retry {
    fn default() -> Self {
        Self::new()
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
