//! The probe lease.

use breakerbox::{Backoff, Outcome, Verdict};

use super::*;

const MILLI: Duration = Duration::from_millis(1);

fn granted(failed_turns: u32) -> Record {
    Record {
        is_holder: true,
        wait: TICK * 3,
        failed_turns,
        ..votes(11, 20)
    }
}

fn cooling_down(failed_turns: u32) -> Record {
    Record {
        wait: COOLDOWN,
        failed_turns,
        ..votes(11, 20)
    }
}

fn failed(cooldown: Duration) -> Message {
    Message::Failed {
        generation: 0,
        cooldown,
    }
}

/// A voter with traffic that has just been given the lease.
fn holder(settings: Settings, failed_turns: u32) -> TestNode {
    let mut node = TestNode::with(settings);
    node.trip();
    node.send();
    node.receive(Record {
        failed_turns,
        ..votes(11, 20)
    });
    assert_eq!(
        node.pass_with(COOLDOWN, |node| assert!(!node.call(true))),
        [LEASE]
    );
    node.receive(granted(failed_turns));
    node
}

#[test]
fn a_follower_asks_as_soon_as_it_has_traffic_and_no_sooner() {
    let mut node = TestNode::new();
    node.receive(votes(11, 20));
    assert_eq!(node.pass(TICK * 2), []);
    assert!(node.breaker.would_reject().is_some());
    assert_eq!(node.send(), [LEASE]);
    node.receive(granted(0));
    assert!(node.call(true));
}

#[test]
fn a_node_that_is_refused_does_not_probe_and_asks_again_when_the_lease_is_free() {
    let mut node = TestNode::new();
    node.receive(votes(11, 20));
    node.pass_with(COOLDOWN, |node| assert!(!node.call(true)));
    node.receive(Record {
        is_holder: false,
        ..granted(0)
    });
    assert_eq!(
        node.pass_with(TICK * 2, |node| assert!(!node.call(true))),
        []
    );
    assert_eq!(node.pass(TICK), [LEASE]);
}

#[test]
fn a_failed_probe_makes_the_fleet_wait_for_a_cooldown() {
    let mut node = holder(Settings::default(), 0);
    assert!(node.call(false));
    assert_eq!(node.send(), [failed(COOLDOWN)]);
    node.receive(cooling_down(1));
    assert_eq!(
        node.pass_with(COOLDOWN + TICK, |node| assert!(!node.call(true))),
        []
    );
}

#[test]
fn nodes_without_evidence_ask_first_and_the_last_holder_last() {
    let bid_after_rest = |mut node: TestNode, failed_turns| {
        node.receive(cooling_down(failed_turns));
        let end = node.clock.now() + COOLDOWN;
        node.pass_with(COOLDOWN - TICK, |node| assert!(!node.call(true)));
        node.shared.next_lease_request(node.clock.now()).unwrap() - end
    };
    let voter = TestNode::new();
    voter.trip();
    let earlier_holder = || {
        let mut node = holder(Settings::default(), 0);
        node.call(false);
        node.send();
        node
    };
    let delays = [
        bid_after_rest(TestNode::new(), 1),
        bid_after_rest(voter, 1),
        bid_after_rest(earlier_holder(), 3),
        bid_after_rest(earlier_holder(), 1),
    ];
    assert_eq!(delays, [0, 40, 120, 280].map(Duration::from_millis));
}

#[test]
fn a_failed_probe_makes_a_voter_of_a_follower() {
    let mut node = TestNode::new();
    node.receive(votes(11, 20));
    node.pass_with(COOLDOWN, |node| assert!(!node.call(true)));
    node.receive(granted(0));
    assert!(node.call(false));
    assert_eq!(node.send(), [VOTE, failed(COOLDOWN)]);
}

#[test]
fn the_fleet_follows_one_schedule_of_cooldowns() {
    let mut node = holder(
        Settings::default().with_cooldown(Backoff::exponential(COOLDOWN)),
        2,
    );
    assert!(node.call(false));
    assert_eq!(node.send(), [failed(COOLDOWN * 8)]);
}

