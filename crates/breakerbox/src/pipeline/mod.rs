//! All policies together, in one fixed order.

mod blocking;
mod borrowed;
mod builder;
pub(crate) mod held;
mod keyed;
mod report;
pub(crate) mod run;
#[cfg(feature = "tokio")]
mod threads;
pub(crate) mod work;

use std::fmt;
use std::sync::Arc;

use crate::{
    Breaker, Bulkhead, Error, Hedge, Judgement, Outcome, RateLimiter, Retry, Timeout, Timer,
};
pub use blocking::BlockingPipeline;
pub use borrowed::Borrowed;
pub use builder::PipelineBuilder;
pub use keyed::KeyedPipeline;
use work::Classified;

/// Runs async calls under several policies. Clones share their state. Outermost first, the order is
/// always:
///
/// fallback → deadline → retry → hedge → rate limit → bulkhead → breaker → timeout → the call
///
/// So the breaker sees each attempt. A timeout is a failure to it, as is a deadline that passes
/// during an attempt, and a refusal by the rate limiter or the bulkhead is nothing.
///
/// ```
/// # #[cfg(not(feature = "tokio"))] fn main() {}
/// # #[cfg(feature = "tokio")] #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), breakerbox::ConfigError> {
/// use breakerbox::{Breaker, Error, Pipeline, Retry};
/// use std::time::Duration;
///
/// let breaker = Breaker::new();
/// let pipeline = Pipeline::builder()
///     .breaker(breaker.clone())
///     .retry(Retry::new())
///     .timeout(Duration::from_secs(1))
///     .build()?;
///
/// let hang = || std::future::pending::<Result<u32, String>>();
/// assert!(matches!(pipeline.run(hang).await, Err(Error::TimedOut(_))));
/// assert_eq!(breaker.snapshot().total_failures, 4);
/// assert_eq!(breaker.failures(), 1); // one call's failures count once towards opening
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Pipeline {
    policies: Arc<Policies>,
}

#[derive(Clone, Default)]
pub(crate) struct Policies {
    deadline: Option<Timeout>,
    retry: Option<Retry>,
    hedge: Option<Hedge>,
    rate_limiter: Option<RateLimiter>,
    bulkhead: Option<Bulkhead>,
    breaker: Option<Breaker>,
    breaker_is_implied: bool,
    timeout: Option<Timeout>,
    timer: Option<Arc<dyn Timer>>,
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policies")
            .field("deadline", &self.deadline)
            .field("retry", &self.retry)
            .field("hedge", &self.hedge)
            .field("rate_limiter", &self.rate_limiter)
            .field("bulkhead", &self.bulkhead)
            .field("breaker", &self.breaker)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

impl Policies {
    fn share_timeout(&self) {
        let limits = self.timeout.iter().chain(&self.deadline);
        let shortest = limits.map(Timeout::limit).min();
        if let Some((bulkhead, timeout)) = self.bulkhead.as_ref().zip(shortest) {
            bulkhead.set_timeout(timeout);
        }
    }

    fn need_timer(&self) -> bool {
        self.deadline.is_some()
            || self.retry.is_some()
            || self.hedge.is_some()
            || self.timeout.is_some()
            || self
                .rate_limiter
                .as_ref()
                .is_some_and(RateLimiter::can_wait)
            || self
                .bulkhead
                .as_ref()
                .is_some_and(|bulkhead| bulkhead.max_wait.is_some())
    }
}

impl Pipeline {
    /// Starts building a pipeline, with no policy in it.
    pub fn builder() -> PipelineBuilder {
        PipelineBuilder::default()
    }

    /// Runs `call` under the policies. `Ok` is a success, and `Err` a failure.
    ///
    /// `call` is called for each attempt that is admitted, and may borrow. The future is `Send` if
    /// `call`, its future and its result are.
    ///
    /// # Errors
    ///
    /// The error of the last attempt that was made, or [`Error::TimedOut`] at the deadline.
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Error<E>> {
        self.run_with(call, Outcome::of).await
    }

    /// Like [`run`](Self::run), with `classify` giving each result an [`Outcome`] or a [`Judgement`].
    /// An `Ok` that it calls a failure is retried, and is still returned as `Ok` if it is the last.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_with<T, E, F: Future<Output = Result<T, E>>, J: Into<Judgement>>(
        &self,
        mut call: impl FnMut() -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
    ) -> Result<T, Error<E>> {
        let work = Classified {
            call: move |_: &mut _| call(),
            classify,
            may_overlap: true,
            needs_thread: false,
        };
        run::run_work(self, None, work).await
    }

    /// Like [`run_with`](Self::run_with), with `fallback` getting the cause of any error. No policy
    /// applies to the fallback, not even the deadline. [`Outcome::of`] is the usual classifier.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub async fn run_or_else<T, E, F, J, Fallback, FallbackError>(
        &self,
        call: impl FnMut() -> F,
        classify: impl FnMut(&Result<T, E>) -> J,
        fallback: impl FnOnce(Error<E>) -> Fallback,
    ) -> Result<T, FallbackError>
    where
        F: Future<Output = Result<T, E>>,
        J: Into<Judgement>,
        Fallback: Future<Output = Result<T, FallbackError>>,
    {
        let fallback = match self.run_with(call, classify).await {
            Ok(value) => return Ok(value),
            Err(cause) => fallback(cause),
        };
        fallback.await
    }

    #[inline]
    pub(crate) fn can_repeat(&self) -> bool {
        self.policies.retry.is_some() || self.policies.hedge.is_some()
    }

    pub(crate) fn timer_and_timeout(&self) -> Option<(&Arc<dyn Timer>, Option<&Timeout>)> {
        Some((self.policies.timer.as_ref()?, self.timeout()))
    }

    /// A clone whose own clones and permits write no count that other threads do.
    pub(crate) fn to_local(&self) -> Self {
        let mut policies = Policies::clone(&self.policies);
        policies.breaker = policies.breaker.as_ref().map(Breaker::to_local);
        policies.bulkhead.iter_mut().for_each(Bulkhead::make_local);
        Self {
            policies: Arc::new(policies),
        }
    }

    /// The breaker that `adaptive()` added, as opposed to a breaker that the user gave.
    pub(crate) fn implied_breaker(&self) -> Option<&Breaker> {
        self.breaker().filter(|_| self.policies.breaker_is_implied)
    }

    fn timer(&self) -> &dyn Timer {
        self.policies
            .timer
            .as_deref()
            .expect("`build` checked that policies which sleep have a timer")
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.policies).finish()
    }
}
