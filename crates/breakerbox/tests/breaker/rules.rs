//! The edges of the rules, which random histories would hide in a heap of steps.

use breakerbox::{Backoff, Jitter, Mode, Outcome, Reason, Settings, State, Verdict, Window};

use crate::support::{Rig, fragile, ms, secs};

#[test]
fn a_success_opens_the_circuit_by_reaching_the_minimum() {
    let rig = Rig::new(Settings::default());
    rig.fail(5);
    rig.succeed(4);
    assert_eq!(rig.breaker.snapshot().failure_rate, None);
    rig.succeed(1);
    assert_eq!(
        (rig.breaker.state(), rig.last_reason()),
        (State::Open, Reason::FailureRate)
    );
    assert_eq!(rig.breaker.snapshot().failure_rate, Some(0.5));
}

#[test]
fn time_alone_never_opens_but_the_next_success_does() {
    let rig = Rig::new(Settings::default());
    rig.succeed(100);
    rig.clock.advance(secs(9));
    rig.fail(20);
    rig.clock.advance(secs(1));
    assert_eq!(
        (rig.breaker.state(), rig.breaker.successes()),
        (State::Closed, 0)
    );
    rig.succeed(1);
    assert_eq!(rig.breaker.state(), State::Open);
}

#[test]
fn the_window_that_opened_the_circuit_shows_until_it_closes() {
    let rig = Rig::new(Settings::default());
    rig.succeed(4);
    rig.fail(6);
    rig.clock.advance(secs(600));
    rig.succeed(2);
    assert_eq!((rig.breaker.successes(), rig.breaker.failures()), (4, 6));
    rig.succeed(1);
    assert_eq!((rig.breaker.successes(), rig.breaker.failures()), (0, 0));
}

#[test]
fn a_snapshot_only_looks() {
    let rig = Rig::new(fragile().with_half_open_timeout(secs(1)));
    rig.fail(1);
    rig.clock.advance(secs(7));
    let seen = rig.breaker.snapshot();
    assert_eq!((seen.state, seen.retry_after), (State::Open, Some(secs(0))));
    assert_eq!(
        (seen.time_in_state, seen.reason),
        (secs(7), Some(Reason::ConsecutiveFailures))
    );
    assert_eq!(rig.log.lock().unwrap().len(), 1);
}

#[test]
fn slow_means_strictly_longer() {
    let rig = Rig::new(
        Settings::default()
            .with_min_requests(2)
            .with_slow_calls(ms(100), 0.5),
    );
    for (duration, state) in [
        (100, State::Closed),
        (100, State::Closed),
        (101, State::Closed),
        (101, State::Open),
    ] {
        let _ = rig.breaker.call(|| {
            rig.clock.advance(ms(duration));
            Ok::<_, ()>(())
        });
        assert_eq!(rig.breaker.state(), state);
    }
    assert_eq!(rig.last_reason(), Reason::SlowCallRate);
}

#[test]
fn the_rate_verdict_uses_the_uncapped_minimum_and_has_no_early_exit() {
    let settings = Settings::default()
        .with_window(Window::count(2))
        .with_min_requests(4);
    let rig = Rig::half_open(settings.with_half_open_max(6).with_verdict(Verdict::Rate));
    rig.fail(3);
    assert_eq!(rig.breaker.state(), State::HalfOpen);
    rig.succeed(1);
    assert_eq!(
        (rig.breaker.state(), rig.last_reason()),
        (State::Open, Reason::FailureRate)
    );
}

#[test]
fn after_a_half_open_timeout_the_cooldown_counts_from_the_deadline() {
    let rig = Rig::half_open(fragile().with_half_open_timeout(secs(2)));
    rig.clock.advance(secs(3));
    assert_eq!(
        rig.breaker.try_acquire().unwrap_err().retry_after(),
        Some(secs(4))
    );
    assert_eq!(rig.last_reason(), Reason::HalfOpenTimeout);
}

fn cooldowns(rig: &Rig, openings: usize) -> Vec<std::time::Duration> {
    let next = |_| {
        rig.fail(1);
        let cooldown = rig.breaker.snapshot().retry_after.unwrap();
        rig.clock.advance(cooldown);
        cooldown
    };
    (0..openings).map(next).collect()
}

#[test]
fn cooldowns_grow_until_the_circuit_closes() {
    let rig = Rig::new(fragile().with_cooldown(Backoff::exponential(secs(1)).with_max(secs(5))));
    assert_eq!(cooldowns(&rig, 4), [1, 2, 4, 5].map(secs));
    rig.succeed(1);
    assert_eq!(cooldowns(&rig, 2), [1, 2].map(secs));
    rig.breaker.reset();
    assert_eq!(cooldowns(&rig, 1), [secs(1)]);
}

#[test]
fn a_seed_repeats_the_jitter() {
    let settings = fragile().with_cooldown(Backoff::constant(secs(10)).with_jitter(Jitter::Equal));
    let first = cooldowns(&Rig::new(settings.clone()), 5);
    assert_eq!(first, cooldowns(&Rig::new(settings), 5));
    assert!(
        first
            .iter()
            .all(|cooldown| (secs(5)..=secs(10)).contains(cooldown))
    );
    assert_ne!(first[0], first[1]);
}

#[test]
fn the_manual_modes_overrule_the_rules() {
    let rig = Rig::new(fragile());
    rig.breaker.set_mode(Mode::MetricsOnly);
    rig.fail(3);
    assert_eq!(
        (rig.breaker.state(), rig.breaker.failures()),
        (State::Closed, 3)
    );

    rig.breaker.set_mode(Mode::Disabled);
    rig.fail(3);
    rig.succeed(3);
    let seen = rig.breaker.snapshot();
    assert_eq!(
        (seen.failures, seen.total_failures, seen.total_successes),
        (0, 3, 0)
    );

    rig.breaker.set_mode(Mode::ForcedOpen);
    rig.clock.advance(secs(1000));
    assert_eq!(rig.breaker.try_acquire().unwrap_err().retry_after(), None);
    assert_eq!(rig.breaker.state(), State::Open);

    rig.breaker.set_mode(Mode::Auto);
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[test]
fn a_confirmed_stream_closes_the_circuit_and_only_its_failure_is_added() {
    let rig = Rig::half_open(Settings::hystrix());
    let mut stream = rig.breaker.try_acquire_owned().unwrap();
    stream.confirm();
    assert_eq!(rig.breaker.state(), State::Closed);

    let mut streams = [(); 3].map(|()| rig.breaker.try_acquire_owned().unwrap());
    streams.iter_mut().for_each(|stream| stream.confirm());
    rig.clock.advance(secs(2));
    let [finished, broken, left] = streams;
    finished.record(Outcome::Success);
    broken.record(Outcome::Failure);
    drop(left);
    assert_eq!((rig.breaker.successes(), rig.breaker.failures()), (3, 1));
}
