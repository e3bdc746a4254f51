//! All policies together, in one fixed order.

mod blocking;
mod borrowed;
mod builder;
mod calls;
mod keyed;
pub(crate) mod permits;
mod report;
pub(crate) mod run;
#[cfg(feature = "tokio")]
mod threads;
mod totals;
pub(crate) mod work;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::bulkhead::Claim;
use crate::report::Reporter;
use crate::{
    Breaker, Bulkhead, CallOptions, DefaultClassifier, Hedge, RateLimiter, Retry, Timeout, Timer,
};

pub use blocking::BlockingPipeline;
pub use borrowed::Borrowed;
pub use builder::PipelineBuilder;
pub use keyed::KeyedPipeline;

/// Runs async calls under several policies. Clones share their state. Outermost first, the order is
/// always:
///
/// fallback → deadline → retry → hedge → rate limit → bulkhead → breaker → timeout → the call
///
/// So the breaker sees each attempt. The breaker counts a timeout as a failure, and also a deadline
/// that passes during an attempt. It never sees a call that the rate limiter or the bulkhead refuses.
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
pub struct Pipeline<C = DefaultClassifier> {
    pub(crate) policies: Arc<PolicySet>,
    pub(crate) options: CallOptions,
    classifier: C,
}

#[derive(Clone, Default)]
pub(crate) struct PolicySet {
    /// Counts how calls end for their callers.
    reporter: Reporter,
    deadline: Option<Timeout>,
    retry: Option<Retry>,
    hedge: Option<Hedge>,
    rate_limiter: Option<RateLimiter>,
    bulkhead: Option<Bulkhead>,
    breaker: Option<Breaker>,
    /// Whether `adaptive()` added the breaker, because the user gave none.
    pub(crate) breaker_is_implied: bool,
    timeout: Option<Timeout>,
    timer: Option<Arc<dyn Timer>>,
}

impl fmt::Debug for PolicySet {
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

impl PolicySet {
    fn share_timeout(&self) {
        let limits = self.timeout.iter().chain(&self.deadline);
        let shortest = limits.map(Timeout::limit).min();
        if let Some((bulkhead, timeout)) = self.bulkhead.as_ref().zip(shortest) {
            bulkhead.set_timeout(timeout);
        }
    }

    #[inline]
    fn can_repeat(&self) -> bool {
        self.retry.is_some() || self.hedge.is_some()
    }

    fn timer(&self) -> &dyn Timer {
        (self.timer.as_deref()).expect("`build` checked that policies which sleep have a timer")
    }

    /// Tells the breakers how long an attempt would wait, if its caller allows it `time_left`.
    #[inline(always)]
    fn note_patience(&self, breakers: [Option<&Breaker>; 2], time_left: Option<Duration>) {
        let limit = |it: &Option<Timeout>| it.as_ref().map_or(Duration::MAX, Timeout::limit);
        let own = limit(&self.timeout).min(limit(&self.deadline));
        for Breaker { circuit, .. } in breakers.into_iter().flatten() {
            if time_left.is_some() {
                circuit.patience.catch_up(&circuit.time);
            }
            circuit
                .patience
                .note(time_left.map_or(own, |left| left.min(own)));
        }
    }

    /// The claim with which attempt `number` of a call asks the bulkhead for a slot.
    fn claim(&self, options: &CallOptions, number: u32) -> Claim {
        let usual = self.bulkhead.as_ref().map(|bulkhead| bulkhead.priority);
        Claim {
            priority: options.priority.or(usual).unwrap_or_default(),
            is_repeat: number > 1,
            client: 0,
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

    pub(crate) fn new(policies: Arc<PolicySet>) -> Self {
        Self {
            policies,
            options: CallOptions::new(),
            classifier: DefaultClassifier,
        }
    }

    /// A clone with reference counts of its own, so that one thread does not contend with others.
    pub(crate) fn to_local(&self) -> Self {
        let mut policies = PolicySet::clone(&self.policies);
        policies.breaker = policies.breaker.as_ref().map(Breaker::to_local);
        policies.bulkhead.iter_mut().for_each(Bulkhead::make_local);
        Self::new(Arc::new(policies)).with(&self.options)
    }
}

impl<C> Pipeline<C> {
    /// A clone whose calls have a [`Priority`](crate::Priority), or other [`CallOptions`]. The
    /// clone shares all state with this pipeline, so it is fine to make a clone for each call.
    ///
    /// A call's deadline can only shorten the pipeline's deadline. The dependency is not blamed for
    /// missing a call's deadline: the attempt that is cut off counts as a dropped call.
    ///
    /// ```
    /// # #[cfg(not(feature = "tokio"))] fn main() {}
    /// # #[cfg(feature = "tokio")] #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> anyhow::Result<()> {
    /// use breakerbox::{CallOptions, Pipeline, Priority};
    /// use std::time::Duration;
    ///
    /// let pipeline = Pipeline::builder().adaptive().build()?;
    /// pipeline.with(Priority::Critical).run(|| async { std::io::Result::Ok(()) }).await?;
    ///
    /// let hurried = CallOptions::new().with_deadline(Duration::from_millis(50));
    /// let hang = || std::future::pending::<std::io::Result<()>>();
    /// assert!(pipeline.with(hurried).run(hang).await.unwrap_err().is_timed_out());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with(&self, options: impl Into<CallOptions>) -> Self
    where
        C: Clone,
    {
        Self {
            policies: Arc::clone(&self.policies),
            options: self.options.clone().and(options),
            classifier: self.classifier.clone(),
        }
    }

    /// Sets the [`Classifier`](crate::Classifier) for all calls that bring no classifier of their
    /// own. The pipeline still shares all state with its clones.
    pub fn with_classifier<Other>(self, classifier: Other) -> Pipeline<Other> {
        Pipeline {
            policies: self.policies,
            options: self.options,
            classifier,
        }
    }

    /// The options that were set by [`with`](Self::with).
    #[inline]
    pub fn options(&self) -> &CallOptions {
        &self.options
    }

    /// Whether the pipeline has a retry or a hedge, and so may make a second attempt.
    #[inline]
    pub fn can_repeat(&self) -> bool {
        self.policies.can_repeat()
    }

    /// The pipeline's timer. With the `tokio` feature, a pipeline always has a timer.
    #[inline]
    pub fn timer(&self) -> Option<&dyn Timer> {
        self.policies.timer.as_deref()
    }
}

impl<C> fmt::Debug for Pipeline<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.policies).finish()
    }
}
