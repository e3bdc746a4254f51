//! Finishing requests after SIGTERM.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::support::{Gate, Gateway, Upstream, route, wait_until};

#[test]
fn sigterm_lets_requests_finish() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let mut gateway = Gateway::start(
        route(&upstream, "") + "- {uri: 'no://op', order: -1, predicates: [Path=/local]}",
    );
    let (mut busy, mut idle, _silent) = (gateway.connect(), gateway.connect(), gateway.connect());
    idle.ask("GET /local", &[]);
    busy.write_head("GET /", &[]);
    upstream.wait_for(1);
    assert_eq!(gateway.admin("/readyz", &[]).status(), 200);

    gateway.signal("TERM");
    assert_eq!(idle.read_to_end().unwrap(), b"");
    wait_until("the port is closed", || {
        TcpStream::connect(gateway.address).is_err()
    });
    assert_eq!(
        ["/readyz", "/livez"].map(|probe| gateway.admin(probe, &[]).status()),
        [503, 200]
    );
    gate.open();
    assert_eq!(busy.read().unwrap().summary(), (200, "late"));
    assert!(gateway.wait_for_exit().success());
    assert!(gateway.logged("connections closed at").is_empty());
}

#[test]
fn a_drain_loses_no_request_of_a_connection_that_is_in_use() {
    let upstream = Upstream::ok();
    for uri in [upstream.to_string(), "no://op".to_owned()] {
        let mut gateway = Gateway::start(route(uri, ""));
        let mut client = gateway.connect();
        client.ask("GET /", &[]);
        let signalled = Instant::now();
        gateway.signal("TERM");
        wait_until("the port is closed", || {
            TcpStream::connect(gateway.address).is_err()
        });
        let sent = client.try_write("GET / HTTP/1.1\r\nhost: a\r\n\r\n");
        let was_prompt = signalled.elapsed() < Duration::from_millis(500);
        match sent.and_then(|()| client.read()) {
            Ok(reply) => assert_eq!(
                (reply.status(), reply.header("connection")),
                (200, Some("close"))
            ),
            // A busy machine may make this client look idle.
            Err(error) => assert!(!was_prompt, "{error}"),
        }
        assert!(gateway.wait_for_exit().success());
    }
}

#[test]
fn a_drain_ends_at_its_limit_or_at_a_second_signal() {
    for (limit, is_hurried) in [("200ms", false), ("1h", true)] {
        let upstream = Upstream::hanging();
        let mut gateway = Gateway::start(
            route(&upstream, "CircuitBreaker=b") + "breakerbox.limits.drain-timeout: " + limit,
        );
        let mut client = gateway.connect();
        client.write_head("GET /", &[]);
        upstream.wait_for(1);
        gateway.signal("TERM");
        gateway.wait_for_log("draining", 1);
        if is_hurried {
            gateway.signal("INT");
        }
        assert!(gateway.wait_for_exit().success());
        assert!(client.read().is_err());
    }
}

#[test]
fn a_drain_serves_the_connections_that_wait_to_be_accepted() {
    let mut gateway = Gateway::start(route("no://op", ""));
    gateway.signal("STOP");
    let mut clients = [(); 100].map(|()| gateway.connect());
    for client in &mut clients {
        client.write_head("GET /", &[]);
    }
    gateway.signal("TERM");
    gateway.signal("CONT");
    assert_eq!(
        clients.map(|mut client| client.read().unwrap().status()),
        [200; 100]
    );
    assert!(gateway.wait_for_exit().success());
}

#[test]
fn a_call_whose_client_has_left_is_logged_at_a_shutdown() {
    let upstream = Upstream::hanging();
    let mut gateway =
        Gateway::start(route(&upstream, "CircuitBreaker") + "breakerbox.access-log: true");
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    upstream.wait_for(1);
    client.reset();
    drop(client);
    let left = || gateway.metric("breakerbox_gateway_requests_total", &[("status", "499")]);
    wait_until("the gateway has seen the client leave", || left() == 1);
    gateway.signal("TERM");
    assert!(gateway.wait_for_exit().success());
    assert_eq!(gateway.logged("request")[0]["status"], 499);
}
