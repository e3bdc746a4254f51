//! What passes through over HTTP/1.1, and what does not.

use crate::support::{Gate, Gateway, Upstream, reply, route, spring_route, wait_until};

#[test]
fn hop_by_hop_headers_stop_here() {
    let upstream = Upstream::sending(
        "HTTP/1.0 200 OK\r\nconnection: x-hop\r\nx-hop: 1\r\nkeep-alive: 5\r\nproxy-authenticate: a\r\nx-end: 1\r\ncontent-length: 0\r\n\r\n",
    );
    let gateway = Gateway::start(spring_route(&upstream, ""));
    let headers = [
        "connection: X-Hop, upgrade",
        "x-hop: 1",
        "upgrade: h2c",
        "te: trailers",
        "proxy-authorization: a",
        "proxy: http://127.0.0.1:9",
        "x-end: 1",
    ];
    let reply = gateway.ask("GET /", &headers);
    let names = |headers: &[(String, String)]| {
        let mut names: Vec<_> = headers.iter().map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    };
    assert_eq!(
        names(&upstream.last().headers),
        ["cdn-loop", "host", "x-end", "x-request-id"]
    );
    assert_eq!(
        names(&reply.headers),
        ["content-length", "date", "x-end", "x-request-id"]
    );
    assert_eq!(reply.line, "HTTP/1.1 200 OK");
}

#[test]
fn forwarding_headers_are_believed_from_trusted_proxies_only() {
    let upstream = Upstream::ok();
    let own = route(&upstream, "StripPrefix=1");
    let spring = spring_route(&upstream, "StripPrefix=1");
    for (yaml, expected) in [
        (spring.clone(), ["", "", "", "", "", ""]),
        (own, ["127.0.0.1", "http", "81", "shop.test:81", "/api", ""]),
        (
            spring + r"spring.cloud.gateway.trusted-proxies: 127\..*",
            [
                "1.1.1.1,127.0.0.1",
                "https,http",
                "81",
                "shop.test:81",
                "/api",
                "on",
            ],
        ),
    ] {
        let headers = [
            "host: shop.test:81",
            "x-forwarded-for: 1.1.1.1",
            "x-forwarded-proto: https",
            "x-forwarded-ssl: on",
            "forwarded: for=1.1.1.1",
        ];
        Gateway::start(yaml).ask("GET /api/a", &headers);
        let seen = upstream.last();
        let value = |name| {
            seen.header(&format!("x-forwarded-{name}"))
                .unwrap_or_default()
        };
        assert_eq!(
            ["for", "proto", "port", "host", "prefix", "ssl"].map(value),
            expected
        );
        let forwarded = seen.header("forwarded").unwrap_or_default();
        assert_eq!(forwarded.starts_with("for=1.1.1.1,"), expected[5] == "on");
        assert_eq!(
            forwarded.contains("proto=http;host=\"shop.test:81\";for=\"127.0.0.1:"),
            !expected[0].is_empty()
        );
    }
}

#[test]
fn bodies_keep_their_framing() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, ""));
    let mut client = gateway.connect();
    client
        .write_head(
            "POST /",
            &["content-length: 3", "connection: content-length"],
        )
        .write("abc")
        .read()
        .unwrap();
    assert_eq!(
        (
            upstream.last().text(),
            upstream.last().header("content-length")
        ),
        ("abc", Some("3"))
    );
    client.post("/", "");
    assert_eq!(upstream.last().header("content-length"), Some("0"));
    client
        .write_head(
            "GET /",
            &["content-length: 1", "transfer-encoding: chunked"],
        )
        .write_chunk("abc")
        .write_chunk("")
        .read()
        .unwrap();
    assert_eq!(
        (
            upstream.last().text(),
            upstream.last().header("content-length")
        ),
        ("abc", None)
    );
    assert_eq!((upstream.count(), upstream.opened()), (3, 1));
}

