//! Mistakes in a file that must not expose a service or lose a write.

use crate::support::{Gateway, Refusing, Upstream, route, run, wait_until};

#[test]
fn a_loop_ends_in_a_508_whatever_its_filters() {
    let (gateway, other) = (
        Gateway::start(route("no://op", "")),
        Gateway::start(route("no://op", "")),
    );
    other.reload(route(format!("http://{}", gateway.address), ""));
    let (itself, around) = (
        format!("http://localhost:{}", gateway.address.port()),
        format!("http://{}", other.address),
    );
    let mut before = 0;
    for (uri, filters) in [
        (&itself, ""),
        (&itself, "Retry=9, RemoveRequestHeader=CDN-Loop"),
        (&itself, "'Hedge=5s,2'"),
        (&itself, "Retry=9, SetStatus=500"),
        (
            &itself,
            "{name: CircuitBreaker, args.fallbackUri: 'forward:/again'}",
        ),
        (&around, ""),
    ] {
        let again = format!("- {{uri: '{uri}', predicates: [Path=/again]}}");
        gateway.reload(route(uri, filters) + &again);
        assert_eq!(gateway.get("/").status(), 508, "{uri} {filters}");
        let requests = gateway.metric("breakerbox_gateway_requests_total", &[]);
        assert_eq!(
            requests - std::mem::replace(&mut before, requests),
            5,
            "{uri} {filters}"
        );
    }
}

