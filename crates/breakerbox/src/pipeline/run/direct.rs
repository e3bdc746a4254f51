//! A call through a pipeline in which nothing queues or repeats. The result is the same as with
//! [`run_work`], but the future is a fraction of the size.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::run_work;
use crate::judgement::{AttemptEnd, without_result};
use crate::pipeline::PolicySet;
use crate::pipeline::permits::Permits;
use crate::pipeline::work::{Start, Work};
use crate::{Breaker, CallOptions, Error, Outcome, Rejected};

static NO_OPTIONS: CallOptions = CallOptions::new();

/// Runs `work` through a pipeline for which [`is_direct`] holds, and gives the result to `finish`.
// An `async fn`, or a second future around this future, would hold and copy each argument twice.
#[allow(clippy::manual_async_fn)]
#[inline]
pub(crate) fn run_direct<T, E, F, Target, W, Output>(
    policies: Arc<PolicySet>,
    breaker: Option<Breaker>,
    mut work: W,
    finish: impl FnOnce(Result<T, Error<E>>) -> Output,
) -> impl Future<Output = Output>
where
    F: Future<Output = Result<T, E>>,
    W: Work<Value = T, Error = E, Future = F, Target = Target>,
{
    async move {
        let mut target = work.target();
        let polled = poll_fn(|cx| Poll::Ready(W::poll_ready(&mut target, cx))).await;
        let Poll::Ready(ready) = polled else {
            drop(target);
            let waiting = run_work(&policies, &NO_OPTIONS, breaker.as_ref(), work);
            return finish(Box::pin(waiting).await);
        };
        let mut permits = Permits::default();
        if let Err(rejected) = admit(&policies, breaker.as_ref(), work.on_drop(), &mut permits) {
            return finish(policies.count_call(without_result(rejected)));
        }
        let finished = match ready {
            Ok(()) => {
                #[cfg(feature = "tracing")]
                let span = policies.attempt_span(1);
                let mut call = pin!(permits.fail_on_panic(|slot| {
                    #[cfg(feature = "tracing")]
                    let _span = span.enter();
                    let start = Start {
                        number: 1,
                        policies: &policies,
                        options: &NO_OPTIONS,
                        deadline: None,
                        slot,
                    };
                    work.start(target, start)
                }));
                let call = poll_fn(|cx| {
                    #[cfg(feature = "tracing")]
                    let _span = span.enter();
                    permits.fail_on_panic(|_| call.as_mut().poll(cx))
                });
                match &policies.timeout {
                    Some(timeout) => {
                        let finished = timeout.run(policies.timer(), call).await;
                        finished.inspect_err(|_| permits.record(Outcome::Failure))
                    }
                    None => Ok(call.await),
                }
            }
            Err(error) => Ok(Err(error)),
        };
        finish(policies.count_call(match finished {
            Ok(mut result) => {
                let judged = work.settle(&mut result, &mut permits);
                (result.map_err(Error::Inner), AttemptEnd::judged(judged))
            }
            Err(timed_out) => without_result(timed_out),
        }))
    }
}

#[inline(always)]
fn admit(
    policies: &PolicySet,
    breaker: Option<&Breaker>,
    on_drop: Option<Outcome>,
    permits: &mut Permits,
) -> Result<(), Rejected> {
    if let Some(limiter) = &policies.rate_limiter {
        limiter.try_acquire(1)?;
    }
    if let Some(bulkhead) = &policies.bulkhead {
        // The slot is written in place, which is quicker than moving it through a `Result`.
        let claim = bulkhead.claim();
        permits.slot = bulkhead.take_free_slot(claim);
        if permits.slot.is_none() {
            return Err(bulkhead.reject(claim));
        }
    }
    let breakers = [breaker, policies.breaker.as_ref()];
    policies.note_patience(breakers, None);
    permits.admit(breakers, on_drop)
}

/// Whether the pipeline has nothing that queues or repeats.
#[inline]
pub(crate) fn is_direct(policies: &PolicySet) -> bool {
    !policies.can_repeat()
        && policies.deadline.is_none()
        && !(policies.rate_limiter.as_ref()).is_some_and(|limiter| limiter.can_wait())
        && !(policies.bulkhead.as_ref()).is_some_and(|bulkhead| bulkhead.can_wait())
}
