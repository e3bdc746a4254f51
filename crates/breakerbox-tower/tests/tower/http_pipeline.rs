//! Retries, hedges and timeouts of a hyper client.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::{Bulkhead, Clock, ManualClock, Pipeline, PipelineBuilder, Rejected, Settings};
use breakerbox_tower::{BoxError, HttpClassifier, JudgedBody, PipelineLayer};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::task::JoinHandle;
use tower::{Layer, ServiceExt};

use crate::support::*;

type Reply = Response<JudgedBody<Incoming>>;

fn layer(pipeline: PipelineBuilder) -> PipelineLayer {
    PipelineLayer::http(pipeline.build().unwrap())
}

fn spawn(layer: &PipelineLayer, request: Request<AnyBody>) -> JoinHandle<Result<Reply, BoxError>> {
    tokio::spawn(soon(layer.layer(client()).oneshot(request)))
}

async fn send(layer: &PipelineLayer, request: Request<AnyBody>) -> Reply {
    spawn(layer, request).await.unwrap().unwrap()
}

#[tokio::test]
async fn only_idempotent_methods_are_retried_unless_the_user_says_otherwise() {
    let by_method = layer(retrying().0);
    let posts_only = by_method.clone().repeat_if(|head| head.method == "POST");
    for (layer, method, attempts) in [
        (&by_method, "GET", 4),
        (&by_method, "PUT", 4),
        (&by_method, "DELETE", 4),
        (&by_method, "POST", 1),
        (&by_method, "PATCH", 1),
        (&posts_only, "POST", 4),
        (&posts_only, "GET", 1),
    ] {
        let server = Server::status_by_path().await;
        let last = send(layer, server.request(method, "/503", full(""))).await;
        assert_eq!(
            (last.status().as_u16(), server.hits()),
            (503, attempts),
            "{method}"
        );
        assert_eq!(text(last.into_body()).await, "reply");
    }
}

#[tokio::test]
async fn failures_and_429s_are_retried_and_the_classifier_says_which_count() {
    for (status, busy_fails, expected) in [
        ("/404", false, (1, 0)),
        ("/500", false, (0, 4)),
        ("/429", false, (4, 0)),
        ("/429", true, (0, 4)),
    ] {
        let (server, breaker) = (Server::status_by_path().await, counter());
        let classifier = HttpClassifier::new().with_too_many_requests(busy_fails);
        let layer = layer(retrying().0.breaker(breaker.clone())).with_classifier(classifier);
        send(&layer, server.get(status)).await;
        assert_eq!(counts(&breaker), expected, "{status}");
    }
}

#[tokio::test]
async fn a_refused_connection_is_retried_until_the_circuit_opens() {
    let (breaker, (_socket, url)) = (opens_after(2).0, refusing());
    let layer = layer(retrying().0.breaker(breaker.clone()));
    for is_rejected in [false, false, true] {
        let error = spawn(&layer, Request::get(&url).body(full("")).unwrap()).await;
        assert_eq!(error.unwrap().unwrap_err().is::<Rejected>(), is_rejected);
    }
    assert_eq!(
        (counts(&breaker), breaker.snapshot().total_rejected),
        ((0, 4 + 1), 1)
    );
}

#[tokio::test]
async fn retry_after_is_waited_for_up_to_the_cap() {
    let seconds = Duration::from_secs;
    for (status, value, cap, last, waited) in [
        (503, "7", None, 200, seconds(7)),
        (429, "30", None, 200, seconds(30)),
        (503, "Sun, 06 Nov 1994 08:49:12 GMT", None, 200, seconds(12)),
        (503, "soon", None, 200, BACKOFF),
        (503, "31", None, 503, seconds(0)),
        (429, "Mon, 07 Nov 1994 08:49:00 GMT", None, 429, seconds(0)),
        (503, "31", Some(60), 200, seconds(31)),
        (202, "7", None, 202, seconds(0)),
    ] {
        let server = Server::scripted([come_back(status, value), reply(200, full(""))]).await;
        let (pipeline, clock) = retrying();
        let layer = match cap {
            Some(cap) => layer(pipeline).with_max_retry_after(seconds(cap)),
            None => layer(pipeline),
        };
        let response = send(&layer, server.get("/")).await;
        assert_eq!(
            (response.status().as_u16(), clock.now()),
            (last, waited),
            "{value}"
        );
    }
}

