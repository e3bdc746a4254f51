//! What the CircuitBreaker filter counts and answers, for each way that an upstream can fail.

use std::time::Duration;

use crate::support::{
    Gate, Gateway, PAST_SHORT_LIMIT, Refusing, Upstream, reply, route, short_time_limiter,
    spring_route, wait_until,
};

const SHORT_TIMEOUT: &str = "breakerbox.upstream.response-timeout: 300ms\n";

#[test]
fn an_upstream_that_refuses_resets_closes_or_sends_garbage_is_a_502() {
    let refusing = Refusing::new();
    for uri in [
        refusing.to_string(),
        Upstream::new(|_, _, wire| wire.reset()).to_string(),
        Upstream::new(|_, _, wire| wire.close()).to_string(),
        Upstream::new(|_, _, wire| wire.write("HTTP/1.1 200 OK\r\ncontent-").close()).to_string(),
        Upstream::sending("SSH-2.0-OpenSSH\r\n").to_string(),
        Upstream::sending("HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab")
            .to_string(),
        Upstream::sending(format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(1 << 20))).to_string(),
        Upstream::sending(
            "HTTP/1.1 101 Unasked\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
        )
        .to_string(),
    ] {
        let gateway = Gateway::start(route(&uri, "CircuitBreaker=b"));
        assert_eq!(gateway.get("/").status(), 502);
        gateway.expect_calls("b", [0, 1, 0]);
        assert!(
            gateway.wait_for_log("upstream failed", 1)["error"]
                .as_str()
                .unwrap()
                .contains(&uri)
        );
    }
}

#[test]
fn an_upstream_that_hangs_or_trickles_its_head_is_a_504_and_is_hung_up_on() {
    let trickling = Upstream::new(|_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\nx: ");
        for _ in 0..1000 {
            std::thread::sleep(Duration::from_millis(20));
            if wire.try_write("x").is_err() {
                break;
            }
        }
    });
    for upstream in [Upstream::hanging(), trickling] {
        let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + SHORT_TIMEOUT);
        assert_eq!(gateway.get("/").status(), 504);
        assert_eq!(gateway.connect().post("/", "body").status(), 504);
        gateway.expect_calls("b", [0, 2, 0]);
        wait_until("the connections are closed", || upstream.closed() == 2);
    }
}

#[test]
fn an_upstream_that_stops_reading_an_upload_is_at_fault() {
    let gate = Gate::default();
    let held = gate.clone();
    let upstream = Upstream::streaming(move |_, _, wire| {
        held.pass();
        wire.close();
    });
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b") + "breakerbox.upstream.response-timeout: 1s",
    );
    assert_eq!(gateway.connect().post("/", vec![0; 32 << 20]).status(), 504);
    gateway.expect_calls("b", [0, 1, 0]);
    gate.open();
}

#[test]
fn a_body_may_trickle_for_longer_than_the_timeout() {
    let upstream = Upstream::new(|_, _, wire| {
        wire.write("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n");
        for byte in ["a", "b", "c"] {
            std::thread::sleep(PAST_SHORT_LIMIT / 3);
            wire.write(byte);
        }
    });
    let gateway =
        Gateway::start(spring_route(&upstream, "CircuitBreaker=b") + &short_time_limiter());
    assert_eq!(gateway.get("/").summary(), (200, "abc"));
    gateway.expect_calls("b", [1, 0, 0]);
}

#[test]
fn a_cut_body_is_one_more_failure_and_never_looks_whole() {
    for start in [
        "content-length: 10\r\n\r\nabc",
        "transfer-encoding: chunked\r\n\r\n3\r\nabc\r\n",
    ] {
        let upstream = Upstream::new(move |_, _, wire| {
            wire.write(format!("HTTP/1.1 200 OK\r\n{start}")).close()
        });
        let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
        let mut client = gateway.connect();
        let head = client.write_head("GET /", &[]).read_head().unwrap();
        assert_eq!(head.status(), 200);
        assert!(client.read_body(&head).is_err());
        gateway.expect_calls("b", [1, 1, 0]);
        // HTTP/1.0 has no chunks, so only a reset tells a cut from the end.
        assert!(
            gateway
                .connect()
                .write("GET / HTTP/1.0\r\n\r\n")
                .read_to_end()
                .is_err()
        );
    }
}

