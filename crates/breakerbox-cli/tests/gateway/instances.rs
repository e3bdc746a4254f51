//! How a service's instances are chosen, taken out and brought back.

use std::thread::sleep;
use std::time::Duration;

use crate::support::load::under_load;
use crate::support::{Gate, Gateway, Upstream, reply, route, service, wait_until};

const FOR_GOOD: &str = "breakerbox.upstream.instance-breaker.cooldown: 1h\n";

fn state_of(gateway: &Gateway, instance: &Upstream) -> serde_json::Value {
    gateway.state(&format!("s@{}", instance.address))
}

#[test]
fn the_least_busy_instance_is_chosen() {
    let gate = Gate::default();
    let (slow, quick) = (Upstream::behind(&gate), Upstream::ok());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&slow, &quick]));
    let mut first = gateway.connect();
    first.write_head("GET /", &[]);
    slow.wait_for(1);
    assert_eq!(gateway.statuses(10), [200; 10]);
    assert_eq!((slow.count(), quick.count()), (1, 10));
    gate.open();
    assert_eq!(first.read().unwrap().text(), "late");
}

#[test]
fn a_retry_goes_to_an_instance_that_the_request_has_not_tried() {
    let (sick, healthy) = (Upstream::answering(503, ""), Upstream::ok());
    let never_out = "breakerbox.upstream.instance-breaker.consecutive-failures: 100000";
    let yaml = route("lb://s", "Retry=1") + &service(&[&sick, &healthy]) + never_out;
    under_load(&Gateway::start(yaml), |go_on| go_on(400));
    assert!(sick.count() > 100);
}

#[test]
fn instances_that_answer_5xx_are_taken_out_and_the_routes_circuit_stays_closed() {
    for (filters, sick) in [("", 1), ("CircuitBreaker=b", 1), ("CircuitBreaker=b", 3)] {
        let mut all: Vec<_> = (0..sick).map(|_| Upstream::answering(500, "")).collect();
        all.push(Upstream::ok());
        let addresses: Vec<_> = all.iter().map(|it| it as _).collect();
        let gateway = Gateway::start(route("lb://s", filters) + &service(&addresses) + FOR_GOOD);
        let statuses = gateway.statuses(100);
        let failed = statuses.iter().filter(|status| **status != 200).count();
        assert_eq!(failed, 3 * sick, "{statuses:?}");
        assert_eq!(state_of(&gateway, &all[0]), "OPEN");
    }
}

#[test]
fn broken_bodies_count_for_the_route_only_once_no_sibling_serves() {
    let cutting = || {
        Upstream::new(|_, _, wire| {
            wire.write("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na")
                .close()
        })
    };
    for (sibling, states) in [
        (Upstream::ok(), ["OPEN", "CLOSED"]),
        (cutting(), ["CLOSED", "OPEN"]),
    ] {
        let (sick, strict) = (cutting(), "breakerbox.breakers.b.consecutive-failures: 1");
        let yaml = route("lb://s", "CircuitBreaker=b") + &service(&[&sick, &sibling]);
        let gateway = Gateway::start(yaml + FOR_GOOD + strict);
        (0..10).for_each(|_| _ = gateway.connect().write_head("GET /", &[]).read());
        assert_eq!([state_of(&gateway, &sick), gateway.state("b")], states);
    }
}

#[test]
fn if_all_are_sick_the_routes_breaker_decides() {
    let [a, b] = [(); 2].map(|()| Upstream::answering(500, ""));
    let gateway = Gateway::start(route("lb://s", "CircuitBreaker=b") + &service(&[&a, &b]));
    assert_eq!(gateway.statuses(12), [&[500; 11][..], &[503]].concat());
    assert_eq!(
        [state_of(&gateway, &a), state_of(&gateway, &b)],
        ["CLOSED"; 2]
    );
}

#[test]
fn a_hung_instance_is_taken_out_though_hedges_give_up_first() {
    let (hung, healthy) = (Upstream::hanging(), Upstream::ok());
    let yaml = route("lb://s", "Hedge=50ms") + &service(&[&hung, &healthy]) + FOR_GOOD;
    let gateway = Gateway::start(yaml);
    assert_eq!(gateway.statuses(100), [200; 100]);
    assert_eq!(state_of(&gateway, &hung), "OPEN");
}

#[test]
fn a_hung_instance_is_taken_out_though_clients_give_up_first() {
    let (hung, healthy) = (Upstream::hanging(), Upstream::ok());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&healthy, &hung]) + FOR_GOOD);
    wait_until("it is out", || {
        let mut client = gateway.connect();
        client.write_head("GET /", &[]);
        sleep(Duration::from_millis(100));
        state_of(&gateway, &hung) == "OPEN"
    });
    assert_eq!(gateway.statuses(10), [200; 10]);
}

#[test]
fn a_hung_instance_is_taken_out_with_no_timeout_at_all() {
    let gate = Gate::default();
    let (hung, healthy) = (Upstream::hanging(), Upstream::behind(&gate));
    let no_timeout = "breakerbox.upstream.response-timeout: off";
    let yaml = route("lb://s", "") + &service(&[&hung, &healthy]) + FOR_GOOD + no_timeout;
    let gateway = Gateway::start(yaml + "\nbreakerbox.workers: 1");
    let mut clients = [(); 6].map(|()| gateway.connect());
    for client in &mut clients {
        client.write_head("GET /", &[]);
    }
    healthy.wait_for(3);
    gate.open();
    wait_until("it is out", || state_of(&gateway, &hung) == "OPEN");
}

