//! Verdicts on streams, which start well and may break later.

use super::*;

#[test]
fn streams_that_break_open_every_rule_and_keep_it_open() {
    let strict = Settings::default().with_threshold(0.8);
    let others = [
        Settings::consecutive(5, secs(5)),
        Settings::hystrix(),
        strict,
    ];
    for settings in presets().into_iter().chain(others) {
        for (rate, lifetime) in [(50.0, 1), (50.0, 1000), (5.0, 300), (200.0, 8000)] {
            let fate = |second, rng: &mut Rng| match second < 150.0 && rng.f64() < 0.95 {
                true => Streams(about(lifetime, rng), Outcome::Failure),
                false => Streams(1, Outcome::Success),
            };
            let refused = play(&settings, rate, 150, fate).refused_from(0);
            assert!(
                refused > 0.8,
                "{refused} at {rate}/s, {lifetime} ms, {settings:?}"
            );
            assert_eq!(play(&settings, rate, 180, fate).refused_from(170), 0.0);
        }
    }
}

#[test]
fn streams_that_all_fail_at_a_long_timeout_never_close_the_circuit() {
    for settings in presets() {
        for (rate, timeout) in [(1.0, 30_000), (5.0, 20_000), (5.0, 30_000), (50.0, 55_000)] {
            let played = play(&settings, rate, 240, |second, _| match second {
                ..5.0 => Succeeds(10),
                _ => Streams(timeout, Outcome::Failure),
            });
            assert_eq!(played.openings, 1, "{rate}/s, {timeout} ms, {settings:?}");
        }
    }
}

#[test]
fn a_probe_that_never_ends_is_good_once_it_has_outlived_the_broken_streams() {
    let rig = Rig::new(Settings::consecutive(1, secs(5)));
    let stream = || {
        let mut permit = rig.breaker.try_acquire_owned().unwrap();
        permit.confirm();
        permit
    };
    let broken = stream();
    rig.clock.advance(secs(2));
    broken.record(Outcome::Failure);
    rig.clock.advance(secs(5));
    let _probe = stream();
    rig.clock.advance(ms(2999));
    assert!(rig.breaker.try_acquire().is_err());
    rig.clock.advance(ms(1));
    assert_eq!(rig.breaker.state(), State::Closed);

    // Other failures leave a probe to be judged at its start.
    rig.clock.advance(secs(1));
    rig.fail(1);
    rig.clock.advance(secs(5));
    let _probe = stream();
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[test]
fn a_late_failure_of_another_kind_does_not_cut_a_probes_wait_short() {
    let rig = Rig::new(Settings::consecutive(1, secs(5)));
    let acquire = || rig.breaker.try_acquire_owned().unwrap();
    let (mut broken, unanswered) = (acquire(), acquire());
    broken.confirm();
    rig.clock.advance(secs(2));
    broken.record(Outcome::Failure);
    rig.clock.advance(secs(5));
    let mut probe = acquire();
    probe.confirm();
    unanswered.record(Outcome::Failure);
    rig.clock.advance(ms(2999));
    assert_eq!(rig.breaker.state(), State::HalfOpen);
    rig.clock.advance(ms(1));
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[test]
fn a_restart_that_cuts_old_streams_costs_only_a_short_wait() {
    for settings in presets() {
        let played = play(&settings, 5.0, 660, |second, rng| match second {
            ..600.0 => Streams(
                ((600.0 - second) * 1000.0) as u64 + rng.u64(..50),
                Outcome::Failure,
            ),
            _ => Streams(1_000_000, Outcome::Success),
        });
        assert_eq!((played.openings, played.refused_from(615)), (1, 0.0));
    }
}

#[test]
fn a_few_streams_that_break_open_nothing() {
    for settings in presets()
        .into_iter()
        .chain([Settings::consecutive(8, secs(5))])
    {
        let played = play(&settings, 100.0, 60, |_, rng| match rng.f64() < 0.05 {
            true => Streams(rng.u64(..2000), Outcome::Failure),
            false => Streams(2000, Outcome::Success),
        });
        assert_eq!(played.openings, 0);
    }
}
