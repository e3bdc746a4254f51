//! Active health checks.
// Elsewhere, only 127.0.0.1 is on loopback.
#![cfg(target_os = "linux")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use socket2::Socket;

use crate::discovery::{A, B, C, NAME, healthy, share, templated};
use crate::support::dns::{Dns, listening, one_port};
use crate::support::embedded::Embedded;
use crate::support::{Gateway, Message, Upstream, reply, route, service, wait_until};

/// Answers `/` with a 200, and any other path with the status that it is told; with nothing for 0.
struct Checked {
    upstream: Upstream,
    status: Arc<AtomicU16>,
}

impl Checked {
    fn new(socket: Socket, status: u16) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let told = Arc::clone(&status);
        let upstream = Upstream::on(listening(socket), move |request, _, wire| {
            match (request.target(), told.load(SeqCst)) {
                ("/", _) => _ = wire.write(reply(200, "")),
                (_, 0) => {}
                (_, status) => _ = wire.write(reply(status, "{}")),
            }
        });
        Self { upstream, status }
    }

    fn checks(&self) -> Vec<Message> {
        let requests = self.upstream.requests().into_iter();
        requests.filter(|it| it.target() != "/").collect()
    }

    /// Waits until the gateway has taken it in.
    fn answer(&self, status: u16) {
        self.status.store(status, SeqCst);
        let goal = self.checks().len() + 4;
        wait_until("it is checked again", || self.checks().len() >= goal);
    }
}

const CHECKS: &str =
    "breakerbox.upstream.health-check: {path: '/up?deep', interval: 100ms, timeout: 30s}\n";

#[test]
fn an_instance_gets_requests_only_while_it_passes_its_check_unless_none_does() {
    let (port, sockets) = one_port([A, B]);
    let [a, b] = sockets.map(|socket| Checked::new(socket, 200));
    let gateway = Embedded::start(&Dns::with(NAME, &[A, B]), templated(port, "") + CHECKS);
    a.answer(503);
    b.answer(204);
    assert_eq!(share(&gateway, &a.upstream), 0);
    let check = a.checks().remove(0);
    assert_eq!(check.line, "GET /up?deep HTTP/1.1");
    assert_eq!(check.header("host"), Some(&*format!("{NAME}:{port}")));

    gateway.reload(templated(port, "Retry=1") + CHECKS);
    assert_eq!(share(&gateway, &a.upstream), 0);
    b.answer(404);
    assert_eq!(share(&gateway, &a.upstream), 20);

    b.answer(200);
    assert_eq!(share(&gateway, &a.upstream), 0);
    gateway.reload(templated(port, ""));
    assert!(share(&gateway, &a.upstream) > 0);
}

#[test]
fn a_new_instance_waits_for_its_first_check_and_one_that_is_back_starts_slowly() {
    let (port, [a, b, c]) = one_port([A, B, C]);
    let (a, b, c) = (
        Checked::new(a, 200),
        Checked::new(b, 503),
        Checked::new(c, 0),
    );
    let dns = Dns::with(NAME, &[A, B]);
    let gateway = Embedded::start(&dns, templated(port, "") + CHECKS);
    a.answer(200);
    dns.set(NAME, &[A, B, C]);
    c.upstream.wait_for(1);
    assert_eq!(share(&gateway, &a.upstream), 40);
    dns.set(NAME, &[A, B]);
    dns.settle(NAME);
    b.answer(200);
    let first = share(&gateway, &b.upstream);
    assert!((1..=14).contains(&first), "{first}");
}

#[test]
fn springs_keys_check_another_port_and_a_silent_instance_fails() {
    let ((port, [a, _b]), (management, [silent, well])) = (healthy([A, B]), one_port([A, B]));
    let (_silent, well) = (Checked::new(silent, 0), Checked::new(well, 200));
    let [first, second] = [A, B].map(|ip| format!("http://{ip}:{port}"));
    let keys = format!(
        "spring.cloud.loadbalancer: {{configurations: health-check, health-check: {{interval: 500ms, port: {management}}}}}"
    );
    let gateway = Gateway::start(route("lb://s", "") + &service(&[&first, &second]) + &keys);
    wait_until("it has failed", || {
        let failed = gateway.logged("health check failed");
        failed.iter().any(|line| line["instance"] == first)
    });
    wait_until("it gets no request", || {
        let before = a.count();
        gateway.statuses(10) == [200; 10] && a.count() == before
    });
    assert_eq!(well.checks()[0].target(), "/actuator/health");
}

#[test]
fn metrics_count_the_instances_that_fail_their_checks() {
    let (good, bad) = (Upstream::ok(), Upstream::answering(503, ""));
    let checks = "breakerbox.upstream.health-check.path: /up\n";
    let gateway = Gateway::start(service(&[&good, &bad]) + checks + &route("lb://s", ""));
    let count = |health| {
        gateway.metric(
            "breakerbox_gateway_instances",
            &[("upstream", "lb://s"), ("health", health)],
        )
    };
    wait_until("one has failed", || count("failing") == 1);
    assert_eq!(count("passing"), 1);
}

#[test]
fn checks_follow_kubernetes_and_can_name_a_host() {
    let (port, [a, b]) = one_port([A, B]);
    let (b, checks) = (Checked::new(b, 200), std::sync::atomic::AtomicUsize::new(0));
    // Two checks in three fail, and the third is redirected.
    let a = Upstream::on(listening(a), move |request, _, wire| {
        let has_failed = request.target() != "/" && checks.fetch_add(1, SeqCst) % 3 > 0;
        wire.write(reply(if has_failed { 503 } else { 301 }, ""));
    });
    let host = "breakerbox.upstream.health-check.host: shop.test";
    let gateway = Embedded::start(
        &Dns::with(NAME, &[A, B]),
        templated(port, "") + CHECKS + host,
    );
    for _ in 0..3 {
        b.answer(200);
        assert_eq!(
            gateway.statuses(40).iter().filter(|it| **it == 301).count(),
            20
        );
    }
    assert_eq!(a.requests()[0].header("host"), Some("shop.test"));
}