#[test]
fn replies_without_a_body_or_a_length() {
    let upstream = Upstream::new(|request, _, wire| match request.target() {
        "/head" => _ = wire.write("HTTP/1.1 200 OK\r\ncontent-length: 42\r\n\r\n"),
        "/hints" => {
            _ = wire.write("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n")
        }
        _ => wire.write("HTTP/1.1 200 OK\r\n\r\nuntil closed").close(),
    });
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    let mut client = gateway.connect();
    assert_eq!(
        client
            .write_head("HEAD /head", &[])
            .read_head()
            .unwrap()
            .header("content-length"),
        Some("42")
    );
    assert_eq!(client.ask("GET /hints", &[]).status(), 204);
    assert_eq!(client.ask("GET /", &[]).text(), "until closed");
    gateway.expect_calls("b", [3, 0, 0]);
}

#[test]
fn pipelined_requests_and_expect_continue() {
    let upstream = Upstream::new(|request, _, wire| {
        _ = wire.write(reply(200, &[request.target(), request.text()].concat()))
    });
    let gateway = Gateway::start(route(&upstream, ""));
    let mut client = gateway.connect();
    client.write("GET /1 HTTP/1.1\r\nhost: a\r\n\r\nGET /2 HTTP/1.1\r\nhost: a\r\n\r\n");
    assert_eq!(
        (client.read().unwrap().text(), client.read().unwrap().text()),
        ("/1", "/2")
    );
    assert_eq!(
        client
            .ask("POST /3", &["expect: 100-continue", "content-length: 1"])
            .status(),
        100
    );
    assert_eq!(client.write("x").read().unwrap().text(), "/3x");
}

#[test]
fn a_connection_that_the_upstream_has_closed_costs_no_request() {
    // It closes as the second request arrives, which is too late to be noticed.
    let racing = Upstream::new(|_, number, wire| {
        if number == 1 {
            wire.close()
        } else {
            _ = wire.write(reply(200, ""))
        }
    });
    let gateway = Gateway::start(route(&racing, "CircuitBreaker=b"));
    let mut client = gateway.connect();
    assert_eq!(
        [(); 2].map(|()| client.ask("GET /", &[]).status()),
        [200, 200]
    );
    gateway.expect_calls("b", [2, 0, 0]);

    let closing = Upstream::new(|_, _, wire| wire.write(reply(200, "")).close());
    let gateway = Gateway::start(route(&closing, ""));
    let mut client = gateway.connect();
    for number in 1..=3 {
        assert_eq!(client.post("/", "order").status(), 200);
        wait_until("it has closed", || closing.closed() == number);
    }
}

#[test]
fn unused_upstream_connections_expire() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "") + "breakerbox.upstream.idle-timeout: 100ms");
    let start = std::time::Instant::now();
    gateway.get("/");
    wait_until("it is closed", || upstream.closed() == 1);
    assert!(
        start.elapsed() < crate::support::PATIENCE,
        "the upstream gave up first"
    );
}

#[test]
fn both_bodies_stream_at_once() {
    let upstream = Upstream::streaming(|_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
        while let Ok(chunk) = wire.read_chunk() {
            wire.write_chunk(&chunk);
            if chunk.is_empty() {
                break;
            }
        }
    });
    let gateway = Gateway::start(route(
        &upstream,
        "CircuitBreaker=b, {name: Retry, args: {methods: POST}}",
    ));
    let mut client = gateway.connect();
    assert_eq!(
        client
            .write_head("POST /", &["transfer-encoding: chunked"])
            .read_head()
            .unwrap()
            .status(),
        200
    );
    for event in ["data: 1\n\n", "data: 2\n\n", ""] {
        assert_eq!(
            client.write_chunk(event).read_chunk().unwrap(),
            event.as_bytes()
        );
    }
}

