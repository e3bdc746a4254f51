//! Instances that come from host names.
// Elsewhere, only 127.0.0.1 is on loopback.
#![cfg(target_os = "linux")]

use std::net::TcpStream;
use std::time::Duration;

use breakerbox::Mode;
use socket2::Socket;

use crate::support::dns::{Dns, listening, one_port};
use crate::support::embedded::Embedded;
use crate::support::load::under_load_at;
use crate::support::{Certificate, Gate, Gateway, Upstream, reply, route, service, wait_until};

pub(crate) const A: &str = "127.0.0.2";
pub(crate) const B: &str = "127.0.0.3";
pub(crate) const C: &str = "127.0.0.4";
pub(crate) const NAME: &str = "s.test";
const FOR_GOOD: &str = "breakerbox.upstream.instance-breaker.cooldown: 1h\n";
const SELDOM: &str = "breakerbox.upstream.dns-refresh: 1h\n";

fn answering(socket: Socket, status: u16) -> Upstream {
    Upstream::on(listening(socket), move |_, _, wire| {
        wire.write(reply(status, ""));
    })
}

pub(crate) fn healthy<const N: usize>(hosts: [&str; N]) -> (u16, [Upstream; N]) {
    let (port, sockets) = one_port(hosts);
    (port, sockets.map(|socket| answering(socket, 200)))
}

pub(crate) fn templated(port: u16, filters: &str) -> String {
    route("lb://S", filters)
        + &format!("breakerbox.service-template: http://{{name}}.test:{port}\n")
}

/// How many of 40 requests, which must all succeed, go to `upstream`.
pub(crate) fn share(gateway: &Embedded, upstream: &Upstream) -> usize {
    let count = || {
        upstream
            .requests()
            .iter()
            .filter(|it| it.target() == "/")
            .count()
    };
    let before = count();
    assert_eq!(gateway.statuses(40), [200; 40]);
    count() - before
}

#[test]
fn each_address_of_a_name_is_an_instance_and_host_stays_the_name() {
    let (port, [a, b]) = healthy([A, B]);
    let plain = route(format!("http://{NAME}:{port}"), "");
    for (yaml, service) in [(templated(port, ""), "s"), (plain, NAME)] {
        let gateway = Embedded::start(&Dns::with(NAME, &[B, A, B]), yaml);
        assert_eq!(share(&gateway, &a), 20);
        assert_eq!(b.last().header("host"), Some(&*format!("{NAME}:{port}")));
        let names = [A, B].map(|ip| format!("{service}@{ip}:{port} Closed"));
        assert_eq!(gateway.breakers(), names);
    }
}

#[test]
fn the_systems_resolver_serves_the_template() {
    let upstream = Upstream::ok();
    let port = upstream.address.port();
    let template = format!("breakerbox.service-template: http://{{name}}:{port}");
    let gateway = Gateway::start(route("lb://LOCALHOST", "") + &template);
    assert_eq!(gateway.statuses(3), [200; 3]);
}

#[test]
fn certificates_are_verified_against_the_name_for_requests_and_checks() {
    let certificate = Certificate::new(NAME);
    let behind = Upstream::ok();
    let secure = Gateway::start(route(&behind, "") + &certificate.served());

    let dns = Dns::with(NAME, &["127.0.0.1"]);
    dns.set("other.test", &["127.0.0.1"]);
    for (host, status) in [("other.test", 502), (NAME, 200)] {
        let address = format!("https://{host}:{}", secure.address.port());
        let keys = certificate.trusted() + "breakerbox.upstream.health-check.path: /up";
        let gateway = Embedded::start(&dns, route("lb://s", "") + &service(&[&address]) + &keys);
        assert_eq!(gateway.statuses(2), [status; 2]);
        let is_checked = || behind.requests().iter().any(|it| it.target() == "/up");
        wait_until("it is checked", || is_checked() == (status == 200));
    }
}

