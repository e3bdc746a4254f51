//! The breaker layers and tower's contract.

use std::future::{pending, ready};
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use breakerbox::{Mode, Outcome, Registry, Rejected, Settings, State};
use breakerbox_tower::{BoxError, BreakerLayer, Key, KeyedBreakerLayer, PerHost};
use http::Request;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

#[tokio::test]
async fn clones_and_other_services_of_the_layer_share_the_circuit() {
    let (breaker, clock) = opens_after(2);
    let layer = BreakerLayer::new(breaker.clone());
    let (inner, state) = Strict::new(service_fn(obey));
    let mut service = layer.layer(inner.clone());

    let error = service.clone().oneshot(false).await.unwrap_err();
    assert_eq!(error.to_string(), "down");
    layer.layer(inner).oneshot(false).await.unwrap_err();

    let error = service.ready().await.unwrap().call(true).await.unwrap_err();
    let rejected = error.downcast_ref::<Rejected>().unwrap();
    assert_eq!(rejected.retry_after(), Some(COOLDOWN));
    assert_eq!(state.calls.load(SeqCst), 2);
    assert_eq!(breaker.snapshot().total_rejected, 1);

    clock.advance(COOLDOWN);
    for _ in 0..3 {
        service.ready().await.unwrap().call(true).await.unwrap();
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (3, 2)));
}

#[tokio::test]
async fn the_permit_is_taken_in_call_not_before_or_after() {
    let (breaker, clock) = opens_after(1);
    let mut first = BreakerLayer::new(breaker).layer(service_fn(obey));
    first.clone().oneshot(false).await.unwrap_err();
    clock.advance(COOLDOWN);

    let mut second = first.clone();
    first.ready().await.unwrap();
    second.ready().await.unwrap();
    let probe = second.call(true);
    assert!(first.call(true).await.unwrap_err().is::<Rejected>());
    probe.await.unwrap();
}

#[tokio::test]
async fn it_waits_for_the_inner_service_only_while_calls_are_admitted() {
    let breaker = counter();
    let (inner, state) = Strict::new(service_fn(obey));
    let mut service = BreakerLayer::new(breaker.clone()).layer(inner);
    state.busy.store(true, SeqCst);
    assert!(poll_once(&mut service.ready()).is_pending());

    breaker.set_mode(Mode::ForcedOpen);
    let Poll::Ready(Err(error)) = poll_once(&mut service.clone().oneshot(true)) else {
        panic!("an open circuit should reject at once");
    };
    assert!(error.is::<Rejected>());

    state.busy.store(false, SeqCst);
    service.oneshot(true).await.unwrap_err();
    assert_eq!(state.readied.load(SeqCst), 0, "capacity was reserved");
}

#[tokio::test]
async fn a_cooldown_that_ends_between_poll_ready_and_call_never_reaches_an_unready_service() {
    let (breaker, clock) = opens_after(1);
    let (inner, state) = Strict::new(service_fn(obey));
    let service = BreakerLayer::new(breaker.clone()).layer(inner);
    service.clone().oneshot(false).await.unwrap_err();

    let mut finds_it_busy = service.clone().ready_oneshot().await.unwrap();
    let mut finds_it_broken = service.clone().ready_oneshot().await.unwrap();
    let mut finds_it_ready = service.ready_oneshot().await.unwrap();
    clock.advance(COOLDOWN);

    state.busy.store(true, SeqCst);
    assert!(finds_it_busy.call(true).await.unwrap_err().is::<Rejected>());
    state.busy.store(false, SeqCst);

    state.broken.store(true, SeqCst);
    let error = finds_it_broken.call(true).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot connect");
    assert_eq!(breaker.state(), State::Open);
    state.broken.store(false, SeqCst);

    clock.advance(COOLDOWN);
    finds_it_ready.call(true).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test]
