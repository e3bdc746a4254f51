//! HTTP/2 in the clear, and gRPC.

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};

use crate::support::http2::{Body, body, client, describe, run, serve, stream, text};
use crate::support::{Gateway, Upstream, route, spring_route, wait_until};

#[test]
fn an_http2_client_reaches_an_http1_upstream() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "PreserveHostHeader"));
    let request = Request::post("http://shop.test/a?q")
        .header("cookie", "a=1")
        .header("cookie", "b=2");
    let reply = run(async {
        text(
            client(gateway.address)
                .await
                .send_request(request.body(body("hi")).unwrap())
                .await
                .unwrap(),
        )
        .await
    });
    let seen = upstream.last();
    assert_eq!(
        (reply.as_str(), seen.line.as_str(), seen.text()),
        ("ok", "POST /a?q HTTP/1.1", "hi")
    );
    assert_eq!(
        (seen.header("host"), seen.header("cookie")),
        (Some("shop.test"), Some("a=1; b=2"))
    );
}

#[test]
fn an_http1_client_reaches_an_http2_upstream() {
    let address = serve(None, describe);
    let gateway = Gateway::start(route(format!("h2c://{address}"), ""));
    assert_eq!(
        gateway.connect().post("/a?q", "hi").text(),
        format!("HTTP/2.0 http://{address}/a?q hi")
    );
}

#[test]
fn a_cut_body_resets_the_stream_and_spares_the_connection() {
    let upstream = Upstream::new(|_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            .write_chunk("a")
            .close()
    });
    let gateway = Gateway::start(route(&upstream, ""));
    run(async {
        let mut client = client(gateway.address).await;
        for _ in 0..2 {
            let request = Request::get("http://a/").body(body("")).unwrap();
            assert!(
                async { client.send_request(request).await?.collect().await }
                    .await
                    .is_err()
            );
        }
    });
    assert_eq!(upstream.count(), 2);
}

#[test]
fn a_cancelled_stream_still_shows_a_hang() {
    let upstream = Upstream::hanging();
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b") + "breakerbox.upstream.response-timeout: 2s",
    );
    let mut client = run(client(gateway.address));
    let reply = client.send_request(Request::get("http://a/").body(body("")).unwrap());
    upstream.wait_for(1);
    drop(reply);
    wait_until("the client is gone", || {
        gateway.metric("breakerbox_gateway_requests_total", &[("status", "499")]) == 1
    });
    gateway.expect_calls("b", [0, 1, 0]);
}

/// Echoes each message, then ends with the status that the path names.
async fn grpc_echo(request: Request<Incoming>) -> Response<Body> {
    assert_eq!(request.headers()["te"], "trailers");
    let status = request.uri().path()[1..].parse().unwrap();
    let (mut sender, body) = stream();
    tokio::spawn(async move {
        let mut messages = request.into_body();
        while let Some(Ok(frame)) = messages.frame().await {
            if frame.data_ref().is_some_and(|data| !data.is_empty()) {
                sender.send(frame).await.unwrap();
            }
        }
        _ = sender
            .send_trailers(HeaderMap::from_iter([(
                "grpc-status".parse().unwrap(),
                status,
            )]))
            .await;
    });
    Response::builder()
        .header("content-type", "application/grpc")
        .body(body)
        .unwrap()
}

fn converse(gateway: &Gateway, status: &str, messages: &[&'static str]) {
    run(async {
        let (mut sender, body) = stream();
        let request = Request::post(format!("http://a/{status}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let mut reply = client(gateway.address)
            .await
            .send_request(request.body(body).unwrap())
            .await
            .unwrap();
        for message in messages {
            sender.send_data((*message).into()).await.unwrap();
            assert_eq!(
                reply.frame().await.unwrap().unwrap().into_data().unwrap(),
                message
            );
        }
        drop(sender);
        assert_eq!(
            reply.collect().await.unwrap().trailers().unwrap()["grpc-status"],
            status
        );
    });
}

#[test]
fn grpc_streams_both_ways_and_is_judged_by_its_status() {
    let uri = format!("http://{}", serve(None, grpc_echo));
    let gateway = Gateway::start(route(&uri, "CircuitBreaker=b"));
    converse(&gateway, "0", &["one", "two"]);
    converse(&gateway, "5", &[]);
    gateway.expect_calls("b", [2, 0, 0]);
    converse(&gateway, "14", &[]);
    gateway.expect_calls("b", [2, 1, 0]);
    converse(&gateway, "14", &["starts well"]);
    gateway.expect_calls("b", [3, 2, 0]);

    let gateway = Gateway::start(spring_route(&uri, "CircuitBreaker=b"));
    converse(&gateway, "14", &[]);
    gateway.expect_calls("b", [1, 0, 0]);
}
