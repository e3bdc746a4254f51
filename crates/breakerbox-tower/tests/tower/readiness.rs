//! Layers over an inner service that reserves capacity in `poll_ready`. Time is tokio's, paused.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use breakerbox::{Breaker, Bulkhead, Mode, Pipeline, PipelineBuilder, Rate, RateLimiter, Registry};
use breakerbox::{Rejected, Retry, State, TimedOut};
use breakerbox_tower::{BoxError, BreakerLayer, KeyedBreakerLayer, PipelineLayer, ServerLayer};
use http::Request;
use tokio::time::{Instant, sleep, timeout};
use tower::limit::ConcurrencyLimit;
use tower::util::BoxCloneService;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

const WORK: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_millis(110);

type Limited = ConcurrencyLimit<BoxCloneService<bool, (), BoxError>>;

async fn work(ok: bool) -> Result<(), BoxError> {
    sleep(WORK).await;
    obey(ok).await
}

fn limited(limit: usize) -> Limited {
    ConcurrencyLimit::new(service_fn(work).boxed_clone(), limit)
}

/// Makes all the calls at once, and counts those that give `Ok`.
async fn burst<S, R>(service: S, requests: impl IntoIterator<Item = R>) -> usize
where
    S: Service<R, Response: Send, Error: Send, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
{
    let spawn = |request| tokio::spawn(service.clone().oneshot(request));
    let mut good = 0;
    for call in Vec::from_iter(requests.into_iter().map(spawn)) {
        good += usize::from(soon(call).await.unwrap().is_ok());
    }
    good
}

fn queueing(slots: u32) -> PipelineBuilder {
    let retry = Retry::builder().backoff(WORK / 4).build().unwrap();
    let bulkhead = Bulkhead::builder(slots).queue(100).build().unwrap();
    Pipeline::builder().retry(retry).bulkhead(bulkhead)
}

