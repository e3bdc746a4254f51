//! Replies that start well and then go silent, and those that ask for a pause.

use std::task::Poll;
use std::time::Duration;

use breakerbox::{Breaker, Pipeline, Settings, State, TimedOutKind};
use breakerbox_tower::{BreakerLayer, PipelineLayer, ServerLayer};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use http_body_util::channel::Sender;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

const SIZED: (&str, &str) = ("content-length", "3");
const CHUNKED_JSON: (&str, &str) = ("content-type", "application/json");
const UNTYPED: (&str, &str) = ("cache-control", "no-store");
const EVENTS: (&str, &str) = ("content-type", "Text/Event-Stream; charset=utf-8");
const GRPC: (&str, &str) = ("content-type", "application/grpc+proto");
const JSON_LINES: (&str, &str) = ("content-type", "application/x-ndjson");
const WATCH: (&str, &str) = ("content-type", "application/json;stream=watch");
const BYTES: (&str, &str) = ("content-type", "application/octet-stream");

/// A reply with this header, which sends what the test gives it.
fn silent(
    (name, value): (&'static str, &str),
) -> (Sender<Bytes, breakerbox_tower::BoxError>, Response<AnyBody>) {
    let (sender, body) = stream();
    let mut response = reply(200, body);
    response.headers_mut().insert(name, value.parse().unwrap());
    (sender, response)
}

#[tokio::test]
async fn a_silent_body_fails_after_the_timeout_unless_it_is_a_stream_or_by_choice() {
    for (header, chosen, fails_after) in [
        (SIZED, None, Some(2)),
        (CHUNKED_JSON, None, Some(2)),
        (UNTYPED, None, Some(2)),
        (EVENTS, None, None),
        (GRPC, None, None),
        (JSON_LINES, None, None),
        (WATCH, None, None),
        (BYTES, None, Some(2)),
        (EVENTS, Some(5 * SECOND), Some(5)),
        (SIZED, Some(5 * SECOND), Some(5)),
        (SIZED, Some(Duration::MAX), None),
    ] {
        let ((mut sender, response), (breaker, clock)) = (silent(header), opens_after(9));
        let server = Server::scripted([response]).await;
        let pipeline = Pipeline::builder()
            .breaker(breaker.clone())
            .timer(clock.clone());
        let pipeline = pipeline.timeout(2 * SECOND).build().unwrap();
        let layer = PipelineLayer::http(pipeline.clone());
        let layer = chosen
            .into_iter()
            .fold(layer, PipelineLayer::with_body_idle_timeout);
        let mut body = layer
            .layer(client())
            .oneshot(server.get("/"))
            .await
            .unwrap()
            .into_body();

        // Neither a reader who is away nor a body that trickles is a stall.
        clock.advance(60 * SECOND);
        for _ in 0..2 {
            assert!(poll_once(&mut body.frame()).is_pending());
            clock.advance(SECOND * 3 / 2);
            sender.send_data("a".into()).await.unwrap();
            soon(body.frame()).await.unwrap().unwrap();
        }
        let failed = (0..100).find_map(|waited| match poll_once(&mut body.frame()) {
            Poll::Ready(frame) => Some((waited, frame.unwrap().unwrap_err().timed_out()?.kind())),
            Poll::Pending => {
                clock.advance(SECOND);
                None
            }
        });
        assert_eq!(
            failed,
            fails_after.map(|waited| (waited, TimedOutKind::BodyIdle))
        );
        let reported = pipeline.timeout().unwrap().snapshot();
        assert_eq!(
            (reported.successful, reported.timed_out),
            (1, failed.is_some().into())
        );
        drop(body);
        assert_eq!(
            counts(&breaker),
            (1, u64::from(header == SIZED || failed.is_some()))
        );
    }
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn reqwest_sees_a_stall_as_a_timeout() {
    let ((_sender, response), (breaker, clock)) = (silent(CHUNKED_JSON), opens_after(1));
    let server = Server::scripted([response]).await;
    let pipeline = Pipeline::builder()
        .breaker(breaker.clone())
        .timer(clock.clone());
    let middleware =
        breakerbox_tower::PipelineMiddleware::new(pipeline.timeout(SECOND).build().unwrap());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(client)
        .with(middleware)
        .build();
    let mut text = std::pin::pin!(client.get(&server.url).send().await.unwrap().text());
    assert!(poll_once(&mut text).is_pending());
    clock.advance(SECOND);
    assert!(soon(text).await.unwrap_err().is_timeout());
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test]
async fn stalls_behind_the_readers_own_timeout_open_the_circuit_and_keep_it_open() {
    for (settings, header) in [
        (Settings::default(), SIZED),
        (Settings::adaptive(), CHUNKED_JSON),
    ] {
        let ((breaker, clock), mut senders) = (breaker_with(settings), Vec::new());
        let responses = Vec::from_iter((0..50).map(|_| {
            let (sender, response) = silent(header);
            senders.push(sender);
            response
        }));
        let server = Server::scripted(responses).await;
        let client = BreakerLayer::http(breaker.clone()).layer(client());
        let mut was_open = false;
        for _ in 0..50 {
            let mut reading = client
                .clone()
                .oneshot(server.get("/"))
                .await
                .map(|reply| reply.collect());
            if let Ok(reading) = &mut reading {
                assert!(poll_once(reading).is_pending());
            }
            clock.advance(Duration::from_millis(300));
            drop(reading);
            let is_closed = breaker.snapshot().state == State::Closed;
            assert!(!(was_open && is_closed));
            was_open = !is_closed;
        }
        assert!(was_open);
    }
}

#[tokio::test]
async fn a_reader_who_leaves_a_body_that_is_no_slower_than_usual_counts_for_nothing() {
    let (breaker, clock) = opens_after(1);
    let [(mut sender, slow), (_cut, cut_short), (_unread, unread)] = [SIZED; 3].map(silent);
    let server = Server::scripted([slow, cut_short, unread]).await;
    let client = BreakerLayer::http(breaker.clone()).layer(client());
    let fetch = async || client.clone().oneshot(server.get("/")).await.unwrap();

    let mut reading = fetch().await.collect();
    assert!(poll_once(&mut reading).is_pending());
    clock.advance(2 * SECOND);
    sender.send_data("abc".into()).await.unwrap();
    soon(reading).await.unwrap();

    let mut reading = fetch().await.collect();
    assert!(poll_once(&mut reading).is_pending());
    clock.advance(SECOND);
    drop(reading);

    let unread = fetch().await;
    clock.advance(60 * SECOND);
    drop(unread);
    assert_eq!(counts(&breaker), (3, 0));
}

#[tokio::test]
async fn a_reply_that_waits_for_its_own_request_is_not_the_servers_fault() {
    let (breaker, clock) = opens_after(1);
    let pipeline = Pipeline::builder()
        .breaker(breaker.clone())
        .timer(clock.clone());
    let echo = service_fn(|request: Request<_>| async {
        Response::builder()
            .header("content-length", 3)
            .body(request.into_body())
    });
    let server = ServerLayer::new(pipeline.timeout(SECOND).build().unwrap()).layer(echo);
    let (_sender, upload) = stream();
    let mut reading = server
        .oneshot(Request::new(upload))
        .await
        .unwrap()
        .collect();
    assert!(poll_once(&mut reading).is_pending());
    clock.advance(SECOND);
    assert!(soon(reading).await.is_err());
    assert_eq!(counts(&breaker), (1, 0));
}

#[tokio::test]
async fn retry_after_on_the_failures_that_open_it_sets_the_pause() {
    let server = Server::start(|_, _| async { come_back(503, "20") }).await;
    let [plain, piped] = [(); 2].map(|()| breaker_with(Settings::default()).0);
    let pipeline = Pipeline::builder().breaker(piped.clone()).build().unwrap();
    for _ in 0..10 {
        let service = BreakerLayer::http(plain.clone()).layer(client());
        service.oneshot(server.get("/")).await.unwrap();
        let service = PipelineLayer::http(pipeline.clone()).layer(client());
        service.oneshot(server.get("/")).await.unwrap();
    }
    let pause = |breaker: Breaker| breaker.snapshot().retry_after;
    assert_eq!([plain, piped].map(pause), [Some(20 * SECOND); 2]);
}
