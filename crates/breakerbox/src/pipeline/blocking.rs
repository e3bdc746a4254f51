//! The pipeline for blocking calls.

use std::cell::RefCell;
use std::sync::Arc;

use super::Policies;
use super::held::Held;
use crate::judgement::{Finish, LastMade, without_result};
use crate::{Bulkhead, Error, Judgement, Outcome, Rejected};

/// A [`Pipeline`](crate::Pipeline) for blocking calls, from
/// [`build_blocking`](crate::PipelineBuilder::build_blocking):
///
/// fallback → retry → rate limit → bulkhead → breaker → the call
///
/// ```
/// use breakerbox::{Breaker, ManualClock, Outcome, Pipeline, Retry};
///
/// let retry = Retry::builder().clock(ManualClock::new()).build()?;
/// let breaker = Breaker::new();
/// let pipeline = Pipeline::builder().breaker(breaker.clone()).retry(retry).build_blocking()?;
///
/// let price = pipeline.run_or_else(|| Err("down"), Outcome::of, |_cause| Ok::<_, ()>(42));
/// assert_eq!(price, Ok(42));
/// assert_eq!(breaker.snapshot().total_failures, 4);
/// # Ok::<(), breakerbox::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct BlockingPipeline {
    pub(super) policies: Arc<Policies>,
}

impl BlockingPipeline {
    /// Runs `call` under the policies. `Ok` is a success, and `Err` a failure.
    ///
    /// # Errors
    ///
    /// The error of the last attempt.
    pub fn run<T, E>(&self, call: impl FnMut() -> Result<T, E>) -> Result<T, Error<E>> {
        self.run_with(call, Outcome::of)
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
        let Policies {
            retry,
            rate_limiter,
            bulkhead,
            breaker,
            ..
        } = &*self.policies;
        let last = RefCell::new(LastMade::default());
        let mut admitted_attempt = || {
            rate_limiter
                .as_ref()
                .map(|limiter| limiter.acquire(1))
                .transpose()?;
            let slot = bulkhead.as_ref().map(Bulkhead::acquire).transpose()?;
            let mut held = Held {
                slot,
                ..Held::default()
            };
            held.admit([None, breaker.as_ref()], None)?;
            // It may hold a connection that this attempt needs.
            last.take();
            let result = call();
            let judged: Judgement = classify(&result).into();
            held.record(judged);
            Ok::<_, Rejected>((result.map_err(Error::Inner), Finish::judged(judged)))
        };
        let mut attempt = || admitted_attempt().unwrap_or_else(without_result);
        let Some(retry) = retry else {
            return attempt().0;
        };
        let keep = |(result, _)| last.borrow_mut().keep(result);
        let (result, _) = retry.repeat(attempt, |(_, finish)| *finish, keep);
        last.take().unless_made(result)
    }

    /// Like [`run_with`](Self::run_with), with `fallback` getting the cause of any error.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub fn run_or_else<T, E, J: Into<Judgement>, FallbackError>(
        &self,
        call: impl FnMut() -> Result<T, E>,
        classify: impl FnMut(&Result<T, E>) -> J,
        fallback: impl FnOnce(Error<E>) -> Result<T, FallbackError>,
    ) -> Result<T, FallbackError> {
        self.run_with(call, classify).or_else(fallback)
    }
}
