//! The pipeline layer on any service, and tower's contract for its retries and backups.

use std::future::pending;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use breakerbox::{Hedge, Mode, Outcome, Pipeline, Registry, Rejected, RetryDecision, TimedOut};
use breakerbox::{ManualClock, RateLimiter, RejectedKind};
use breakerbox_tower::{BoxError, BreakerLayer, PipelineLayer};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

fn always<T: Clone>(request: &T) -> Option<T> {
    Some(request.clone())
}

fn hang(_: ()) -> std::future::Pending<Result<(), BoxError>> {
    pending()
}

#[tokio::test]
async fn each_retry_calls_an_instance_that_was_made_ready_and_the_first_reuses_the_callers() {
    let (inner, state) = Strict::new(service_fn(obey));
    let service = PipelineLayer::new(retrying().0.build().unwrap(), always).layer(inner);
    let error = tokio::spawn(service.oneshot(false)).await.unwrap();
    assert_eq!(error.unwrap_err().to_string(), "down");
    assert_eq!(
        (state.calls.load(SeqCst), state.readied.load(SeqCst)),
        (4, 4)
    );
}

#[tokio::test]
async fn retries_get_through_a_concurrency_limit_of_one() {
    let (breaker, (pipeline, _)) = (counter(), retrying());
    let pipeline = pipeline.breaker(breaker.clone()).build().unwrap();
    let service = ServiceBuilder::new()
        .layer(PipelineLayer::new(pipeline, always))
        .concurrency_limit(1)
        .service_fn(obey);
    soon(service.oneshot(false)).await.unwrap_err();
    assert_eq!(counts(&breaker), (0, 4));
}

#[test]
fn a_backup_waits_until_its_instance_is_ready() {
    let clock = ManualClock::new();
    let (inner, state) = Strict::new(service_fn(hang));
    let layer = PipelineLayer::new(hedging(&clock).build().unwrap(), always);
    let mut call = layer.layer(inner).oneshot(());
    assert!(poll_once(&mut call).is_pending());

    clock.advance(HEDGE_DELAY);
    for (busy, calls) in [(true, 1), (false, 2)] {
        state.busy.store(busy, SeqCst);
        assert!(poll_once(&mut call).is_pending());
        assert_eq!(state.calls.load(SeqCst), calls);
    }
}

#[test]
fn every_backup_of_every_retry_has_a_request_and_a_ready_instance() {
    let clock = ManualClock::new();
    let hedge = Hedge::builder(HEDGE_DELAY).backups(2).build().unwrap();
    let pipeline = retrying()
        .0
        .timer(clock.clone())
        .hedge(hedge)
        .timeout(HEDGE_DELAY * 5);
    let (inner, state) = Strict::new(service_fn(hang));
    let layer = PipelineLayer::new(pipeline.build().unwrap(), always);
    let mut call = layer.layer(inner).oneshot(());
    while poll_once(&mut call).is_pending() {
        clock.advance(HEDGE_DELAY);
    }
    assert_eq!(state.calls.load(SeqCst), 3 * 4);
}

#[test]
fn it_waits_for_the_inner_service_unless_the_circuit_is_open() {
    let breaker = counter();
    let pipeline = Pipeline::builder().breaker(breaker.clone());
    let (inner, state) = Strict::new(service_fn(obey));
    let mut service = PipelineLayer::new(pipeline.build().unwrap(), always).layer(inner);
    state.busy.store(true, SeqCst);
    assert!(poll_once(&mut service.ready()).is_pending());

    breaker.set_mode(Mode::ForcedOpen);
    let Poll::Ready(Err(error)) = poll_once(&mut service.clone().oneshot(true)) else {
        panic!("an open circuit should reject at once");
    };
    assert!(error.is::<Rejected>());

    // The circuit closes between `poll_ready` and `call`.
    assert!(poll_once(&mut service.ready()).is_ready());
    breaker.reset();
    let mut call = service.call(true);
    assert!(poll_once(&mut call).is_pending());
    state.busy.store(false, SeqCst);
    assert!(matches!(poll_once(&mut call), Poll::Ready(Ok(()))));
}

