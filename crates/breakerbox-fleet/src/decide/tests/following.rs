//! Voting, following the fleet, and declining to.

use breakerbox::{Mode, Reason};

use super::*;

#[test]
fn a_quorum_is_more_than_the_share_and_at_least_two() {
    let cases = [
        (1, 1, 0.5, false),
        (1, 20, 0.01, false),
        (2, 2, 0.5, true),
        (2, 3, 0.5, true),
        (2, 4, 0.5, false),
        (10, 20, 0.5, false),
        (11, 20, 0.5, true),
        (3, 10, 0.3, false),
        (4, 10, 0.3, true),
        (19, 20, 1.0, false),
        (20, 20, 1.0, true),
    ];
    for (open, nodes, share, expected) in cases {
        assert_eq!(
            votes(open, nodes).has_quorum(share),
            expected,
            "{open} of {nodes} at {share}"
        );
    }
}

#[test]
fn a_node_votes_from_its_own_opening_until_it_closes() {
    let mut node = TestNode::new();
    node.trip();
    assert_eq!(node.send(), [VOTE]);
    node.receive(votes(1, 20));
    assert_eq!(node.pass(COOLDOWN), []);
    assert!(node.call(true));
    assert_eq!(node.send(), [Message::Have]);
}

#[test]
fn calls_say_nothing_to_the_store() {
    let mut node = TestNode::new();
    let said = node.pass_with(COOLDOWN, |node| {
        assert!(node.call(false) && node.call(true))
    });
    assert_eq!(said, []);
}

#[test]
fn following_the_fleet_is_no_vote() {
    let mut node = TestNode::new();
    node.receive(votes(10, 20));
    assert_eq!(node.state(), State::Closed);
    node.receive(votes(11, 20));
    let snapshot = node.breaker.snapshot();
    assert_eq!(
        (snapshot.state, snapshot.reason),
        (State::Open, Some(Reason::Fleet))
    );
    assert_eq!(node.pass(COOLDOWN * 10), []);
    assert_eq!(node.state(), State::Open);
}

#[test]
fn a_round_that_times_out_with_no_call_is_no_vote() {
    let mut node = TestNode::with(Settings::default().with_half_open_timeout(TICK));
    node.receive(votes(11, 20));
    node.receive(votes(0, 20));
    node.clock.advance(JITTER);
    assert_eq!(node.breaker.state(), State::HalfOpen);
    node.clock.advance(TICK);
    assert_eq!(node.breaker.state(), State::Open);
    assert_eq!(node.send(), []);
}

#[test]
fn a_node_that_is_succeeding_declines_despite_stray_failures() {
    let mut node = TestNode::new();
    node.call(true);
    node.receive(votes(11, 20));
    for _ in 0..50 {
        node.pass_with(TICK * 4, |node| assert!(node.call(false)));
        assert!(node.call(true));
    }
    node.pass_with(TICK * 5, |node| assert!(node.call(false)));
    assert_eq!(node.breaker.snapshot().reason, Some(Reason::Fleet));
}

#[test]
fn a_success_from_before_the_outage_counts_for_ten_seconds() {
    let mut node = TestNode::new();
    node.call(true);
    node.receive(votes(11, 20));
    node.pass(Duration::from_secs(10) - TICK);
    assert_eq!(node.state(), State::Closed);
    node.pass(TICK);
    assert_eq!(node.state(), State::Open);
}

#[test]
fn a_success_during_the_outage_counts_until_a_call_fails() {
    let mut node = TestNode::new();
    node.call(true);
    node.receive(votes(11, 20));
    node.call(true);
    node.pass(Duration::from_secs(600));
    assert!(node.call(false));
    node.step();
    assert_eq!(node.state(), State::Open);
}

#[test]
fn only_auto_mode_follows() {
    for mode in [Mode::Disabled, Mode::MetricsOnly] {
        let mut node = TestNode::new();
        node.breaker.configure_mode(mode);
        node.receive(votes(11, 20));
        assert_eq!(node.pass(COOLDOWN), []);
        assert_eq!((node.state(), node.breaker.mode()), (State::Closed, mode));
    }
}

#[test]
fn a_vote_lapses_when_nobody_probes_and_lasts_while_probes_fail() {
    let mut node = TestNode::new();
    node.trip();
    node.send();
    for failed_turns in 1..20 {
        node.receive(Record {
            failed_turns,
            confirmed_at: failed_turns.into(),
            wait: COOLDOWN,
            ..votes(11, 20)
        });
        assert_eq!(node.pass(COOLDOWN), []);
    }
    assert_eq!(node.pass(Duration::from_secs(10) - TICK), []);
    assert_eq!(node.pass(TICK), [Message::Have]);
}

#[test]
fn an_absurd_cooldown_does_not_keep_a_vote_alive() {
    let mut node = TestNode::new();
    node.trip();
    node.send();
    node.receive(Record {
        failed_turns: 1,
        confirmed_at: 1,
        wait: Duration::MAX,
        ..votes(11, 20)
    });
    assert_eq!(
        node.pass(COOLDOWN * 2 + Duration::from_secs(10)),
        [Message::Have]
    );
}

#[test]
fn without_contact_a_follower_probes_at_once_or_closes_soon() {
    let adopted = || {
        let mut node = TestNode::with(Settings::consecutive(10, Duration::from_secs(3600)));
        node.receive(votes(11, 20));
        node.lose_contact();
        node
    };
    let busy = adopted();
    assert!(!busy.call(true));
    busy.clock.advance(JITTER);
    assert!(busy.call(true));

    let mut idle = adopted();
    idle.pass(Duration::from_secs(5) - TICK);
    assert_eq!(idle.state(), State::Open);
    idle.pass(TICK);
    assert_eq!(idle.state(), State::Closed);
}

#[test]
fn without_contact_an_opening_of_its_own_runs_its_course() {
    let mut node = TestNode::new();
    node.trip();
    node.receive(votes(11, 20));
    node.lose_contact();
    node.pass_with(COOLDOWN - TICK, |node| assert!(!node.call(true)));
    node.pass(Duration::from_secs(60));
    assert_eq!(node.state(), State::Open);
    assert!(node.call(true));
}

#[test]
fn the_hold_ends_by_itself_if_the_fleet_is_never_heard_from_again() {
    let mut node = TestNode::new();
    node.receive(votes(11, 20));
    node.pass_with(COOLDOWN * 2, |node| assert!(!node.call(true)));
    node.clock.advance(Duration::from_secs(2));
    assert!(node.call(true));
}

#[test]
fn after_rejoining_a_node_waits_for_the_others_before_it_follows() {
    let mut node = TestNode::new();
    node.lose_contact();
    node.clock.advance(Duration::from_secs(60));
    assert_eq!(node.send(), [Message::Have]);
    node.receive(votes(2, 3));
    node.pass(Duration::from_secs(2) - TICK);
    assert_eq!(node.state(), State::Closed);
    node.pass(TICK);
    assert_eq!(node.state(), State::Open);
}

#[test]
fn the_failures_of_one_other_node_do_not_keep_a_vote_alive() {
    let mut node = TestNode::new();
    node.trip();
    node.send();
    let said = (1..10).flat_map(|failed_turns| {
        node.receive(Record {
            failed_turns,
            confirmed_at: 1,
            wait: COOLDOWN,
            ..votes(11, 20)
        });
        node.pass(COOLDOWN)
    });
    assert_eq!(Vec::from_iter(said), [Message::Have]);
}
