//! What gRPC's specifications ask of a proxy.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use tokio::net::TcpListener;

use crate::support::http2::{Body, body, client, run, serve, stream, text};
use crate::support::{Gate, Gateway, Refusing, route, spring_route};

async fn start_call(gateway: &Gateway, headers: &[(&str, &str)], body: Body) -> Response<Incoming> {
    let mut request = Request::post("http://a/S/M").header("content-type", "application/grpc");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let mut client = client(gateway.address).await;
    client
        .send_request(request.body(body).unwrap())
        .await
        .unwrap()
}

/// The HTTP status, and the code in the headers or trailers.
async fn outcome(reply: Response<Incoming>) -> (u16, u8) {
    let (head, body) = reply.into_parts();
    assert_eq!(head.headers["content-type"], "application/grpc");
    let body = body.collect().await.unwrap();
    let code = &body.trailers().unwrap_or(&head.headers)["grpc-status"];
    (
        head.status.as_u16(),
        code.to_str().unwrap().parse().unwrap(),
    )
}

fn call(gateway: &Gateway, headers: &[(&str, &str)]) -> (u16, u8) {
    run(async { outcome(start_call(gateway, headers, body("message")).await).await })
}

type Seen = Arc<Mutex<Vec<(Instant, HeaderMap)>>>;

/// Ends each call at once with the `code` and `pushback` that its headers ask for.
fn refusing() -> (String, Seen) {
    let seen = Seen::default();
    let calls = Arc::clone(&seen);
    let address = serve(None, move |request| {
        let asked = request.headers().clone();
        calls.lock().unwrap().push((Instant::now(), asked.clone()));
        async move {
            assert_eq!(request.collect().await.unwrap().to_bytes(), "message");
            let mut reply = Response::builder()
                .header("content-type", "application/grpc")
                .header("grpc-status", &asked["code"]);
            if let Some(wait) = asked.get("pushback") {
                reply = reply.header("grpc-retry-pushback-ms", wait);
            }
            reply.body(stream().1).unwrap()
        }
    });
    (format!("h2c://{address}"), seen)
}

#[test]
fn unavailable_is_tried_again_unless_the_server_pushes_back() {
    let (uri, seen) = refusing();
    for filter in [
        "{name: Retry, args: {retries: 1, methods: POST}}",
        "{name: Hedge, args: {delay: 1h, methods: POST}}",
    ] {
        let gateway = Gateway::start(route(&uri, filter));
        for (headers, attempts) in [
            (&[("code", "14")][..], 2),
            (&[("code", "14"), ("pushback", "-1")], 1),
            (&[("code", "14"), ("pushback", "soon")], 1),
            (&[("code", "5")], 1),
        ] {
            assert_eq!(call(&gateway, headers).1.to_string(), headers[0].1);
            let made = std::mem::take(&mut *seen.lock().unwrap()).len();
            assert_eq!(made, attempts, "{filter} {headers:?}");
        }
    }
}

#[test]
fn a_wait_in_the_gateway_comes_off_the_deadline() {
    let (uri, seen) = refusing();
    let gateway = Gateway::start(route(
        uri,
        "{name: Retry, args: {retries: 1, methods: POST}}",
    ));
    let asking = |timeout| {
        [
            ("code", "14"),
            ("pushback", "200"),
            ("grpc-timeout", timeout),
        ]
    };
    assert_eq!(call(&gateway, &asking("60S")), (200, 14));
    let calls = std::mem::take(&mut *seen.lock().unwrap());
    assert!(calls[1].0 - calls[0].0 >= Duration::from_millis(200));
    let left = calls[1].1["grpc-timeout"].to_str().unwrap();
    let left: u64 = left.strip_suffix('u').unwrap().parse().unwrap();
    assert!((30_000_000..=59_800_000).contains(&left), "{left}");

    assert_eq!(call(&gateway, &asking("150m")), (200, 4));
    assert!(seen.lock().unwrap().len() <= 1);
}

#[test]
fn the_gateways_own_answers_have_a_grpc_status() {
    let (uri, _) = refusing();
    let gateway = Gateway::start(route(uri, "RequestSize=3"));
    assert_eq!(call(&gateway, &[("code", "0")]), (200, 8));
    assert_eq!(
        gateway.metric("breakerbox_gateway_requests_total", &[("status", "413")]),
        1
    );

    let dead = Refusing::new();
    for (keys, expected) in [
        ("body: '{}'", (503, 14)),
        ("status: 200", (200, 14)),
        ("status: 403", (403, 7)),
        ("headers: {grpc-status: 9}", (200, 9)),
    ] {
        let breaker = "{name: CircuitBreaker, args: {fallbackUri: 'forward:/f'}}";
        let fallback = format!("breakerbox.fallbacks: [{{path: /f, {keys}}}]");
        let gateway = Gateway::start(route(&dead, breaker) + &fallback);
        assert_eq!(call(&gateway, &[]), expected, "{keys}");
    }
}