#[test]
fn sick_instances_are_taken_out_and_cost_no_request_that_can_move_on() {
    let (port, [_refusing, sick, well]) = one_port([A, B, C]);
    let (sick, _well) = (answering(sick, 503), answering(well, 200));
    let yaml = templated(port, "CircuitBreaker=b, Retry=1") + FOR_GOOD;
    let gateway = Embedded::start(&Dns::with(NAME, &[A, B, C]), yaml);
    assert_eq!((gateway.statuses(50), sick.count()), (vec![200; 50], 3));
    let states = [(A, "Open"), (B, "Open"), (C, "Closed")];
    let states = states.map(|(ip, state)| format!("s@{ip}:{port} {state}"));
    assert_eq!(gateway.breakers()[1..], states);
}

#[test]
fn instances_come_and_go_under_load_and_leave_nothing_behind() {
    let (port, [a, b, c]) = healthy([A, B, C]);
    let dns = Dns::with(NAME, &[A, B]);
    let checks = "breakerbox.upstream.health-check: {path: /up, interval: 100ms, timeout: 30s}";
    let gateway = Embedded::start(&dns, templated(port, "CircuitBreaker=b") + checks);
    under_load_at(gateway.0.address(), |go_on| {
        for addresses in [&[A, B][..], &[B, C], &[A], &[A, B, C], &[C]] {
            dns.set(NAME, addresses);
            dns.settle(NAME);
            go_on(50);
        }
    });
    assert_eq!(share(&gateway, &c), 40);
    assert_eq!(
        gateway.breakers(),
        ["b Closed".into(), format!("s@{C}:{port} Closed")]
    );
    assert!([A, B, C].map(|ip| gateway.metrics().contains(ip)) == [false, false, true]);
    wait_until("their connections are closed", || {
        a.opened() + b.opened() == a.closed() + b.closed()
    });
    let before = a.opened() + b.opened();
    c.wait_for(c.count() + 3);
    assert_eq!(a.opened() + b.opened(), before, "they are still checked");
}

#[test]
fn a_request_outlives_its_instances_place_in_the_name() {
    let (gate, (port, [a, b])) = (Gate::default(), one_port([A, B]));
    let held = gate.clone();
    let a = Upstream::on(listening(a), move |_, _, wire| {
        held.pass();
        wire.write(reply(200, "late"));
    });
    let (b, dns) = (answering(b, 200), Dns::with(NAME, &[A]));
    let gateway = Embedded::start(&dns, templated(port, ""));
    let mut client = gateway.connect();
    client.write_head("GET /", &[]);
    a.wait_for(1);
    dns.set(NAME, &[B]);
    dns.settle(NAME);
    assert_eq!(share(&gateway, &b), 40);
    gate.open();
    assert_eq!(client.read().unwrap().summary(), (200, "late"));
}

#[test]
fn a_request_that_reaches_no_instance_has_the_name_resolved_at_once() {
    let (port, [_a, _b, c]) = one_port([A, B, C]);
    let c = answering(c, 200);
    for dead in [&[A][..], &[A, B]] {
        let dns = Dns::with(NAME, dead);
        let gateway = Embedded::start(&dns, templated(port, "") + SELDOM);
        assert_eq!(gateway.get().status(), 502);
        dns.set(NAME, &[C]);
        assert_eq!(gateway.connect().post("/", "order").status(), 200);
        assert_eq!(c.last().text(), "order");
    }
}

#[test]
fn addresses_are_kept_while_the_resolver_fails_or_hangs_and_through_a_reload() {
    let (port, [a, _b]) = healthy([A, B]);
    let dns = Dns::with(NAME, &[A, B]);
    let gateway = Embedded::start(&dns, templated(port, ""));
    dns.settle(NAME);
    dns.fail(NAME);
    dns.settle(NAME);
    assert_eq!(share(&gateway, &a), 20);
    dns.stick(true);
    gateway.reload(templated(port, "Retry=1"));
    assert_eq!(share(&gateway, &a), 20);

    let breaker = gateway.0.registry().find(&format!("s@{A}:{port}"));
    breaker.unwrap().set_mode(Mode::ForcedOpen);
    gateway.reload(templated(port, ""));
    assert_eq!(share(&gateway, &a), 0);
    dns.stick(false);
}

