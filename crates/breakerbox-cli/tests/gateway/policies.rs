//! Retry, Hedge, RequestRateLimiter and Bulkhead.

use crate::support::{Gate, Gateway, Upstream, reply, route, spring_route, wait_until};

#[test]
fn retry_gets_past_a_status_a_reset_and_a_timeout_with_the_same_body() {
    let upstream = Upstream::new(|_, number, wire| match number {
        0 => _ = wire.write(reply(503, "busy")),
        1 => wire.reset(),
        2 => {}
        _ => _ = wire.write(reply(200, "at last")),
    });
    let yaml = route(&upstream, "{name: Retry, args: {methods: POST}}")
        + "breakerbox.upstream.response-timeout: 2s";
    let gateway = Gateway::start(yaml);
    assert_eq!(
        gateway.connect().post("/", "order").summary(),
        (200, "at last")
    );
    for seen in upstream.requests() {
        assert_eq!(
            (seen.text(), seen.header("content-length")),
            ("order", Some("5"))
        );
    }
    assert_eq!(
        gateway.metric("breakerbox_gateway_retries_total", &[("route", "r")]),
        3
    );
    assert_eq!(
        gateway.metric(
            "resilience4j_retry_calls_total",
            &[("kind", "successful_with_retry")]
        ),
        1
    );
}

#[test]
fn retry_keeps_to_its_count_methods_and_statuses() {
    let upstream = Upstream::new(|request, _, wire| {
        _ = wire.write(reply(request.target()[1..].parse().unwrap(), ""))
    });
    let gateway = Gateway::start(route(&upstream, "'Retry=2,CONFLICT'"));
    for (line, attempts) in [
        ("GET /500", 3),
        ("GET /409", 3),
        ("GET /404", 1),
        ("POST /500", 1),
    ] {
        let before = upstream.count();
        assert!(line.ends_with(&gateway.ask(line, &[]).status().to_string()));
        assert_eq!(upstream.count() - before, attempts, "{line}");
    }
}

#[test]
fn filters_nest_as_declared() {
    let upstream = Upstream::answering(500, "");
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b, Retry=3"));
    assert_eq!((gateway.get("/").status(), upstream.count()), (500, 4));
    gateway.expect_calls("b", [0, 1, 0]);
    // One request's failures count once. The next opens the circuit, and a rejection is not retried.
    let gateway = Gateway::start(
        route(&upstream, "Retry=9, CircuitBreaker=b") + "breakerbox.breakers.b.min-requests: 2",
    );
    assert_eq!((gateway.get("/").status(), upstream.count()), (500, 14));
    assert_eq!((gateway.get("/").status(), upstream.count()), (503, 15));
    assert_eq!(gateway.metric("breakerbox_gateway_retries_total", &[]), 10);
}

#[test]
fn a_hedge_overtakes_a_slow_attempt_which_counts_for_nothing() {
    let upstream = Upstream::new(|_, number, wire| {
        _ = wire.write(if number == 0 {
            String::new()
        } else {
            reply(200, "second")
        })
    });
    let gateway = Gateway::start(route(
        &upstream,
        "{name: Hedge, args: {delay: 200ms, methods: POST}}, CircuitBreaker=b",
    ));
    assert_eq!(
        gateway.connect().post("/", "query").summary(),
        (200, "second")
    );
    assert_eq!(upstream.last().text(), "query");
    gateway.expect_calls("b", [1, 0, 1]);
    wait_until("the loser is hung up on", || upstream.closed() == 1);
}

#[test]
fn a_post_is_not_hedged_unless_listed() {
    let upstream = Upstream::hanging();
    let gateway = Gateway::start(
        route(&upstream, "Hedge=10ms") + "breakerbox.upstream.response-timeout: 500ms",
    );
    assert_eq!(gateway.connect().post("/", "order").status(), 504);
    assert_eq!(gateway.metric("breakerbox_gateway_retries_total", &[]), 0);
}

/// Two requests for each key, and then none for a quarter of an hour.
pub(crate) fn limiter(key: &str) -> String {
    let bucket = "{replenishRate: 1, burstCapacity: 2000, requestedTokens: 1000}";
    format!(
        "{{name: RequestRateLimiter, args: {{key-resolver: '{key}', redis-rate-limiter: {bucket}}}}}"
    )
}

