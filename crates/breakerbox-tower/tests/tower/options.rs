//! Priorities and deadlines that travel with requests.

use std::future::pending;
use std::time::Duration;

use axum::body::Body;
use axum::routing::get;
use axum::{Extension, Router};
use breakerbox::{
    Attempt, Bulkhead, CallOptions, ManualClock, Pipeline, PipelineBuilder, Priority, Retry,
};
use breakerbox_tower::{ErrorExt, PipelineLayer, ServerLayer};
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

fn a_minute(clock: &ManualClock) -> CallOptions {
    CallOptions::new().with_deadline_on(clock.clone(), MINUTE)
}

/// A pipeline that retries, and a server that takes 100 ms to fail once and then answers with the
/// `grpc-timeout` that it was sent.
async fn rig() -> (PipelineBuilder, ManualClock, Server) {
    let (clock, retry) = (ManualClock::new(), Retry::builder().backoff(Duration::ZERO));
    let builder = Pipeline::builder()
        .timer(clock.clone())
        .retry(retry.build().unwrap());
    let time = clock.clone();
    let server = Server::start(move |number, request| {
        time.advance(BACKOFF);
        async move {
            let timeout = request.headers().get("grpc-timeout");
            let timeout = timeout.map_or("none", |it| it.to_str().unwrap());
            reply(
                if number == 0 { 503 } else { 200 },
                full(timeout.to_owned()),
            )
        }
    })
    .await;
    (builder, clock, server)
}

