//! The store format. Nodes of different releases share a store, so nothing that is pinned here may change.

use std::time::Duration;

use breakerbox::{ManualClock, Mode, Registry, Settings, State};

use crate::server::Server;
use crate::support::*;

/// Runs the script of the first release, as one of its nodes would.
fn first_release(server: &Server, arguments: &[&str]) -> String {
    let keys = NAMES.map(key);
    let mut command = vec!["EVAL", include_str!("v1-exchange.lua"), "8"];
    command.extend(keys.iter().map(String::as_str));
    server
        .ask(&[&command, arguments].concat())
        .replace('\n', " ")
}

#[test]
#[ignore = "needs redis-server"]
fn keys_are_versioned_and_expire_and_names_stay_text() {
    let server = Server::start();
    let [a, b] = nodes(&builder(&server).namespace("a}{b:*é"), HOUR);
    let name = "{x} \"y\"\r\n\0: ü";
    a.trip();
    a.registry.get("cache").reset();
    a.registry.get(name).set_mode(Mode::Disabled);
    wait_until("the override arrives", || {
        b.registry.get(name).mode() == Mode::Disabled
    });
    b.wait_for_votes(1, 2);
    assert_eq!(
        allowed(&a.fleet.rate_limiter("{r}:1", local_limiter(1)), "abc", 1),
        1
    );

    let namespace = "a%7D%7Bb%3A%2A%C3%A9";
    let mut expected = NAMES
        .map(|name| format!("breakerbox:v1:{{{namespace}}}:{name}"))
        .to_vec();
    let bucket =
        format!("breakerbox:v1:{namespace}:limit:%7Br%7D%3A1:ba7816bf8f01cfea414140de5dae2223");
    assert!(server.ask(&["GET", &bucket]).ends_with(" 1.000000000"));
    expected.push(bucket);
    expected.sort();
    assert_eq!(server.keys(), expected);
    for key in expected {
        let life: i64 = server.ask(&["TTL", &key]).parse().unwrap();
        assert_eq!(life == -1, key.ends_with(":overrides"), "{key}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_of_the_first_release_is_understood_and_forgotten_when_it_dies_with_the_lease() {
    let server = Server::start();
    let [a, b] = nodes(&builder(&server).quorum(0.3), Duration::from_millis(100));
    a.trip();
    b.wait_for_votes(1, 2);
    let answer = first_release(
        &server,
        &[
            "join", "old", "1", "0", "db", "vote", "", "", "", "db", "lease", "0", "", "",
        ],
    );
    assert!(
        answer.starts_with("ok ") && answer.ends_with(" db 3 2 0 0 600 1 0 0  0"),
        "{answer}"
    );
    b.wait_for(State::Open);
    wait_until("another node probes", || b.call(false));
    a.wait_for_votes(3, 3);
    a.wait_for_votes(2, 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_request_out_of_order_changes_nothing() {
    let server = Server::start();
    assert!(first_release(&server, &["join", "old", "5", "0"]).starts_with("ok"));
    let node = Node::new(&builder(&server), HOUR);
    node.wait_for_log("joined the fleet", 1);
    let script = include_str!("../../src/store/exchange.lua");
    let keys = NAMES.map(key);
    for (kind, number) in [("join", "4"), ("sync", "5"), ("sync", "7")] {
        let mut command = vec!["EVAL", script, "8"];
        command.extend(keys.iter().map(String::as_str));
        command.extend([kind, "old", number, "0", "db", "vote", "", "", ""]);
        assert!(
            server.ask(&command).starts_with("unknown"),
            "{kind} {number}"
        );
    }
    assert_eq!(server.ask(&["HLEN", &key("votes")]), "0");
}

#[test]
#[ignore = "needs redis-server"]
fn what_a_later_release_adds_is_kept_and_ignored() {
    let server = Server::start();
    server.ask(&[
        "HSET",
        &key("overrides"),
        "db",
        "new-mode 5",
        "cache",
        "disabled 5",
    ]);
    let [a, b] = nodes(&builder(&server), HOUR);
    let record =
        server
            .ask(&["HGET", &key("breakers"), "db"])
            .replacen('{', r#"{"later":"kept","#, 1);
    server.ask(&["HSET", &key("breakers"), "db", &record]);
    a.trip();
    b.wait_for_votes(1, 2);
    wait_until("the known mode is obeyed", || {
        b.registry.get("cache").mode() == Mode::Disabled
    });
    assert!(
        server
            .ask(&["HGET", &key("breakers"), "db"])
            .contains(r#""later":"kept""#)
    );
    assert_eq!(server.ask(&["HGET", &key("overrides"), "db"]), "new-mode 5");
    assert_eq!(b.db.mode(), Mode::Auto);
}

#[test]
#[ignore = "needs redis-server"]
fn nothing_of_a_breaker_stays_after_its_last_node() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    node.trip();
    node.wait_for_votes(1, 1);
    drop(node);
    assert_eq!(server.keys(), [key("meta")]);
}

#[test]
#[ignore = "needs redis-server"]
fn clocks_need_not_agree() {
    let server = Server::start();
    let all = [0, 24 * 365, 24 * 365 * 50].map(|hours| {
        let clock = ManualClock::new();
        clock.advance(HOUR * hours);
        let registry = Registry::builder()
            .clock(clock)
            .configure("db", Settings::default());
        Node::attach(&builder(&server), registry.build().unwrap())
    });
    wait_for_all(&all);
    all[1..].iter().for_each(Node::trip);
    all[0].wait_for(State::Open);
    // The last command wins, though it comes from the node that is furthest behind.
    for (from, to, mode) in [(2, 0, Mode::ForcedOpen), (0, 2, Mode::Disabled)] {
        all[from].db.set_mode(mode);
        wait_until("the command arrives", || all[to].db.mode() == mode);
    }
}
