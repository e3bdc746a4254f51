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

fn resting(failed_turns: u32) -> Record {
    Record {
        wait: COOLDOWN,
        failed_turns,
        ..votes(11, 20)
    }
}

fn failed(rest: Duration) -> Message {
    Message::Failed {
        generation: 0,
        rest,
    }
}

/// A voter with traffic that has just been given the lease.
fn holder(settings: Settings, failed_turns: u32) -> Rig {
    let mut rig = Rig::with(settings);
    rig.trip();
    rig.say();
    rig.hear(Record {
        failed_turns,
        ..votes(11, 20)
    });
    assert_eq!(
        rig.pass_with(COOLDOWN, |rig| assert!(!rig.call(true))),
        [LEASE]
    );
    rig.hear(granted(failed_turns));
    rig
}

#[test]
fn a_follower_asks_as_soon_as_it_has_traffic_and_no_sooner() {
    let mut rig = Rig::new();
    rig.hear(votes(11, 20));
    assert_eq!(rig.pass(TICK * 2), []);
    assert!(rig.breaker.would_reject().is_some());
    assert_eq!(rig.say(), [LEASE]);
    rig.hear(granted(0));
    assert!(rig.call(true));
}

#[test]
fn a_node_that_is_refused_does_not_probe_and_asks_again_when_the_lease_is_free() {
    let mut rig = Rig::new();
    rig.hear(votes(11, 20));
    rig.pass_with(COOLDOWN, |rig| assert!(!rig.call(true)));
    rig.hear(Record {
        is_holder: false,
        ..granted(0)
    });
    assert_eq!(rig.pass_with(TICK * 2, |rig| assert!(!rig.call(true))), []);
    assert_eq!(rig.pass(TICK), [LEASE]);
}

#[test]
fn a_failed_probe_rests_the_fleet_for_a_cooldown() {
    let mut rig = holder(Settings::default(), 0);
    assert!(rig.call(false));
    assert_eq!(rig.say(), [failed(COOLDOWN)]);
    rig.hear(resting(1));
    assert_eq!(
        rig.pass_with(COOLDOWN + TICK, |rig| assert!(!rig.call(true))),
        []
    );
}

#[test]
fn nodes_without_evidence_ask_first_and_the_last_holder_last() {
    let bid_after_rest = |mut rig: Rig, failed_turns| {
        rig.hear(resting(failed_turns));
        let end = rig.clock.now() + COOLDOWN;
        rig.pass_with(COOLDOWN - TICK, |rig| assert!(!rig.call(true)));
        rig.member.next_bid(rig.clock.now()).unwrap() - end
    };
    let voter = Rig::new();
    voter.trip();
    let earlier_holder = || {
        let mut rig = holder(Settings::default(), 0);
        rig.call(false);
        rig.say();
        rig
    };
    let delays = [
        bid_after_rest(Rig::new(), 1),
        bid_after_rest(voter, 1),
        bid_after_rest(earlier_holder(), 3),
        bid_after_rest(earlier_holder(), 1),
    ];
    assert_eq!(delays, [0, 40, 120, 280].map(Duration::from_millis));
}

#[test]
fn a_failed_probe_makes_a_voter_of_a_follower() {
    let mut rig = Rig::new();
    rig.hear(votes(11, 20));
    rig.pass_with(COOLDOWN, |rig| assert!(!rig.call(true)));
    rig.hear(granted(0));
    assert!(rig.call(false));
    assert_eq!(rig.say(), [VOTE, failed(COOLDOWN)]);
}

#[test]
fn the_fleet_follows_one_schedule_of_cooldowns() {
    let mut rig = holder(
        Settings::default().with_cooldown(Backoff::exponential(COOLDOWN)),
        2,
    );
    assert!(rig.call(false));
    assert_eq!(rig.say(), [failed(COOLDOWN * 8)]);
}

#[test]
fn waiting_for_a_turn_does_not_lengthen_adaptive_cooldowns() {
    let mut rig = Rig::with(Settings::adaptive());
    rig.trip();
    rig.say();
    rig.hear(Record {
        wait: TICK,
        ..resting(9)
    });
    rig.pass_with(COOLDOWN, |rig| assert!(!rig.call(true)));
    rig.hear(granted(9));
    rig.clock.advance(MILLI);
    while rig.call(false) {}
    let said = rig.say();
    assert!(
        matches!(said[..], [Message::Failed { rest, .. }] if rest < TICK),
        "{said:?}"
    );
}