#[test]
fn a_name_that_a_reload_drops_is_forgotten() {
    let (port, _upstreams) = healthy([A, B]);
    let dns = Dns::with(NAME, &[A, B]);
    let gateway = Embedded::start(&dns, templated(port, ""));
    dns.settle(NAME);
    gateway.reload(route("http://other.test", ""));
    assert_eq!(gateway.breakers(), [""; 0]);
    dns.settle("other.test");
    let before = dns.lookups(NAME);
    (0..2).for_each(|_| dns.settle("other.test"));
    assert_eq!(dns.lookups(NAME), before);
}

#[test]
fn a_name_that_does_not_resolve_stops_neither_the_start_nor_its_siblings() {
    let (port, [a]) = healthy([A]);
    let dns = Dns::default();
    let gateway = Embedded::start(&dns, templated(port, "") + SELDOM);
    assert_eq!(gateway.statuses(2), [502; 2]);
    dns.set(NAME, &[A]);
    assert_eq!(share(&gateway, &a), 40);

    let addresses = ["unknown.test", NAME].map(|host| format!("http://{host}:{port}"));
    gateway.reload(route("lb://s", "") + &service(&[&addresses[0], &addresses[1]]));
    assert_eq!(share(&gateway, &a), 40);
    assert_eq!(gateway.breakers(), [format!("s@{NAME}:{port} Closed")]);
}

#[test]
fn the_first_requests_wait_for_one_lookup_even_through_a_reload() {
    let (port, _upstreams) = healthy([A]);
    let dns = Dns::with(NAME, &[A]);
    dns.stick(true);
    let patient = templated(port, "") + "breakerbox.upstream.connect-timeout: 30s";
    let gateway = Embedded::start(&dns, &patient);
    let mut clients = [(); 8].map(|()| gateway.connect());
    for client in &mut clients {
        client.write_head("GET /", &[]);
    }
    let hasty = templated(port, "") + "breakerbox.upstream.connect-timeout: 100ms";
    assert_eq!(Embedded::start(&dns, hasty).get().status(), 502);
    gateway.reload(&patient);
    wait_until("each has asked once", || dns.lookups(NAME) == 2);
    dns.stick(false);
    assert_eq!(clients.map(|mut it| it.read().unwrap().status()), [200; 8]);
}

/// Fills its queue, so that further connections are neither taken nor refused.
fn silence(socket: &Socket) -> Vec<TcpStream> {
    socket.listen(0).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    let connect = |_| TcpStream::connect_timeout(&address, Duration::from_millis(100)).ok();
    (0..20).map_while(connect).collect()
}

#[test]
fn a_name_in_both_families_is_reached_by_whichever_works() {
    for (works, is_silent) in [(0, false), (0, true), (1, false), (1, true)] {
        let (port, mut sockets) = one_port([A, "::1"]);
        sockets.swap(0, works);
        let [working, broken] = sockets;
        let (upstream, _queue) = (answering(working, 200), is_silent.then(|| silence(&broken)));
        let gateway = Embedded::start(&Dns::with(NAME, &["::1", A]), templated(port, ""));
        assert_eq!(
            (share(&gateway, &upstream), gateway.breakers()),
            (40, vec![])
        );
    }
}

#[test]
fn ipv6_addresses_are_no_instances_beside_ipv4_ones_and_hide_no_dead_one() {
    let (port, [a, _refusing, six]) = one_port([A, B, "::1"]);
    let (a, six) = (answering(a, 200), answering(six, 200));
    let dns = Dns::with(NAME, &["::1", A, B]);
    let gateway = Embedded::start(&dns, templated(port, "") + FOR_GOOD);
    assert_eq!(share(&gateway, &a), 40);
    let states = [format!("s@{A}:{port} Closed"), format!("s@{B}:{port} Open")];
    assert_eq!(gateway.breakers(), states);
    dns.set(NAME, &["::1"]);
    dns.settle(NAME);
    assert_eq!(share(&gateway, &six), 40);
}