#[test]
fn a_route_may_lead_to_another_on_the_gateways_own_port() {
    let (gateway, upstream) = (Gateway::start(route("no://op", "")), Upstream::ok());
    gateway.reload(format!(
        "breakerbox.routes:
- {{uri: 'http://{}', predicates: [Path=/old/**], filters: [StripPrefix=1]}}
- {{uri: '{upstream}'}}",
        gateway.address
    ));
    assert_eq!(
        gateway.ask("GET /old/old/a", &["cdn-loop: edge"]).status(),
        200
    );
    let seen = upstream.last();
    let passes = Vec::from_iter(seen.header("cdn-loop").unwrap().split(','));
    assert_eq!((seen.target(), passes[0], passes.len()), ("/a", "edge", 4));
}

#[test]
fn no_route_to_an_admin_port_without_a_token_gives_control() {
    let guarded = route("no://op", "CircuitBreaker=b");
    let (gateway, other) = (Gateway::start(&guarded), Gateway::start(&guarded));
    let body = r#"{"updateState":"FORCE_OPEN"}"#;
    let length = format!("content-length: {}", body.len());
    let headers = [
        "content-type: application/json",
        "connection: cdn-loop",
        &length,
    ];
    for (target, host) in [
        (&gateway, "127.0.0.1"),
        (&gateway, "localhost"),
        (&other, "127.0.0.1"),
    ] {
        let uri = format!("http://{host}:{}", target.admin.port());
        gateway.reload(route(uri, "RemoveRequestHeader=CDN-Loop, CircuitBreaker=b"));
        let mut client = gateway.connect();
        client.write_head("POST /actuator/circuitbreakers/b", &headers);
        assert_eq!(client.write(body).read().unwrap().status(), 403);
        assert_eq!(target.state("b"), "CLOSED");
        assert_eq!(gateway.get("/metrics").status(), 200);
    }
}

#[test]
fn a_fixed_reply_without_a_status_confirms_no_write() {
    let dead = Refusing::new();
    let filters = "SetStatus=201, {name: CircuitBreaker, args.fallbackUri: 'forward:/f'}";
    for (status, expected) in [("", [200, 200, 503, 503, 503]), ("status: 202", [202; 5])] {
        let gateway = Gateway::start(
            route(&dead, filters)
                + &format!("breakerbox.fallbacks: [{{path: /f, body: later, {status}}}]"),
        );
        let replies = ["GET", "OPTIONS", "POST", "PUT", "DELETE"]
            .map(|method| gateway.ask(&format!("{method} /"), &[]));
        assert_eq!(
            replies.each_ref().map(|it| it.summary()),
            expected.map(|status| (status, "later"))
        );
    }
}

#[test]
fn a_reload_is_all_or_nothing_and_check_agrees() {
    let upstream = Upstream::ok();
    let limited = |rate: u32| {
        let limiter =
            format!("{{name: RequestRateLimiter, args.redis-rate-limiter.replenishRate: {rate}}}");
        route(&upstream, &format!("CircuitBreaker=b, {limiter}"))
    };
    let gateway = Gateway::start(limited(1_000));
    let (long_name, down) = ("s".repeat(2_000), Refusing::new());
    let faults = [
        limited(2_000_000_000),
        limited(1) + "breakerbox.upstream.ca-certificates: missing.pem\n",
        limited(1) + "breakerbox.fleet.url: redis://127.0.0.1:99999\n",
        // Only the names of the instances' breakers are too long.
        route(format!("lb://{long_name}"), "CircuitBreaker=b")
            + &format!("breakerbox.services:\n  ? {long_name}\n  : ['{upstream}', '{down}']\n"),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let yaml = fault + "breakerbox.breakers.b.mode: forced-open";
        assert_eq!(run("check 0.yml", &[&yaml]).status, 1, "{yaml}");
        gateway.rewrite(&yaml);
        gateway.wait_for_log("reload rejected", number + 1);
        assert_eq!(gateway.statuses(3), [200; 3], "{yaml}");
    }
}

#[test]
fn a_fallback_to_nowhere_confirms_no_write() {
    let dead = Refusing::new();
    for (filters, expected) in [("", [200, 503, 200]), ("SetStatus=202", [202; 3])] {
        let gateway = Gateway::start(
            route(
                &dead,
                "{name: CircuitBreaker, args.fallbackUri: 'forward:/f'}",
            ) + &format!(
                "- {{uri: 'no://op', order: -1, predicates: [Path=/f], filters: [{filters}]}}"
            ),
        );
        let statuses = ["GET /", "POST /", "POST /f"].map(|line| gateway.ask(line, &[]).status());
        assert_eq!(statuses, expected);
    }
}

#[test]
fn a_reload_that_needs_a_restart_changes_nothing() {
    let guarded = route("no://op", "CircuitBreaker=b");
    let gateway = Gateway::start(&guarded);
    let changes = [
        ("admin", ".token: secret"),
        ("listen", ": 127.0.0.1:1"),
        ("workers", ": 1"),
    ];
    for (times, (key, value)) in (1..).zip(changes) {
        gateway.rewrite(format!(
            "{guarded}breakerbox.breakers.b.mode: forced-open\nbreakerbox.{key}{value}"
        ));
        assert_eq!(
            gateway.wait_for_log("reload rejected", times)["reason"],
            format!("breakerbox.{key} has changed, which takes a restart")
        );
        assert_eq!(gateway.get("/").status(), 200);
    }
}

#[test]
fn a_profiles_file_is_loaded_when_it_appears_and_not_dropped_by_accident() {
    let gateway = Gateway::start(route("no://op", "") + "spring.profiles.active: prod");
    let overlay = gateway.file.with_file_name("gateway-prod.yml");
    std::fs::write(&overlay, "breakerbox.default-filters: [SetStatus=403]").unwrap();
    wait_until("the new file applies", || gateway.get("/").status() == 403);
    std::fs::write(&overlay, "").unwrap();
    gateway.wait_for_log("reload rejected", 1);
    std::fs::remove_file(&overlay).unwrap();
    gateway.wait_for_log("reload rejected", 2);
    assert_eq!(gateway.get("/").status(), 403);
    std::fs::write(&overlay, "breakerbox: {}").unwrap();
    wait_until("it is emptied on purpose", || {
        gateway.get("/").status() == 200
    });
}
