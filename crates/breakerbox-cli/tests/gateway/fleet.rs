//! Several gateways on one store. `.ci/fleet` runs the tests that need `redis-server`.

use breakerbox_test_servers::redis::Server;

use crate::support::{Gateway, Upstream, reply, route, wait_until};

/// Two requests for each user, and no more within a test.
const LIMITER: &str = "{name: RequestRateLimiter, args: {key-resolver: 'header:user', \
    redis-rate-limiter: {replenishRate: 1, burstCapacity: 2000, requestedTokens: 1000}}}";

fn config(url: &str, upstream: &Upstream, filters: &str, cooldown: &str) -> String {
    route(upstream, filters)
        + &format!("breakerbox.fleet: {{url: '{url}', namespace: shop, rate-limit-timeout: 5s}}\n")
        + &format!("breakerbox.breakers.b: {{min-requests: 2, cooldown: {cooldown}}}\n")
}

fn start<const N: usize>(yaml: &str) -> [Gateway; N] {
    let gateways = [(); N].map(|()| Gateway::start(yaml));
    gateways
        .iter()
        .for_each(|gateway| wait_for_sample(gateway, &format!("breakerbox_fleet_nodes {N}")));
    gateways
}

#[track_caller]
fn wait_for_sample(gateway: &Gateway, sample: &str) {
    wait_until(sample, || {
        gateway
            .admin("/metrics", &[])
            .text()
            .lines()
            .any(|line| line == sample)
    });
}

#[track_caller]
fn wait_for_state(gateway: &Gateway, state: &str) {
    wait_until(state, || gateway.state("b") == state);
}

