//! What an adapter needs to put a framework's requests through a [`Pipeline`]. The crate
//! `breakerbox-tower` is built on this module and the rest of the public API.
//!
//! An adapter describes one request as a [`Work`], and gives that to [`run`]. The pipeline hands each
//! attempt's [`Permits`] to [`Work::settle`], which records the result, or moves the permits into a
//! response whose body is still to come.
//!
//! ```
//! use breakerbox::adapter::{self, Permits, Start, Work};
//! use breakerbox::{Breaker, Judgement, Outcome, Pipeline};
//! use std::future::{Ready, ready};
//!
//! struct Lookup(&'static str);
//!
//! impl Work for Lookup {
//!     type Value = usize;
//!     type Error = ();
//!     type Future = Ready<Result<usize, ()>>;
//!     type Target = ();
//!
//!     fn target(&mut self) {}
//!
//!     fn start(&mut self, (): (), _: Start<'_>) -> Self::Future {
//!         ready(Ok(self.0.len()))
//!     }
//!
//!     fn settle(&mut self, result: &mut Result<usize, ()>, permits: &mut Permits) -> Judgement {
//!         permits.record(Outcome::of(result));
//!         Outcome::of(result).into()
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
//! let pipeline = Pipeline::builder().breaker(Breaker::new()).build()?;
//! assert_eq!(adapter::run(&pipeline, None, Lookup("orders")).await, Ok(6));
//! # Ok(()) }
//! ```

use std::pin::Pin;
use std::time::Duration;

use crate::pipeline::run::direct::{is_direct, run_direct};
use crate::pipeline::run::run_work;
use crate::{Breaker, Error, Pipeline, TimedOut, TimedOutKind};

pub use crate::breaker::ReadWaits;
pub use crate::pipeline::permits::Permits;
pub use crate::pipeline::work::{Start, Work};

/// Runs `work` through `pipeline`. If `breaker` is given, such as the breaker of the request's
/// host, each attempt must pass both that breaker and the pipeline's own.
///
/// # Errors
///
/// As for [`Pipeline::run`].
pub async fn run<T, E, F, Target, W>(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    run_work(&pipeline.policies, &pipeline.options, breaker, work).await
}

/// Like [`run`], as a boxed future that owns the pipeline and gives its result to `finish`. The box
/// is much smaller for a pipeline in which nothing waits or repeats.
#[inline]
pub fn run_boxed<'a, T, E, F, Target, W, Output>(
    pipeline: Pipeline,
    breaker: Option<Breaker>,
    work: W,
    finish: impl FnOnce(Result<T, Error<E>>) -> Output + Send + 'a,
) -> Pin<Box<dyn Future<Output = Output> + Send + 'a>>
where
    T: Send + 'a,
    E: Send + 'a,
    F: Future<Output = Result<T, E>> + Send + 'a,
    Target: Send + 'a,
    W: Work<Value = T, Error = E, Future = F, Target = Target> + Send + 'a,
    Output: 'a,
{
    if pipeline.options.is_empty() && is_direct(&pipeline.policies) {
        return Box::pin(run_direct(pipeline.policies, breaker, work, finish));
    }
    Box::pin(async move {
        finish(
            run_work(
                &pipeline.policies,
                &pipeline.options,
                breaker.as_ref(),
                work,
            )
            .await,
        )
    })
}

/// Returns a clone with reference counts of its own, for use by one thread or task. A service that
/// clones the pipeline for each request then does not contend with other threads.
pub fn local_pipeline(pipeline: &Pipeline) -> Pipeline {
    pipeline.to_local()
}

/// Like [`local_pipeline`], for a breaker.
pub fn local_breaker(breaker: &Breaker) -> Breaker {
    breaker.to_local()
}

/// The breaker that [`adaptive`](crate::PipelineBuilder::adaptive) added to the pipeline. `None` if
/// the user supplied the breaker, or if the pipeline has no breaker.
pub fn implied_breaker(pipeline: &Pipeline) -> Option<&Breaker> {
    (pipeline.breaker()).filter(|_| pipeline.policies.breaker_is_implied)
}

/// Returns the error for a response body that has sent nothing for `limit`, and counts the stall in
/// the totals of the pipeline's timeout.
pub fn report_stall(pipeline: &Pipeline, limit: Duration) -> TimedOut {
    (pipeline.policies).report_timeout(TimedOutKind::BodyIdle, limit)
}