#[test]
fn a_new_instance_gets_its_share_gradually() {
    let (port, [_a, b]) = healthy([A, B]);
    let dns = Dns::with(NAME, &[A]);
    let gateway = Embedded::start(&dns, templated(port, ""));
    dns.settle(NAME);
    dns.set(NAME, &[A, B]);
    dns.settle(NAME);
    let first = share(&gateway, &b);
    assert!((1..=14).contains(&first), "{first}");
}

#[test]
fn a_name_gives_256_instances_at_most() {
    let all = Vec::from_iter((0..1_000).map(|it| format!("127.1.{}.{}", it / 250, 1 + it % 250)));
    let dns = Dns::with(NAME, &Vec::from_iter(all.iter().map(String::as_str)));
    let gateway = Embedded::start(&dns, templated(1, ""));
    dns.settle(NAME);
    assert_eq!(gateway.breakers().len(), 256);
}

#[test]
fn an_instance_that_is_forced_out_stays_out_through_changes_in_its_name() {
    let (port, [a, _b, _c]) = healthy([A, B, C]);
    let dns = Dns::with(NAME, &[A]);
    let listed = service(&[
        &format!("http://{NAME}:{port}"),
        &format!("http://{B}:{port}"),
    ]);
    let gateway = Embedded::start(&dns, listed + &route("lb://s", ""));
    dns.settle(NAME);
    let breaker = gateway.0.registry().find(&format!("s@{NAME}:{port}"));
    breaker.unwrap().set_mode(Mode::ForcedOpen);
    for addresses in [&[A, C][..], &[C], &[A, C]] {
        dns.set(NAME, addresses);
        dns.settle(NAME);
        assert_eq!(share(&gateway, &a), 0);
    }
    assert!(gateway.breakers().contains(&format!("s@{A}:{port} Open")));
}

#[test]
fn addresses_go_when_dns_says_that_the_name_has_none() {
    let (port, [a]) = healthy([A]);
    let dns = Dns::with(NAME, &[A]);
    let gateway = Embedded::start(&dns, templated(port, ""));
    assert_eq!(share(&gateway, &a), 40);
    dns.set(NAME, &[]);
    dns.settle(NAME);
    assert_eq!(gateway.get().status(), 502);
    dns.fail(NAME);
    assert_eq!((gateway.get().status(), a.count()), (502, 40));
    dns.set(NAME, &[A]);
    assert_eq!(share(&gateway, &a), 40);
}

#[test]
fn a_name_that_dns_fails_for_loses_an_address_that_another_service_gains() {
    let (port, [a, b, c]) = healthy([A, B, C]);
    let dns = Dns::with(NAME, &[A, B, C]);
    // Names may share an address, as behind one ingress.
    dns.set("billing.test", &[A]);
    let with = |others: &[&str]| {
        let others = others.iter().map(|host| format!("http://{host}:{port}"));
        templated(port, "")
            + "breakerbox.services.others: "
            + &Vec::from_iter(others).join(",")
            + "\nspring.cloud.gateway.routes: [{uri: 'lb://others', predicates: [Path=/others]}]"
    };
    let gateway = Embedded::start(&dns, with(&["billing.test"]));
    [NAME, "billing.test", NAME]
        .iter()
        .for_each(|name| dns.settle(name));
    dns.fail(NAME);
    dns.settle(NAME);
    assert!([&a, &b, &c].iter().all(|it| share(&gateway, it) > 0));

    dns.set("billing.test", &[A, B]);
    ["billing.test", NAME]
        .iter()
        .for_each(|name| dns.settle(name));
    assert_eq!([share(&gateway, &b), share(&gateway, &c)], [0, 20]);

    // The look-up hangs this time, and the other service has the address from a file.
    dns.stick(true);
    gateway.reload(with(&["billing.test", C]));
    wait_until("the address goes", || share(&gateway, &a) == 40);
    dns.stick(false);
}
