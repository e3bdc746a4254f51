//! A call through a pipeline in which nothing queues or repeats. It does what [`run_work`] would, in a
//! future that is a fraction of the size.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::run_work;
use crate::pipeline::held::Held;
use crate::pipeline::work::Work;
use crate::{Breaker, Error, Outcome, Pipeline};

/// For a pipeline that [`is_direct`].
pub async fn run_direct<T, E, F, Target, W>(
    pipeline: &Pipeline,
    breaker: Option<&Breaker>,
    mut work: W,
) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Attempt = F, Target = Target>,
{
    let (policies, mut target) = (&*pipeline.policies, work.target());
    let Poll::Ready(ready) = poll_fn(|cx| Poll::Ready(W::poll_ready(&mut target, cx))).await else {
        drop(target);
        return Box::pin(run_work(pipeline, breaker, work)).await;
    };
    let mut held = Held::default();
    if let Some(limiter) = &policies.rate_limiter {
        limiter.try_acquire(1)?;
    }
    if let Some(bulkhead) = &policies.bulkhead {
        held.slot = Some(bulkhead.try_acquire()?);
    }
    held.admit([breaker, policies.breaker.as_ref()], work.on_drop())?;
    let mut result = match ready {
        Ok(()) => {
            let mut call = pin!(held.fail_on_panic(|slot| work.start(target, slot)));
            let call = poll_fn(|cx| held.fail_on_panic(|_| call.as_mut().poll(cx)));
            match &policies.timeout {
                Some(timeout) => {
                    let finished = timeout.run(pipeline.timer(), call).await;
                    finished.inspect_err(|_| held.record(Outcome::Failure))?
                }
                None => call.await,
            }
        }
        Err(error) => Err(error),
    };
    work.settle(&mut result, &mut held);
    result.map_err(Error::Inner)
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
