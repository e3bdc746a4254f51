//! How probes are admitted and weighed.

use super::*;

#[test]
fn each_success_earns_a_slot_and_each_failure_costs_one() {
    let rig = Rig::half_open(Settings::adaptive());
    let slots_after = |outcome| {
        rig.record(outcome, 1);
        rig.all_slots().len()
    };
    assert_eq!(
        [Ignore, Success, Success, Failure, Failure].map(slots_after),
        [1, 2, 3, 2, 1]
    );
    rig.record(Failure, 1);
    assert_eq!(
        (rig.state(), rig.last_reason()),
        (State::Open, Reason::ProbeFailed)
    );
}

#[test]
fn half_open_max_bounds_the_probes_in_flight_and_not_their_number() {
    let rig = Rig::half_open(
        Settings::adaptive()
            .with_threshold(0.1)
            .with_half_open_max(2),
    );
    rig.record(Success, 6);
    assert_eq!(rig.all_slots().len(), 2);
    assert_eq!(rig.until(State::Closed, Success), 3);
}

#[test]
fn threads_that_arrive_at_once_get_no_more_slots() {
    for _ in 0..50 {
        let (rig, start) = (Rig::half_open(Settings::adaptive()), Barrier::new(6));
        rig.record(Success, 2);
        let arrive = || {
            start.wait();
            rig.breaker.try_acquire_owned().ok()
        };
        let permits = thread::scope(|scope| {
            [(); 6]
                .map(|()| scope.spawn(arrive))
                .map(|t| t.join().unwrap())
        });
        assert_eq!(permits.iter().flatten().count(), 3);
    }
}

#[test]
fn a_hung_probe_loses_its_slot_and_still_counts() {
    let rig = Rig::half_open(Settings::adaptive());
    let hung = rig.acquire();
    rig.clock.advance(ms(999));
    assert!(rig.breaker.try_acquire().is_err());
    rig.clock.advance(ms(1));
    rig.record(Success, 2);
    hung.record(Success);
    assert_eq!(rig.state(), State::Closed);
}

#[test]
fn a_panic_and_an_abandoned_probe_are_failures() {
    let rig = Rig::half_open(Settings::adaptive());
    let panics = || {
        rig.breaker
            .call(|| -> Result<(), ()> { panic!("in the probe") })
    };
    assert!(std::panic::catch_unwind(panics).is_err());
    assert_eq!(rig.state(), State::Open);

    rig.clock.advance(rig.cooldown());
    let abandoned = rig.acquire();
    rig.clock.advance(ms(1_000));
    drop(abandoned);
    assert_eq!(
        (rig.state(), rig.breaker.snapshot().total_failures),
        (State::Open, 10)
    );
}

#[test]
fn slow_probes_are_weighed_against_the_slow_call_rate() {
    let rig = Rig::half_open(
        Settings::adaptive()
            .with_window(ms(10_000))
            .with_slow_calls(ms(100), 0.5),
    );
    let slow_probe = || {
        let probe = rig.acquire();
        rig.clock.advance(ms(101));
        probe.record(Success);
    };
    slow_probe();
    assert_eq!(
        (rig.state(), rig.last_reason()),
        (State::Open, Reason::ProbeSlow)
    );
    rig.clock.advance(rig.cooldown());
    rig.record(Success, 1);
    slow_probe();
    assert_eq!(rig.until(State::Closed, Success), 3);
}