async fn readiness_errors_open_the_circuit() {
    let (inner, state) = Strict::new(service_fn(obey));
    let service = BreakerLayer::new(opens_after(2).0).layer(inner);
    state.broken.store(true, SeqCst);
    for expected in ["cannot connect", "cannot connect", "circuit open"] {
        let error = service.clone().oneshot(true).await.unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[tokio::test]
async fn a_closure_classifies() {
    let breaker = counter();
    let service = ServiceBuilder::new()
        .layer(
            BreakerLayer::new(breaker.clone()).classify(|result| match result {
                Ok(()) => Outcome::Failure,
                Err(_) => Outcome::Ignore,
            }),
        )
        .service_fn(obey);
    service.clone().oneshot(true).await.unwrap();
    service.oneshot(false).await.unwrap_err();
    assert_eq!(counts(&breaker), (0, 1));
}

#[test]
fn a_dropped_call_is_ignored_if_young_and_a_failure_if_it_hung() {
    let (breaker, clock) = breaker_with(Settings::default());
    let hang = service_fn(|()| pending::<Result<(), BoxError>>());
    let service = BreakerLayer::new(breaker.clone()).layer(hang);
    for (age, failures) in [(999, 0), (1_000, 1)] {
        let mut call = service.clone().oneshot(());
        assert!(poll_once(&mut call).is_pending());
        clock.advance(Duration::from_millis(age));
        drop(call);
        assert_eq!(counts(&breaker), (0, failures));
    }
}

#[tokio::test]
async fn a_panic_in_call_or_in_the_future_is_a_failure() {
    let breaker = counter();
    let service = BreakerLayer::new(breaker.clone()).layer(service_fn(|early: bool| {
        assert!(!early, "in call");
        async move {
            assert!(early, "in the future");
            Ok::<_, BoxError>(())
        }
    }));
    for early in [true, false] {
        let task = tokio::spawn(service.clone().oneshot(early));
        assert!(task.await.unwrap_err().is_panic());
    }
    assert_eq!(counts(&breaker), (0, 2));
}

#[tokio::test]
async fn it_needs_neither_send_nor_clone_nor_static() {
    let local = std::rc::Rc::new(7);
    let mut calls = 0;
    let inner = service_fn(|()| {
        calls += 1;
        ready(Ok::<_, BoxError>(&local))
    });
    let service = BreakerLayer::new(counter()).layer(inner);
    assert_eq!(**service.oneshot(()).await.unwrap(), 7);
    assert_eq!(calls, 1);
}

#[tokio::test]
async fn one_key_opens_alone_and_does_not_wait_for_the_inner_service() {
    let settings = Settings::consecutive(1, Duration::from_secs(3_600));
    let registry = Registry::builder().defaults(settings).build().unwrap();
    let (inner, state) = Strict::new(service_fn(obey));
    let key = |ok: &bool| if *ok { "good" } else { "bad" };
    let service = KeyedBreakerLayer::new(registry.clone(), key).layer(inner);

    service.clone().oneshot(false).await.unwrap_err();
    service.clone().oneshot(true).await.unwrap();
    assert_eq!(registry.get("bad").state(), State::Open);
    assert_eq!(counts(&registry.get("good")), (1, 0));

    state.busy.store(true, SeqCst);
    assert!(poll_once(&mut service.clone().oneshot(true)).is_pending());
    let error = soon(service.oneshot(false)).await.unwrap_err();
    assert!(error.is::<Rejected>());
}

#[test]
fn a_host_has_one_key_however_it_is_spelled_and_no_password_in_it() {
    for (uri, host_header, key) in [
        ("https://example.com/a?b", None, "example.com"),
        ("https://EXAMPLE.com:443/", None, "example.com"),
        ("http://user:secret@example.com:80/", None, "example.com"),
        ("http://example.com:443/", None, "example.com:443"),
        ("http://[::1]:8080/", None, "[::1]:8080"),
        ("http://a.example/", Some("b.example"), "a.example"),
        ("/path", Some("B.example:8080"), "b.example:8080"),
        ("/path", Some("not a host"), "(no host)"),
        ("/path", None, "(no host)"),
    ] {
        let mut request = Request::get(uri);
        if let Some(host) = host_header {
            request = request.header("host", host);
        }
        assert_eq!(PerHost.key(&request.body(()).unwrap()), key, "{uri}");
    }
}

#[test]
fn a_call_through_the_breaker_layer_allocates_nothing() {
    let breaker = counter();
    let mut service = BreakerLayer::new(breaker.clone()).layer(service_fn(obey));
    let mut call = || assert!(poll_once(&mut (&mut service).oneshot(true)).is_ready());
    (0..2).for_each(|_| call());
    let allocations = allocation_counter::measure(|| (0..100).for_each(|_| call()));
    assert_eq!((allocations.count_total, counts(&breaker)), (0, (102, 0)));
}
