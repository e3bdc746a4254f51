//! The Bulkhead filter, with a fixed limit.

use crate::support::{Gate, Gateway, Upstream, route, spring_route};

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
fn time_that_runs_out_in_a_bulkheads_queue_is_not_the_upstreams_failure() {
    let upstream = Upstream::sending("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n");
    let gateway = Gateway::start(spring_route(&upstream, "CircuitBreaker=b, 'Bulkhead=1,1m'"));
    let mut first = gateway.connect();
    first.write_head("GET /", &[]).read_head().unwrap();
    assert_eq!(gateway.get("/").status(), 503);
    gateway.expect_calls("b", [1, 0, 1]);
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
