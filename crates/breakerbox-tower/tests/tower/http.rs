//! Judging responses of a hyper server.

use std::time::{Duration, SystemTime};

use breakerbox::{Breaker, Registry, Settings, State};
use breakerbox_tower::internals::{HttpAttempt, ResponseHead, format_retry_after, is_grpc};
use breakerbox_tower::{BreakerLayer, HttpClassifier, JudgedBody, KeyedBreakerLayer};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tower::{Layer, ServiceExt};

use crate::support::*;

async fn fetch(breaker: &Breaker, server: &Server) -> Response<JudgedBody<Incoming>> {
    let service = BreakerLayer::http(breaker.clone()).layer(client());
    soon(service.oneshot(server.get("/"))).await.unwrap()
}

fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let attempt = HttpAttempt::new(Ok(ResponseHead::new(
        StatusCode::SERVICE_UNAVAILABLE,
        headers,
    )));
    attempt.judge(&HttpClassifier::new()).retry_after
}

async fn failing_statuses(classifier: HttpClassifier) -> Vec<u16> {
    let (server, client) = (Server::status_by_path().await, client());
    let mut failing = Vec::new();
    for status in [200, 204, 304, 400, 404, 429, 499, 500, 503, 599, 600, 999] {
        let breaker = counter();
        let layer = BreakerLayer::new(breaker.clone()).with_classifier(classifier.clone());
        let request = server.get(&format!("/{status}"));
        let response = layer.layer(&client).oneshot(request).await.unwrap();
        assert_eq!(response.status(), status);
        text(response.into_body()).await;
        let (successes, failures) = counts(&breaker);
        assert_eq!(successes + failures, 1, "{status}");
        failing.extend((failures == 1).then_some(status));
    }
    failing
}

#[tokio::test]
async fn server_errors_fail_and_others_by_choice() {
    let default = HttpClassifier::new;
    assert_eq!(failing_statuses(default()).await, [500, 503, 599]);
    let with_429 = default().with_too_many_requests(true);
    assert_eq!(with_429.clone().with_too_many_requests(false), default());
    assert_eq!(failing_statuses(with_429).await, [429, 500, 503, 599]);
    let listed = default().with_failure_statuses([StatusCode::NOT_FOUND]);
    assert_eq!(failing_statuses(listed).await, [404]);
}

#[tokio::test]
async fn a_refused_connection_fails_and_keeps_its_error_type() {
    let (breaker, (_socket, url)) = (counter(), refusing());
    let service = BreakerLayer::http(breaker.clone()).layer(client());
    let request = Request::get(url).body(full("")).unwrap();
    let error = service.oneshot(request).await.unwrap_err();
    let error = error.downcast::<hyper_util::client::legacy::Error>();
    assert!(error.unwrap().is_connect());
    assert_eq!(counts(&breaker), (0, 1));
}

#[tokio::test]
async fn a_cut_body_adds_a_failure_to_the_success_of_its_head() {
    let (mut sender, body) = stream();
    let (breaker, server) = (counter(), Server::scripted([reply(200, body)]).await);
    sender.send_data("half".into()).await.unwrap();
    let response = fetch(&breaker, &server).await;
    assert_eq!(counts(&breaker), (1, 0));

    sender.abort("crash".into());
    soon(response.into_body().collect()).await.unwrap_err();
    assert_eq!(counts(&breaker), (1, 1));
}

#[tokio::test]
async fn a_failure_with_a_cut_body_counts_once() {
    let (sender, body) = stream();
    let (breaker, server) = (counter(), Server::scripted([reply(500, body)]).await);
    let response = fetch(&breaker, &server).await;
    sender.abort("crash".into());
    soon(response.into_body().collect()).await.unwrap_err();
    assert_eq!(counts(&breaker), (0, 1));
}

#[tokio::test]
async fn a_long_stream_closes_the_circuit_at_its_head_and_leaving_it_adds_nothing() {
    let (_sender, body) = stream();
    let server = Server::scripted([reply(500, full("")), reply(200, body)]).await;
    let (breaker, clock) = opens_on_any_slow_or_failed_call();
    fetch(&breaker, &server).await;
    clock.advance(COOLDOWN);

    let probe = fetch(&breaker, &server).await;
    assert_eq!(breaker.state(), State::Closed);
    clock.advance(Duration::from_secs(3_600));
    drop(probe);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (1, 1)));
}

