//! The Retry and Hedge filters.

use crate::support::{Gate, Gateway, Upstream, reply, route, wait_until};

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
fn a_failed_attempt_leaves_its_bulkhead_slot_to_the_backup() {
    let upstream =
        Upstream::new(|_, number, wire| _ = wire.write(reply([500, 200][number], "body")));
    let gateway = Gateway::start(route(&upstream, "Hedge=1m, Bulkhead=1"));
    assert_eq!(gateway.get("/").status(), 200);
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

#[test]
fn a_retry_after_is_waited_for_only_if_it_fits_in_the_time_limit() {
    for (seconds, attempts) in [("20", 1), ("0", 3)] {
        let head = format!("HTTP/1.1 503 X\r\nretry-after: {seconds}\r\ncontent-length: 0\r\n\r\n");
        let upstream = Upstream::sending(head);
        let filters = "{name: CircuitBreaker, args: {timeout: 10s}}, Retry=2";
        let reply = Gateway::start(route(&upstream, filters)).get("/");
        assert_eq!(
            (reply.status(), reply.header("retry-after")),
            (503, Some(seconds))
        );
        assert_eq!(upstream.count(), attempts);
    }
}
