//! The server layer on an axum server.

use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::{MatchedPath, Path, Request};
use axum::routing::{any, get};
use axum::{Router, body::Body};
use breakerbox::{Bulkhead, ManualClock, Pipeline, PipelineBuilder, RateLimiter, Registry};
use breakerbox::{Rejected, Settings, TimedOut};
use breakerbox_tower::ServerLayer;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::ServiceExt;

use crate::support::*;

async fn crash() {
    panic!("a bug in the handler");
}

fn routes() -> Router {
    let status = |Path(status)| async move { StatusCode::from_u16(status).unwrap() };
    let careless_upload = |body: Body| async {
        let stored = body.collect().await;
        stored
            .map(drop)
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/status/{status}", get(status))
        .route("/hang", get(pending::<()>))
        .route("/crash", get(crash))
        .route("/upload", any(careless_upload))
        .route("/echo", any(|body: Body| async { body }))
}

fn guarded(pipeline: PipelineBuilder) -> Router {
    routes().route_layer(ServerLayer::new(pipeline.build().unwrap()))
}

async fn serve(app: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// The status, and `Retry-After` in seconds.
async fn fetch(address: SocketAddr, path: &str) -> (u16, Option<u64>) {
    let uri = format!("http://{address}{path}").parse().unwrap();
    let response = soon(client::<Body>().get(uri)).await.unwrap();
    let wait = response.headers().get("retry-after");
    let wait = wait.map(|wait| wait.to_str().unwrap().parse().unwrap());
    (response.status().as_u16(), wait)
}

async fn write(address: SocketAddr, request: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

#[tokio::test]
async fn an_open_circuit_answers_503_with_the_rest_of_the_cooldown() {
    let (breaker, clock) = opens_after(1);
    let address = serve(guarded(Pipeline::builder().breaker(breaker))).await;
    assert_eq!(fetch(address, "/status/404").await, (404, None));
    assert_eq!(fetch(address, "/status/500").await, (500, None));
    clock.advance(Duration::from_millis(1_500));
    assert_eq!(fetch(address, "/status/200").await, (503, Some(4)));
    clock.advance(COOLDOWN);
    assert_eq!(fetch(address, "/status/200").await, (200, None));
}

#[tokio::test]
async fn a_rate_limit_answers_429_and_the_breaker_does_not_see_it() {
    let limiter = RateLimiter::builder(per_minute(1)).clock(ManualClock::new());
    let (breaker, limiter) = (counter(), limiter.build().unwrap());
    let address = serve(guarded(
        Pipeline::builder()
            .rate_limiter(limiter)
            .breaker(breaker.clone()),
    ))
    .await;
    assert_eq!(fetch(address, "/status/200").await, (200, None));
    assert_eq!(fetch(address, "/status/200").await, (429, Some(60)));
    assert_eq!(counts(&breaker), (1, 0));
}

#[tokio::test]
async fn a_full_bulkhead_answers_503_and_a_timeout_504() {
    let ((breaker, clock), bulkhead) = (opens_after(10), Bulkhead::new(1).unwrap());
    let pipeline = Pipeline::builder().timer(clock.clone()).timeout(COOLDOWN);
    let address = serve(guarded(
        pipeline.bulkhead(bulkhead.clone()).breaker(breaker.clone()),
    ))
    .await;
    let hung = tokio::spawn(fetch(address, "/hang"));
    until(|| bulkhead.available() == 0).await;
    assert_eq!(fetch(address, "/status/200").await, (503, Some(1)));

    clock.advance(COOLDOWN);
    assert_eq!(hung.await.unwrap(), (504, None));
    assert_eq!(counts(&breaker), (0, 1));
}

#[tokio::test]
async fn a_client_that_leaves_is_not_counted_however_long_it_waited() {
    let head = |path| format!("PUT {path} HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nhalf");
    for request in [
        "GET /hang HTTP/1.1\r\nhost: a\r\n\r\n".into(),
        head("/upload"),
    ] {
        let (breaker, clock) = breaker_with(Settings::default());
        let bulkhead = Bulkhead::new(1).unwrap();
        let pipeline = Pipeline::builder().bulkhead(bulkhead.clone());
        let address = serve(guarded(pipeline.breaker(breaker.clone()))).await;
        let socket = write(address, &request).await;
        until(|| bulkhead.available() == 0).await;
        clock.advance(Duration::from_secs(60));

        drop(socket);
        until(|| bulkhead.available() == 1).await;
        assert_eq!(
            (counts(&breaker), breaker.snapshot().total_ignored),
            ((0, 0), 1),
            "{request}"
        );
    }
}

#[tokio::test]
async fn a_response_that_breaks_because_the_upload_did_adds_no_failure() {
    let (breaker, bulkhead) = (counter(), Bulkhead::new(1).unwrap());
    let pipeline = Pipeline::builder().bulkhead(bulkhead.clone());
    let address = serve(guarded(pipeline.breaker(breaker.clone()))).await;
    let request = "PUT /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nhalf";
    let mut socket = write(address, request).await;
    soon(socket.read_u8()).await.unwrap();
    socket.shutdown().await.unwrap();
    until(|| bulkhead.available() == 1).await;
    assert_eq!(counts(&breaker), (1, 0));
}

fn get_request(path: &str) -> Request {
    Request::get(path).body(Body::empty()).unwrap()
}

#[tokio::test]
async fn a_panic_is_a_failure_and_no_handler_runs_twice() {
    let breaker = counter();
    let app = guarded(retrying().0.breaker(breaker.clone()));
    let crashed = tokio::spawn(app.clone().oneshot(get_request("/crash"))).await;
    assert!(crashed.unwrap_err().is_panic());
    app.oneshot(get_request("/status/500")).await.unwrap();
    assert_eq!(counts(&breaker), (0, 2));
}

#[tokio::test]
async fn an_answer_carries_its_cause_for_the_layers_outside() {
    let (breaker, clock) = opens_after(1);
    let limit = Duration::from_micros(5);
    let app = guarded(
        Pipeline::builder()
            .timer(clock.clone())
            .timeout(limit)
            .breaker(breaker),
    );
    let mut request = get_request("/hang");
    request
        .headers_mut()
        .insert("content-type", "application/grpc".parse().unwrap());
    let mut hung = app.clone().oneshot(request);
    assert!(poll_once(&mut hung).is_pending());
    clock.advance(limit);
    let timed_out = hung.await.unwrap();
    assert_eq!(
        timed_out.extensions().get::<TimedOut>().unwrap().limit(),
        limit
    );
    assert_eq!(timed_out.headers()["grpc-status"], "4");
    assert_eq!(timed_out.headers()["grpc-message"], "timed out after 5us");

    let refused = app.oneshot(get_request("/hang")).await.unwrap();
    assert_eq!(
        refused
            .extensions()
            .get::<Rejected>()
            .unwrap()
            .retry_after(),
        Some(COOLDOWN)
    );
}

#[tokio::test]
async fn each_route_can_have_its_own_breaker() {
    let registry = Registry::new();
    let route = |request: &Request| {
        request
            .extensions()
            .get::<MatchedPath>()
            .unwrap()
            .as_str()
            .to_owned()
    };
    let layer = ServerLayer::new(Pipeline::builder().build().unwrap());
    let address = serve(routes().route_layer(layer.keyed(registry.clone(), route))).await;
    for path in ["/status/500", "/status/502", "/upload"] {
        fetch(address, path).await;
    }
    assert_eq!(counts(&registry.get("/status/{status}")), (0, 2));
    assert_eq!(counts(&registry.get("/upload")), (1, 0));
}
