//! How much memory bodies and idle connections take.
#![cfg(target_os = "linux")]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::{Gateway, Upstream, reply, route, wait_until};

#[test]
fn a_download_leaves_an_idle_upstream_connection_small() {
    const CONNECTIONS: usize = 100;
    const WARMING: usize = 10;
    // Each reply waits for its turn, so that each has a connection of its own.
    let turn = Arc::<AtomicUsize>::default();
    let (upstreams_turn, answer) = (Arc::clone(&turn), reply(200, &"a".repeat(2 << 20)));
    let upstream = Upstream::new(move |request, _, wire| {
        let number: usize = request.target()[1..].parse().unwrap();
        wait_until("its turn", || upstreams_turn.load(SeqCst) > number);
        wire.write(&answer);
    });
    let gateway = Gateway::start(route(&upstream, "") + "breakerbox.workers: 1");
    let mut clients = Vec::from_iter((0..WARMING + CONNECTIONS).map(|_| gateway.connect()));
    let mut before = 0;
    for (numbers, is_warming) in [(0..WARMING, true), (WARMING..clients.len(), false)] {
        for number in numbers.clone() {
            clients[number].write_head(&format!("GET /{number}"), &[]);
        }
        upstream.wait_for(numbers.end);
        for number in numbers {
            turn.fetch_add(1, SeqCst);
            assert_eq!(clients[number].read().unwrap().body.len(), 2 << 20);
        }
        if is_warming {
            before = gateway.kilobytes("RssAnon");
        }
    }
    assert_eq!((upstream.opened(), upstream.closed()), (CONNECTIONS, 0));
    let each = gateway.kilobytes("RssAnon").saturating_sub(before) / (CONNECTIONS - WARMING);
    println!("{each} KB for an upstream connection and a client's");
    assert!(each < 64, "{each} KB");
}

#[test]
fn an_upload_leaves_an_idle_connection_small() {
    const CLIENTS: usize = 200;
    let upstream = Upstream::streaming(|head, _, wire| {
        wire.read_body(head).unwrap();
        wire.write(reply(200, ""));
    });
    let gateway = Gateway::start(route(&upstream, "") + "breakerbox.workers: 1");
    let upload = |_| {
        let mut client = gateway.connect();
        assert_eq!(client.post("/", vec![b'a'; 500_000]).status(), 200);
        client
    };
    let _warm = Vec::from_iter((0..10).map(upload));
    let before = gateway.kilobytes("RssAnon");
    let _idle = Vec::from_iter((0..CLIENTS).map(upload));
    let each = gateway.kilobytes("RssAnon").saturating_sub(before) / CLIENTS;
    println!("{each} KB a connection");
    assert!(each < 64, "{each} KB");
}

#[test]
fn large_bodies_pass_in_little_memory() {
    const MEGABYTES: usize = 256;
    let upstream = Upstream::streaming(|_, _, wire| {
        (0..MEGABYTES)
            .for_each(|n| assert!(wire.read_bytes(1 << 20).unwrap() == vec![n as u8; 1 << 20]));
        wire.write(format!(
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
            MEGABYTES << 20
        ));
        (0..MEGABYTES).for_each(|n| _ = wire.write(vec![n as u8; 1 << 20]));
    });
    let gateway = Gateway::start(route(
        &upstream,
        "CircuitBreaker=b, {name: Retry, args: {methods: POST}}",
    ));
    let mut client = gateway.connect();
    client.write_head("POST /", &[&format!("content-length: {}", MEGABYTES << 20)]);
    (0..MEGABYTES).for_each(|n| _ = client.write(vec![n as u8; 1 << 20]));
    assert_eq!(client.read_head().unwrap().status(), 200);
    (0..MEGABYTES)
        .for_each(|n| assert!(client.read_bytes(1 << 20).unwrap() == vec![n as u8; 1 << 20]));
    let peak = gateway.kilobytes("VmHWM");
    assert!(peak < 64 << 10, "{peak} KB");
}