#[tokio::test(start_paused = true)]
async fn retries_and_first_attempts_do_not_deadlock_between_a_bulkhead_and_an_inner_limit() {
    for (slots, limit, calls) in [(1, 1, 3), (4, 4, 39), (4, 8, 39), (8, 4, 39)] {
        let requests = (0..calls).map(|call| call >= calls / 3);
        let layer = PipelineLayer::new(queueing(slots).build().unwrap(), |&ok| Some(ok));
        let good = burst(layer.layer(limited(limit)), requests.clone()).await;
        assert_eq!(good, calls * 2 / 3);

        let service = ServiceBuilder::new()
            .layer(PipelineLayer::http(queueing(slots).build().unwrap()))
            .concurrency_limit(limit)
            .service_fn(|request: Request<_>| async move {
                work(request.uri() == "/true")
                    .await
                    .map(|()| reply(200, full("")))
            });
        let get = |ok| Request::get(format!("/{ok}")).body(full("")).unwrap();
        assert_eq!(burst(service, requests.map(get)).await, calls * 2 / 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_the_rate_limiter_or_is_rejected_keeps_no_capacity() {
    let limiter = RateLimiter::builder(Rate::new(1, COOLDOWN * 10)).max_wait(COOLDOWN * 20);
    let paced = Pipeline::builder().rate_limiter(limiter.build().unwrap());
    let inner = limited(1);
    let service = PipelineLayer::new(paced.build().unwrap(), |_| None).layer(inner.clone());
    service.clone().oneshot(true).await.unwrap();
    let mut waiting = service.oneshot(true);
    assert!(poll_once(&mut waiting).is_pending());
    soon(inner.clone().oneshot(true)).await.unwrap();

    let breaker = counter();
    let guarded = Pipeline::builder().breaker(breaker.clone());
    let mut service = PipelineLayer::new(guarded.build().unwrap(), |_| None).layer(inner.clone());
    service.ready().await.unwrap();
    breaker.set_mode(Mode::ForcedOpen);
    assert!(service.call(true).await.unwrap_err().is::<Rejected>());
    soon(inner.oneshot(true)).await.unwrap();
}

/// Asserts that the breaker saw only successes, and that some calls never started.
fn assert_healthy(breaker: &Breaker, good: usize) {
    assert!((2..50).contains(&good), "{good}");
    assert_eq!(
        (counts(breaker), breaker.state()),
        ((good as u64, 0), State::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_queue_for_the_inner_service_is_not_held_against_the_dependency() {
    for limit in [PipelineBuilder::timeout, PipelineBuilder::deadline] {
        let pipeline = limit(Pipeline::builder(), TIMEOUT).build().unwrap();
        let registry = Registry::new();
        let layer = PipelineLayer::new(pipeline.clone(), |_| None);
        let layer = layer.keyed(registry.clone(), |_: &bool| "client");
        let good = burst(layer.layer(limited(2)), [true; 50]).await;
        assert_healthy(&registry.get("client"), good);

        let server = ServiceBuilder::new()
            .map_result(|reply: Result<http::Response<_>, BoxError>| match reply {
                Ok(reply) if reply.status() == 200 => Ok(()),
                _ => Err(BoxError::from("refused")),
            })
            .layer(ServerLayer::new(pipeline).keyed(registry.clone(), |_: &Request<_>| "server"))
            .concurrency_limit(2)
            .service_fn(|_| async { work(true).await.map(|()| reply(200, full(""))) });
        let good = burst(server, (0..50).map(|_| Request::new(full("")))).await;
        assert_healthy(&registry.get("server"), good);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_behind_an_inner_limit_still_counts() {
    let (registry, pipeline) = (Registry::new(), Pipeline::builder().timeout(TIMEOUT));
    let layer = PipelineLayer::new(pipeline.build().unwrap(), |_| None);
    let service = ServiceBuilder::new()
        .layer(layer.keyed(registry.clone(), |_: &()| "hung"))
        .concurrency_limit(2)
        .service_fn(|()| std::future::pending::<Result<(), BoxError>>());
    for _ in 0..10 {
        assert_eq!(burst(service.clone(), [(); 50]).await, 0);
    }
    assert_eq!(registry.get("hung").state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_readiness_is_bounded_and_only_its_error_counts() {
    let (registry, pipeline) = (Registry::new(), Pipeline::builder().timeout(TIMEOUT));
    let (inner, state) = Strict::new(service_fn(obey));
    let layer = PipelineLayer::new(pipeline.build().unwrap(), |_| None);
    let service = layer.keyed(registry.clone(), |_: &bool| "k").layer(inner);

    state.busy.store(true, SeqCst);
    let started = Instant::now();
    let error = service.clone().oneshot(true).await.unwrap_err();
    assert!(error.is::<TimedOut>() && started.elapsed() < TIMEOUT * 2);
    assert_eq!(counts(&registry.get("k")), (0, 0));

    state.busy.store(false, SeqCst);
    state.broken.store(true, SeqCst);
    let error = service.oneshot(true).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot connect");
    assert_eq!(counts(&registry.get("k")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn the_keyed_breaker_layer_times_a_call_from_when_the_inner_service_is_ready() {
    let clock = breakerbox::ManualClock::new();
    let registry = Registry::builder().clock(clock.clone()).build().unwrap();
    let inner = limited(1);
    let service = KeyedBreakerLayer::new(registry.clone(), |_: &bool| "k").layer(inner.clone());
    let occupant = inner.ready_oneshot().await.unwrap();
    let mut gives_up = Box::pin(service.clone().oneshot(true));
    let mut waits = Box::pin(service.oneshot(true));
    assert!(poll_once(&mut gives_up).is_pending() && poll_once(&mut waits).is_pending());

    clock.advance(COOLDOWN);
    drop((gives_up, occupant));
    soon(waits).await.unwrap();
    assert_eq!(counts(&registry.get("k")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_breaker_service_keeps_its_reservation_until_it_is_dropped() {
    let (breaker, clock) = opens_after(1);
    let service = BreakerLayer::new(breaker.clone()).layer(limited(2));
    let mut rejected = [service.clone(), service.clone()];
    for instance in &mut rejected {
        instance.ready().await.unwrap();
    }
    breaker
        .try_acquire()
        .unwrap()
        .record(breakerbox::Outcome::Failure);
    for instance in &mut rejected {
        assert!(instance.call(true).await.unwrap_err().is::<Rejected>());
    }
    clock.advance(COOLDOWN);
    assert!(
        timeout(COOLDOWN, service.clone().oneshot(true))
            .await
            .is_err()
    );
    drop(rejected);
    soon(service.oneshot(true)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_readiness_is_reported_whichever_limit_ends_it() {
    for deadline in [TIMEOUT, TIMEOUT * 10] {
        let pipeline = Pipeline::builder().timeout(TIMEOUT).deadline(deadline);
        let pipeline = pipeline.build().unwrap();
        let layer = PipelineLayer::new(pipeline.clone(), |_| None);
        let layer = layer.keyed(Registry::new(), |_: &bool| "busy");
        let result = layer.layer(limited(0)).oneshot(true).await;
        assert!(result.unwrap_err().is::<TimedOut>());
        assert_eq!(pipeline.timeout().unwrap().snapshot().timed_out, 1);
    }
}
