//! Votes and the probe lease.

use std::time::{Duration, Instant};

use breakerbox::{Reason, Registry, State};

use crate::server::Server;
use crate::support::*;

const COOLDOWN: Duration = Duration::from_millis(500);

#[test]
#[ignore = "needs redis-server"]
fn the_rest_open_when_more_than_half_have() {
    let server = Server::start();
    let [a, b, c, idle] = nodes(&builder(&server), HOUR);
    a.trip();
    (0..100_000).for_each(|_| assert!(!a.call(false)));
    idle.wait_for_votes(1, 4);
    b.trip();
    idle.wait_for_votes(2, 4);
    assert_eq!((c.state(), idle.state()), (State::Closed, State::Closed));
    c.trip();
    idle.wait_for(State::Open);
    assert_eq!(idle.db.snapshot().reason, Some(Reason::Fleet));

    let late = Node::new(&builder(&server), HOUR);
    late.wait_for(State::Open);
    a.wait_for_votes(3, 5);
}

#[test]
#[ignore = "needs redis-server"]
fn the_share_is_configurable_but_one_node_is_never_enough() {
    let server = Server::start();
    let [a, b, idle, _d, _e] = nodes(&builder(&server).quorum(0.1), HOUR);
    a.trip();
    idle.wait_for_votes(1, 5);
    assert_eq!(idle.state(), State::Closed);
    b.trip();
    idle.wait_for(State::Open);
}

#[test]
#[ignore = "needs redis-server"]
fn only_nodes_of_the_namespace_that_have_the_breaker_count() {
    let server = Server::start();
    let [a, b, c, d] = nodes(&builder(&server), HOUR);
    let [stranger] = nodes(&builder(&server).namespace("other"), HOUR);
    a.trip();
    b.trip();
    c.wait_for_votes(2, 4);
    d.registry.remove("db");
    c.wait_for(State::Open);
    assert_eq!(stranger.state(), State::Closed);

    d.registry.get("db");
    c.wait_for_votes(2, 4);
}

#[test]
#[ignore = "needs redis-server"]
fn followers_cannot_hold_the_fleet_open() {
    let server = Server::start();
    let [a, b, c, d, e] = nodes(&builder(&server), HOUR);
    [&a, &b, &c].into_iter().for_each(Node::trip);
    d.wait_for(State::Open);
    e.wait_for(State::Open);
    drop((a, b, c));
    wait_until("a busy follower probes", || d.call(true));
    e.wait_for(State::Closed);
}

#[test]
#[ignore = "needs redis-server"]
fn leaving_takes_the_fleets_decisions_away() {
    let server = Server::start();
    let [a, b, follower] = nodes(&builder(&server), HOUR);
    [&a, &b].into_iter().for_each(Node::trip);
    follower.wait_for(State::Open);
    follower.fleet.leave();
    a.fleet.leave();
    assert_eq!((follower.state(), a.state()), (State::Closed, State::Open));
    assert_eq!(server.ask(&["ZCARD", "breakerbox:v1:{default}:nodes"]), "1");
}

#[test]
#[ignore = "needs redis-server"]
fn a_partial_outage_does_not_spread() {
    let server = Server::start();
    let [a, b, c, healthy, was_idle] = nodes(&builder(&server), COOLDOWN);
    let sick = [&a, &b, &c];
    assert!(healthy.call(true));
    sick.into_iter().for_each(Node::trip);
    was_idle.wait_for(State::Open);
    let mut probes = 0;
    wait_until(
        "the follower has found out, and the sick have probed on",
        || {
            assert!(healthy.call(true));
            was_idle.call(true);
            probes += sick.iter().filter(|node| node.call(false)).count();
            assert!(sick.iter().all(|node| node.state() == State::Open));
            was_idle.state() == State::Closed && probes >= 6
        },
    );
    was_idle.wait_for_votes(3, 5);
    assert_eq!(was_idle.state(), State::Closed);
}

