//! A store that is down, frozen, flushed, restarted, full or damaged.

use breakerbox::{Mode, State};

use crate::server::Server;
use crate::support::*;

const LOST: &str = "carrying on alone";
const JOINED: &str = "joined the fleet";

/// Two voters and a follower, with an override on another breaker.
fn scene(server: &Server) -> [Node; 3] {
    let all: [Node; 3] = nodes(&builder(server), HOUR);
    all[0].registry.get("cache").set_mode(Mode::ForcedOpen);
    all[..2].iter().for_each(Node::trip);
    all[2].wait_for_votes(2, 3);
    for node in &all {
        wait_until("the override arrives", || {
            node.registry.get("cache").mode() == Mode::ForcedOpen
        });
    }
    all
}

/// Each node has said so once, is back, and has brought back what the store knew.
#[track_caller]
fn expect_rejoining(server: &Server, all: &[Node; 3]) {
    for node in all {
        node.wait_for_log(JOINED, 2);
        node.wait_for_votes(2, 3);
        assert_eq!(node.logged(LOST), node.logged(JOINED) - 1, "{}", node.log());
    }
    all[2].wait_for(State::Open);
    assert!(
        server
            .ask(&["HGET", &key("overrides"), "cache"])
            .starts_with("forced-open ")
    );
}

/// The follower lets go, and voters and overrides stay.
#[track_caller]
fn expect_solitude(all: &[Node; 3]) {
    all[2].wait_for(State::Closed);
    assert_eq!(all[0].state(), State::Open);
    for node in all {
        assert!(!node.fleet.is_store_reachable());
        assert_eq!(node.registry.get("cache").mode(), Mode::ForcedOpen);
        assert_eq!(node.logged(LOST), node.logged(JOINED), "{}", node.log());
    }
}

#[test]
#[ignore = "needs redis-server"]
fn killed_and_restarted() {
    let mut server = Server::start();
    let all = scene(&server);
    server.kill();
    expect_solitude(&all);
    server.run();
    expect_rejoining(&server, &all);
}

#[test]
#[ignore = "needs redis-server"]
fn frozen_and_thawed() {
    let server = Server::start();
    let all = scene(&server);
    server.freeze();
    expect_solitude(&all);
    server.thaw();
    expect_rejoining(&server, &all);
}

#[test]
#[ignore = "needs redis-server"]
fn out_of_memory() {
    refuse_writes("maxmemory", "OOM");
}

#[test]
#[ignore = "needs redis-server"]
fn read_only() {
    refuse_writes("min-replicas-to-write", "NOREPLICAS");
}

fn refuse_writes(setting: &str, cause: &str) {
    let server = Server::start();
    let all = scene(&server);
    server.ask(&["CONFIG", "SET", setting, "1"]);
    all.iter().for_each(|node| node.wait_for_log(cause, 1));
    expect_solitude(&all);
    server.ask(&["CONFIG", "SET", setting, "0"]);
    expect_rejoining(&server, &all);
}

#[test]
#[ignore = "needs redis-server"]
fn down_at_first() {
    let mut server = Server::stopped();
    let node = Node::new(&builder(&server), HOUR);
    node.wait_for_log(LOST, 1);
    server.run();
    node.wait_for_log(JOINED, 1);
    assert_eq!(node.logged(LOST), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn restarted_from_an_old_snapshot() {
    let mut server = Server::start();
    let all = scene(&server);
    server.ask(&["SAVE"]);
    all[1].registry.get("cache").reset();
    wait_until("the reset arrives", || {
        all[0].registry.get("cache").mode() == Mode::Auto
    });
    server.kill();
    server.run();
    all.iter().for_each(|node| node.wait_for_log(JOINED, 2));
    wait_until("the old override is gone again", || {
        server.ask(&["EXISTS", &key("overrides")]) == "0"
    });
    assert_eq!(all[0].registry.get("cache").mode(), Mode::Auto);
}

#[test]
#[ignore = "needs redis-server"]
fn flushed_or_damaged() {
    let mut damages = vec![
        "FLUSHALL".to_owned(),
        format!("HSET {} sequence many", key("meta")),
        format!("HSET {} db not-json", key("breakers")),
        format!(r#"HSET {} db {{"nodes":-1,"holder":""}}"#, key("breakers")),
        format!("HSET {} cache 12", key("overrides")),
        format!("ZADD {} 1e300 ghost", key("nodes")),
    ];
    damages.push(format!("SET {} garbage", key("resets")));
    for name in &NAMES[..7] {
        damages.extend([
            format!("SET {} garbage", key(name)),
            format!("DEL {}", key(name)),
        ]);
    }
    for batch in damages.chunks(5) {
        std::thread::scope(|scope| {
            for damage in batch {
                let thread = std::thread::Builder::new().name(damage.clone());
                thread.spawn_scoped(scope, || survive(damage)).unwrap();
            }
        });
    }
}

fn survive(damage: &str) {
    let server = Server::start();
    let all = scene(&server);
    server.ask(&damage.split(' ').collect::<Vec<_>>());
    // A damaged value is found when it is next read.
    let visitor = registry(HOUR);
    visitor.get("cache");
    let visitor = Node::attach(&builder(&server), visitor);
    visitor.wait_for_log(JOINED, 1);
    drop(visitor);
    expect_rejoining(&server, &all);
}

#[test]
#[ignore = "needs redis-server"]
fn a_store_that_forgets_its_scripts_is_no_trouble() {
    let server = Server::start();
    let [a, b] = nodes(&builder(&server), HOUR);
    server.ask(&["SCRIPT", "FLUSH"]);
    a.trip();
    b.wait_for_votes(1, 2);
    assert_eq!(a.logged("NOSCRIPT") + a.logged("NoScript"), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_count_that_is_wrong_is_found_at_the_first_vote() {
    let server = Server::start();
    let all: [Node; 3] = nodes(&builder(&server), HOUR);
    let record = server
        .ask(&["HGET", &key("breakers"), "db"])
        .replace(r#""nodes":3"#, r#""nodes":30"#);
    server.ask(&["HSET", &key("breakers"), "db", &record]);
    all[..2].iter().for_each(Node::trip);
    all[2].wait_for_votes(2, 3);
}
