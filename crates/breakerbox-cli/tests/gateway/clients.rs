//! Clients that stall, leave or send nonsense: they are cut off, and no breaker blames the upstream.

use std::time::Duration;

use crate::support::{
    Gate, Gateway, PAST_SHORT_LIMIT, SHORT_LIMIT, Upstream, reply, route, short_time_limiter,
    spring_route, wait_until,
};

fn wait_until_gone(gateway: &Gateway) {
    wait_until("the client is gone", || {
        gateway.metric("breakerbox_gateway_requests_total", &[("status", "499")]) == 1
    });
}

#[test]
fn a_client_that_leaves_counts_as_what_the_upstream_then_does() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    upstream.wait_for(1);
    drop(client);
    wait_until_gone(&gateway);
    gate.open();
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn a_client_that_leaves_hides_no_hang_and_causes_no_more_calls() {
    let (upstream, spare) = (Upstream::hanging(), Upstream::ok());
    let gateway = Gateway::start(format!(
        "
breakerbox.routes:
- {{uri: '{spare}', predicates: [Path=/spare]}}
- uri: {upstream}
  predicates: [Path=/]
  metadata: {{response-timeout: 2s}}
  filters: [Retry=3, {{name: CircuitBreaker, args: {{name: b, fallbackUri: 'forward:/spare'}}}}]
"
    ));
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    upstream.wait_for(1);
    drop(client);
    gateway.expect_calls("b", [0, 1, 0]);
    assert_eq!((upstream.count(), spare.count()), (1, 0));
}

#[test]
fn cancel_on_disconnect_hangs_up_at_once_as_does_a_route_without_a_breaker() {
    for (filter, ignored) in [
        (
            "{name: CircuitBreaker, args: {name: b, cancelOnDisconnect: true}}",
            1,
        ),
        ("", 0),
    ] {
        let upstream = Upstream::new(|_, _, wire| _ = wire.read_to_end());
        let gateway =
            Gateway::start(route(&upstream, filter) + "breakerbox.upstream.response-timeout: 1h");
        let mut client = gateway.connect();
        client.write_head("GET /", &[]);
        upstream.wait_for(1);
        drop(client);
        wait_until("the upstream is hung up on", || upstream.closed() == 1);
        gateway.expect_calls("b", [0, 0, ignored]);
    }
}

#[test]
fn a_stalled_upload_is_a_408_by_the_body_timeout_and_no_other() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(
        spring_route(&upstream, "CircuitBreaker=b") + "breakerbox.limits.body-timeout: 300ms",
    );
    let mut client = gateway.connect();
    let reply = client
        .write_head("POST /", &["content-length: 4"])
        .write("ab")
        .read()
        .unwrap();
    assert_eq!(
        (reply.status(), reply.header("connection")),
        (408, Some("close"))
    );
    gateway.expect_calls("b", [0, 0, 1]);
    assert_eq!(upstream.count(), 0);

    let gateway =
        Gateway::start(spring_route(&upstream, "CircuitBreaker=b") + &short_time_limiter());
    let mut client = gateway.connect();
    client
        .write_head("POST /", &["content-length: 4"])
        .write("ab");
    std::thread::sleep(PAST_SHORT_LIMIT);
    assert_eq!(client.write("cd").read().unwrap().status(), 200);
}

#[test]
fn a_slow_upload_is_no_slow_call() {
    let upstream = Upstream::ok();
    let settings = "resilience4j.circuitbreaker.instances.b: {minimumNumberOfCalls: 1, slowCallDurationThreshold: 600ms}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + settings);
    let mut client = gateway.connect();
    client
        .write_head("POST /", &["content-length: 4"])
        .write("ab");
    gateway.expect_calls("b", [0, 0, 1]);
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(client.write("cd").read().unwrap().status(), 200);
    gateway.expect_calls("b", [1, 0, 1]);
    assert_eq!(gateway.state("b"), "CLOSED");
}

#[test]
fn a_slow_upload_gives_back_the_only_probe() {
    let upstream = Upstream::new(|_, number, wire| {
        _ = wire.write(reply(if number == 0 { 500 } else { 200 }, ""))
    });
    let settings = "breakerbox.breakers.b: {min-requests: 1, cooldown: 1ms, half-open-max: 1}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + settings);
    assert_eq!(gateway.get("/").status(), 500);
    std::thread::sleep(Duration::from_millis(50));
    let mut client = gateway.connect();
    client
        .write_head("POST /", &["content-length: 4"])
        .write("ab");
    gateway.expect_calls("b", [0, 1, 1]);
    assert_eq!(gateway.get("/").status(), 200);
    assert_eq!(gateway.state("b"), "CLOSED");
}

#[test]
fn a_line_break_after_a_body_starts_no_request() {
    let gateway =
        Gateway::start(route("no://op", "") + "breakerbox.limits.header-timeout: " + SHORT_LIMIT);
    let mut client = gateway.connect();
    client.post("/", "");
    client.write("\r\n");
    std::thread::sleep(PAST_SHORT_LIMIT);
    assert_eq!(client.ask("GET /", &[]).status(), 200);
}