#[test]
fn a_running_probe_renews_the_lease_for_thirty_seconds_at_most() {
    let mut rig = holder(Settings::default(), 0);
    let probe = rig.breaker.try_acquire_owned().unwrap();
    rig.step();
    assert_eq!(rig.pass(Duration::from_secs(30) - TICK), [LEASE; 149]);
    assert_eq!(rig.say(), []);
    assert_eq!(rig.pass(COOLDOWN), [failed(Duration::ZERO)]);
    probe.record(Outcome::Failure);
    assert_eq!(rig.say(), []);
}

#[test]
fn the_rest_counts_from_the_start_of_a_slow_probe() {
    let mut rig = holder(Settings::default(), 0);
    let probe = rig.breaker.try_acquire_owned().unwrap();
    rig.step();
    rig.pass(TICK * 10);
    probe.record(Outcome::Failure);
    assert_eq!(rig.say(), [failed(COOLDOWN - TICK * 10)]);
}

#[test]
fn one_failure_ends_the_turn_of_a_round_that_is_judged_by_rate() {
    let mut rig = holder(Settings::default().with_verdict(Verdict::Rate), 0);
    assert!(rig.call(false));
    assert_eq!(
        (rig.say(), rig.state()),
        (vec![failed(COOLDOWN)], State::HalfOpen)
    );
}

#[test]
fn an_idle_holder_lets_the_lease_go_but_may_probe_until_a_turn_fails() {
    let mut rig = holder(Settings::default(), 0);
    assert_eq!(rig.pass(COOLDOWN), []);
    assert!(rig.call(false));

    let mut rig = holder(Settings::default(), 0);
    rig.hear(resting(1));
    assert!(!rig.call(false));
}

#[test]
fn a_good_probe_is_told() {
    let mut rig = holder(Settings::consecutive(10, COOLDOWN), 0);
    assert!(rig.call(true));
    assert_eq!(
        rig.say(),
        [Message::Recovered { generation: 0 }, Message::Have]
    );
}

#[test]
fn after_a_good_probe_elsewhere_a_voter_probes_for_itself_with_jitter() {
    let mut rig = Rig::new();
    rig.trip();
    rig.say();
    rig.hear(votes(11, 20));
    rig.hear(Record {
        generation: 1,
        ..votes(0, 20)
    });
    assert_eq!(rig.say(), []);
    rig.clock.advance(JITTER - MILLI);
    assert!(!rig.call(true));
    rig.clock.advance(MILLI);
    assert!(rig.call(false));
    assert_eq!(
        (rig.say(), rig.state()),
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
    let mut rig = Rig::new();
    rig.trip();
    rig.say();
    rig.hear(votes(11, 20));
    rig.hear(Record {
        generation: 1,
        ..votes(0, 20)
    });
    rig.pass(Duration::from_secs(600));
    assert_eq!(rig.state(), State::Open);
}

#[test]
fn a_quiet_node_gets_a_spare_turn_that_waits_for_its_call() {
    const SPARE: Message = Message::Spare { generation: 0 };
    let mut rig = Rig::new();
    rig.hear(resting(1));
    assert!(!rig.call(true));
    assert_eq!(rig.pass(TICK * 10), [SPARE]);
    rig.hear(resting(1));
    assert!(!rig.call(true));
    rig.pass(TICK * 10);
    rig.hear(resting(2));
    assert_eq!(rig.say(), [SPARE]);
    rig.hear(Record {
        got_spare: true,
        ..resting(2)
    });
    rig.hear(resting(3));
    assert!(rig.call(false));
    assert_eq!(rig.say(), [VOTE]);

    // Now the other voters come first.
    assert!(!rig.call(true));
    rig.hear(Record {
        wait: COOLDOWN * 2,
        ..resting(13)
    });
    assert_eq!(rig.pass(COOLDOWN), []);
    rig.hear(resting(14));
    assert_eq!(rig.say(), [SPARE]);
}