#[test]
fn a_stream_that_breaks_off_ends_as_it_would_without_the_gateway() {
    for (reset, too_much, code) in [
        (None, false, 14),
        (Some(h2::Reason::CANCEL), false, 1),
        (Some(h2::Reason::INTERNAL_ERROR), false, 13),
        (None, true, 8),
    ] {
        let listener = run(TcpListener::bind("127.0.0.1:0")).unwrap();
        let uri = format!("h2c://{}", listener.local_addr().unwrap());
        let gateway = Gateway::start(route(uri, "RequestSize=10"));
        let upstream = async {
            let socket = listener.accept().await.unwrap().0;
            let mut connection = h2::server::handshake(socket).await.unwrap();
            let (request, mut respond) = connection.accept().await.unwrap().unwrap();
            let head = Response::builder().header("content-type", "application/grpc");
            let mut stream = respond
                .send_response(head.body(()).unwrap(), false)
                .unwrap();
            stream.send_data("first".into(), false).unwrap();
            (
                request,
                stream,
                tokio::spawn(async move { connection.accept().await.is_some() }),
            )
        };
        let ended = run(async {
            let (mut sender, messages) = stream();
            let (mut reply, (_request, mut stream, connection)) =
                tokio::join!(start_call(&gateway, &[], messages), upstream);
            reply.frame().await.unwrap().unwrap();
            match reset {
                Some(reason) => stream.send_reset(reason),
                None if too_much => sender.send_data("more than ten".into()).await.unwrap(),
                None => connection.abort(),
            }
            outcome(reply).await
        });
        assert_eq!(ended, (200, code));
    }
}

#[test]
fn a_cancelled_call_is_cancelled_upstream() {
    struct Dropped(Gate);
    impl Drop for Dropped {
        fn drop(&mut self) {
            self.0.open();
        }
    }
    let (began, cancelled) = (Gate::default(), Gate::default());
    let gates = (began.clone(), cancelled.clone());
    let address = serve(None, move |_| {
        let running = Dropped(gates.1.clone());
        gates.0.open();
        async move {
            let _running = running;
            std::future::pending().await
        }
    });
    let no_timeout = "breakerbox.upstream.response-timeout: 1h";
    let gateway =
        Gateway::start(route(format!("h2c://{address}"), "CircuitBreaker=b") + no_timeout);
    run(async {
        tokio::select! {
            _ = start_call(&gateway, &[], body("message")) => panic!("it was answered"),
            _ = tokio::task::spawn_blocking(move || began.pass()) => {}
        }
    });
    cancelled.pass();
    gateway.expect_calls("b", [0, 0, 1]);
}

#[test]
fn a_calls_deadline_replaces_only_the_default_timeout() {
    let uri = format!("h2c://{}", serve(None, |_| std::future::pending()));
    let timeouts = |gateway: &Gateway| {
        gateway.metric(
            "resilience4j_timelimiter_calls_total",
            &[("kind", "timeout")],
        )
    };
    for (keys, deadline, counted) in [
        ("", "50m", 0),
        ("breakerbox.upstream.response-timeout: 50ms", "1H", 1),
    ] {
        let gateway = Gateway::start(route(&uri, "CircuitBreaker=b") + keys);
        assert_eq!(
            call(&gateway, &[("grpc-timeout", deadline)]).1,
            if counted == 0 { 4 } else { 14 }
        );
        gateway.expect_calls("b", [0, counted, 1 - counted]);
        assert_eq!(timeouts(&gateway), counted);
    }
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
    gateway.expect_calls("b", [0, 1, 0]);
}

#[test]
fn a_grpc_call_is_refused_in_its_own_terms() {
    let gateway = Gateway::start(route("no://op", "CircuitBreaker=b"));
    gateway.steer("b", "FORCE_OPEN");
    run(async {
        let request =
            Request::post("http://a/Orders/Get").header("content-type", "application/grpc+proto");
        let reply = client(gateway.address)
            .await
            .send_request(request.body(body("")).unwrap())
            .await
            .unwrap();
        assert_eq!(reply.status(), 503);
        let headers =
            ["content-type", "grpc-status", "grpc-message"].map(|name| &reply.headers()[name]);
        assert_eq!(headers, ["application/grpc", "14", "circuit open"]);
        assert_eq!(text(reply).await, "");
    });
}