#[test]
fn a_steady_upload_may_outlast_the_time_limit() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b")
            + "breakerbox.upstream.response-timeout: "
            + SHORT_LIMIT,
    );
    let mut client = gateway.connect();
    client.write_head("POST /", &["content-length: 10"]);
    for _ in 0..10 {
        std::thread::sleep(PAST_SHORT_LIMIT / 10);
        client.write("x");
    }
    assert_eq!(client.read().unwrap().status(), 200);
}

#[test]
fn a_broken_upload_is_ignored_and_never_looks_whole() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    let mut client = gateway.connect();
    client
        .write_head("POST /", &["transfer-encoding: chunked"])
        .write_chunk("abc");
    wait_until("the upload has begun", || upstream.opened() == 1);
    drop(client);
    gateway.expect_calls("b", [0, 0, 1]);

    let reply = gateway
        .connect()
        .write_head("POST /", &["transfer-encoding: chunked"])
        .write("zz\r\n")
        .read();
    assert_eq!(reply.unwrap().status(), 400);
    gateway.expect_calls("b", [0, 0, 2]);
    assert_eq!(upstream.count(), 0);
}

#[test]
fn a_client_that_stops_reading_is_cut_off_and_adds_no_failure() {
    let upstream = Upstream::new(|_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ncontent-length: 1073741824\r\n\r\n");
        _ = (0..1024).try_for_each(|_| wire.try_write(vec![0; 1 << 20]));
    });
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b") + "breakerbox.limits.idle-timeout: 300ms",
    );
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    wait_until("the upstream is let go", || upstream.closed() == 1);
    assert!(client.read().is_err());
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn malformed_requests_reach_no_upstream() {
    let upstream = Upstream::ok();
    let gateway =
        Gateway::start(route(&upstream, "CircuitBreaker=b") + "breakerbox.limits.header-size: 8KB");
    for (request, status) in [
        ("nonsense\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nhost: a\r\nhost: b\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nhost: a\";for=1.2.3.4\r\n\r\n", 400),
        (
            "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
            400,
        ),
        (
            "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
            501,
        ),
        ("CONNECT a:1 HTTP/1.1\r\nhost: a:1\r\n\r\n", 405),
        (
            &format!(
                "GET / HTTP/1.1\r\nhost: a\r\nx: {}\r\n\r\n",
                "x".repeat(9000)
            ),
            431,
        ),
    ] {
        assert_eq!(
            gateway.connect().write(request).read().unwrap().status(),
            status,
            "{request:.80}"
        );
    }
    assert_eq!(upstream.opened(), 0);
    gateway.expect_calls("b", [0, 0, 0]);
}

#[test]
fn a_slow_head_is_cut_off_but_a_pause_between_requests_is_not() {
    let upstream = Upstream::ok();
    let gateway =
        Gateway::start(route(&upstream, "") + "breakerbox.limits.header-timeout: " + SHORT_LIMIT);
    let mut patient = gateway.connect();
    assert_eq!(patient.post("/", "body").status(), 200);
    assert_eq!(gateway.connect().read_to_end().unwrap(), b"");
    assert_eq!(
        gateway
            .connect()
            .write("GET / HTTP/1.1\r\n")
            .read()
            .unwrap()
            .status(),
        408
    );
    assert_eq!(patient.ask("GET /", &[]).status(), 200);
    assert_eq!(patient.write("GET / HT").read().unwrap().status(), 408);
}

#[test]
fn an_idle_connection_is_closed_but_one_that_waits_for_its_reply_is_not() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let local = "- {uri: 'no://op', order: -1, predicates: [Path=/local]}\nbreakerbox.limits.idle-timeout: 200ms";
    let gateway = Gateway::start(route(&upstream, "") + local);
    let (mut waiting, mut idle) = (gateway.connect(), gateway.connect());
    waiting.write_head("GET /", &[]);
    upstream.wait_for(1);
    idle.ask("GET /local", &[]);
    assert_eq!(idle.read_to_end().unwrap(), b"");
    gate.open();
    let reply = waiting.read().unwrap();
    assert_eq!((reply.text(), reply.header("connection")), ("late", None));
}

#[test]
fn connections_over_the_limit_are_closed_until_there_is_room() {
    let gateway = Gateway::start(route("no://op", "") + "breakerbox.limits.connections: 2");
    let mut held = [gateway.connect(), gateway.connect()];
    held.iter_mut()
        .for_each(|client| assert_eq!(client.ask("GET /", &[]).status(), 200));
    let is_served = || gateway.connect().write_head("GET /", &[]).read().is_ok();
    assert!(!is_served());
    drop(held);
    wait_until("there is room", is_served);
}

#[test]
fn a_refused_post_leaves_the_connection_usable_or_says_that_it_does_not() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    gateway.steer("b", "FORCE_OPEN");
    let mut client = gateway.connect();
    let reply = client.ask("POST /", &["content-length: 4"]);
    assert_eq!((reply.status(), reply.header("connection")), (503, None));
    let reply = client
        .write("late")
        .ask("POST /", &["content-length: 4", "expect: 100-continue"]);
    assert_eq!(
        (reply.status(), reply.header("connection")),
        (503, Some("close"))
    );
}

#[test]
fn only_so_many_calls_go_on_after_their_clients_have_left() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let upstream = Upstream::hanging();
    let settings = "breakerbox: {workers: 1, upstream.response-timeout: 1h}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + settings);
    gateway.abandon_calls("GET /", &upstream, 520);
    gateway.expect_calls("b", [0, 0, 520 - 512]);
}
