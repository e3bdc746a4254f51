//! What the admin port shows of a route's policies.

mod prometheus;

use serde_json::Value;

use crate::support::{Gateway, Upstream, limiter, route, wait_until};

fn total(gateway: &Gateway, metric: &str, name: &str, kind: &str) -> u64 {
    gateway.metric(metric, &[("name", name), ("kind", kind)])
}

#[test]
fn totals_and_budgets_survive_a_reload() {
    let upstream = Upstream::answering(500, "");
    let yaml = |retries, slots| {
        let filters = format!(
            "{}, Retry={retries}, Hedge=1m, Bulkhead={slots}",
            limiter("route")
        );
        route(&upstream, &filters)
    };
    let gateway = Gateway::start(yaml(1, 5));
    assert_eq!(gateway.statuses(1), [500]);
    gateway.reload(yaml(2, 6));
    assert_eq!(gateway.statuses(2), [500, 429]);

    for (metric, kind, expected) in [
        ("breakerbox_ratelimiter_calls_total", "permitted", 2),
        ("breakerbox_ratelimiter_calls_total", "rejected", 1),
        ("resilience4j_retry_calls_total", "failed_with_retry", 2),
        ("breakerbox_bulkhead_calls_total", "permitted", 10),
        ("resilience4j_timelimiter_calls_total", "successful", 10),
    ] {
        assert_eq!(
            total(&gateway, metric, "r", kind),
            expected,
            "{metric} {kind}"
        );
    }
    for (metric, name, expected) in [
        ("breakerbox_retry_retries_total", "r", 3),
        ("breakerbox_retry_gave_up_total", "r", 2),
        ("breakerbox_hedge_backups_total", "r", 5),
        ("breakerbox_budget_available_tokens", "r/hedge", 95),
        ("resilience4j_bulkhead_max_allowed_concurrent_calls", "r", 6),
    ] {
        assert_eq!(
            gateway.metric(metric, &[("name", name)]),
            expected,
            "{metric}"
        );
    }

    gateway.reload(route(&upstream, ""));
    let scrape = gateway.admin("/metrics", &[]);
    assert!(!scrape.text().contains("bulkhead_calls_total"));
}

#[test]
fn a_rate_limit_on_a_whole_route_shows_what_is_left() {
    let upstream = Upstream::ok();
    let left = "resilience4j_ratelimiter_available_permissions";
    let gateway = Gateway::start(route(&upstream, &limiter("route")));
    assert_eq!(gateway.metric(left, &[]), 2000);
    gateway.get("/");
    assert!((1000..1500).contains(&gateway.metric(left, &[])));
    gateway.reload(route(&upstream, &limiter("path")));
    assert!(!gateway.admin("/metrics", &[]).text().contains(left));
}

#[test]
fn a_timeout_counts_for_the_limit_that_passed() {
    let upstream = Upstream::hanging();
    let breaker =
        |name, limit| format!("{{name: CircuitBreaker, args: {{name: {name}, timeout: {limit}}}}}");
    let yaml = |inner| {
        route(
            &upstream,
            &format!("{}, {}", breaker("r", "1m"), breaker("inner", inner)),
        ) + "breakerbox.upstream.response-timeout: 200ms"
    };
    let gateway = Gateway::start(yaml("100ms"));
    let ends = |name| {
        ["failed", "timeout"]
            .map(|kind| total(&gateway, "resilience4j_timelimiter_calls_total", name, kind))
    };
    assert_eq!(gateway.get("/").status(), 504);
    assert_eq!(
        ["r", "inner", "r/response"].map(ends),
        [[1, 0], [0, 1], [0, 0]]
    );
    gateway.reload(yaml("50s"));
    assert_eq!(gateway.get("/").status(), 504);
    assert_eq!(
        ["r", "inner", "r/response"].map(ends),
        [[2, 0], [1, 1], [0, 1]]
    );
}

#[test]
fn a_card_shows_a_fixed_limit_and_its_refusals() {
    for (filters, more) in [
        ("Bulkhead=1, CircuitBreaker", ""),
        ("CircuitBreaker, Bulkhead=1", ""),
        (
            "Hystrix=r",
            "hystrix.command.r.execution: {timeout.enabled: false, isolation.semaphore.maxConcurrentRequests: 1}",
        ),
    ] {
        let upstream = Upstream::hanging();
        let gateway = Gateway::start(route(&upstream, filters) + more);
        let mut held = gateway.connect();
        held.write_head("GET /", &[]);
        wait_until("the slot is taken", || upstream.count() == 1);
        assert_eq!(gateway.get("/").status(), 503);

        let data: Value = serde_json::from_slice(&gateway.admin("/status", &[]).body).unwrap();
        let route = &data["routes"][0];
        assert_eq!(
            route["parts"][0]["text"], "1 in flight, of at most 1.",
            "{filters}"
        );
        assert_eq!(route["reasons"][0]["reason"], "bulkhead", "{filters}");
        assert_eq!(route["total"]["refused"], 1, "{filters}");
        assert_eq!(
            total(&gateway, "breakerbox_bulkhead_calls_total", "r", "rejected"),
            1
        );
    }
}

#[test]
fn the_timeout_of_forward_auth_is_named_after_its_breaker() {
    let (auth, upstream) = (Upstream::hanging(), Upstream::ok());
    let filter =
        format!("{{name: ForwardAuth, args: {{uri: '{auth}', name: sso, timeout: 50ms}}}}");
    let gateway = Gateway::start(route(&upstream, &filter));
    assert_eq!(gateway.get("/").status(), 503);
    gateway.reload(route(&upstream, &format!("{filter}, Retry=1")));
    assert_eq!(gateway.get("/").status(), 503);
    let timeouts = |name| {
        total(
            &gateway,
            "resilience4j_timelimiter_calls_total",
            name,
            "timeout",
        )
    };
    assert_eq!(["sso", "r"].map(timeouts), [2, 0]);
}

#[test]
fn a_rejected_reload_shows_until_one_is_applied() {
    let yaml = route("no://op", "");
    let gateway = Gateway::start(&yaml);
    let shows = |value| {
        let line = format!("\nbreakerbox_gateway_last_reload_rejected {value}\n");
        gateway.admin("/metrics", &[]).text().contains(&line)
    };
    assert!(shows(0));
    gateway.rewrite("a: [");
    gateway.wait_for_log("reload rejected", 1);
    assert!(shows(1));
    gateway.reload(&yaml);
    assert!(shows(0));
}
