//! Trying a failed call again.

mod builder;
mod progress;

use std::sync::Arc;
use std::time::Duration;

use crate::circuit::repeats::RepeatedFailures;
use crate::clock::Time;
use crate::field::Fields;
use crate::judgement::{AttemptEnd, LastMade};
use crate::report::Reporter;
use crate::{Backoff, Error, Outcome, RetryBudget, RetryDecision, RetrySnapshot, Timer};
pub use builder::RetryBuilder;
pub(crate) use progress::RetryProgress;

/// Tries a failed call again, and returns the last result. Clones share their budget and totals.
///
/// By default a retry policy makes up to 3 retries, with [`Backoff::default`] between them and a
/// [`RetryBudget::default`] over all calls. Keep one policy for each dependency, so that its budget
/// sees all the calls to that dependency.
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
    pub(crate) max_retry_after: Duration,
    pub(crate) retry_rejections: bool,
    time: Time,
    pub(crate) reporter: Reporter,
}

impl Retry {
    /// The default policy.
    pub fn new() -> Self {
        Self {
            retries: 3,
            backoff: Backoff::default(),
            budget: Some(RetryBudget::default()),
            give_up_after: None,
            max_retry_after: Duration::from_secs(30),
            retry_rejections: false,
            time: Time::System,
            reporter: Reporter::default(),
        }
    }

    /// Starts building a policy from the defaults.
    pub fn builder() -> RetryBuilder {
        RetryBuilder::default()
    }

    /// The retry's totals.
    pub fn snapshot(&self) -> RetrySnapshot {
        RetrySnapshot::of(&self.reporter)
    }

    /// The settings, for `breakerbox check` and the dashboard.
    #[doc(hidden)]
    pub fn describe(&self) -> Fields {
        crate::fields![
            "retries": self.retries,
            "backoff_ms": self.backoff.base(),
            "backoff_factor": self.backoff.factor(),
            "backoff_max_ms": self.backoff.max(),
            "backoff_jitter": self.backoff.jitter(),
            "budget": self.budget.as_ref().map(RetryBudget::describe),
            "give_up_after_ms": self.give_up_after,
            "max_retry_after_ms": self.max_retry_after,
            "retry_rejections": self.retry_rejections,
        ]
    }

    /// The retry's budget, unless the budget was removed.
    pub fn budget(&self) -> Option<&RetryBudget> {
        self.budget.as_ref()
    }

    /// Makes a blocking call, and retries every `Err`. If the call goes through a breaker or
    /// another policy, use [`call_guarded`](Self::call_guarded), which does not retry refusals.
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
        let judge = |result: &Result<T, E>| {
            AttemptEnd::judged((Outcome::of(result), decide(result).into()))
        };
        self.repeat(None, call, judge, drop)
    }

    /// Makes a blocking call that goes through another policy, and retries every error except a
    /// refusal. If a retry is refused, the caller gets the error of the previous attempt.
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
        let mut last = LastMade::default();
        let result = self.repeat(None, call, AttemptEnd::of, |result| last.keep(result));
        last.in_place_of_refusal(result)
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
        let judge = |result: &Result<T, E>| {
            AttemptEnd::judged((Outcome::of(result), decide(result).into()))
        };
        self.call_async_while(timer, call, judge, || true).await
    }

    /// Retries for as long as `judge` calls for another attempt and `may_repeat` allows it.
    #[doc(hidden)]
    pub fn call_async_while<F: Future>(
        &self,
        timer: &dyn Timer,
        call: impl FnMut() -> F,
        judge: impl FnMut(&F::Output) -> AttemptEnd,
        mut may_repeat: impl FnMut() -> bool,
    ) -> impl Future<Output = F::Output> {
        let progress = RetryProgress::begin(self, None, || timer.now());
        progress.repeat_async(timer, call, judge, move |_| may_repeat(), drop)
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
        let mut last = LastMade::default();
        let progress = RetryProgress::begin(self, None, || timer.now());
        let keep = |result| last.keep(result);
        let result = progress
            .repeat_async(timer, call, AttemptEnd::of, |_| true, keep)
            .await;
        last.in_place_of_refusal(result)
    }

    /// `set_aside` gets each result that is not the last. `time_left` is the time until a deadline.
    pub(crate) fn repeat<R>(
        &self,
        time_left: Option<Duration>,
        mut call: impl FnMut() -> R,
        mut judge: impl FnMut(&R) -> AttemptEnd,
        mut set_aside: impl FnMut(R),
    ) -> R {
        let deadline = time_left.map(|left| self.time.now().saturating_add(left));
        let mut progress = RetryProgress::begin(self, deadline, || self.time.now());
        let mut repeats = RepeatedFailures::new();
        loop {
            let result = repeats.enter(&mut call);
            repeats.end_attempt();
            match progress.next_delay(judge(&result), || self.time.now(), |_| true) {
                Some(delay) => {
                    set_aside(result);
                    self.time.sleep(delay);
                }
                None => return result,
            }
        }
    }

    /// Calls `visit` with the reporters of the retry and of its budget, and the name for each.
    pub(crate) fn visit_reporters(
        &mut self,
        name: &Arc<str>,
        mut visit: impl FnMut(&mut Reporter, &Arc<str>),
    ) {
        visit(&mut self.reporter, name);
        if let Some(budget) = &mut self.budget {
            visit(&mut budget.reporter, name);
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::new()
    }
}
