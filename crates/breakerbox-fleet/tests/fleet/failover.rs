//! A cluster's primary freezes, and its replica takes over.

use std::time::Duration;

use crate::server::Server;
use crate::support::*;

/// Two primaries, of which the first has the fleet's books, and a replica of the one at `doomed`.
fn cluster(doomed: usize) -> [Server; 3] {
    let options = [
        "--cluster-enabled",
        "yes",
        "--repl-diskless-sync-delay",
        "0",
    ];
    let servers = [(); 3].map(|()| Server::with(&options));
    let books: u16 = servers[0]
        .ask(&["CLUSTER", "KEYSLOT", &key("meta")])
        .parse()
        .unwrap();
    let mut halves = [["0", "8191"], ["8192", "16383"]];
    halves.rotate_left(usize::from(books >= 8192));
    for (server, [first, last]) in servers.iter().zip(halves) {
        server.ask(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
    }
    for (number, server) in servers.iter().enumerate() {
        let bus = server.ask(&["CONFIG", "GET", "cluster-port"]);
        let (ip, port) = (
            server.address.ip().to_string(),
            server.address.port().to_string(),
        );
        for other in &servers[..number] {
            other.ask(&["CLUSTER", "MEET", &ip, &port, bus.lines().last().unwrap()]);
        }
    }
    let is_ready = |server: &Server| {
        server
            .ask(&["CLUSTER", "INFO"])
            .contains("cluster_state:ok")
    };
    wait_until("the cluster has formed", || servers.iter().all(is_ready));
    let primary = servers[doomed].ask(&["CLUSTER", "MYID"]);
    servers[2].ask(&["CLUSTER", "REPLICATE", &primary]);
    // A replica is listed once it has copied something.
    let replica = servers[2].ask(&["CLUSTER", "MYID"]);
    let is_listed = |server: &Server| server.ask(&["CLUSTER", "SLOTS"]).contains(&replica);
    wait_until("all know the replica", || {
        servers[doomed].ask(&["FLUSHDB"]);
        servers.iter().all(is_listed)
    });
    servers
}

/// The URL names the primary that freezes.
fn expect_shared_limits_after_a_failover(doomed: usize) {
    let servers = cluster(doomed);
    let builder = builder(&servers[doomed]).rate_limit_timeout(Duration::from_millis(300));
    let all: [Node; 2] = nodes(&builder, HOUR);
    let limiters = (all.each_ref()).map(|node| node.fleet.rate_limiter("api", local_limiter(1)));
    let mut keys = (0_u32..).map(|key| key.to_string());
    // Enough keys that some lie in each shard.
    let mut are_shared = || {
        let is_shared = |key: String| limiters.each_ref().map(|it| allowed(it, &key, 1)) == [1, 0];
        keys.by_ref().take(30).all(is_shared)
    };
    wait_until("limits are shared", &mut are_shared);
    servers[doomed].freeze();
    assert!(!are_shared());
    servers[2].ask(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    wait_until("limits are shared again", &mut are_shared);
    wait_for_all(&all);
}

#[test]
#[ignore = "needs redis-server"]
fn limits_follow_a_shard_that_has_only_buckets() {
    expect_shared_limits_after_a_failover(1);
}

#[test]
#[ignore = "needs redis-server"]
fn nodes_rejoin_through_the_other_servers() {
    expect_shared_limits_after_a_failover(0);
}
