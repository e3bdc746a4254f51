//! The first calls after probes have closed the circuit.

use super::*;

/// A breaker that has just closed, after three cooldowns.
fn just_closed() -> Rig {
    let rig = Rig::new(without_jitter());
    rig.cooldowns(ms(10_000), 2);
    rig.clock.advance(rig.cooldown());
    rig.record(Success, 3);
    assert_eq!((rig.state(), rig.evidence()), (State::Closed, Some(0.5)));
    rig
}

#[test]
fn a_relapse_reopens_sooner_and_goes_on_with_the_schedule() {
    let rig = just_closed();
    rig.record(Success, 1);
    assert_eq!(
        (rig.until(State::Open, Failure), rig.cooldown()),
        (5, ms(3_200))
    );
}

#[test]
fn it_ends_when_the_evidence_has_drained_or_on_a_reset() {
    let endings: [fn(&Rig); 2] = [|rig| rig.record(Success, 4), |rig| rig.breaker.reset()];
    for end in endings {
        let rig = just_closed();
        end(&rig);
        assert_eq!(
            (rig.until(State::Open, Failure), rig.cooldown()),
            (8, ms(50))
        );
    }
}

#[test]
fn quick_failures_wait_for_even_a_few_calls_in_flight() {
    let rig = just_closed();
    let slow = [(); 12].map(|()| rig.acquire());
    rig.record(Failure, 4);
    assert_eq!(rig.state(), State::Closed);
    slow.into_iter().for_each(|permit| permit.record(Success));
    assert_eq!(rig.evidence(), Some(0.0));
}

#[test]
fn a_few_quick_failures_among_slow_successes_do_not_keep_it_open() {
    let rig = Rig::half_open(Settings::adaptive());
    let mut running = VecDeque::<(Duration, OwnedPermit)>::new();
    for call in 1..10_000 {
        rig.clock.advance(ms(1));
        let ended = running.partition_point(|(end, _)| *end <= rig.clock.now());
        for (_, permit) in running.drain(..ended) {
            permit.record(Success);
        }
        match rig.breaker.try_acquire_owned() {
            Ok(permit) if call % 20 == 0 => permit.record(Failure),
            Ok(permit) => running.push_back((rig.clock.now() + ms(1_003), permit)),
            Err(_) => assert!(call < 3_000, "call {call} was rejected"),
        }
    }
}
