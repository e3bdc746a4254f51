//! A call through a pipeline in which nothing queues or repeats. It does what [`run_work`] would, in a
//! future that is a fraction of the size.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::run_work;
use crate::pipeline::held::Held;
use crate::pipeline::work::Work;
use crate::{Breaker, Error, Outcome, Pipeline, Rejected};

/// For a pipeline that [`is_direct`]. `finish` gets the result.
// An `async fn`, or a second future around this future, would hold and copy each argument twice.
#[allow(clippy::manual_async_fn)]
#[inline]
pub fn run_direct<T, E, F, Target, W, Output>(
    pipeline: Pipeline,
    breaker: Option<Breaker>,
    mut work: W,
    finish: impl FnOnce(Result<T, Error<E>>) -> Output,
) -> impl Future<Output = Output>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    async move {
        let mut target = work.target();
        let polled = poll_fn(|cx| Poll::Ready(W::poll_ready(&mut target, cx))).await;
        let Poll::Ready(ready) = polled else {
            drop(target);
            return finish(Box::pin(run_work(&pipeline, breaker.as_ref(), work)).await);
        };
        let mut held = Held::default();
        if let Err(rejected) = admit(&pipeline, breaker.as_ref(), work.on_drop(), &mut held) {
            return finish(Err(rejected.into()));
        }
        let finished = match ready {
            Ok(()) => {
                let mut call = pin!(held.fail_on_panic(|slot| work.start(target, slot)));
                let call = poll_fn(|cx| held.fail_on_panic(|_| call.as_mut().poll(cx)));
                match &pipeline.policies.timeout {
                    Some(timeout) => {
                        let finished = timeout.run(pipeline.timer(), call).await;
                        finished.inspect_err(|_| held.record(Outcome::Failure))
                    }
                    None => Ok(call.await),
                }
            }
            Err(error) => Ok(Err(error)),
        };
        finish(finished.map_err(Error::from).and_then(|mut result| {
            work.settle(&mut result, &mut held);
            result.map_err(Error::Inner)
        }))
    }
}

#[inline(always)]
fn admit(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    on_drop: Option<Outcome>,
    held: &mut Held,
) -> Result<(), Rejected> {
    let policies = &*pipeline.policies;
    if let Some(limiter) = &policies.rate_limiter {
        limiter.try_acquire(1)?;
    }
    if let Some(bulkhead) = &policies.bulkhead {
        held.slot = Some(bulkhead.try_acquire()?);
    }
    held.admit([breaker, policies.breaker.as_ref()], on_drop)
}

/// Whether the pipeline has nothing that queues or repeats.
#[inline]
pub fn is_direct(pipeline: &Pipeline) -> bool {
    let policies = &*pipeline.policies;
    !pipeline.can_repeat()
        && policies.deadline.is_none()
        && !(policies.rate_limiter.as_ref()).is_some_and(|limiter| limiter.can_wait())
        && !(policies.bulkhead.as_ref()).is_some_and(|bulkhead| bulkhead.can_wait())
}
