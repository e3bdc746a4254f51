//! Starting, reloading, draining, and what the operator sees meanwhile.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::balancing::under_load;
use crate::policies::limiter;
use crate::support::{Gate, Gateway, Upstream, route, wait_until};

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
fn sigterm_lets_requests_finish() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let mut gateway = Gateway::start(
        route(&upstream, "") + "- {uri: 'no://op', order: -1, predicates: [Path=/local]}",
    );
    let (mut busy, mut idle, _silent) = (gateway.connect(), gateway.connect(), gateway.connect());
    idle.ask("GET /local", &[]);
    busy.write_head("GET /", &[]);
    upstream.wait_for(1);
    assert_eq!(gateway.admin("/readyz", &[]).status(), 200);

    gateway.signal("TERM");
    assert_eq!(idle.read_to_end().unwrap(), b"");
    wait_until("the port is closed", || {
        TcpStream::connect(gateway.address).is_err()
    });
    assert_eq!(
        ["/readyz", "/livez"].map(|probe| gateway.admin(probe, &[]).status()),
        [503, 200]
    );
    gate.open();
    assert_eq!(busy.read().unwrap().summary(), (200, "late"));
    assert!(gateway.wait_for_exit().success());
    assert!(gateway.logged("connections closed at").is_empty());
}

#[test]
fn a_drain_loses_no_request_of_a_connection_that_is_in_use() {
    let upstream = Upstream::ok();
    for uri in [upstream.to_string(), "no://op".to_owned()] {
        let mut gateway = Gateway::start(route(uri, ""));
        let mut client = gateway.connect();
        client.ask("GET /", &[]);
        let signalled = Instant::now();
        gateway.signal("TERM");
        wait_until("the port is closed", || {
            TcpStream::connect(gateway.address).is_err()
        });
        let sent = client.try_write("GET / HTTP/1.1\r\nhost: a\r\n\r\n");
        let was_prompt = signalled.elapsed() < Duration::from_millis(500);
        match sent.and_then(|()| client.read()) {
            Ok(reply) => assert_eq!(
                (reply.status(), reply.header("connection")),
                (200, Some("close"))
            ),
            // A busy machine may make this client look idle.
            Err(error) => assert!(!was_prompt, "{error}"),
        }
        assert!(gateway.wait_for_exit().success());
    }
}

#[test]
fn a_drain_ends_at_its_limit_or_at_a_second_signal() {
    for (limit, is_hurried) in [("200ms", false), ("1h", true)] {
        let upstream = Upstream::hanging();
        let mut gateway = Gateway::start(
            route(&upstream, "CircuitBreaker=b") + "breakerbox.limits.drain-timeout: " + limit,
        );
        let mut client = gateway.connect();
        client.write_head("GET /", &[]);
        upstream.wait_for(1);
        gateway.signal("TERM");
        gateway.wait_for_log("draining", 1);
        if is_hurried {
            gateway.signal("INT");
        }
        assert!(gateway.wait_for_exit().success());
        assert!(client.read().is_err());
    }
}

#[test]
fn probes_need_no_token_and_nothing_logs_a_secret() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(
        route(&upstream, "'SetRequestHeader=key,hunter2'")
            + "breakerbox: {admin.token: hunter2, access-log: true}",
    );
    assert_eq!(
        ["/livez", "/readyz", "/metrics"].map(|path| gateway.admin(path, &[]).status()),
        [200, 200, 401]
    );
    assert_eq!(
        gateway
            .admin("/metrics", &["authorization: Bearer hunter2"])
            .status(),
        200
    );
    gateway.ask("GET /a%0Ab?key=hunter2", &["authorization: hunter2"]);
    let line = gateway.wait_for_log("request", 1);
    let expected = serde_json::json!({"method": "GET", "path": "/a%0Ab", "route": "r", "status": 200, "bytes": 2, "complete": true, "client": "127.0.0.1"});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&line[key], value, "{key}"));
    assert!(!gateway.log().contains("hunter2"));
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

#[test]
fn a_drain_serves_the_connections_that_wait_to_be_accepted() {
    let mut gateway = Gateway::start(route("no://op", ""));
    gateway.signal("STOP");
    let mut clients = [(); 100].map(|()| gateway.connect());
    for client in &mut clients {
        client.write_head("GET /", &[]);
    }
    gateway.signal("TERM");
    gateway.signal("CONT");
    assert_eq!(
        clients.map(|mut client| client.read().unwrap().status()),
        [200; 100]
    );
    assert!(gateway.wait_for_exit().success());
}
