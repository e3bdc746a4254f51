//! Who gets the slots of a full bulkhead. How well that holds under load is for the benchmarks.

use crate::support::load::{holding, pile_up};
use crate::support::{Gate, Gateway, Upstream, Wire, reply, route, run, wait_until};

/// Routes `/checkout` and all other paths through one bulkhead.
fn shop(upstream: &Upstream, limit: &str) -> String {
    let bulkhead = format!("{{name: Bulkhead, args: {{name: shop, maxConcurrent: {limit}}}}}");
    format!(
        "breakerbox.trusted-proxies: 127.0.0.1
breakerbox.default-filters: [PreserveHostHeader, PreserveHostHeader, Priority=low]
breakerbox.routes:
  - {{id: checkout, uri: '{upstream}', predicates: [Path=/checkout], filters: [{bulkhead}, Priority=critical]}}
  - {{id: browsing, uri: '{upstream}', filters: [{bulkhead}]}}
"
    )
}

fn send(gateway: &Gateway, path: &str, headers: &[&str]) -> Wire {
    let mut client = gateway.connect();
    client.write_head(&format!("GET {path}"), headers);
    client
}

fn refusals(gateway: &Gateway, priority: &str) -> u64 {
    gateway.metric(
        "breakerbox_bulkhead_refusals_total",
        &[("priority", priority)],
    )
}

#[test]
fn a_critical_route_and_a_modest_client_get_the_next_slots_of_a_full_bulkhead() {
    for (path, sender) in [("/checkout", "10.0.0.1"), ("/modest", "10.0.0.2")] {
        let gate = Gate::default();
        let upstream = holding(&gate);
        let gateway = Gateway::start(shop(&upstream, "3"));
        let flooder = [
            "x-forwarded-for: 10.0.0.1",
            "priority: u=0",
            "x-priority: critical",
        ];
        let _held = [(); 3].map(|()| send(&gateway, "/flood", &flooder));
        upstream.wait_for(3);
        assert_eq!(gateway.ask("GET /flood", &flooder).status(), 503);
        let mut waiting = send(&gateway, path, &[&format!("x-forwarded-for: {sender}")]);
        wait_until("it waits", || {
            gateway.metric("breakerbox_bulkhead_waiting_calls", &[]) == 1
        });
        gate.open();
        assert_eq!(waiting.read().unwrap().status(), 200);
        assert_eq!(
            [refusals(&gateway, "low"), refusals(&gateway, "critical")],
            [1, 0]
        );
    }
}

#[test]
fn a_critical_request_passes_an_adaptive_limit_that_refuses_the_others() {
    let gate = Gate::default();
    let upstream = holding(&gate);
    let gateway = Gateway::start(shop(&upstream, "adaptive"));
    let (held, refusal) = pile_up(&gateway, &upstream);
    assert_eq!(refusal.status(), 503);
    let _critical = [(); 20].map(|()| send(&gateway, "/checkout", &[]));
    upstream.wait_for(200 + held.len() + 20);
    gate.open();
}

#[test]
fn check_refuses_an_unknown_level_and_warns_of_a_priority_with_no_limit() {
    let check = |filters: &str| {
        let yaml = format!(
            "breakerbox.routes: [{{id: a, uri: 'http://127.0.0.1:1', filters: [{filters}]}}]"
        );
        let checked = run("check 0.yml", &[&yaml]);
        (checked.status == 0, checked.out + &checked.err)
    };
    let (is_valid, said) = check("Priority=urgent, Bulkhead=5");
    assert!(
        !is_valid && said.contains("critical, normal, low"),
        "{said}"
    );
    assert!(check("Priority=Low").1.contains("has no effect"));
    assert!(
        !check("Bulkhead=5, Priority=LOW")
            .1
            .contains("has no effect")
    );
}

#[test]
fn a_deadline_that_a_filter_sets_replaces_the_clients() {
    let upstream = Upstream::ok();
    let filter = "'SetRequestHeader=grpc-timeout, 50S'";
    let gateway = Gateway::start(route(&upstream, filter));
    assert_eq!(gateway.ask("GET /", &["grpc-timeout: 90S"]).status(), 200);
    let request = upstream.last();
    let left = request.header("grpc-timeout").unwrap();
    assert!(left.starts_with('4') && left.ends_with('u'), "{left}");
}

#[test]
fn a_deadline_on_plain_http_is_passed_on_and_its_504s_open_no_circuit() {
    let upstream = Upstream::new(|request, _, wire| {
        let status = if request.header("grpc-timeout") == Some("0n") {
            504
        } else {
            200
        };
        wire.write(reply(status, ""));
    });
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker"));
    assert_eq!(gateway.ask("GET /", &["grpc-timeout: 90S"]).status(), 200);
    assert!(
        upstream
            .last()
            .header("grpc-timeout")
            .unwrap()
            .starts_with('8')
    );
    gateway.statuses(40);
    for _ in 0..60 {
        assert_eq!(gateway.ask("GET /", &["grpc-timeout: 1n"]).status(), 504);
    }
}
