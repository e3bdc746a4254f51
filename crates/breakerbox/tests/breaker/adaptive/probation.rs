//! The first calls after probes have closed the circuit.

use super::*;

/// Just closed, after three cooldowns and probes that took these times.
fn closed_after(latencies: [u64; 3]) -> Rig {
    let rig = Rig::new(without_jitter());
    rig.cooldowns(ms(10_000), 2);
    rig.clock.advance(rig.cooldown());
    for latency in latencies {
        let probe = rig.acquire();
        rig.clock.advance(ms(latency));
        probe.record(Success);
    }
    assert_eq!((rig.state(), rig.evidence()), (State::Closed, Some(0.5)));
    rig
}

#[test]
fn a_relapse_reopens_sooner_and_goes_on_with_the_schedule() {
    let rig = closed_after([0; 3]);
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
        let rig = closed_after([0; 3]);
        end(&rig);
        assert_eq!(
            (rig.until(State::Open, Failure), rig.cooldown()),
            (8, ms(50))
        );
    }
}

#[test]
fn failures_count_once_a_good_call_has_had_time_to_end() {
    for (latencies, wait) in [([500, 500, 500], 500), ([20_000, 10, 10], 20)] {
        let rig = closed_after(latencies);
        rig.clock.advance(ms(wait - 1));
        rig.record(Failure, 20);
        rig.clock.advance(ms(1));
        assert_eq!(rig.until(State::Open, Failure), 4);
    }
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
