//! What is logged when a circuit opens, and when a limit engages or lifts.

use crate::reasons::{address, expect_refusal, logging};
use crate::support::load::{holding, pile_up};
use crate::support::{Gate, Gateway, Refusing, Upstream, reply, route};

#[test]
fn an_opening_is_logged_with_its_endpoints_and_results() {
    let upstream = Upstream::new(|request, _, wire| match request.target() {
        "/cut" => wire
            .write("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na")
            .close(),
        "/pay" => _ = wire.write(reply(503, "")),
        _ => _ = wire.write(reply(500, "")),
    });
    let filter = "{name: CircuitBreaker, args: {name: b, isolateEndpoints: false}}";
    let settings = "breakerbox.breakers.b: {consecutive-failures: 4, cooldown: 1h}\n";
    let gateway = Gateway::start(route(&upstream, filter) + settings);
    let fail = |paths: &[&str]| {
        for path in paths {
            _ = gateway
                .connect()
                .write_head(&format!("GET {path}"), &[])
                .read();
        }
    };
    fail(&["/pay", "/orders/1?secret", "/cut", "/orders/2", "/refused"]);
    let line = gateway.wait_for_log("cause of the opening", 1);
    let calls = "GET /orders/{id} 500 x2, GET /cut reset x1, GET /pay 503 x1";
    assert_eq!([&line["breaker"], &line["calls"]], ["b", calls]);

    // Calls from before a reset are no cause, and neither are any of an operator's opening.
    for order in ["CLOSE", "FORCE_OPEN", "CLOSE"] {
        gateway.steer("b", order);
        fail(&["/orders/3"]);
    }
    fail(&["/pay"; 3]);
    let line = gateway.wait_for_log("cause of the opening", 2);
    assert_eq!(line["calls"], "GET /pay 503 x3, GET /orders/{id} 500 x1");
}

#[test]
fn the_opening_of_an_instance_or_by_slow_calls_has_its_cause_too() {
    let (down, good) = (Refusing::new(), Upstream::ok());
    let service = format!("breakerbox.services.s: ['{down}', '{good}']\n");
    let gateway = Gateway::start(route("lb://s", "") + &service);
    gateway.statuses(100);
    let line = gateway.wait_for_log("cause of the opening", 1);
    assert_eq!(line["breaker"], format!("s@{}", address(&down)));
    assert!(
        line["calls"]
            .as_str()
            .unwrap()
            .starts_with("GET / unreachable x")
    );

    let slow = Upstream::new(|_, _, wire| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        wire.write(reply(200, ""));
    });
    let settings = "resilience4j.circuitbreaker.instances.b: \
        {slidingWindowSize: 3, minimumNumberOfCalls: 3, slowCallDurationThreshold: 5ms}";
    let gateway = Gateway::start(route(&slow, "CircuitBreaker=b") + settings);
    gateway.statuses(3);
    let line = gateway.wait_for_log("cause of the opening", 1);
    assert_eq!(line["calls"], "GET / slow x3");
}

#[test]
fn a_limit_is_logged_once_when_it_engages_and_once_when_it_lifts() {
    let gate = Gate::default();
    let upstream = holding(&gate);
    let limiter = "{name: RequestRateLimiter, args: {redis-rate-limiter: {replenishRate: 1, burstCapacity: 0}}}";
    let limits = [
        (limiter, "rate_limiter:r"),
        ("Bulkhead=1", "bulkhead:r"),
        ("Bulkhead=adaptive", "adaptive_limit:r"),
    ];
    let runs = limits.map(|(filter, limit)| {
        let gateway = Gateway::start(route(&upstream, filter));
        let held = (filter != limiter).then(|| pile_up(&gateway, &upstream));
        let more = if limit == "adaptive_limit:r" { 0 } else { 50 };
        assert!(gateway.statuses(more).iter().all(|it| *it > 400));
        let refused = more + usize::from(held.is_some());
        (gateway, limit, refused, held)
    });
    for (gateway, limit, refused, _) in &runs {
        let lifted = gateway.wait_for_log("limit lifted", 1);
        assert_eq!(
            (&lifted["limit"], &lifted["refused"]),
            (&(*limit).into(), &(*refused).into())
        );
        let engaged = gateway.logged("limit engaged");
        assert_eq!(
            Vec::from_iter(engaged.iter().map(|it| &it["limit"])),
            [limit]
        );
    }
    gate.open();
}

#[test]
fn a_missing_key_engages_no_limit() {
    let upstream = Upstream::ok();
    let args =
        "key-resolver: 'header:X-Key', redis-rate-limiter: {replenishRate: 1, burstCapacity: 1}";
    let gateway = logging(route(
        &upstream,
        &format!("{{name: RequestRateLimiter, args: {{{args}}}}}"),
    ));
    expect_refusal(
        &gateway,
        &gateway.get("/"),
        "http_request_error",
        "bad_request",
    );
    assert!(!gateway.log().contains("limit engaged"));
}
