//! Hooks for the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

pub mod describe;
pub mod fleet;
pub mod report;

use std::time::Duration;

use crate::judgement::AttemptEnd;
use crate::retry::RetryProgress;
use crate::{
    Breaker, Bulkhead, BulkheadPermit, Hedge, Judgement, Registry, Rejected, Retry, RetryCause,
    Timer,
};

pub use crate::bulkhead::Claim;
#[cfg(feature = "tokio")]
pub use crate::clock::tokio_can_pause;
pub use crate::latency::Latency;

/// The breaker's estimate of how long its calls take.
pub fn latency(breaker: &Breaker) -> Latency {
    breaker.circuit.read(|machine| machine.latency().clone())
}

/// The time on the registry's clock.
pub fn now(registry: &Registry) -> Duration {
    registry.now()
}

/// Takes a slot if the claim can have one at once. Finding no slot is not counted as a refusal.
pub fn free_slot(bulkhead: &Bulkhead, claim: Claim) -> Option<BulkheadPermit> {
    bulkhead.take(claim)
}

/// Like [`Bulkhead::acquire_async`], for a claim that may name its client.
pub fn acquire_slot(
    bulkhead: &Bulkhead,
    claim: Claim,
    timer: &dyn Timer,
) -> impl Future<Output = Result<BulkheadPermit, Rejected>> {
    bulkhead.acquire_async_as(claim, Some(timer), None)
}

/// Tells an adaptive bulkhead the timeout of its calls, as a pipeline does.
pub fn set_timeout(bulkhead: &Bulkhead, timeout: Duration) {
    bulkhead.set_timeout(timeout);
}

/// Makes `new` share the slots of `running`, under the limits of `new`. Slots in use count against
/// those limits.
pub fn take_over_slots(new: &mut Bulkhead, running: &Bulkhead) {
    new.take_over_slots(running);
}

/// Like [`Retry::call_async_with`], but `classify` returns a whole judgement and the cause to
/// report for a retry. `may_repeat` is asked before each retry.
pub async fn retry_while<F: Future>(
    retry: &Retry,
    timer: &dyn Timer,
    call: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> (Judgement, RetryCause),
    mut may_repeat: impl FnMut() -> bool,
) -> F::Output {
    let judge = |output: &F::Output| {
        let (judged, cause) = classify(output);
        AttemptEnd::Judged(judged, cause)
    };
    let progress = RetryProgress::begin(retry, None, || timer.now());
    progress
        .repeat_async(timer, call, judge, |_| may_repeat(), drop)
        .await
}

/// Like [`Hedge::call_async_with`], but `may_repeat` is asked before each backup. `classify`
/// returns `None` for a refused attempt, which starts no backup and loses to any other result.
pub async fn hedge_while<F: Future>(
    hedge: &Hedge,
    timer: &dyn Timer,
    call: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> Option<(Judgement, RetryCause)>,
    may_repeat: impl FnMut() -> bool,
) -> F::Output {
    let judge = |output: &F::Output| match classify(output) {
        Some((judged, cause)) => AttemptEnd::Judged(judged, cause),
        None => AttemptEnd::NotMade {
            retry_after: None,
            cause: RetryCause::Failure,
        },
    };
    hedge.race(timer, call, judge, may_repeat).await
}

/// Whether the circuit is open, half-open or about to open. Unlike [`Breaker::state`], this starts no round of probes.
pub fn may_reject(breaker: &Breaker) -> bool {
    breaker.circuit.may_reject()
}
