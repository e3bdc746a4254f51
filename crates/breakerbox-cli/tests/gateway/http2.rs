//! HTTP/2 in the clear.

use std::pin::pin;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::support::http2::{Body, body, client, describe, run, serve, stream, text};
use crate::support::{Gateway, Upstream, reply, route, spring_route, wait_until};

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

/// Replies never end. Each connection takes `streams` at once, and is told to go away if `retires`
/// once it has had a request.
fn endless_replies(streams: u32, retires: bool) -> String {
    let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
    let uri = format!("h2c://{}", listener.local_addr().unwrap());
    let serve = move |socket| async move {
        let asked = Arc::new(Notify::new());
        let respond = |request: Request<Incoming>| {
            let asked = Arc::clone(&asked);
            async move {
                let (mut sender, body) = stream();
                sender
                    .send_data(request.collect().await?.to_bytes())
                    .await
                    .unwrap();
                asked.notify_one();
                std::mem::forget(sender);
                Ok::<_, hyper::Error>(Response::new(body))
            }
        };
        let mut server = http2::Builder::new(TokioExecutor::new());
        let server = server.max_concurrent_streams(streams);
        let mut connection =
            pin!(server.serve_connection(TokioIo::new(socket), service_fn(respond)));
        tokio::select! {
            _ = connection.as_mut() => return,
            () = asked.notified(), if retires => connection.as_mut().graceful_shutdown(),
        }
        _ = connection.await;
    };
    run(async {
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket));
            }
        });
    });
    uri
}

fn open_streams(uri: &str) {
    let gateway = Gateway::start(route(uri, "") + "breakerbox.workers: 1");
    let _open = [0, 200, 200, 200, 200].map(|pause| {
        // Nothing shows when the upstream's settings or its GOAWAY have reached the gateway.
        std::thread::sleep(std::time::Duration::from_millis(pause));
        let mut client = gateway.connect();
        client
            .write_head("POST /", &["content-length: 5"])
            .write("order");
        assert_eq!(client.read_head().unwrap().status(), 200);
        assert_eq!(client.read_chunk().unwrap(), b"order");
        client
    });
}

#[test]
fn streams_beyond_an_upstreams_limit_get_another_connection() {
    open_streams(&endless_replies(2, false));
}

#[test]
fn a_connection_that_is_told_to_go_away_costs_no_post() {
    open_streams(&endless_replies(100, true));
}

fn grpc_call(body: Body) -> Request<Body> {
    let request = Request::post("http://a/0").header("content-type", "application/grpc");
    request.body(body).unwrap()
}

#[test]
fn a_protocol_that_the_upstream_does_not_speak_is_not_its_failure() {
    let http1 = Upstream::new(|_, _, wire| wire.write(reply(400, "")).close());
    let gateway = Gateway::start(route(&http1, "CircuitBreaker=b"));
    let reply = run(async {
        client(gateway.address)
            .await
            .send_request(grpc_call(body("a")))
            .await
    });
    assert_eq!(reply.unwrap().status(), 502);
    gateway.expect_calls("b", [0, 0, 1]);

    let gateway = Gateway::start(route(endless_replies(1, false), "CircuitBreaker=b"));
    assert_eq!(
        gateway
            .ask("GET /", &["connection: upgrade", "upgrade: websocket"])
            .status(),
        502
    );
    gateway.expect_calls("b", [0, 0, 1]);
}

#[test]
fn a_hang_is_counted_though_the_clients_stream_is_open() {
    let address = serve(None, |request| async {
        let _open = request;
        std::future::pending().await
    });
    let gateway = Gateway::start(spring_route(format!("h2c://{address}"), "CircuitBreaker=b"));
    let (mut sender, messages) = stream();
    let reply = run(async {
        sender.send_data("first".into()).await.unwrap();
        client(gateway.address)
            .await
            .send_request(grpc_call(messages))
            .await
    });
    assert_eq!(reply.unwrap().status(), 504);
    gateway.expect_calls("b", [0, 1, 0]);
}

#[test]
fn a_stream_that_was_turned_away_is_sent_again() {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let refused_stream = vec![0, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0, 0, 7];
    let go_away_before_any = vec![0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let real = serve(None, describe);
    for frame in [refused_stream, go_away_before_any] {
        let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let gateway = Gateway::start(route(format!("h2c://{address}"), "CircuitBreaker=b"));
        let upstream = async move {
            let (mut first, mut seen) = (listener.accept().await?.0, Vec::new());
            first.write_all(&SETTINGS).await?;
            while !seen.windows(5).any(|bytes| bytes == b"order")
                && first.read_buf(&mut seen).await? > 0
            {}
            first.write_all(&frame).await?;
            let mut second = listener.accept().await?.0;
            copy_bidirectional(&mut second, &mut TcpStream::connect(real).await?).await
        };
        run(async { drop(tokio::spawn(upstream)) });
        assert_eq!(
            gateway.connect().post("/", "order").text(),
            format!("HTTP/2.0 http://{address}/ order")
        );
        gateway.expect_calls("b", [1, 0, 0]);
    }
}

#[test]
fn replies_that_a_busy_client_leaves_unread_are_reset() {
    let upstream = Upstream::new(|request, _, wire| {
        let length = if request.target() == "/large" {
            8 << 20
        } else {
            1
        };
        _ = wire.try_write(crate::support::reply(200, &"a".repeat(length)));
    });
    let busy = "- {uri: 'no://op', order: -1, predicates: [Path=/busy]}\n";
    let gateway = Gateway::start(
        route(&upstream, "Bulkhead=2") + busy + "breakerbox.limits.idle-timeout: 500ms",
    );
    run(async {
        let mut client = client(gateway.address).await;
        let mut get = |path: &str| {
            client.send_request(
                Request::get(format!("http://a{path}"))
                    .body(body(""))
                    .unwrap(),
            )
        };
        let _unread = [get("/large").await.unwrap(), get("/large").await.unwrap()];
        assert_eq!(get("/").await.unwrap().status(), 503);
        for _ in 0..400 {
            get("/busy").await.unwrap();
            if get("/").await.unwrap().status() == 200 {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        panic!("the slots are still held");
    });
}