#[test]
#[ignore = "needs redis-server"]
fn a_gateway_with_no_traffic_opens_with_the_others_and_shows_their_votes() {
    let (server, upstream) = (Server::start(), Upstream::answering(500, ""));
    let [a, b, idle] = start(&config(&server.url(), &upstream, "CircuitBreaker=b", "1h"));
    assert_eq!([a.statuses(3), b.statuses(3)], [[500, 500, 503]; 2]);
    wait_for_state(&idle, "OPEN");
    assert_eq!((idle.get("/").status(), upstream.count()), (503, 4));

    wait_for_sample(&idle, r#"breakerbox_fleet_open_nodes{name="b"} 2"#);
    let page: serde_json::Value = serde_json::from_slice(&idle.admin("/status", &[]).body).unwrap();
    assert_eq!(
        page["fleet"],
        serde_json::json!({"storeReachable": true, "nodes": 3})
    );
    let circuit = page["routes"][0]["parts"][0]["text"].as_str().unwrap();
    assert!(
        circuit.ends_with("Found down by 2 of 3 nodes."),
        "{circuit}"
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_gateway_that_is_killed_during_its_probe_holds_nobody_up() {
    let server = Server::start();
    let upstream = Upstream::new(|request, _, wire| {
        if let Some(status) = request.header("answer") {
            wire.write(reply(status.parse().unwrap(), ""));
        }
    });
    let [holder, other] = start(&config(&server.url(), &upstream, "CircuitBreaker=b", "1s"));
    for gateway in [&holder, &other, &holder, &other] {
        assert_eq!(gateway.ask("GET /", &["answer: 500"]).status(), 500);
    }
    wait_for_sample(&holder, r#"breakerbox_fleet_open_nodes{name="b"} 2"#);
    let mut waiting = Vec::new();
    wait_until("a probe hangs", || {
        let mut wire = holder.connect();
        wire.write_head("GET /", &[]);
        waiting.push(wire);
        std::thread::sleep(std::time::Duration::from_millis(100));
        upstream.count() > 4
    });
    drop(holder);
    wait_until("the other closes", || {
        other.ask("GET /", &["answer: 200"]);
        other.state("b") == "CLOSED"
    });
    wait_for_sample(&other, "breakerbox_fleet_nodes 1");
}

#[test]
#[ignore = "needs redis-server"]
fn the_admin_api_of_one_gateway_overrules_present_and_later_ones() {
    let (server, upstream) = (Server::start(), Upstream::ok());
    let yaml = config(&server.url(), &upstream, "CircuitBreaker=b", "1h");
    let [a, b] = start(&yaml);
    a.steer("b", "FORCE_OPEN");
    wait_for_state(&b, "FORCED_OPEN");
    let late = Gateway::start(&yaml);
    wait_for_state(&late, "FORCED_OPEN");
    late.reload(yaml.replace("1h", "2h"));
    assert_eq!(late.get("/").status(), 503);
    for (command, state) in [("DISABLE", "DISABLED"), ("CLOSE", "CLOSED")] {
        late.steer("b", command);
        wait_for_state(&a, state);
        wait_for_state(&b, state);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_mode_from_the_file_stays_local_and_a_gateway_that_stops_leaves() {
    let (server, upstream) = (Server::start(), Upstream::ok());
    let yaml = config(&server.url(), &upstream, "CircuitBreaker=b", "1h");
    let [mut gateway] = start(&yaml);
    gateway.reload(yaml.replace("min-requests: 2", "mode: disabled"));
    assert_eq!(gateway.state("b"), "DISABLED");
    gateway.signal("TERM");
    assert!(gateway.wait_for_exit().success());
    assert_eq!(server.keys(), ["breakerbox:v1:{shop}:meta"]);
}

#[test]
#[ignore = "needs redis-server"]
fn the_rate_limit_holds_across_gateways_and_reloads_and_is_local_without_the_store() {
    let (mut server, upstream) = (Server::start(), Upstream::ok());
    let yaml = config(&server.url(), &upstream, LIMITER, "1h");
    let [a, b] = start(&yaml);
    let ask = |gateway: &Gateway, user| gateway.ask("GET /", &[user]).status();
    assert_eq!(
        [&a, &b, &a, &b].map(|gateway| ask(gateway, "user: ann")),
        [200, 200, 429, 429]
    );
    a.reload(yaml.replace("1h", "2h"));
    assert_eq!(ask(&a, "user: ann"), 429);
    server.kill();
    assert_eq!(
        [&a, &a, &a, &b].map(|gateway| ask(gateway, "user: bob")),
        [200, 200, 429, 200]
    );
}

#[test]
#[ignore = "needs redis-server"]
fn flushing_freezing_and_killing_the_store_fails_no_request_and_prints_no_password() {
    let (mut server, upstream) = (Server::with(&["--requirepass", "hunter2"]), Upstream::ok());
    let url = format!("redis://:hunter2@{}", server.address);
    let filters = format!(
        "CircuitBreaker=b, {}",
        LIMITER.replace("requestedTokens: 1000", "requestedTokens: 1")
    );
    let yaml = config(&url, &upstream, &filters, "1h").replace("timeout: 5s", "timeout: 50ms");
    let [gateway] = start(&yaml);
    let mut users = 0..;
    let mut serve_until = |words: &str, times| {
        wait_until(words, || {
            let user = format!("user: {}", users.next().unwrap());
            assert_eq!(gateway.ask("GET /", &[&user]).status(), 200);
            gateway.logged(words).len() >= times
        });
    };
    server.ask(&["FLUSHALL"]);
    serve_until("joined the fleet", 2);
    server.freeze();
    serve_until("carrying on alone", 2);
    wait_for_sample(&gateway, "breakerbox_fleet_store_reachable 0");
    server.thaw();
    serve_until("joined the fleet", 3);
    server.kill();
    serve_until("carrying on alone", 3);
    server.run();
    serve_until("joined the fleet", 4);
    assert!(!gateway.log().contains("hunter2"));
}

#[test]
fn a_gateway_serves_though_its_store_is_down() {
    let (server, upstream) = (Server::stopped(), Upstream::ok());
    let gateway = Gateway::start(config(&server.url(), &upstream, "CircuitBreaker=b", "1h"));
    assert_eq!(gateway.get("/").status(), 200);
    let warning = gateway.wait_for_log("carrying on alone", 1);
    assert_eq!(warning["store"], server.address.to_string());
}