#[test]
#[ignore = "needs redis-server"]
fn nodes_with_traffic_take_turns_to_probe_and_all_recover() {
    let server = Server::start();
    let all: [Node; 8] = nodes(&builder(&server), COOLDOWN);
    let (busy, idle) = all.split_at(6);
    all.iter().for_each(Node::trip);
    idle.iter().for_each(|node| node.wait_for(State::Open));
    let sees_quorum = |node: &Node| {
        node.status()
            .breakers
            .get("db")
            .is_some_and(|it| it.open > 4)
    };
    wait_until("all see the quorum", || all.iter().all(sees_quorum));

    let (began, mut probers) = (Instant::now(), Vec::new());
    wait_until("every busy node has had a turn", || {
        probers.extend((0..busy.len()).filter(|&index| busy[index].call(false)));
        (0..busy.len()).all(|index| probers.contains(&index))
    });
    // A slow machine only makes this easier. Alone, each node would probe once in every cooldown.
    let cooldowns = began.elapsed().div_duration_f64(COOLDOWN) + 1.0;
    assert!(
        probers.len() as f64 <= 2.0 * cooldowns && cooldowns > 2.5,
        "{probers:?} in {cooldowns}"
    );

    wait_until("all with traffic close", || {
        busy.iter().filter(|node| !node.call(true)).count() == 0
    });
    busy[0].wait_for_votes(0, 8);
}

#[test]
#[ignore = "needs redis-server"]
fn a_good_probe_ends_the_cooldown_of_the_others() {
    let server = Server::start();
    let all = [COOLDOWN, HOUR, HOUR].map(|cooldown| Node::new(&builder(&server), cooldown));
    wait_for_all(&all);
    let [prober, patient, _] = &all;
    all.iter().for_each(Node::trip);
    patient.wait_for_votes(3, 3);
    prober.wait_for_votes(3, 3);
    wait_until("the first probe", || prober.call(true));
    patient.wait_for_votes(0, 3);
    assert_eq!(patient.state(), State::Open);
    wait_until("its own probe", || patient.call(true));
    assert_eq!(patient.state(), State::Closed);
}

#[test]
#[ignore = "needs redis-server"]
fn a_holder_whose_traffic_stops_holds_nobody_up() {
    let server = Server::start();
    let [holder, other] = nodes(&builder(&server), COOLDOWN);
    [&holder, &other].into_iter().for_each(Node::trip);
    holder.wait_for_votes(2, 2);
    wait_until("it has the turn", || holder.db.state() == State::HalfOpen);
    wait_until("the other probes", || other.call(false));
    other.wait_for_votes(2, 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_with_more_breakers_than_the_limit_shares_as_many_as_it_may() {
    let server = Server::start();
    let registry = Registry::builder().capacity(20_000).build().unwrap();
    (0..10_050).for_each(|index| drop(registry.get(&format!("host-{index}"))));
    let node = Node::attach(&builder(&server), registry);
    wait_until("all are claimed", || {
        server.ask(&["ZCARD", "breakerbox:v1:{default}:claims"]) == "10000"
    });
    assert_eq!(node.logged("the rest stay local"), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn busy_nodes_that_keep_failing_do_not_hold_a_quiet_healthy_one_open() {
    let server = Server::start();
    let [a, b, quiet] = nodes(&builder(&server), COOLDOWN);
    [&a, &b].into_iter().for_each(Node::trip);
    quiet.wait_for(State::Open);
    let (mut last_call, mut refused) = (Instant::now(), 0);
    wait_until("the quiet node is let through", || {
        a.call(false);
        b.call(false);
        if last_call.elapsed() >= Duration::from_secs(3) {
            last_call = Instant::now();
            refused += u32::from(!quiet.call(true));
        }
        quiet.state() == State::Closed
    });
    assert!(refused <= 3, "{refused}");
}

#[test]
#[ignore = "needs redis-server"]
fn one_node_that_keeps_failing_does_not_keep_old_votes_alive() {
    let server = Server::start();
    let all: [Node; 3] = nodes(&builder(&server), COOLDOWN);
    all.iter().for_each(Node::trip);
    all[0].wait_for_votes(3, 3);
    wait_until("it is alone", || {
        all[0].call(false);
        all[0]
            .status()
            .breakers
            .get("db")
            .is_some_and(|votes| votes.open == 1)
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_probe_that_hangs_keeps_the_lease_and_the_votes() {
    let server = Server::start();
    let all: [Node; 4] = nodes(&builder(&server), COOLDOWN);
    all.iter().for_each(Node::trip);
    all.iter().for_each(|node| node.wait_for_votes(4, 4));
    let (began, mut probes) = (Instant::now(), Vec::new());
    wait_until("votes would have lapsed", || {
        probes.extend(
            all.iter()
                .filter_map(|node| node.db.try_acquire_owned().ok()),
        );
        began.elapsed() > Duration::from_secs(12)
    });
    assert!((1..4).contains(&probes.len()), "{}", probes.len());
}
