//! Hooks for the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

pub mod fleet;

use std::sync::Arc;

pub use crate::breaker::permit::Isolated;
use crate::judgement::Finish;
pub use crate::pipeline::run::run_work;
pub use crate::pipeline::work::{Held, Work};
use crate::{Breaker, Hedge, Judgement, OwnedPermit, Pipeline, Rejected, Timer};

/// Like [`Breaker::try_acquire_owned`], but the permit counts a reference on `handle`. Threads
/// with a handle each then write no shared reference count.
#[inline]
pub fn try_acquire_through(handle: &Arc<Isolated>) -> Result<OwnedPermit, Rejected> {
    OwnedPermit::acquire_through(handle)
}

/// Runs `work`, typically one poll of the guarded future. If it panics, the permit is a failure
/// when it is dropped, whatever `on_drop` said.
#[inline]
pub fn fail_on_panic<T>(permit: &mut OwnedPermit, work: impl FnOnce() -> T) -> T {
    permit.fail_on_panic(work)
}

/// Like [`Hedge::call_async_with`], and asks `may_repeat` before each backup. `classify` returns
/// `None` for an attempt that was rejected: that starts no backup, and loses to any real result.
pub async fn hedge_while<F: Future>(
    hedge: &Hedge,
    timer: &dyn Timer,
    call: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> Option<Judgement>,
    may_repeat: impl FnMut() -> bool,
) -> F::Output {
    let judge = |output: &F::Output| {
        classify(output).map_or(Finish::NotMade { retry_after: None }, Finish::Judged)
    };
    hedge.race(timer, call, judge, may_repeat).await
}

/// Whether the circuit would reject a call now. It counts nothing and takes no slot, and costs
/// one load while the circuit is closed.
#[inline]
pub fn rejection(breaker: &Breaker) -> Option<Rejected> {
    breaker.circuit.rejection()
}

/// Whether the pipeline ever makes a second attempt.
pub fn can_repeat(pipeline: &Pipeline) -> bool {
    pipeline.can_repeat()
}