#[test]
fn the_rate_limiter_has_a_bucket_for_each_key() {
    let gateway = Gateway::start(route(
        "no://op",
        &format!("CircuitBreaker=b, {}", limiter("header:user")),
    ));
    let replies = ["user: a", "user: a", "user: a", "user: b", "other: a"]
        .map(|header| gateway.ask("GET /", &[header]));
    assert_eq!(
        replies.each_ref().map(|reply| reply.status()),
        [200, 200, 429, 200, 403]
    );
    let limits = [
        "remaining",
        "replenish-rate",
        "burst-capacity",
        "requested-tokens",
    ];
    assert_eq!(
        limits.map(|name| replies[0].header(&format!("x-ratelimit-{name}")).unwrap()),
        ["1000", "1", "2000", "1000"]
    );
    assert!(
        replies[2]
            .header("retry-after")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 900
    );
    gateway.expect_calls("b", [3, 0, 2]);
}

#[test]
fn spellings_of_one_key_share_a_bucket() {
    for (key, targets) in [
        ("query:u", ["/?u=a", "/x?u=%61", "/?v&u=a", "/?u=b"]),
        ("path", ["/a", "/%61?q", "/./a", "/b"]),
        ("path", ["/a/b;1", "/a;2/b", "//a/;3/b/", "/a/c"]),
    ] {
        let gateway = Gateway::start(route("no://op", &limiter(key)));
        assert_eq!(
            targets.map(|target| gateway.get(target).status()),
            [200, 200, 429, 200],
            "{key}"
        );
    }
}

#[test]
fn client_ip_believes_only_what_trusted_proxies_added() {
    let headers = [
        "x-forwarded-for: 1.1.1.1, 2.2.2.2",
        "x-forwarded-for: 9.9.9.9, 2.2.2.2, 10.0.0.1",
        "forwarded: for=\"2.2.2.2:80\"",
        "x-forwarded-for: 3.3.3.3",
    ];
    for (trusted, last) in [("[]", 429), ("[127.0.0.1, 10.0.0.0/8]", 200)] {
        let gateway = Gateway::start(
            route("no://op", &limiter("client-ip")) + "breakerbox.trusted-proxies: " + trusted,
        );
        assert_eq!(
            headers.map(|header| gateway.ask("GET /", &[header]).status()),
            [200, 200, 429, last]
        );
    }
}

#[test]
fn a_bulkheads_slot_is_held_to_the_end_of_the_body() {
    let gate = Gate::default();
    let held = gate.clone();
    let upstream = Upstream::new(move |_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n");
        held.pass();
        wire.write("ok");
    });
    let gateway = Gateway::start(route(
        &upstream,
        "CircuitBreaker=b, {name: Bulkhead, args: {maxConcurrent: 1}}",
    ));
    let mut first = gateway.connect();
    let head = first.write_head("GET /", &[]).read_head().unwrap();
    assert_eq!(gateway.get("/").status(), 503);
    gateway.expect_calls("b", [1, 0, 1]);
    gate.open();
    first.read_body(&head).unwrap();
    assert_eq!(first.ask("GET /", &[]).status(), 200);
}

#[test]
fn a_request_may_wait_for_a_bulkheads_slot() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let gateway = Gateway::start(route(
        &upstream,
        "{name: Bulkhead, args: {maxConcurrent: 1, maxWait: 1m}}",
    ));
    let mut clients = [(); 3].map(|()| gateway.connect());
    clients
        .iter_mut()
        .for_each(|client| _ = client.write_head("GET /", &[]));
    upstream.wait_for(1);
    assert_eq!(gateway.admin("/livez", &[]).status(), 200);
    assert_eq!(upstream.count(), 1);
    gate.open();
    assert_eq!(
        clients.map(|mut client| client.read().unwrap().status()),
        [200; 3]
    );
}