#[tokio::test]
async fn a_retry_is_sent_what_remains_of_the_deadline() {
    for (has_deadline, sent) in [(true, "59900000u"), (false, "none")] {
        let (builder, clock, server) = rig().await;
        let (sender, attempts) = std::sync::mpsc::channel();
        let noting = client().map_request(move |request: Request<_>| {
            let attempt = request.extensions().get::<Attempt>();
            sender.send(attempt.map(Attempt::number)).unwrap();
            request
        });
        let mut request = server.get("/");
        if has_deadline {
            request.extensions_mut().insert(a_minute(&clock));
        }
        let guarded = PipelineLayer::http(builder.build().unwrap()).layer(noting);
        let response = soon(guarded.oneshot(request)).await.unwrap();
        assert_eq!(text(response.into_body()).await, sent);
        assert_eq!(
            Vec::from_iter(attempts.try_iter()),
            [has_deadline.then_some(1), Some(2)]
        );
    }
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn the_middleware_sends_the_deadline_and_its_errors_need_no_downcast() {
    let (builder, clock, server) = rig().await;
    let bulkhead = Bulkhead::new(1).unwrap();
    let pipeline = builder.bulkhead(bulkhead.clone()).build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(client)
        .with(breakerbox_tower::PipelineMiddleware::new(pipeline))
        .build();
    let options = a_minute(&clock);
    let hurried = || {
        client
            .get(&server.url)
            .with_extension(options.clone())
            .send()
    };
    assert_eq!(hurried().await.unwrap().text().await.unwrap(), "59900000u");
    clock.advance(MINUTE);
    let late = hurried().await.unwrap_err();
    let _slot = bulkhead.try_acquire().unwrap();
    let low = client.get(&server.url).with_extension(Priority::Low);
    let refused = low.send().await.unwrap_err();
    assert!(late.is_timed_out() && !late.is_rejected() && refused.is_rejected());
    assert_eq!((server.hits(), bulkhead.snapshot().rejected_low), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_timeout_that_passes_is_no_failure_of_the_server() {
    let breaker = counter();
    let pipeline = Pipeline::builder()
        .breaker(breaker.clone())
        .build()
        .unwrap();
    let slow = service_fn(|_| pending::<Result<Response<AnyBody>, std::io::Error>>());
    let request = Request::post("/")
        .header("grpc-timeout", "5m")
        .body(full(""))
        .unwrap();
    let guarded = PipelineLayer::http(pipeline).layer(slow);
    assert!(guarded.oneshot(request).await.unwrap_err().is_timed_out());
    assert_eq!(counts(&breaker), (0, 0));
}

#[tokio::test]
async fn a_grpc_status_that_comes_at_the_deadline_is_no_failure() {
    for (waited, failures) in [(MINUTE / 2, 1), (MINUTE, 0)] {
        let (breaker, clock, (mut sender, body)) = (counter(), ManualClock::new(), stream());
        let mut head = reply(200, body);
        head.headers_mut()
            .insert("content-type", "application/grpc".parse().unwrap());
        let server = Server::scripted([head]).await;
        let pipeline = Pipeline::builder()
            .breaker(breaker.clone())
            .build()
            .unwrap();
        let mut request = server.get("/");
        request.extensions_mut().insert(a_minute(&clock));
        let guarded = PipelineLayer::http(pipeline).layer(client());
        let response = soon(guarded.oneshot(request)).await.unwrap();
        clock.advance(waited);
        // The body ends with no status, as when a server gives up.
        sender.send_data("".into()).await.unwrap();
        drop(sender);
        text(response.into_body()).await;
        assert_eq!(counts(&breaker).1, failures);
    }
}

#[tokio::test]
async fn a_response_that_begins_just_before_the_deadline_keeps_its_slot() {
    let (bulkhead, clock) = (Bulkhead::new(1).unwrap(), ManualClock::new());
    let pipeline = Pipeline::builder().bulkhead(bulkhead.clone());
    let server = Server::scripted([reply(200, full("late"))]).await;
    let mut request = server.get("/");
    let nearly_over = CallOptions::new().with_deadline_on(clock.clone(), Duration::from_millis(1));
    request.extensions_mut().insert(nearly_over);
    let guarded = PipelineLayer::http(pipeline.timer(clock).build().unwrap()).layer(client());
    let response = soon(guarded.oneshot(request)).await.unwrap();
    assert_eq!(bulkhead.in_flight(), 1);
    text(response.into_body()).await;
    assert_eq!(bulkhead.in_flight(), 0);
}

fn app(layer: ServerLayer) -> Router {
    let tell = |Extension(options): Extension<CallOptions>| async move {
        format!("{} {:?}", options.priority(), options.time_left())
    };
    let routes = Router::new().route("/hang", get(pending::<()>));
    routes.fallback(tell).layer(layer)
}

async fn ask(app: &Router, path: &str, timeout: &str) -> (u16, String) {
    let request = Request::get(path).header("grpc-timeout", timeout);
    let response = app
        .clone()
        .oneshot(request.body(Body::empty()).unwrap())
        .await
        .unwrap();
    (response.status().as_u16(), text(response.into_body()).await)
}

#[tokio::test(start_paused = true)]
async fn a_handler_gets_its_priority_and_the_shortest_time_limit() {
    let breaker = counter();
    let builder = Pipeline::builder().breaker(breaker.clone());
    let layer = ServerLayer::new(builder.timeout(Duration::from_secs(5)).build().unwrap());
    let app = app(layer.with_priority(|head| match head.uri.path() {
        "/checkout" => Priority::Critical,
        _ => Priority::Low,
    }));
    for (path, timeout, status, told) in [
        ("/checkout", "2S", 200, "critical Some(1.9s)"),
        ("/", "1H", 200, "low Some(4.9s)"),
        ("/", "soon", 200, "low Some(4.9s)"),
        ("/", "0m", 504, ""),
        ("/hang", "20m", 504, ""),
    ] {
        assert_eq!(ask(&app, path, timeout).await, (status, told.into()));
    }
    assert_eq!(counts(&breaker), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_of_any_type_can_have_a_priority() {
    let bulkhead = Bulkhead::new(1).unwrap();
    let pipeline = Pipeline::builder()
        .bulkhead(bulkhead.clone())
        .build()
        .unwrap();
    let layer = PipelineLayer::new(pipeline, |_| None).with_options(|level: &Priority| *level);
    let service = layer.layer(service_fn(|_| async { Ok::<_, std::io::Error>(()) }));
    let slot = bulkhead.with_priority(Priority::Low).try_acquire().unwrap();
    assert!(
        service
            .clone()
            .oneshot(Priority::Low)
            .await
            .unwrap_err()
            .is_rejected()
    );
    let mut normal = Box::pin(service.oneshot(Priority::Normal));
    assert!(poll_once(&mut normal).is_pending());
    drop(slot);
    normal.await.unwrap();
}
