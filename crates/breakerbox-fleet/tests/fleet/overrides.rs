//! Operators' commands.

use breakerbox::{Mode, State};
use breakerbox_fleet::Fleet;

use crate::server::Server;
use crate::support::*;

#[track_caller]
fn wait_for_mode(node: &Node, mode: Mode) {
    wait_until(&format!("the mode is {mode}"), || node.db.mode() == mode);
}

#[test]
#[ignore = "needs redis-server"]
fn each_mode_reaches_present_and_later_nodes() {
    let server = Server::start();
    let [a, b] = nodes(&builder(&server), HOUR);
    for mode in [Mode::ForcedOpen, Mode::Disabled, Mode::MetricsOnly] {
        a.db.set_mode(mode);
        wait_for_mode(&b, mode);
        wait_for_mode(&Node::new(&builder(&server), HOUR), mode);
    }
    b.db.reset();
    wait_for_mode(&a, Mode::Auto);
    let late = Node::new(&builder(&server), HOUR);
    wait_until("it has joined", || late.fleet.is_store_reachable());
    assert_eq!(late.db.mode(), Mode::Auto);
    assert_eq!(
        server.ask(&["EXISTS", "breakerbox:v1:{default}:overrides"]),
        "0"
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_reset_closes_voters_and_followers() {
    let server = Server::start();
    let all: [Node; 3] = nodes(&builder(&server), HOUR);
    all[..2].iter().for_each(Node::trip);
    all[2].wait_for(State::Open);
    all[2].db.reset();
    all.iter().for_each(|node| node.wait_for_votes(0, 3));
    all.iter().for_each(|node| node.wait_for(State::Closed));
}

#[test]
#[ignore = "needs redis-server"]
fn an_override_outlasts_every_node_and_finds_a_breaker_that_is_made_later() {
    let server = Server::start();
    let [first] = nodes(&builder(&server), HOUR);
    first
        .registry
        .get("eu.example.com")
        .set_mode(Mode::ForcedOpen);
    drop(first);
    let [second] = nodes(&builder(&server), HOUR);
    let breaker = second.registry.get("eu.example.com");
    wait_until("it is overridden", || breaker.mode() == Mode::ForcedOpen);
}

#[test]
#[ignore = "needs redis-server"]
fn a_command_is_sent_even_if_the_node_leaves_at_once() {
    let server = Server::start();
    let brief = Node::new(&builder(&server), HOUR);
    brief.db.set_mode(Mode::Disabled);
    drop(brief);
    wait_for_mode(&Node::new(&builder(&server), HOUR), Mode::Disabled);
}

#[test]
#[ignore = "needs redis-server"]
fn joining_overwrites_nothing() {
    let server = Server::start();
    let [first] = nodes(&builder(&server), HOUR);
    first.db.set_mode(Mode::ForcedOpen);
    let registry = registry(HOUR);
    registry.get("db").set_mode(Mode::Disabled);
    registry.get("cache").set_mode(Mode::Disabled);
    let second = Node::attach(&builder(&server), registry);
    wait_for_mode(&second, Mode::ForcedOpen);
    assert_eq!(
        server.ask(&["HKEYS", "breakerbox:v1:{default}:overrides"]),
        "db"
    );
    assert_eq!(second.registry.get("cache").mode(), Mode::Disabled);
}

#[test]
#[ignore = "needs redis-server"]
fn of_commands_given_while_the_store_was_down_the_last_wins() {
    let mut server = Server::start();
    let let_in = ["ACL", "SETUSER", "away", "on", ">secret", "~*", "+@all"];
    server.ask(&let_in);
    let url = format!("redis://away:secret@{}", server.address);
    let all = [Fleet::builder(url), builder(&server), builder(&server)];
    let all = all.map(|builder| Node::new(&builder, HOUR));
    let [early, late, _] = &all;
    wait_for_all(&all);

    // Commands are ordered by each node's estimate of the store's clock, which can only lag. The late
    // node reads that clock after the early node has noticed its command, so no delay can swap them.
    server.ask(&["ACL", "SETUSER", "away", "-@scripting"]);
    early.db.set_mode(Mode::ForcedOpen);
    early.wait_for_a_whole_poll();
    late.wait_for_a_whole_poll();
    server.kill();
    wait_until("the store is missed", || !late.fleet.is_store_reachable());
    late.db.set_mode(Mode::Disabled);

    // The restart has removed the early node's user, so the early command reaches the store last.
    server.run();
    wait_for_mode(&all[2], Mode::Disabled);
    server.ask(&let_in);
    wait_for_all(&all);
    all.iter()
        .for_each(|node| wait_for_mode(node, Mode::Disabled));
}

#[test]
#[ignore = "needs redis-server"]
fn a_command_that_a_frozen_store_holds_up_does_not_undo_a_later_one() {
    let server = Server::start();
    let all: [Node; 2] = nodes(&builder(&server), HOUR);
    server.freeze();
    all[0].db.set_mode(Mode::ForcedOpen);
    all[0].wait_for_log("carrying on alone", 1);
    all[0].db.set_mode(Mode::Disabled);
    server.thaw();
    wait_for_all(&all);
    all.iter()
        .for_each(|node| wait_for_mode(node, Mode::Disabled));
}

#[test]
#[ignore = "needs redis-server"]
fn a_reset_outlasts_its_node_so_that_one_that_was_away_cannot_bring_the_override_back() {
    let server = Server::start();
    server.ask(&["ACL", "SETUSER", "away", "on", ">secret", "~*", "+@all"]);
    let away = Node::new(
        &Fleet::builder(format!("redis://away:secret@{}", server.address)),
        HOUR,
    );
    let operator = Node::new(&builder(&server), HOUR);
    operator.db.set_mode(Mode::ForcedOpen);
    wait_for_mode(&away, Mode::ForcedOpen);
    server.ask(&["ACL", "SETUSER", "away", "-@scripting"]);
    wait_until("it is forgotten", || {
        server.ask(&["ZCARD", &key("nodes")]) == "1"
    });
    operator.db.reset();
    drop(operator);
    server.ask(&["ACL", "SETUSER", "away", "+@all"]);
    wait_for_mode(&away, Mode::Auto);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_with_many_breakers_has_all_overrides_when_it_calls_the_store_reachable() {
    let server = Server::start();
    server.ask(&["HSET", &key("overrides"), "db", "forced-open 9999999999999"]);
    let registry = registry(HOUR);
    (0..3000).for_each(|index| drop(registry.get(&format!("a{index}"))));
    let node = Node::attach(&builder(&server), registry);
    wait_until("it has joined", || node.fleet.is_store_reachable());
    assert_eq!(node.db.mode(), Mode::ForcedOpen);

    // Even a stamp from the far future can be overruled.
    node.db.set_mode(Mode::Disabled);
    wait_until("the store has it", || {
        server.ask(&["HGET", &key("overrides"), "db"]) == "disabled 10000000000000"
    });
    assert_eq!(node.logged("damaged"), 0);
}

#[test]
fn a_command_that_is_lost_by_leaving_is_logged() {
    let server = Server::stopped();
    let node = Node::new(&builder(&server), HOUR);
    node.db.set_mode(Mode::ForcedOpen);
    node.fleet.leave();
    assert_eq!(node.logged(r#"confirmed some commands breakers=["db"]"#), 1);
}