/// `manual_clock.rs` follows the share until it is whole.
#[test]
fn an_instance_that_comes_back_starts_with_a_small_share() {
    let flaky = Upstream::new(|_, number, wire| {
        wire.write(reply(if number < 3 { 500 } else { 200 }, ""));
    });
    let steady = Upstream::ok();
    let soon = "breakerbox.upstream.instance-breaker.cooldown: 100ms";
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&flaky, &steady]) + soon);
    wait_until("it is back", || {
        gateway.get("/");
        flaky.count() > 3
    });
    let before = flaky.count();
    assert_eq!(gateway.statuses(40), [200; 40]);
    let share = flaky.count() - before;
    assert!((1..=14).contains(&share), "{share}");
}

#[test]
fn an_instance_whose_bodies_stall_fails_its_probes_until_one_is_whole() {
    let mended = Gate::default();
    let gate = mended.clone();
    let stalling = Upstream::new(move |_, number, wire| {
        // So its breaker knows of no broken body, and would take a probe's head for the whole.
        if number < 3 {
            wire.write(reply(500, ""));
            return;
        }
        wire.write("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na");
        if gate.is_open() {
            wire.write("b");
        }
    });
    let healthy = Upstream::ok();
    let keys = "breakerbox.upstream: {body-idle-timeout: 100ms, instance-breaker.cooldown: 100ms}";
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&stalling, &healthy]) + keys);
    let transitions = |to: &str| {
        _ = gateway.connect().write_head("GET /", &[]).read();
        let lines = gateway.logged("").into_iter();
        let lines = lines.filter(|it| it["breaker"] == format!("s@{}", stalling.address));
        let is_to = |state: &str| state.eq_ignore_ascii_case(to);
        lines
            .filter(|it| it["to"].as_str().is_some_and(is_to))
            .count()
    };
    wait_until("two probes have failed", || transitions("open") >= 3);
    assert_eq!(transitions("closed"), 0);
    mended.open();
    wait_until("it is back", || transitions("closed") > 0);
}

#[test]
fn a_hung_call_that_its_client_has_left_keeps_no_instance_busy() {
    let once_hung = Upstream::new(|_, number, wire| {
        if number > 0 {
            wire.write(reply(200, ""));
        }
    });
    let healthy = Upstream::ok();
    let yaml = route("lb://s", "CircuitBreaker=b") + &service(&[&once_hung, &healthy]);
    let gateway = Gateway::start(yaml + "breakerbox.upstream.response-timeout: 1h");
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    once_hung.wait_for(1);
    client.close();
    wait_until("it has its share", || {
        let before = once_hung.count();
        gateway.statuses(10) == [200; 10] && once_hung.count() == before + 5
    });
    assert_eq!(once_hung.closed(), 0, "the route's breaker still waits");
}

/// Answers `/?poll=N` once `rounds[N]` is open, and all else at once.
fn polled(rounds: &[Gate]) -> Upstream {
    let rounds = rounds.to_vec();
    Upstream::new(move |request, _, wire| {
        if let Some(round) = request.target().strip_prefix("/?poll=") {
            rounds[round.parse::<usize>().unwrap()].pass();
        }
        wire.write(reply(200, ""));
    })
}

#[test]
fn one_long_poll_after_another_takes_no_instance_out() {
    let rounds = [Gate::default(), Gate::default()];
    let (a, b) = (polled(&rounds), polled(&rounds));
    let twice = "breakerbox.upstream.instance-breaker.consecutive-failures: 2";
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&a, &b]) + FOR_GOOD + twice);
    let name = format!("s@{}", a.address);
    let labels = [("name", &*name), ("kind", "failed")];
    let hangs = || gateway.metric("resilience4j_circuitbreaker_calls_seconds_count", &labels);
    for (round, gate) in rounds.iter().enumerate() {
        let mut client = gateway.connect();
        client.write_head(&format!("GET /?poll={round}"), &[]);
        a.wait_for(round + 1);
        assert_eq!(gateway.get("/").status(), 200);
        wait_until("it looks hung", || hangs() > round as u64);
        let is_out = state_of(&gateway, &a) != "CLOSED";
        gate.open();
        assert_eq!((client.read().unwrap().status(), is_out), (200, false));
    }
}

#[test]
fn a_new_websocket_goes_to_the_instance_with_the_fewest() {
    let [a, b] = [(); 2].map(|()| {
        Upstream::sending("HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
    });
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&a]));
    let open = |_| {
        let mut client = gateway.connect();
        assert_eq!(
            client
                .ask("GET /", &["connection: upgrade", "upgrade: websocket"])
                .status(),
            101
        );
        client
    };
    let _first = Vec::from_iter((0..30).map(open));
    gateway.reload(route("lb://s", "") + &service(&[&a, &b]));
    let _later = Vec::from_iter((0..20).map(open));
    assert_eq!((a.count(), b.count()), (30, 20));
}

#[test]
fn an_instance_that_drops_its_websockets_gets_only_its_share() {
    let accept = "HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let healthy = Upstream::sending(format!("{accept}a"));
    let dropping = Upstream::new(move |_, _, wire| wire.write(accept).close());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&healthy, &dropping]));
    let open = |_| {
        let mut client = gateway.connect();
        let reply = client.ask("GET /", &["connection: upgrade", "upgrade: websocket"]);
        assert_eq!(reply.status(), 101);
        client.read_bytes(1).map(|_| client).ok()
    };
    let kept = Vec::from_iter((0..60).filter_map(open));
    assert!(kept.len() >= 20, "{} WebSockets lasted", kept.len());

    // Once the faulty instance is out, WebSockets go to the instance with the fewest again.
    gateway.steer(&format!("s@{}", dropping.address), "FORCE_OPEN");
    let added = Upstream::sending(format!("{accept}a"));
    gateway.reload(route("lb://s", "") + &service(&[&healthy, &dropping, &added]));
    let _later = Vec::from_iter((0..10).filter_map(open));
    assert_eq!(added.count(), 10);
}
