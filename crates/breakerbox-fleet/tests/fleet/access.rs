//! Passwords, TLS, sockets and clusters.

use std::fs;

use breakerbox::{Mode, State};
use breakerbox_fleet::{Fleet, FleetBuilder};
use breakerbox_test_servers::Certificate;

use crate::server::Server;
use crate::support::*;

/// Votes, commands and rate limits all get through.
#[track_caller]
fn expect_a_working_fleet(builder: FleetBuilder) {
    let [a, b, c] = nodes(
        &builder.rate_limit_timeout(std::time::Duration::from_secs(10)),
        HOUR,
    );
    [&a, &b].into_iter().for_each(Node::trip);
    c.wait_for(State::Open);
    c.db.set_mode(Mode::Disabled);
    a.wait_for(State::Closed);
    let limiters = [&a, &b].map(|node| node.fleet.rate_limiter("api", local_limiter(1)));
    for key in (0..30).map(|key| key.to_string()) {
        assert_eq!(
            limiters.each_ref().map(|limiter| allowed(limiter, &key, 1)),
            [1, 0]
        );
    }
    let printed = format!("{} {:?} {:?}", a.log(), a.fleet, limiters[0]);
    assert!(!printed.contains("hunter"), "{printed}");
}

#[track_caller]
fn expect_refusal(builder: FleetBuilder, cause: &str) {
    let node = Node::new(&builder, HOUR);
    node.wait_for_log("carrying on alone", 1);
    let log = node.log();
    assert!(
        log.to_lowercase().contains(cause) && !log.contains("hunter"),
        "{log}"
    );
}

/// Returns a certificate for the server's address, which it is then to serve.
fn turn_on_tls(server: &mut Server) -> String {
    let certificate = Certificate::new(&server.address.ip().to_string());
    certificate.save_as(&server.path("cert.pem"), &server.path("key.pem"));
    let port = server.address.port().to_string();
    server.add_options(&[
        "--port",
        "0",
        "--tls-port",
        &port,
        "--tls-auth-clients",
        "no",
    ]);
    server.add_options(&["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]);
    certificate.pem()
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_works_and_is_never_printed() {
    let server = Server::with(&["--requirepass", "hunter/2@"]);
    let url = |password| Fleet::builder(format!("redis://{password}{}/3", server.address));
    expect_a_working_fleet(url(":hunter%2F2%40@"));
    expect_refusal(url(":hunter3@"), "wrongpass");
    expect_refusal(url(""), "authentication required");
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_that_the_server_quotes_is_not_printed() {
    let server = Server::with(&[
        "--rename-command",
        "AUTH",
        "",
        "--rename-command",
        "HELLO",
        "",
    ]);
    for protocol in ["resp2", "resp3"] {
        let url = format!(
            "redis://:{}@{}?protocol={protocol}",
            "hunter2".repeat(40),
            server.address
        );
        expect_refusal(Fleet::builder(url), "cause=");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn the_rights_that_the_manual_lists_are_enough() {
    let server = Server::start();
    let manual = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/fleet.md"
    ))
    .unwrap();
    let line = manual
        .lines()
        .find(|line| line.starts_with("ACL SETUSER"))
        .unwrap();
    server.ask(
        &line
            .replace("PASSWORD", "hunter2")
            .split(' ')
            .collect::<Vec<_>>(),
    );
    expect_a_working_fleet(Fleet::builder(format!(
        "valkey://breakerbox:hunter2@{}",
        server.address
    )));
}

#[test]
#[ignore = "needs redis-server"]
fn a_socket_works() {
    let server = Server::start();
    expect_a_working_fleet(Fleet::builder(format!(
        "redis+unix://{}",
        server.path("socket")
    )));
}

#[test]
#[ignore = "needs redis-server"]
fn tls_works_with_a_trusted_certificate_only() {
    let mut server = Server::stopped();
    let certificate = turn_on_tls(&mut server);
    server.add_options(&["--requirepass", "hunter2"]);
    server.run();
    let tls = || Fleet::builder(format!("rediss://:hunter2@{}", server.address));
    let other = turn_on_tls(&mut Server::stopped());
    expect_a_working_fleet(tls().ca_certificates(&*other).ca_certificates(certificate));
    expect_refusal(tls().ca_certificates(other), "certificate");
    expect_refusal(tls(), "certificate");
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_works_from_any_of_its_servers() {
    let servers =
        [(); 3].map(|()| Server::with(&["--cluster-enabled", "yes", "--requirepass", "hunter2"]));
    for (server, (first, last)) in
        servers
            .iter()
            .zip([("0", "5460"), ("5461", "10922"), ("10923", "16383")])
    {
        server.ask(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
        let bus = server.ask(&["CONFIG", "GET", "cluster-port"]);
        let (ip, port) = (
            server.address.ip().to_string(),
            server.address.port().to_string(),
        );
        servers[0].ask(&["CLUSTER", "MEET", &ip, &port, bus.lines().last().unwrap()]);
    }
    let is_ready = |server: &Server| {
        server
            .ask(&["CLUSTER", "INFO"])
            .contains("cluster_state:ok")
    };
    wait_until("the cluster has formed", || servers.iter().all(is_ready));
    for (server, namespace) in servers.iter().zip(["shop", "{}", "a}b"]) {
        expect_a_working_fleet(
            Fleet::builder(format!("redis://:hunter2@{}", server.address)).namespace(namespace),
        );
    }
    let has_buckets =
        |server: &Server| server.keys().iter().any(|key| key.contains(":shop:limit:"));
    assert!(servers.iter().all(has_buckets));
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_works_over_tls() {
    let mut server = Server::stopped();
    let certificate = turn_on_tls(&mut server);
    server.add_options(&[
        "--cluster-enabled",
        "yes",
        "--tls-cluster",
        "yes",
        "--tls-ca-cert-file",
        "cert.pem",
    ]);
    server.run();
    server.ask(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    wait_until("the cluster has formed", || {
        server
            .ask(&["CLUSTER", "INFO"])
            .contains("cluster_state:ok")
    });
    expect_a_working_fleet(
        Fleet::builder(format!("rediss://{}", server.address)).ca_certificates(certificate),
    );
}
