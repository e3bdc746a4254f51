//! The breaker layer and the adaptive limit beside tower-resilience's, around a service that answers at once.
//!
//! A call is `poll_ready`, `call` and the future's result. Each thread has a clone of one service, so
//! all threads share one circuit. No runtime is involved.

use std::convert::Infallible;
use std::future::ready;
use std::hint::{black_box, spin_loop};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use breakerbox::{Breaker, Bulkhead, Outcome, Pipeline, PipelineBuilder};
use breakerbox_tower::{BreakerLayer, PipelineLayer};
use harness::{Contender, compare};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_resilience_adaptive::{Aimd, Gradient2, IntoLayer, Vegas};
use tower_resilience_circuitbreaker::CircuitBreakerLayer;

/// Spins while a future waits for a lock, which is cheaper than the wake-up that a runtime would need.
fn finish<T, E>(future: impl Future<Output = Result<T, E>>) {
    let mut future = pin!(future);
    loop {
        match future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(result) => return assert!(black_box(result).is_ok(), "a call was refused"),
            Poll::Pending => spin_loop(),
        }
    }
}

fn reused<'a>(name: &'a str, service: &'a (impl Service<u64> + Clone + Sync)) -> Contender<'a> {
    Contender::per_thread(name, move || {
        let mut service = service.clone();
        move |n| finish(async { service.ready().await?.call(black_box(n)).await })
    })
}

fn oneshot<'a>(name: &'a str, service: &'a (impl Service<u64> + Clone + Sync)) -> Contender<'a> {
    Contender::per_thread(name, move || {
        let mut service = service.clone();
        move |n| finish((&mut service).oneshot(black_box(n)))
    })
}

fn cloned<'a>(name: &'a str, service: &'a (impl Service<u64> + Clone + Sync)) -> Contender<'a> {
    Contender::new(name, move |n| finish(service.clone().oneshot(black_box(n))))
}

fn adaptive_limit() {
    let inner = service_fn(|n: u64| ready(Ok::<_, Infallible>(n)));
    let layered = |pipeline: PipelineBuilder| {
        PipelineLayer::new(pipeline.build().expect("it needs no timer"), |_| None).layer(inner)
    };
    let limit = layered(Pipeline::builder().bulkhead(Bulkhead::adaptive()));
    let with_breaker = layered(Pipeline::builder().adaptive());
    // Only on a runtime of several threads can a pipeline tell that time is never paused, and so read
    // the system's coarse clock in place of tokio's.
    let runtime = tokio::runtime::Runtime::new().expect("threads can be started");
    let on_runtime = runtime.block_on(async { layered(Pipeline::builder().adaptive()) });
    let bulkhead = Bulkhead::adaptive();
    let bare = Contender::new("breakerbox", |_| {
        let permit = bulkhead.try_acquire().expect("a call was refused");
        black_box(permit).record(Outcome::Success);
    });
    let valid = "the defaults are valid";
    let aimd = Aimd::builder()
        .build()
        .expect(valid)
        .into_layer()
        .layer(inner);
    let vegas = Vegas::builder()
        .build()
        .expect(valid)
        .into_layer()
        .layer(inner);
    let gradient = Gradient2::builder()
        .build()
        .expect(valid)
        .into_layer()
        .layer(inner);
    for (case, target, ours) in [
        ("adaptive limit, bare", Some([3.0; 2]), bare),
        (
            "adaptive limit, as a layer",
            Some([3.0; 2]),
            reused("breakerbox", &limit),
        ),
        (
            "adaptive limit and breaker, as a layer",
            Some([1.5, 4.0]),
            reused("breakerbox", &with_breaker),
        ),
        (
            "adaptive pipeline, built on a runtime",
            Some([1.5, 4.0]),
            reused("breakerbox", &on_runtime),
        ),
    ] {
        let contenders = [
            ours,
            reused("tower-resilience's limiter, AIMD", &aimd),
            reused("tower-resilience's limiter, Vegas", &vegas),
            reused("tower-resilience's limiter, Gradient2", &gradient),
        ];
        compare(case, target, &contenders);
    }
}

fn main() {
    let inner = service_fn(|n: u64| ready(Ok::<_, Infallible>(n)));
    let ours = BreakerLayer::new(Breaker::new()).layer(inner);
    let peer = CircuitBreakerLayer::builder().build();
    let peer = peer.expect("the defaults are valid").layer(inner);
    let pipeline = Pipeline::builder().breaker(Breaker::new()).build();
    let pipeline = PipelineLayer::new(pipeline.expect("it needs no timer"), |_| None).layer(inner);

    compare(
        "breaker layer, a clone for each thread",
        Some([6.0, 20.0]),
        &[
            reused("breakerbox", &ours),
            reused("tower-resilience", &peer),
        ],
    );
    compare(
        "pipeline layer with only a breaker",
        Some([2.0, 8.0]),
        &[
            reused("breakerbox", &pipeline),
            reused("tower-resilience's breaker layer", &peer),
        ],
    );
    compare(
        "the same, through tower's Oneshot",
        None,
        &[
            oneshot("breakerbox", &ours),
            oneshot("tower-resilience", &peer),
        ],
    );
    compare(
        "breaker layer, a clone for each call",
        None,
        &[
            cloned("breakerbox", &ours),
            cloned("tower-resilience", &peer),
        ],
    );
    adaptive_limit();
}