#[tokio::test]
async fn a_retry_has_the_same_head() {
    let server = Server::start(|n, request| async move {
        let seen = format!("{} {:?}", request.uri(), request.headers().get("x-tenant"));
        reply(if n == 0 { 503 } else { 200 }, full(seen))
    })
    .await;
    let mut request = server.get("/a?b");
    request.headers_mut().insert("x-tenant", 7.into());
    let response = send(&layer(retrying().0), request).await;
    assert_eq!(text(response.into_body()).await, r#"/a?b Some("7")"#);
}

#[tokio::test]
async fn a_body_is_replayed_up_to_the_limit_and_a_longer_one_is_sent_whole_once() {
    let layer = layer(retrying().0).with_replay_limit(100_000);
    for (length, status) in [(100_000, 200), (100_001, 503)] {
        for is_sized in [true, false] {
            let data = "x".repeat(length);
            let (mut sender, streamed) = stream();
            sender.send_data(data.clone().into()).await.unwrap();
            drop(sender);
            let body = if is_sized {
                full(data.clone())
            } else {
                streamed
            };
            let server = Server::echoing(&[503, 200]).await;
            let response = send(&layer, server.request("PUT", "/", body)).await;
            assert_eq!(response.status(), status, "{length} {is_sized}");
            assert!(text(response.into_body()).await == data);
        }
    }
}

#[tokio::test]
async fn a_body_that_is_still_streaming_is_sent_at_once_and_only_once() {
    let server = Server::start(|_, request| async move {
        reply(503, request.into_body().map_err(Into::into).boxed())
    })
    .await;
    let (mut sender, body) = stream();
    sender.send_data("first, ".into()).await.unwrap();
    let response = send(&layer(retrying().0), server.request("PUT", "/", body)).await;
    sender.send_data("last".into()).await.unwrap();
    drop(sender);
    assert_eq!(text(response.into_body()).await, "first, last");
    assert_eq!(server.hits(), 1);
}

#[tokio::test]
async fn the_callers_own_broken_body_is_neither_retried_nor_counted() {
    for method in ["PUT", "POST"] {
        let (server, breaker) = (Server::echoing(&[200]).await, counter());
        let (sender, body) = stream();
        sender.abort("cannot read the file".into());
        let (pipeline, clock) = retrying();
        let layer = layer(pipeline.breaker(breaker.clone()));
        let result = spawn(&layer, server.request(method, "/", body)).await;
        result.unwrap().unwrap_err();
        assert_eq!((counts(&breaker), clock.now()), ((0, 0), Duration::ZERO));
    }
}

#[tokio::test]
async fn the_winner_of_a_hedge_keeps_its_body_and_the_loser_is_ignored() {
    let (mut sender, body) = stream();
    let body = Arc::new(Mutex::new(Some(body)));
    let server = Server::start(move |n, _| {
        let body = (n == 1).then(|| body.lock().unwrap().take().unwrap());
        async move {
            match body {
                Some(body) => reply(200, body),
                None => pending().await,
            }
        }
    })
    .await;
    let (breaker, clock) = breaker_with(Settings::default());
    let limits = hedging(&clock)
        .timeout(HEDGE_DELAY * 2)
        .deadline(HEDGE_DELAY * 3);
    let call = spawn(&layer(limits.breaker(breaker.clone())), server.get("/"));
    until(|| server.hits() == 1).await;
    clock.advance(HEDGE_DELAY);
    let winner = call.await.unwrap().unwrap();

    clock.advance(Duration::from_secs(3_600));
    sender
        .send_data("long after both limits".into())
        .await
        .unwrap();
    drop(sender);
    assert_eq!(text(winner.into_body()).await, "long after both limits");
    assert_eq!(
        (counts(&breaker), breaker.snapshot().total_ignored),
        ((1, 0), 1)
    );
}

#[tokio::test]
async fn a_backup_and_a_retry_after_a_timeout_send_the_body_again() {
    let clock = ManualClock::new();
    let at_once = breakerbox::Retry::builder().backoff(Duration::ZERO);
    let timing_out = Pipeline::builder()
        .timer(clock.clone())
        .timeout(HEDGE_DELAY);
    for pipeline in [hedging(&clock), timing_out.retry(at_once.build().unwrap())] {
        let server = Server::echoing(&[0, 200]).await;
        let call = spawn(&layer(pipeline), server.request("PUT", "/", full("again")));
        until(|| server.hits() == 1).await;
        clock.advance(HEDGE_DELAY);
        assert_eq!(
            text(call.await.unwrap().unwrap().into_body()).await,
            "again"
        );
    }
}

#[tokio::test]
async fn a_post_is_not_hedged_and_a_backup_gets_the_slot_of_a_failed_attempt() {
    for (method, status) in [("POST", 503), ("PUT", 200)] {
        let server = Server::echoing(&[503, 200]).await;
        let layer = layer(hedging(&ManualClock::new()).bulkhead(Bulkhead::new(1).unwrap()));
        let response = send(&layer, server.request(method, "/", full("data"))).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn a_body_holds_its_bulkhead_slot_to_its_end_and_a_cut_counts() {
    for is_cut in [false, true] {
        let (sender, body) = stream();
        let server = Server::scripted([reply(200, body)]).await;
        let (breaker, bulkhead) = (counter(), Bulkhead::new(1).unwrap());
        let layer = layer(
            retrying()
                .0
                .bulkhead(bulkhead.clone())
                .breaker(breaker.clone()),
        );
        let mut body = send(&layer, server.get("/")).await.into_body();
        assert_eq!((bulkhead.available(), counts(&breaker)), (0, (1, 0)));

        if is_cut {
            sender.abort("crash".into())
        } else {
            drop(sender)
        }
        assert_eq!(soon((&mut body).collect()).await.is_err(), is_cut);
        assert_eq!(
            (bulkhead.available(), counts(&breaker)),
            (1, (1, is_cut.into()))
        );
    }
}