#[tokio::test]
async fn quick_failures_among_unfinished_streams_leave_a_healthy_circuit_closed() {
    let (senders, bodies): (Vec<_>, Vec<_>) = (0..60).map(|_| stream()).unzip();
    let status = |n| if n % 5 == 4 { 500 } else { 200 };
    let replies = (0..).zip(bodies).map(|(n, body)| reply(status(n), body));
    let server = Server::scripted(replies).await;
    let (breaker, _clock) = breaker_with(Settings::default());
    let mut unfinished = Vec::new();
    for _ in &senders {
        unfinished.push(fetch(&breaker, &server).await);
    }
    assert_eq!(
        (breaker.state(), counts(&breaker)),
        (State::Closed, (48, 12))
    );
}

#[tokio::test]
async fn the_body_keeps_its_length() {
    let server = Server::scripted([reply(200, full("seven!!"))]).await;
    let body = fetch(&counter(), &server).await.into_body();
    assert_eq!(body.size_hint().exact(), Some(7));
    assert_eq!(text(body).await, "seven!!");
}

#[tokio::test]
async fn a_grpc_response_that_ends_without_a_status_fails() {
    let grpc = |body| {
        let builder = Response::builder().header("content-type", "application/grpc+proto");
        builder.body(full(body)).unwrap()
    };
    let server = Server::scripted([grpc(""), grpc("message")]).await;
    for expected in [(0, 1), (1, 1)] {
        let breaker = counter();
        text(fetch(&breaker, &server).await.into_body()).await;
        assert_eq!(counts(&breaker), expected);
    }
}

#[tokio::test]
async fn each_host_has_its_own_breaker() {
    let (up, down) = (
        Server::status_by_path().await,
        Server::status_by_path().await,
    );
    let registry = Registry::new();
    let service = KeyedBreakerLayer::per_host(registry.clone()).layer(client());
    service.clone().oneshot(up.get("/200")).await.unwrap();
    let spawned = tokio::spawn(service.oneshot(down.get("/500")));
    spawned.await.unwrap().unwrap();

    let counts_of = |server: Server| counts(&registry.get(&server.url["http://".len()..]));
    assert_eq!((counts_of(up), counts_of(down)), ((1, 0), (0, 1)));
}

fn headers(fields: &[(&'static str, &str)]) -> HeaderMap {
    let parse = |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    fields.iter().map(parse).collect()
}

#[test]
fn grpc_is_told_by_its_content_type() {
    for (content_type, expected) in [
        ("application/grpc", true),
        ("Application/GRPC+json", true),
        ("application/grpc; charset=utf-8", true),
        ("application/grpc-web+proto", false),
        ("text/plain", false),
    ] {
        let fields = headers(&[("content-type", content_type)]);
        assert_eq!(is_grpc(&fields), expected, "{content_type}");
    }
}

#[test]
fn retry_after_is_seconds_or_a_date_on_the_servers_clock() {
    let seconds = |n| Some(Duration::from_secs(n));
    for (value, expected) in [
        ("120", seconds(120)),
        (" 0 ", seconds(0)),
        ("99999999999999999999999", Some(Duration::MAX)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", seconds(37)),
        ("Sunday, 06-Nov-94 08:49:37 GMT", seconds(37)),
        ("Sun Nov  6 08:49:37 1994", seconds(37)),
        ("Sun, 06 Nov 1994 08:00:00 GMT", seconds(0)),
        ("-1", None),
        ("soon", None),
        ("", None),
    ] {
        let date = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
        let fields = headers(&[date, ("retry-after", value)]);
        assert_eq!(parse_retry_after(&fields), expected, "{value}");
    }
}

#[test]
fn retry_after_without_a_date_header_is_on_our_clock() {
    let hour = Duration::from_secs(3_600);
    let date = httpdate::fmt_http_date(SystemTime::now() + hour);
    let wait = parse_retry_after(&headers(&[("retry-after", &date)])).unwrap();
    assert!(hour / 2 < wait && wait <= hour, "{wait:?}");
}

#[test]
fn retry_after_is_written_rounded_up() {
    for (millis, expected) in [(0, "1"), (1, "1"), (2_000, "2"), (2_001, "3")] {
        let wait = Duration::from_millis(millis);
        assert_eq!(format_retry_after(Some(wait)), expected);
    }
    assert_eq!(format_retry_after(None), "1");
}
