//! Hooks for the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

pub mod describe;
mod field;
pub mod fleet;
pub mod report;

use std::sync::Arc;
use std::time::Duration;

use crate::judgement::Finish;
use crate::retry::Progress;
use crate::{
    Breaker, Bulkhead, BulkheadPermit, Hedge, Judgement, KeyedPipeline, OwnedPermit, Pipeline,
    Registry, Rejected, Retry, RetryCause, TimedOut, TimedOutKind, Timer,
};

pub use crate::breaker::Waits;
#[cfg(feature = "tokio")]
pub use crate::clock::tokio_can_pause;
pub use crate::latency::Latency;
pub use crate::pipeline::held::Held;
pub use crate::pipeline::run::direct::{is_direct, run_direct};
pub use crate::pipeline::run::run_work;
pub use crate::pipeline::work::Work;

/// A clone whose own clones and owned permits write no reference count that other threads do.
pub fn local_breaker(breaker: &Breaker) -> Breaker {
    breaker.to_local()
}

/// Likewise for a pipeline, its breaker and its bulkhead.
pub fn local_pipeline(pipeline: &Pipeline) -> Pipeline {
    pipeline.to_local()
}

/// The breaker's estimate of how long its calls take.
pub fn latency(breaker: &Breaker) -> Latency {
    breaker.circuit.read(|machine| machine.latency().clone())
}

/// The breaker that `adaptive()` added to the pipeline, where the user gave none.
pub fn implied_breaker(pipeline: &Pipeline) -> Option<&Breaker> {
    pipeline.implied_breaker()
}

/// The time on the registry's clock.
pub fn now(registry: &Registry) -> Duration {
    registry.now()
}

/// What each key's pipeline is a copy of.
pub fn template(pipelines: &KeyedPipeline) -> Pipeline {
    pipelines.template_pipeline()
}

/// The pipeline's timer, if it has one, and its timeout.
pub fn timer_and_timeout(pipeline: &Pipeline) -> Option<(&Arc<dyn Timer>, Option<Duration>)> {
    let (timer, timeout) = pipeline.timer_and_timeout()?;
    Some((timer, timeout.map(|timeout| timeout.limit)))
}

/// The error of a body that has sent nothing for `limit`. The pipeline's timeout reports it.
pub fn body_timed_out(pipeline: &Pipeline, limit: Duration) -> TimedOut {
    let kind = TimedOutKind::BodyIdle;
    let timed_out = TimedOut { kind, limit };
    (pipeline.timeout()).map_or(timed_out, |timeout| timeout.report(timed_out))
}

/// A slot if one is free. Finding none is no rejection.
pub fn free_slot(bulkhead: &Bulkhead) -> Option<BulkheadPermit> {
    bulkhead.take()
}

/// Tells an adaptive bulkhead the timeout of its calls, as a pipeline does.
pub fn set_timeout(bulkhead: &Bulkhead, timeout: Duration) {
    bulkhead.set_timeout(timeout);
}

/// Has `new` share the slots of `running`, under its own limits. Those in use count against them.
pub fn take_over_slots(new: &mut Bulkhead, running: &Bulkhead) {
    new.take_over_slots(running);
}

/// Runs `work`, typically one poll of the guarded future. If it panics, the permit is a failure
/// when it is dropped, whatever `on_drop` said.
#[inline]
pub fn fail_on_panic<T>(permit: &mut OwnedPermit, work: impl FnOnce() -> T) -> T {
    permit.fail_on_panic(work)
}

/// Like [`Retry::call_async_with`], with `classify` also saying whether a result is a success, and
/// what a retry of it would be for. It asks `may_repeat` before each retry.
pub async fn retry_while<F: Future>(
    retry: &Retry,
    timer: &dyn Timer,
    call: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> (Judgement, RetryCause),
    mut may_repeat: impl FnMut() -> bool,
) -> F::Output {
    let judge = |output: &F::Output| {
        let (judged, cause) = classify(output);
        Finish::Judged(judged, cause)
    };
    let progress = Progress::begin(retry, None, || timer.now());
    progress
        .repeat_async(timer, call, judge, |_| may_repeat(), drop)
        .await
}

/// Like [`Hedge::call_async_with`], and asks `may_repeat` before each backup. `classify` returns
/// `None` for an attempt that was rejected: that starts no backup, and loses to any real result.
pub async fn hedge_while<F: Future>(
    hedge: &Hedge,
    timer: &dyn Timer,
    call: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> Option<(Judgement, RetryCause)>,
    may_repeat: impl FnMut() -> bool,
) -> F::Output {
    let judge = |output: &F::Output| match classify(output) {
        Some((judged, cause)) => Finish::Judged(judged, cause),
        None => Finish::NotMade {
            retry_after: None,
            cause: RetryCause::Failure,
        },
    };
    hedge.race(timer, call, judge, may_repeat).await
}

/// Whether the circuit would reject a call now. It counts nothing and takes no slot, and costs
/// one load while the circuit is closed.
#[inline]
pub fn rejection(breaker: &Breaker) -> Option<Rejected> {
    breaker.circuit.rejection()
}

/// Whether the circuit is open, half-open or about to open. Unlike [`Breaker::state`], this starts no round of probes.
pub fn may_reject(breaker: &Breaker) -> bool {
    breaker.circuit.may_reject()
}

/// Whether the pipeline ever makes a second attempt.
pub fn can_repeat(pipeline: &Pipeline) -> bool {
    pipeline.can_repeat()
}