#[test]
fn an_attempt_that_times_out_inside_a_breaker_is_retried() {
    let upstream = Upstream::new(|_, number, wire| {
        if number > 0 {
            wire.write(reply(200, ""));
        }
    });
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b, Retry=3") + "breakerbox.upstream.response-timeout: 1s",
    );
    assert_eq!(gateway.get("/").status(), 200);
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn time_that_runs_out_in_a_bulkheads_queue_is_not_the_upstreams_failure() {
    let upstream = Upstream::sending("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n");
    let gateway = Gateway::start(spring_route(&upstream, "CircuitBreaker=b, 'Bulkhead=1,1m'"));
    let mut first = gateway.connect();
    first.write_head("GET /", &[]).read_head().unwrap();
    assert_eq!(gateway.get("/").status(), 503);
    gateway.expect_calls("b", [1, 0, 1]);
}

#[test]
fn a_failed_attempt_leaves_its_bulkhead_slot_to_the_backup() {
    let upstream =
        Upstream::new(|_, number, wire| _ = wire.write(reply([500, 200][number], "body")));
    let gateway = Gateway::start(route(&upstream, "Hedge=1m, Bulkhead=1"));
    assert_eq!(gateway.get("/").status(), 200);
}

#[test]
fn a_limiter_by_address_warns_once_of_a_proxy_that_is_not_trusted() {
    let gateway = Gateway::start(route("no://op", &limiter("client-ip")));
    gateway.get("/");
    gateway.reload(route("no://op", &limiter("client-ip")));
    assert!(gateway.logged("not trusted").is_empty());
    for _ in 0..2 {
        gateway.ask("GET /", &["x-forwarded-for: 1.1.1.1"]);
    }
    gateway.reload(route("no://op", ""));
    let warnings = gateway.logged("not trusted");
    assert!(
        matches!(&warnings[..], [one] if one["peer"] == "127.0.0.1"),
        "{warnings:?}"
    );
}

#[test]
fn slots_in_use_count_against_a_reloaded_limit() {
    let hystrix = |slots| {
        format!(
            "hystrix.command.h.execution: {{timeout.enabled: false, isolation.semaphore.maxConcurrentRequests: {slots}}}"
        )
    };
    for [before, smaller, larger] in [
        ["'Bulkhead=2,1m'", "'Bulkhead=1,1ms'", "Bulkhead=3"].map(|it| (it, String::new())),
        [2, 1, 3].map(|slots| ("Hystrix=h", hystrix(slots))),
    ] {
        let upstream = Upstream::hanging();
        let yaml = |(filter, keys): (&str, String)| route(&upstream, filter) + &keys;
        let gateway = Gateway::start(yaml(before));
        let mut clients = Vec::new();
        let mut take_slot = || {
            clients.push(gateway.connect());
            clients.last_mut().unwrap().write_head("GET /", &[]);
            upstream.wait_for(clients.len());
        };
        take_slot();
        take_slot();
        gateway.reload(yaml(smaller));
        assert_eq!(gateway.get("/").status(), 503);
        gateway.reload(yaml(larger));
        take_slot();
        assert_eq!(gateway.get("/").status(), 503);
    }
}

#[test]
fn a_backup_that_is_turned_away_leaves_the_original_to_answer() {
    let fallback = ", {name: CircuitBreaker, args: {fallbackUri: 'forward:/f'}}";
    let exhausted = "HTTP/1.1 200 OK\r\ncontent-type: application/grpc\r\ngrpc-status: 8\r\ncontent-length: 9\r\n\r\n";
    let unfinished = |status| reply(status, "never all of it").replace("all of it", "");
    for (refusal, inner) in [
        (unfinished(429), ""),
        (exhausted.into(), ""),
        (unfinished(500), fallback),
    ] {
        let gate = Gate::default();
        let held = gate.clone();
        let upstream = Upstream::new(move |_, number, wire| {
            if number == 0 {
                held.pass();
                wire.write(reply(200, "original"));
            } else {
                wire.write(&refusal);
            }
        });
        let gateway = Gateway::start(
            route(&upstream, &format!("Hedge=100ms{inner}")) + "breakerbox.fallbacks: [{path: /f}]",
        );
        let mut client = gateway.connect();
        client.write_head("GET /", &[]);
        wait_until("a connection is given up", || upstream.closed() == 1);
        gate.open();
        assert_eq!(client.read().unwrap().summary(), (200, "original"));
    }
}
