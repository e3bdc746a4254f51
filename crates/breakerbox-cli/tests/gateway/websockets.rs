//! WebSockets.

use crate::support::{
    Gateway, PAST_SHORT_LIMIT, Upstream, route, short_time_limiter, spring_route, wait_until,
};

#[test]
fn a_websocket_outlives_its_timeout_and_its_permit() {
    let upstream = Upstream::new(|request, _, wire| {
        assert_eq!(
            (
                request.header("upgrade"),
                request.header("sec-websocket-key")
            ),
            (Some("websocket"), Some("k"))
        );
        wire.write("HTTP/1.1 101 Switching Protocols\r\nconnection: Upgrade\r\nupgrade: WebSocket\r\nsec-websocket-accept: a\r\n\r\nhi");
        while let Ok(bytes) = wire.read_bytes(4) {
            wire.write(bytes);
        }
    });
    let filters = "CircuitBreaker=b, {name: Bulkhead, args: {maxConcurrent: 1}}";
    let gateway = Gateway::start(
        spring_route(format!("ws://{}", upstream.address), filters)
            + &short_time_limiter()
            + "breakerbox.limits.idle-timeout: 100ms",
    );
    let mut clients = [(); 2].map(|()| {
        let mut client = gateway.connect();
        let reply = client.ask(
            "GET /",
            &[
                "connection: keep-alive, Upgrade",
                "upgrade: websocket",
                "sec-websocket-key: k",
            ],
        );
        assert_eq!(
            (
                reply.status(),
                reply.header("upgrade"),
                reply.header("sec-websocket-accept")
            ),
            (101, Some("websocket"), Some("a"))
        );
        assert_eq!(client.read_bytes(2).unwrap(), b"hi");
        client
    });
    gateway.expect_calls("b", [2, 0, 0]);
    std::thread::sleep(PAST_SHORT_LIMIT);
    clients
        .iter_mut()
        .for_each(|client| assert_eq!(client.write("ping").read_bytes(4).unwrap(), b"ping"));
    drop(clients);
    wait_until("the upstream's ends close", || upstream.closed() == 2);
    gateway.expect_calls("b", [2, 0, 0]);
}

#[test]
fn a_declined_websocket_is_an_ordinary_reply() {
    let upstream = Upstream::answering(403, "no");
    let gateway = Gateway::start(route(&upstream, ""));
    let mut client = gateway.connect();
    assert_eq!(
        client
            .ask("GET /", &["connection: upgrade", "upgrade: websocket"])
            .summary(),
        (403, "no")
    );
    assert_eq!(client.ask("GET /", &[]).summary(), (403, "no"));
}
