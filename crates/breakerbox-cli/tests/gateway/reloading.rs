//! Loading changed files while the gateway serves.

use crate::support::load::under_load;
use crate::support::{Gateway, Upstream, limiter, route, wait_until};

#[test]
fn no_request_fails_through_fifty_reloads() {
    let upstreams = [Upstream::ok(), Upstream::ok()];
    let yaml = |n: usize| {
        route(
            &upstreams[n % 2],
            &format!("CircuitBreaker=b, 'AddResponseHeader=n,{n}'"),
        )
    };
    let gateway = Gateway::start(yaml(0));
    under_load(&gateway, |go_on| {
        for n in 1..=50 {
            gateway.reload(yaml(n));
            assert_eq!(gateway.get("/").header("n"), Some(&*n.to_string()));
            go_on(16);
        }
    });
    assert!(gateway.metric("breakerbox_gateway_reloads_total", &[("result", "applied")]) >= 50);
    let requests = (upstreams[0].count() + upstreams[1].count()) as u64;
    gateway.expect_calls("b", [requests, 0, 0]);
    assert_eq!(
        gateway.metric(
            "breakerbox_gateway_requests_total",
            &[("route", "r"), ("status", "200")]
        ),
        requests
    );
    assert_eq!(
        gateway.metric(
            "breakerbox_gateway_request_duration_seconds_count",
            &[("route", "r")]
        ),
        requests
    );
}

#[test]
fn a_reload_counts_as_applied_only_once_its_routes_are_served() {
    // Thousands of routes take long enough to start that a scrape can fall in the middle.
    let routes = (0..5_000)
        .map(|n| format!("- {{id: r{n}, uri: 'no://op', predicates: [Path=/{n}]}}\n"))
        .collect::<String>();
    let gateway = Gateway::start(route("no://op", "SetStatus=201"));
    gateway.rewrite(format!("breakerbox.routes:\n{routes}"));
    gateway.signal("HUP");
    wait_until("the reload is counted", || {
        gateway.metric("breakerbox_gateway_reloads_total", &[("result", "applied")]) > 0
    });
    assert_eq!(gateway.get("/4999").status(), 200);
}

#[test]
fn a_changed_file_is_loaded_and_a_bad_one_is_not() {
    let gateway = Gateway::start(route("no://op", "SetStatus=201"));
    gateway.rewrite(route("no://op", "SetStatus=202"));
    wait_until("the change is served", || gateway.get("/").status() == 202);
    for (times, bad) in (1..).zip([&route("no://op", "Unheard=of"), "a: [", ""]) {
        gateway.rewrite(bad);
        gateway.wait_for_log("reload rejected", times);
        assert_eq!(gateway.get("/").status(), 202);
    }
    std::fs::remove_file(&gateway.file).unwrap();
    gateway.wait_for_log("reload rejected", 4);
    gateway.rewrite(route("no://op", "SetStatus=203"));
    wait_until("the mended file is served", || {
        gateway.get("/").status() == 203
    });
    assert_eq!(
        gateway.metric(
            "breakerbox_gateway_reloads_total",
            &[("result", "rejected")]
        ),
        4
    );
}

#[test]
fn imported_files_and_folders_are_watched() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let (draft, path) = (folder.path().join("draft"), folder.path().join(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, text).unwrap();
        std::fs::rename(draft, path).unwrap();
    };
    let status = |status| format!("breakerbox.default-filters: SetStatus={status}");
    write(
        "a.yml",
        &(status(201) + "\nspring.config.import: optional:b.yml"),
    );
    write("tree/unused", "1");
    let gateway = Gateway::start(format!(
        "{}spring.config.import: {1}/a.yml, configtree:{1}/tree/",
        route("no://op", ""),
        folder.path().display()
    ));
    assert_eq!(gateway.get("/").status(), 201);
    for (name, text, expected) in [
        ("b.yml", status(202), 202),
        ("b.yml", status(203), 203),
        (
            "tree/breakerbox/default-filters",
            "SetStatus=206".into(),
            206,
        ),
        (
            "tree/breakerbox/default-filters",
            "SetStatus=207".into(),
            207,
        ),
    ] {
        write(name, &text);
        wait_until(&text, || gateway.get("/").status() == expected);
    }
    std::fs::remove_file(folder.path().join("b.yml")).unwrap();
    wait_until("the loss is refused", || {
        gateway.log().contains("b.yml has lost all its keys")
    });
}

#[test]
fn a_reload_keeps_states_overrides_and_buckets() {
    let upstream = Upstream::answering(500, "");
    let yaml = |cooldown, others| {
        let limited = format!(
            "- {{id: l, order: -1, uri: 'no://op', predicates: [Path=/l], filters: [{}]}}\n",
            limiter("route")
        );
        route(&upstream, "CircuitBreaker=b")
            + &limited
            + &format!(
                "breakerbox.breakers: {{b: {{min-requests: 1, cooldown: {cooldown}}}, {others}}}"
            )
    };
    let gateway = Gateway::start(yaml("1h", "forced.cooldown: 1s, gone.cooldown: 1s"));
    gateway.steer("forced", "FORCE_OPEN");
    assert_eq!(
        ["/", "/l", "/l"].map(|target| gateway.get(target).status()),
        [500, 200, 200]
    );
    gateway.reload(yaml("2h", "forced.cooldown: 2s"));
    assert_eq!(
        ["/", "/l"].map(|target| gateway.get(target).status()),
        [503, 429]
    );
    assert_eq!(gateway.state("forced"), "FORCED_OPEN");
    assert!(gateway.state("gone").is_null());
}

#[test]
fn a_route_without_an_id_keeps_its_circuit_when_another_is_inserted() {
    let upstream = Upstream::answering(500, "");
    let unnamed = |path| {
        format!("- {{uri: '{upstream}', predicates: [Path={path}], filters: [CircuitBreaker]}}\n")
    };
    let yaml = |routes: String| {
        format!(
            "breakerbox.registry.defaults: {{min-requests: 1, cooldown: 1h}}\nbreakerbox.routes:\n{routes}"
        )
    };
    let gateway = Gateway::start(yaml(unnamed("/old")));
    assert_eq!(gateway.get("/old").status(), 500);
    gateway.reload(yaml(unnamed("/new") + &unnamed("/old")));
    assert_eq!(
        ["/new", "/old"].map(|path| gateway.get(path).status()),
        [500, 503]
    );
}
