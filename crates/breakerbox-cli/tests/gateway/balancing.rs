//! `lb://` services.

use crate::support::load::under_load;
use crate::support::{Gate, Gateway, Refusing, Upstream, reply, route, service, spring_route};

#[test]
fn no_get_fails_when_one_of_two_instances_is_killed() {
    let [doomed, survivor] = [(); 2].map(|()| Gateway::start(route("no://op", "")));
    let addresses = [&doomed, &survivor].map(|instance| format!("http://{}", instance.address));
    let gateway = Gateway::start(
        route("lb://s", "CircuitBreaker=b") + &service(&[&addresses[0], &addresses[1]]),
    );
    under_load(&gateway, |go_on| {
        go_on(300);
        assert!(doomed.metric("breakerbox_gateway_requests_total", &[]) >= 100);
        doomed.signal("KILL");
        go_on(600);
    });
    assert_ne!(gateway.state(&format!("s@{}", doomed.address)), "CLOSED");
    assert_eq!(
        gateway.metric(
            "resilience4j_circuitbreaker_calls_seconds_count",
            &[("name", "b"), ("kind", "failed")]
        ),
        0
    );
}

#[test]
fn the_living_share_evenly_and_any_request_moves_on_from_a_refusal() {
    let (dead, a, b) = (Refusing::new(), Upstream::ok(), Upstream::ok());
    let gateway = Gateway::start(
        route("lb://s", "")
            + &service(&[&dead, &a, &b])
            + "breakerbox.upstream.instance-breaker.cooldown: 1h",
    );
    (0..9).for_each(|_| assert_eq!(gateway.connect().post("/", "order").status(), 200));
    assert_eq!(
        (
            gateway.state(&format!("s@{}", dead.address())),
            a.last().text()
        ),
        ("OPEN".into(), "order")
    );
    let before = (a.count(), b.count());
    gateway.statuses(20);
    assert_eq!((a.count() - before.0, b.count() - before.1), (10, 10));
}

#[test]
fn a_post_that_an_instance_may_have_seen_is_not_sent_again() {
    let (resetting, healthy) = (Upstream::new(|_, _, wire| wire.reset()), Upstream::ok());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&resetting, &healthy]));
    assert_eq!(
        (
            gateway.connect().post("/", "order").status(),
            healthy.count()
        ),
        (502, 0)
    );
    assert_eq!(gateway.statuses(2), [200, 200]);
}

#[test]
fn an_instance_that_hangs_is_skipped_too() {
    let (hanging, healthy) = (Upstream::hanging(), Upstream::ok());
    let once = "breakerbox.upstream.instance-breaker: {consecutive-failures: 1, cooldown: 1h}";
    let gateway = Gateway::start(
        spring_route("lb://s", "CircuitBreaker=b") + &service(&[&hanging, &healthy]) + once,
    );
    assert_eq!(gateway.statuses(5), [504, 200, 200, 200, 200]);
}

#[test]
fn a_service_whose_instances_all_failed_is_back_as_soon_as_one_is() {
    let mended = Gate::default();
    let [a, b] = [mended.clone(), Gate::default()].map(|gate| {
        Upstream::new(move |_, _, wire| {
            if gate.is_open() {
                _ = wire.write(reply(200, ""))
            } else {
                wire.reset()
            }
        })
    });
    let gateway = Gateway::start(
        route("lb://s", "")
            + &service(&[&a, &b])
            + "breakerbox.upstream.instance-breaker.cooldown: 1h",
    );
    assert_eq!(gateway.statuses(4), [502; 4]);
    mended.open();
    assert_eq!(gateway.statuses(2), [200; 2]);
    [a, b]
        .iter()
        .for_each(|instance| gateway.steer(&format!("s@{}", instance.address), "FORCE_OPEN"));
    assert_eq!(gateway.get("/").status(), 503);
}

#[test]
fn a_lone_address_has_no_breaker_and_a_name_is_resolved() {
    let upstream = Upstream::ok();
    let authority = format!("localhost:{}", upstream.address.port());
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&format!("http://{authority}")]));
    assert_eq!(gateway.get("/").status(), 200);
    assert!(gateway.state(&format!("s@{authority}")).is_null());
}

#[test]
fn a_request_that_resets_its_server_reaches_two_instances_at_most() {
    let upstreams = [(); 3].map(|()| Upstream::new(|_, _, wire| wire.reset()));
    let [a, b, c] = &upstreams;
    let gateway = Gateway::start(route("lb://s", "") + &service(&[a, b, c]));
    assert_eq!(gateway.ask("DELETE /", &[]).status(), 502);
    assert_eq!(upstreams.iter().map(Upstream::count).sum::<usize>(), 2);
}
