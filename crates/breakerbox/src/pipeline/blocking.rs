//! The pipeline for blocking calls.

use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

use super::permits::Permits;
use crate::judgement::{AttemptEnd, LastMade, without_result};
use crate::{
    Attempt, CallOptions, Classifier, DefaultClassifier, Error, Judgement, Outcome, Pipeline,
    Rejected,
};

/// A [`Pipeline`] for blocking calls, from
/// [`build_blocking`](crate::PipelineBuilder::build_blocking):
///
/// fallback → retry → rate limit → bulkhead → breaker → the call
///
/// ```
/// use breakerbox::{Breaker, ManualClock, Pipeline, Retry};
///
/// let retry = Retry::builder().clock(ManualClock::new()).build()?;
/// let breaker = Breaker::new();
/// let pipeline = Pipeline::builder().breaker(breaker.clone()).retry(retry).build_blocking()?;
///
/// let price = pipeline.run(|| Err("down")).unwrap_or(42);
/// assert_eq!(price, 42);
/// assert_eq!(breaker.snapshot().total_failures, 4);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct BlockingPipeline<C = DefaultClassifier>(pub(crate) Pipeline<C>);

impl<C> BlockingPipeline<C> {
    /// Like [`Pipeline::with`]. A deadline cannot interrupt a blocking
    /// attempt. The deadline bounds the waits and the retries, and
    /// [`run_attempts`](Self::run_attempts) tells each attempt the time that remains.
    #[must_use]
    pub fn with(&self, options: impl Into<CallOptions>) -> Self
    where
        C: Clone,
    {
        Self(self.0.with(options))
    }

    /// Like [`Pipeline::with_classifier`].
    pub fn with_classifier<Other>(self, classifier: Other) -> BlockingPipeline<Other> {
        BlockingPipeline(self.0.with_classifier(classifier))
    }

    /// Runs `call` under the policies. `Ok` is a success and `Err` a failure, unless the pipeline has
    /// [a classifier](Self::with_classifier).
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn run<T, E>(&self, mut call: impl FnMut() -> Result<T, E>) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        self.run_attempts(|_| call())
    }

    /// Like [`run`](Self::run), for a call that consumes its arguments. The call is never retried.
    ///
    /// # Errors
    ///
    /// The call's error.
    pub fn run_once<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        let mut call = Some(call);
        let call = |_| call.take().expect("no second attempt is made")();
        self.run_classified(false, call, self.0.classify())
    }

    /// Like [`run`](Self::run), for a call that wants to know its [`Attempt`].
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn run_attempts<T, E>(
        &self,
        call: impl FnMut(Attempt) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        C: Classifier<T, E>,
    {
        self.run_classified(true, call, self.0.classify())
    }

    /// Like [`run`](Self::run), with `classify` giving each result an [`Outcome`] or a [`Judgement`].
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn run_with<T, E, J: Into<Judgement>>(
        &self,
        mut call: impl FnMut() -> Result<T, E>,
        mut classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, Error<E>> {
        self.run_classified(true, |_| call(), |result| classify(result).into())
    }

    /// Like [`run_with`](Self::run_with), with `fallback` getting the cause of any error. Without a
    /// classifier, write `run(call).or_else(fallback)`.
    ///
    /// # Errors
    ///
    /// The fallback's error.
    pub fn run_or_else<T, E, J: Into<Judgement>, FallbackError>(
        &self,
        call: impl FnMut() -> Result<T, E>,
        classify: impl FnMut(&Result<T, E>) -> J,
        fallback: impl FnOnce(Error<E>) -> Result<T, FallbackError>,
    ) -> Result<T, FallbackError> {
        self.run_with(call, classify).or_else(fallback)
    }

    fn run_classified<T, E>(
        &self,
        may_repeat: bool,
        mut call: impl FnMut(Attempt) -> Result<T, E>,
        mut classify: impl FnMut(&Result<T, E>) -> Judgement,
    ) -> Result<T, Error<E>> {
        let (policies, options) = (&*self.0.policies, &self.0.options);
        let time_left = options.time_left();
        if time_left == Some(Duration::ZERO) {
            return Err(policies.count_missed_deadline(options).into());
        }
        let (last, mut number) = (RefCell::new(LastMade::default()), 0_u32);
        let mut attempt = || {
            number = number.saturating_add(1);
            let mut permits = match self.admit(number) {
                Ok(permits) => permits,
                Err(rejected) => return without_result(rejected),
            };
            // The earlier result may hold a connection that this attempt needs.
            last.take();
            #[cfg(feature = "tracing")]
            let _span = policies.attempt_span(number).entered();
            let allowed = options.time_left();
            let result = call(Attempt {
                number,
                options: options.clone(),
            });
            let judged = classify(&result);
            match allowed.filter(|_| judged.outcome == Outcome::Failure && options.is_due()) {
                Some(allowed) => permits.miss_deadline(allowed),
                None => permits.record(judged),
            }
            (result.map_err(Error::Inner), AttemptEnd::judged(judged))
        };
        let Some(retry) = policies.retry.as_ref().filter(|_| may_repeat) else {
            return policies.count_call(attempt());
        };
        let keep = |(result, _)| last.borrow_mut().keep(result);
        let (result, end) = retry.repeat(time_left, attempt, |(_, end)| *end, keep);
        policies.count_call((last.take().in_place_of_refusal(result), end))
    }

    fn admit(&self, number: u32) -> Result<Permits, Rejected> {
        let (policies, options) = (&*self.0.policies, &self.0.options);
        if let Some(limiter) = &policies.rate_limiter {
            limiter.acquire_blocking_within(1, options.time_left().unwrap_or(Duration::MAX))?;
        }
        let mut permits = Permits::default();
        if let Some(bulkhead) = &policies.bulkhead {
            let claim = policies.claim(options, number);
            permits.slot = Some(bulkhead.acquire_as(claim, options.time_left())?);
        }
        let breakers = [None, policies.breaker.as_ref()];
        policies.note_patience(breakers, options.time_left());
        permits.admit(breakers, None)?;
        Ok(permits)
    }
}

impl<C> fmt::Debug for BlockingPipeline<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BlockingPipeline")
            .field(&self.0.policies)
            .finish()
    }
}