#[test]
fn an_upload_that_was_accepted_early_still_arrives_whole() {
    let arrived = Gate::default();
    let done = arrived.clone();
    let upstream = Upstream::streaming(move |head, _, wire| {
        if wire
            .write(reply(202, ""))
            .read_body(head)
            .is_ok_and(|body| body == b"late")
        {
            done.open();
        }
    });
    let gateway = Gateway::start(route(&upstream, ""));
    let mut client = gateway.connect();
    assert_eq!(client.ask("POST /", &["content-length: 4"]).status(), 202);
    client.write("late");
    arrived.pass();
}

#[test]
fn a_client_cannot_choose_the_forwarded_prefix() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "StripPrefix=1"));
    gateway.get("/other.test/../api/a");
    assert_eq!(upstream.last().header("x-forwarded-prefix"), Some("/api"));
}

#[test]
fn small_replies_that_fill_the_socket_arrive_whole_and_in_order() {
    const REQUESTS: usize = 4_000;
    let body = "x".repeat(3_000);
    let gateway = Gateway::start(format!(
        "breakerbox:
  fallbacks: [{{path: /fixed, body: {body}}}]
  routes: [{{uri: 'forward:/fixed', predicates: ['Path=/{{n}}'], filters: ['AddResponseHeader=n,{{n}}']}}]"
    ));
    let mut client = gateway.connect();
    let mut sender = client.twin();
    std::thread::spawn(move || {
        (0..REQUESTS).for_each(|n| _ = sender.write_head(&format!("GET /{n}"), &[]))
    });
    let mut before = 0;
    wait_until("the replies back up", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let answered = gateway.metric("breakerbox_gateway_requests_total", &[]);
        answered > 0 && answered == std::mem::replace(&mut before, answered)
    });
    for n in 0..REQUESTS {
        let reply = client.read().unwrap();
        assert_eq!(
            (reply.header("n"), reply.text()),
            (Some(&*n.to_string()), &*body)
        );
    }
}

#[test]
fn a_replys_framing_is_plain_for_any_client() {
    let repeated = Upstream::sending("HTTP/1.1 200 OK\r\ncontent-length: 2, 2\r\n\r\nok");
    assert_eq!(
        Gateway::start(route(&repeated, ""))
            .get("/")
            .header("content-length"),
        Some("2")
    );

    let chunked =
        Upstream::sending("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n");
    let gateway = Gateway::start(route(&chunked, ""));
    let reply = gateway
        .connect()
        .write("GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\n")
        .read_head();
    assert_eq!(reply.unwrap().header("connection"), Some("close"));
}

#[test]
fn requests_behind_a_large_upload_arrive_whole() {
    let upstream = Upstream::new(|request, _, wire| {
        let said = format!("{} {}", request.target(), request.body.len());
        wire.write(crate::support::reply(
            200,
            &(said + &" ".repeat(request.body.len())),
        ));
    });
    let gateway = Gateway::start(route(&upstream, ""));
    let body = "GET /inside HTTP/1.1\r\nhost: a\r\n\r\n".repeat(100_000);
    let upload = format!(
        "POST /up HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let next = "GET /next HTTP/1.1\r\nhost: a\r\n\r\n";
    let mut wire = gateway.connect();
    for sent_ahead in [0, 1, 12, next.len() - 1, next.len()] {
        wire.write(upload.clone() + &next[..sent_ahead]);
        assert_eq!(
            wire.read().unwrap().text().trim(),
            format!("/up {}", body.len())
        );
        assert_eq!(
            wire.write(&next[sent_ahead..]).read().unwrap().text(),
            "/next 0"
        );
    }
    assert_eq!(upstream.count(), 10);
}

#[test]
fn a_repeated_length_is_passed_on_once() {
    for lengths in [
        "content-length: 2, 2",
        "content-length: 2\r\ncontent-length: 2",
    ] {
        let upstream = Upstream::sending(format!("HTTP/1.1 200 OK\r\n{lengths}\r\n\r\nok"));
        let reply = Gateway::start(route(&upstream, "")).get("/");
        assert_eq!(
            (reply.all("content-length"), reply.text()),
            (vec!["2"], "ok")
        );
    }
}
