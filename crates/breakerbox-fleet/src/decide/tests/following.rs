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
    let mut rig = Rig::new();
    rig.trip();
    assert_eq!(rig.say(), [VOTE]);
    rig.hear(votes(1, 20));
    assert_eq!(rig.pass(COOLDOWN), []);
    assert!(rig.call(true));
    assert_eq!(rig.say(), [Message::Have]);
}

#[test]
fn calls_say_nothing_to_the_store() {
    let mut rig = Rig::new();
    let said = rig.pass_with(COOLDOWN, |rig| assert!(rig.call(false) && rig.call(true)));
    assert_eq!(said, []);
}

#[test]
fn an_opening_taken_over_is_no_vote() {
    let mut rig = Rig::new();
    rig.hear(votes(10, 20));
    assert_eq!(rig.state(), State::Closed);
    rig.hear(votes(11, 20));
    let snapshot = rig.breaker.snapshot();
    assert_eq!(
        (snapshot.state, snapshot.reason),
        (State::Open, Some(Reason::Fleet))
    );
    assert_eq!(rig.pass(COOLDOWN * 10), []);
    assert_eq!(rig.state(), State::Open);
}

#[test]
fn a_round_that_times_out_with_no_call_is_no_vote() {
    let mut rig = Rig::with(Settings::default().with_half_open_timeout(TICK));
    rig.hear(votes(11, 20));
    rig.hear(votes(0, 20));
    rig.clock.advance(JITTER);
    assert_eq!(rig.breaker.state(), State::HalfOpen);
    rig.clock.advance(TICK);
    assert_eq!(rig.breaker.state(), State::Open);
    assert_eq!(rig.say(), []);
}

#[test]
fn a_node_that_is_succeeding_declines_despite_stray_failures() {
    let mut rig = Rig::new();
    rig.call(true);
    rig.hear(votes(11, 20));
    for _ in 0..50 {
        rig.pass_with(TICK * 4, |rig| assert!(rig.call(false)));
        assert!(rig.call(true));
    }
    rig.pass_with(TICK * 5, |rig| assert!(rig.call(false)));
    assert_eq!(rig.breaker.snapshot().reason, Some(Reason::Fleet));
}

#[test]
fn a_success_from_before_the_outage_counts_for_ten_seconds() {
    let mut rig = Rig::new();
    rig.call(true);
    rig.hear(votes(11, 20));
    rig.pass(Duration::from_secs(10) - TICK);
    assert_eq!(rig.state(), State::Closed);
    rig.pass(TICK);
    assert_eq!(rig.state(), State::Open);
}

#[test]
fn a_success_during_the_outage_counts_until_a_call_fails() {
    let mut rig = Rig::new();
    rig.call(true);
    rig.hear(votes(11, 20));
    rig.call(true);
    rig.pass(Duration::from_secs(600));
    assert!(rig.call(false));
    rig.step();
    assert_eq!(rig.state(), State::Open);
}

#[test]
fn only_auto_mode_follows() {
    for mode in [Mode::Disabled, Mode::MetricsOnly] {
        let mut rig = Rig::new();
        rig.breaker.configure_mode(mode);
        rig.hear(votes(11, 20));
        assert_eq!(rig.pass(COOLDOWN), []);
        assert_eq!((rig.state(), rig.breaker.mode()), (State::Closed, mode));
    }
}

#[test]
fn a_vote_lapses_when_nobody_probes_and_lasts_while_probes_fail() {
    let mut rig = Rig::new();
    rig.trip();
    rig.say();
    for failed_turns in 1..20 {
        rig.hear(Record {
            failed_turns,
            confirmed_at: failed_turns.into(),
            wait: COOLDOWN,
            ..votes(11, 20)
        });
        assert_eq!(rig.pass(COOLDOWN), []);
    }
    assert_eq!(rig.pass(Duration::from_secs(10) - TICK), []);
    assert_eq!(rig.pass(TICK), [Message::Have]);
}

#[test]
fn an_absurd_rest_does_not_keep_a_vote_alive() {
    let mut rig = Rig::new();
    rig.trip();
    rig.say();
    rig.hear(Record {
        failed_turns: 1,
        confirmed_at: 1,
        wait: Duration::MAX,
        ..votes(11, 20)
    });
    assert_eq!(
        rig.pass(COOLDOWN * 2 + Duration::from_secs(10)),
        [Message::Have]
    );
}

#[test]
fn without_contact_an_opening_taken_over_is_probed_at_once_or_closed_soon() {
    let adopted = || {
        let mut rig = Rig::with(Settings::consecutive(10, Duration::from_secs(3600)));
        rig.hear(votes(11, 20));
        rig.lose_contact();
        rig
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
    let mut rig = Rig::new();
    rig.trip();
    rig.hear(votes(11, 20));
    rig.lose_contact();
    rig.pass_with(COOLDOWN - TICK, |rig| assert!(!rig.call(true)));
    rig.pass(Duration::from_secs(60));
    assert_eq!(rig.state(), State::Open);
    assert!(rig.call(true));
}

#[test]
fn the_hold_ends_by_itself_if_the_fleet_is_never_heard_from_again() {
    let mut rig = Rig::new();
    rig.hear(votes(11, 20));
    rig.pass_with(COOLDOWN * 2, |rig| assert!(!rig.call(true)));
    rig.clock.advance(Duration::from_secs(2));
    assert!(rig.call(true));
}

#[test]
fn after_rejoining_a_node_waits_for_the_others_before_it_follows() {
    let mut rig = Rig::new();
    rig.lose_contact();
    rig.clock.advance(Duration::from_secs(60));
    assert_eq!(rig.say(), [Message::Have]);
    rig.hear(votes(2, 3));
    rig.pass(Duration::from_secs(2) - TICK);
    assert_eq!(rig.state(), State::Closed);
    rig.pass(TICK);
    assert_eq!(rig.state(), State::Open);
}

#[test]
fn the_failures_of_one_other_node_do_not_keep_a_vote_alive() {
    let mut rig = Rig::new();
    rig.trip();
    rig.say();
    let said = (1..10).flat_map(|failed_turns| {
        rig.hear(Record {
            failed_turns,
            confirmed_at: 1,
            wait: COOLDOWN,
            ..votes(11, 20)
        });
        rig.pass(COOLDOWN)
    });
    assert_eq!(Vec::from_iter(said), [Message::Have]);
}