#[test]
fn failure_statuses_depend_on_the_prefix_and_pass_through() {
    let upstream = Upstream::new(|request, _, wire| {
        _ = wire.write(reply(request.target()[1..].parse().unwrap(), "own"))
    });
    let listed = "{name: CircuitBreaker, args: {name: b, statusCodes: [NOT_FOUND]}}";
    for (yaml, calls) in [
        (route(&upstream, "CircuitBreaker=b"), [2, 2, 0]),
        (spring_route(&upstream, "CircuitBreaker=b"), [2, 2, 0]),
        (route(&upstream, listed), [3, 1, 0]),
        (spring_route(&upstream, listed), [3, 1, 0]),
    ] {
        let gateway = Gateway::start(yaml);
        for status in [200, 404, 500, 503] {
            assert_eq!(
                gateway.get(&format!("/{status}")).summary(),
                (status, "own")
            );
        }
        gateway.expect_calls("b", calls);
    }
}

#[test]
fn the_circuit_opens_rejects_and_closes_again() {
    let mended = Gate::default();
    let state = mended.clone();
    let upstream = Upstream::new(move |_, _, wire| {
        _ = wire.write(reply(if state.is_open() { 200 } else { 500 }, ""))
    });
    let settings = |cooldown| {
        format!(
            "breakerbox.breakers.b: {{min-requests: 3, window: 10 calls, cooldown: {cooldown}, half-open-max: 1}}"
        )
    };
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + &settings("10m"));
    assert_eq!(gateway.statuses(5), [500, 500, 500, 503, 503]);
    assert_eq!(upstream.count(), 3);
    let wait: u64 = gateway
        .get("/")
        .header("retry-after")
        .unwrap()
        .parse()
        .unwrap();
    assert!((500..=600).contains(&wait), "{wait}");

    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + &settings("100ms"));
    gateway.statuses(3);
    mended.open();
    wait_until("a probe passes", || gateway.get("/").status() == 200);
    assert_eq!(gateway.state("b"), "CLOSED");
    let transitions = || {
        gateway
            .logged("")
            .into_iter()
            .filter(|line| line["target"] == "breakerbox")
            .collect::<Vec<_>>()
    };
    wait_until("the transitions are logged", || transitions().len() == 3);
    for (line, to) in transitions().iter().zip(["open", "half-open", "closed"]) {
        assert!(
            line["breaker"] == "b" && line["to"] == to && line["reason"].is_string(),
            "{line}"
        );
    }
}

#[test]
fn springs_time_limiter_spans_retries() {
    let upstream = Upstream::answering(500, "");
    let retry = "{name: Retry, args: {retries: 100, backoff: {firstBackoff: 400ms, factor: 1}}}";
    let gateway = Gateway::start(spring_route(
        &upstream,
        &format!("CircuitBreaker=b, {retry}"),
    ));
    assert_eq!(gateway.get("/").status(), 504);
    assert!(upstream.count() <= 3);
    gateway.expect_calls("b", [0, 1, 0]);
}

#[test]
fn resume_without_error_hides_a_refusal_but_not_an_open_circuit() {
    let dead = Refusing::new();
    let gateway = Gateway::start(spring_route(
        &dead,
        "{name: CircuitBreaker, args: {name: b, resumeWithoutError: true}}",
    ));
    assert_eq!(gateway.get("/").summary(), (200, ""));
    gateway.expect_calls("b", [0, 1, 0]);
    gateway.steer("b", "FORCE_OPEN");
    assert_eq!(gateway.get("/").status(), 503);
}

#[test]
fn hystrix_limits_calls_at_once_and_counts_the_excess() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let settings = "hystrix.command.h.execution: {timeout.enabled: false, isolation.semaphore.maxConcurrentRequests: 1}";
    let gateway = Gateway::start(spring_route(&upstream, "Hystrix=h") + settings);
    let mut first = gateway.connect();
    first.write_head("GET /", &[]);
    upstream.wait_for(1);
    assert_eq!(gateway.get("/").status(), 503);
    gate.open();
    assert_eq!(first.read().unwrap().status(), 200);
    assert_eq!(gateway.get("/").status(), 200);
    gateway.expect_calls("h", [2, 1, 0]);
}

#[test]
fn the_adaptive_preset_opens_on_evidence() {
    let upstream = Upstream::answering(500, "");
    let gateway = Gateway::start(
        route(&upstream, "CircuitBreaker=b") + "breakerbox.breakers.b.preset: adaptive",
    );
    wait_until("the circuit opens", || {
        gateway.get("/");
        let mut lines = gateway.logged("").into_iter();
        lines.any(|line| line["to"] == "open" && line["reason"] == "evidence")
    });
}

#[test]
fn an_upload_that_is_refused_early_gets_the_refusal() {
    let upstream = Upstream::streaming(|_, _, wire| {
        _ = wire.read_bytes(100_000);
        wire.write(reply(413, "too much")).close();
        while wire.read_bytes(1).is_ok() {}
    });
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    for _ in 0..5 {
        assert_eq!(
            gateway.connect().post("/", vec![0; 8 << 20]).summary(),
            (413, "too much")
        );
    }
    gateway.expect_calls("b", [5, 0, 0]);
}
