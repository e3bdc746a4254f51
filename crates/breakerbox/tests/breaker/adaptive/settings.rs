//! The evidence rule and verdict among the other settings.

use super::*;

#[test]
fn a_threshold_adds_no_window() {
    let settings = Settings::adaptive().with_threshold(0.3);
    assert_eq!((settings.window(), settings.evidence()), (None, Some(8)));
}

#[test]
fn each_rule_opens_beside_the_others() {
    let opening = |settings| {
        let rig = Rig::new(settings);
        (rig.until(State::Open, Failure), rig.last_reason())
    };
    let adaptive = Settings::adaptive;
    assert_eq!(
        opening(adaptive().with_window(Window::count(4))),
        (4, Reason::FailureRate)
    );
    assert_eq!(
        opening(adaptive().with_window(Window::count(40))),
        (8, Reason::Evidence)
    );
    assert_eq!(
        opening(adaptive().with_min_requests(5)),
        (5, Reason::FailureRate)
    );
    assert_eq!(
        opening(adaptive().with_consecutive_failures(3)),
        (3, Reason::ConsecutiveFailures)
    );
    assert_eq!(
        opening(Settings::hystrix().with_evidence(12)),
        (12, Reason::Evidence)
    );
    assert_eq!(
        opening(adaptive().without_evidence().with_min_requests(30)),
        (30, Reason::FailureRate)
    );
}

#[test]
fn settings_that_could_have_no_effect_are_refused() {
    let refused = |settings: Settings| settings.validate().unwrap_err().setting().to_owned();
    assert_eq!(refused(Settings::adaptive().with_evidence(0)), "evidence");
    assert_eq!(refused(Settings::adaptive().without_evidence()), "window");
    assert_eq!(
        refused(Settings::adaptive().with_slow_calls(ms(100), 0.5)),
        "window"
    );
}

#[test]
fn reconfiguring_keeps_the_sum_while_the_rule_stays_on() {
    let rig = Rig::new(Settings::adaptive());
    rig.record(Failure, 6);
    rig.breaker
        .reconfigure(Settings::adaptive().with_evidence(12))
        .unwrap();
    assert_eq!(rig.evidence(), Some(0.5));
    rig.breaker
        .reconfigure(Settings::adaptive().with_evidence(4))
        .unwrap();
    rig.record(Success, 1);
    assert_eq!((rig.state(), rig.evidence()), (State::Closed, Some(0.75)));
    rig.breaker.reconfigure(Settings::default()).unwrap();
    assert_eq!(rig.evidence(), None);
    rig.breaker.reconfigure(Settings::adaptive()).unwrap();
    assert_eq!(rig.evidence(), Some(0.0));
}

#[test]
fn a_round_finishes_under_the_verdict_that_it_began_with() {
    let rig = Rig::half_open(Settings::adaptive());
    rig.breaker.reconfigure(Settings::hystrix()).unwrap();
    assert_eq!(rig.until(State::Closed, Success), 3);
    assert_eq!(rig.until(State::Open, Failure), 20);
    assert_eq!(rig.cooldown(), ms(5_000));
}

#[cfg(feature = "serde")]
#[test]
fn it_survives_being_stored() {
    let stored = serde_json::to_string(&Settings::adaptive()).unwrap();
    assert_eq!(
        serde_json::from_str::<Settings>(&stored).unwrap(),
        Settings::adaptive()
    );
}