#[test]
fn waiting_for_a_turn_does_not_lengthen_adaptive_cooldowns() {
    let mut node = TestNode::with(Settings::adaptive());
    node.trip();
    node.send();
    node.receive(Record {
        wait: TICK,
        ..cooling_down(9)
    });
    node.pass_with(COOLDOWN, |node| assert!(!node.call(true)));
    node.receive(granted(9));
    node.clock.advance(MILLI);
    while node.call(false) {}
    let said = node.send();
    assert!(
        matches!(said[..], [Message::Failed { cooldown, .. }] if cooldown < TICK),
        "{said:?}"
    );
}

#[test]
fn a_running_probe_renews_the_lease_for_thirty_seconds_at_most() {
    let mut node = holder(Settings::default(), 0);
    let probe = node.breaker.try_acquire_owned().unwrap();
    node.step();
    assert_eq!(node.pass(Duration::from_secs(30) - TICK), [LEASE; 149]);
    assert_eq!(node.send(), []);
    assert_eq!(node.pass(COOLDOWN), [failed(Duration::ZERO)]);
    probe.record(Outcome::Failure);
    assert_eq!(node.send(), []);
}

#[test]
fn the_rest_counts_from_the_start_of_a_slow_probe() {
    let mut node = holder(Settings::default(), 0);
    let probe = node.breaker.try_acquire_owned().unwrap();
    node.step();
    node.pass(TICK * 10);
    probe.record(Outcome::Failure);
    assert_eq!(node.send(), [failed(COOLDOWN - TICK * 10)]);
}

#[test]
fn one_failure_ends_the_turn_of_a_round_that_is_judged_by_rate() {
    let mut node = holder(Settings::default().with_verdict(Verdict::Rate), 0);
    assert!(node.call(false));
    assert_eq!(
        (node.send(), node.state()),
        (vec![failed(COOLDOWN)], State::HalfOpen)
    );
}

#[test]
fn an_idle_holder_lets_the_lease_go_but_may_probe_until_a_turn_fails() {
    let mut node = holder(Settings::default(), 0);
    assert_eq!(node.pass(COOLDOWN), []);
    assert!(node.call(false));

    let mut node = holder(Settings::default(), 0);
    node.receive(cooling_down(1));
    assert!(!node.call(false));
}

#[test]
fn a_good_probe_is_reported_to_the_store() {
    let mut node = holder(Settings::consecutive(10, COOLDOWN), 0);
    assert!(node.call(true));
    assert_eq!(
        node.send(),
        [Message::Recovered { generation: 0 }, Message::Have]
    );
}

#[test]
fn after_a_good_probe_elsewhere_a_voter_probes_for_itself_with_jitter() {
    let mut node = TestNode::new();
    node.trip();
    node.send();
    node.receive(votes(11, 20));
    node.receive(Record {
        generation: 1,
        ..votes(0, 20)
    });
    assert_eq!(node.send(), []);
    node.clock.advance(JITTER - MILLI);
    assert!(!node.call(true));
    node.clock.advance(MILLI);
    assert!(node.call(false));
    assert_eq!(
        (node.send(), node.state()),
        (
            vec![Message::Vote {
                generation: Some(1)
            }],
            State::Open
        )
    );
}

#[test]
fn a_voter_closes_only_on_its_own_probe() {
    let mut node = TestNode::new();
    node.trip();
    node.send();
    node.receive(votes(11, 20));
    node.receive(Record {
        generation: 1,
        ..votes(0, 20)
    });
    node.pass(Duration::from_secs(600));
    assert_eq!(node.state(), State::Open);
}

#[test]
fn a_quiet_node_gets_a_spare_turn_that_waits_for_its_call() {
    const SPARE: Message = Message::Spare { generation: 0 };
    let mut node = TestNode::new();
    node.receive(cooling_down(1));
    assert!(!node.call(true));
    assert_eq!(node.pass(TICK * 10), [SPARE]);
    node.receive(cooling_down(1));
    assert!(!node.call(true));
    node.pass(TICK * 10);
    node.receive(cooling_down(2));
    assert_eq!(node.send(), [SPARE]);
    node.receive(Record {
        got_spare: true,
        ..cooling_down(2)
    });
    node.receive(cooling_down(3));
    assert!(node.call(false));
    assert_eq!(node.send(), [VOTE]);

    // Now the other voters come first.
    assert!(!node.call(true));
    node.receive(Record {
        wait: COOLDOWN * 2,
        ..cooling_down(13)
    });
    assert_eq!(node.pass(COOLDOWN), []);
    node.receive(cooling_down(14));
    assert_eq!(node.send(), [SPARE]);
}
