//! Adaptive limits. How well they hold is for the benchmarks; these tests show what reaches them.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use crate::support::load::{holding, pile_up};
use crate::support::{BINARY, Gate, Gateway, Upstream, exactly, reply, route, wait_until};

const ADAPTIVE: &str = "breakerbox.breakers.b.preset: adaptive\n";
const FALLBACK: &str = "breakerbox.fallbacks: [{path: /f, body: spare}]\n";
const BREAKER: &str = "{name: CircuitBreaker, args: {name: b, fallbackUri: 'forward:/f'}}";

fn limit(gateway: &Gateway) -> u64 {
    gateway.metric("resilience4j_bulkhead_max_allowed_concurrent_calls", &[])
}

fn in_flight(gateway: &Gateway) -> u64 {
    gateway.metric("breakerbox_bulkhead_in_flight_calls", &[])
}

#[test]
fn an_adaptive_bulkhead_refuses_what_piles_up_and_keeps_its_limit_through_a_reload() {
    let gate = Gate::default();
    let upstream = holding(&gate);
    let yaml = route(&upstream, "Bulkhead=adaptive");
    let gateway = Gateway::start(&yaml);
    let (held, refusal) = pile_up(&gateway, &upstream);
    assert_eq!(
        (refusal.status(), refusal.header("retry-after")),
        (503, Some("1"))
    );
    gateway.reload(yaml + "breakerbox.access-log: true");
    assert_eq!(in_flight(&gateway), held.len() as u64);
    assert!(limit(&gateway) > 0);
    gate.open();
    wait_until("it serves again", || gateway.get("/").status() == 200);
}

#[test]
fn a_breaker_works_with_a_limit_whose_refusals_go_to_its_fallback() {
    for (filters, settings) in [
        (BREAKER.to_owned(), ADAPTIVE),
        (format!("Bulkhead=adaptive, {BREAKER}"), ""),
        (format!("{BREAKER}, Bulkhead=adaptive"), ADAPTIVE),
    ] {
        let gate = Gate::default();
        let upstream = holding(&gate);
        let yaml = route(&upstream, &filters) + FALLBACK + settings;
        let gateway = Gateway::start(&yaml);
        let (held, refusal) = pile_up(&gateway, &upstream);
        assert_eq!(refusal.summary(), (200, "spare"));
        assert_eq!(gateway.state("b"), "CLOSED");
        gateway.reload(yaml + "breakerbox.access-log: true");
        assert_eq!(in_flight(&gateway), held.len() as u64);
        gate.open();
    }
}

#[test]
fn a_route_with_a_bulkhead_or_another_preset_gets_no_limit() {
    for (filters, settings, has_limit) in [
        ("CircuitBreaker=b", ADAPTIVE, true),
        ("CircuitBreaker=b", "", false),
        ("Bulkhead=5, CircuitBreaker=b", ADAPTIVE, false),
    ] {
        let gateway = Gateway::start(route("no://op", filters) + settings);
        let metrics = gateway.admin("/metrics", &[]);
        let series = r#"breakerbox_bulkhead_in_flight_calls{name="b"}"#;
        assert_eq!(metrics.text().contains(series), has_limit);
    }
}

#[test]
fn streams_websockets_and_slow_uploads_hold_no_slot() {
    let upstream = Upstream::streaming(|request, _, wire| match request.target() {
        "/stream" => _ = wire.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"),
        "/socket" => {
            wire.write("HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n");
        }
        _ => {
            _ = wire.read_body(request);
            wire.write(reply(200, ""));
        }
    });
    let one = "{name: Bulkhead, args: {adaptive: true, maxConcurrent: 1}}";
    for filters in [one.to_owned(), format!("CircuitBreaker=b, {one}")] {
        let gateway = Gateway::start(route(&upstream, &filters));
        let [mut stream, mut socket, mut upload] = [(); 3].map(|()| gateway.connect());
        stream.write_head("GET /stream", &[]).read_head().unwrap();
        let upgrade = ["connection: upgrade", "upgrade: websocket"];
        assert_eq!(socket.ask("GET /socket", &upgrade).status(), 101);
        let before = upstream.count();
        upload
            .write_head("POST /", &["content-length: 2"])
            .write("a");
        upstream.wait_for(before + 1);
        wait_until("the slot is free", || in_flight(&gateway) == 0);
        assert_eq!((gateway.get("/").status(), limit(&gateway)), (200, 1));
        assert_eq!(upload.write("b").read().unwrap().status(), 200);
    }
}

#[test]
fn a_dead_upstream_opens_the_circuit_behind_its_limit() {
    let upstream = Upstream::answering(500, "");
    let settings = "breakerbox.breakers.b: {preset: adaptive, cooldown: 1h}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + settings);
    gateway.statuses(9);
    assert_eq!(gateway.state("b"), "OPEN");
}

#[test]
fn one_upstream_serves_a_whole_burst() {
    let worker = Mutex::new(());
    let upstream = Upstream::new(move |request, _, wire| {
        let (_turn, millis) = match request.target() {
            "/burst" => (Some(worker.lock().unwrap()), 1),
            _ => (None, 5),
        };
        sleep(Duration::from_millis(millis));
        wire.write(reply(200, ""));
    });
    let arguments = format!("gateway --upstream {upstream} --listen 0 --admin 0 --log-format json");
    let gateway = Gateway::start_by(exactly(BINARY, &arguments), "");
    let mut burst = [(); 100].map(|()| gateway.connect());
    gateway.statuses(100);
    (burst.iter_mut()).for_each(|client| _ = client.write_head("GET /burst", &[]));
    let statuses = burst.map(|mut client| client.read().unwrap().status());
    assert_eq!(statuses, [200; 100]);
}