#[tokio::test]
async fn clones_share_the_limits_and_the_cause_can_be_downcast() {
    let clock = ManualClock::new();
    let limiter = RateLimiter::builder(per_minute(1)).clock(clock.clone());
    let pipeline = Pipeline::builder().timer(clock.clone()).timeout(COOLDOWN);
    let pipeline = pipeline.rate_limiter(limiter.build().unwrap());
    let service = PipelineLayer::new(pipeline.build().unwrap(), always).layer(service_fn(hang));

    let mut first = service.clone().oneshot(());
    assert!(poll_once(&mut first).is_pending());
    let refused = service.oneshot(()).await.unwrap_err();
    assert_eq!(
        refused.downcast::<Rejected>().unwrap().kind(),
        RejectedKind::RateLimited
    );

    clock.advance(COOLDOWN);
    assert!(first.await.unwrap_err().is::<TimedOut>());
}

#[tokio::test]
async fn a_request_that_cannot_be_copied_is_sent_once() {
    struct Unique;
    let (inner, state) = Strict::new(service_fn(|Unique| obey(false)));
    let service = PipelineLayer::new(retrying().0.build().unwrap(), |_| None).layer(inner);
    service.oneshot(Unique).await.unwrap_err();
    assert_eq!(state.calls.load(SeqCst), 1);
}

#[tokio::test]
async fn a_closure_says_what_counts_and_what_is_retried() {
    let (breaker, (pipeline, _)) = (counter(), retrying());
    let pipeline = pipeline.breaker(breaker.clone()).build().unwrap();
    let layer = PipelineLayer::new(pipeline, always).classify(|result| match result {
        Ok(()) => (Outcome::Success, RetryDecision::Retry),
        Err(_) => (Outcome::Failure, RetryDecision::Stop),
    });
    let service = layer.layer(service_fn(obey));
    service.clone().oneshot(true).await.unwrap();
    service.oneshot(false).await.unwrap_err();
    assert_eq!(counts(&breaker), (4, 1));
}

#[tokio::test]
async fn the_rejection_of_a_layer_further_in_is_neither_retried_nor_counted() {
    let (outer, inner) = (counter(), counter());
    inner.set_mode(Mode::ForcedOpen);
    let pipeline = retrying().0.breaker(outer.clone()).build().unwrap();
    let service = ServiceBuilder::new()
        .layer(PipelineLayer::new(pipeline, always))
        .layer(BreakerLayer::new(inner.clone()))
        .service_fn(obey);
    assert!(service.oneshot(true).await.unwrap_err().is::<Rejected>());
    assert_eq!(
        (inner.snapshot().total_rejected, counts(&outer)),
        (1, (0, 0))
    );
}

#[tokio::test]
async fn a_keyed_breaker_and_the_pipelines_own_both_apply() {
    let (own, registry) = (counter(), Registry::new());
    let pipeline = retrying().0.breaker(own.clone()).build().unwrap();
    let key = |ok: &bool| ok.to_string();
    let (inner, state) = Strict::new(service_fn(obey));
    let layer = PipelineLayer::new(pipeline, always).keyed(registry.clone(), key);
    let service = layer.layer(inner);
    service.clone().oneshot(false).await.unwrap_err();
    assert_eq!(
        (counts(&registry.get("false")), counts(&own)),
        ((0, 4), (0, 4))
    );
    own.set_mode(Mode::ForcedOpen);
    let error = service.clone().oneshot(true).await.unwrap_err();
    assert!(error.is::<Rejected>());
    own.reset();

    state.busy.store(true, SeqCst);
    registry.get("true").set_mode(Mode::ForcedOpen);
    assert!(
        soon(service.oneshot(true))
            .await
            .unwrap_err()
            .is::<Rejected>()
    );
}

#[tokio::test]
async fn a_retry_that_a_layer_further_in_rejects_leaves_the_real_error() {
    let service = ServiceBuilder::new()
        .layer(PipelineLayer::new(retrying().0.build().unwrap(), always))
        .layer(BreakerLayer::new(opens_after(1).0))
        .service_fn(obey);
    let error = service.clone().oneshot(false).await.unwrap_err();
    assert_eq!(error.to_string(), "down");
    assert!(service.oneshot(true).await.unwrap_err().is::<Rejected>());
}
