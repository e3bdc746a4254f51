//! Healthy traffic that looks alarming, of which the adaptive pipeline must refuse under 2%.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use breakerbox::adapter::Permits;
use breakerbox::{Breaker, Clock, ManualClock, Outcome, Pipeline, Settings};
use fastrand::Rng;

use crate::support::ms;

/// When a call begins and how long it takes, in milliseconds, and how it ends.
type Call = (u64, u64, Outcome);

/// Stands for a call that is dropped with no result.
const CALLER_LEAVES: Outcome = Outcome::Ignore;

fn good_calls(per_second: u64, seconds: std::ops::Range<u64>, takes: u64) -> Vec<Call> {
    let numbers = seconds.start * per_second..seconds.end * per_second;
    Vec::from_iter(numbers.map(|number| (number * 1000 / per_second, takes, Outcome::Success)))
}

/// Varies each duration by a fifth, and has a share of the calls fail at once.
fn roughen(calls: &mut [Call], failing: f64) {
    let mut random = Rng::with_seed(1);
    for (_, takes, outcome) in calls {
        *takes = random.u64(*takes * 4 / 5..=*takes * 6 / 5);
        if random.f64() < failing {
            (*takes, *outcome) = (0, Outcome::Failure);
        }
    }
}

/// Plays the calls with no timeout, and with a timeout of twice the slowest call.
#[track_caller]
fn assert_harmless(mut calls: Vec<Call>) {
    calls.sort_by_key(|call| call.0);
    let slowest = calls.iter().map(|call| call.1).max().unwrap();
    for timeout in [None, Some(2 * slowest)] {
        assert_harmless_from(0, &calls, timeout);
    }
}

/// Counts only the calls that begin from the second `from` on.
#[track_caller]
fn assert_harmless_from(from: u64, calls: &[Call], timeout: Option<u64>) {
    let clock = ManualClock::new();
    // The seed fixes the jitter of the cooldowns.
    let breaker = Breaker::builder()
        .settings(Settings::adaptive())
        .seed(calls.len() as u64);
    let breaker = breaker.clock(clock.clone()).build().unwrap();
    let builder = Pipeline::builder().adaptive().breaker(breaker);
    let builder = builder.timer(clock.clone());
    let builder = (timeout.into_iter()).fold(builder, |it, limit| it.timeout(ms(limit)));
    let pipeline = builder.build().unwrap();
    let admit = || {
        let slot = Some(pipeline.bulkhead()?.try_acquire().ok()?);
        let mut held = Permits {
            slot,
            ..Permits::default()
        };
        held.admit([None, pipeline.breaker()], None).ok()?;
        Some(held)
    };
    let (mut admitted, mut ends) = (Vec::<Option<Permits>>::new(), BinaryHeap::new());
    let (mut counted, mut refused) = (0, 0);
    for (number, (begins, takes, _)) in calls.iter().enumerate() {
        while let Some(&Reverse((end, ended))) = ends.peek()
            && end < *begins
        {
            ends.pop();
            clock.advance(ms(end) - clock.now());
            let ended: usize = ended;
            if let Some(mut held) = admitted[ended].take()
                && calls[ended].2 != CALLER_LEAVES
            {
                held.record(calls[ended].2);
            }
        }
        clock.advance(ms(*begins) - clock.now());
        admitted.push(admit());
        ends.push(Reverse((begins + takes, number)));
        if *begins >= from * 1000 {
            counted += 1;
            refused += usize::from(admitted[number].is_none());
        }
    }
    assert!(
        refused * 50 < counted,
        "{refused} of {counted} with {timeout:?}"
    );
}

/// Calls of 10 ms at 50 a second, of which a share is slow.
fn mixed_calls(seconds: u64, slow_share: f64, slow: u64, seed: u64) -> Vec<Call> {
    let mut random = Rng::with_seed(seed);
    let mut calls = good_calls(50, 0..seconds, 10);
    for (_, takes, _) in &mut calls {
        if random.f64() < slow_share {
            *takes = random.u64(slow * 4 / 5..=slow * 6 / 5);
        }
    }
    calls
}

/// Has every call that begins within these seconds fail after `takes`.
fn fail(calls: &mut [Call], seconds: std::ops::Range<u64>, takes: u64) {
    for call in calls {
        if seconds.contains(&(call.0 / 1000)) {
            *call = (call.0, takes, Outcome::Failure);
        }
    }
}

#[test]
fn calls_after_an_outage_that_came_while_slow_calls_were_building_up() {
    for (slow_share, slow, outage) in [
        (0.5, 20_000, 10..15),
        (0.5, 20_000, 20..100),
        (0.5, 60_000, 60..140),
        (0.3, 2000, 1..6),
    ] {
        for seed in 0..3 {
            let mut calls = mixed_calls(outage.end + 200, slow_share, slow, seed);
            fail(&mut calls, outage.clone(), 1);
            // The circuit's probes may be slow calls.
            assert_harmless_from(outage.end + 10 + slow / 1000, &calls, Some(3 * slow));
        }
    }
}

#[test]
fn calls_after_a_hang_where_some_calls_are_slow() {
    for (slow_share, slow) in [(0.02, 20_000), (0.1, 60_000), (0.3, 5000), (1.0, 5000)] {
        for seed in 0..3 {
            let mut calls = mixed_calls(700, slow_share, slow, seed);
            let timeout = (slow * 3 / 2).max(30_000);
            fail(&mut calls, 200..400, timeout);
            // The circuit's last probes may hang for a whole timeout.
            assert_harmless_from(410 + timeout / 1000, &calls, Some(timeout));
        }
    }
}

#[test]
fn calls_become_slower_than_some_callers_will_wait() {
    for (before, after, impatient, patience) in [(200, 2000, 0.2, 1000), (2000, 6000, 0.1, 3000)] {
        for seed in 0..3 {
            let mut random = Rng::with_seed(seed);
            let (early, late) = (
                good_calls(100, 0..60, before),
                good_calls(100, 60..200, after),
            );
            let mut calls = [early, late].concat();
            for (_, takes, outcome) in &mut calls {
                *takes = random.u64(*takes / 2..=*takes * 3 / 2);
                if random.f64() < impatient && *takes > patience {
                    (*takes, *outcome) = (patience, CALLER_LEAVES);
                }
            }
            // The step may be taken for a queue, but for no more than six latencies.
            for timeout in [None, Some(30_000)] {
                assert_harmless_from(60 + 6 * after / 1000, &calls, timeout);
            }
        }
    }
}

#[test]
fn batches_of_which_a_few_calls_fail_at_once() {
    let batch = |number: u64| [(number * 5000, 200, Outcome::Success); 500];
    let mut calls = Vec::from_iter((0..40).flat_map(batch));
    roughen(&mut calls, 0.02);
    assert_harmless(calls);
}

#[test]
fn slow_calls_after_quick_health_checks() {
    for (checks, rate) in [(1, 20), (20, 20), (1, 200)] {
        let mut calls = [
            good_calls(checks, 0..60, 5),
            good_calls(rate, 60..120, 2000),
        ]
        .concat();
        roughen(&mut calls, 0.0);
        assert_harmless(calls);
    }
}

#[test]
fn a_cold_start_of_very_slow_calls_of_which_a_few_fail_at_once() {
    let mut calls = good_calls(10, 0..300, 30_000);
    roughen(&mut calls, 0.05);
    assert_harmless(calls);
}

#[test]
fn one_client_starts_many_slow_calls_beside_quick_ones() {
    for (rate, takes) in [
        (10, 5),
        (150, 5),
        (1000, 5),
        (50, 50),
        (100, 100),
        (150, 50),
        (150, 300),
    ] {
        let mut calls = [
            good_calls(rate, 0..20, takes),
            good_calls(150, 10..20, 1000),
        ]
        .concat();
        roughen(&mut calls, 0.0);
        assert_harmless(calls);
    }
}

#[test]
fn bursts_that_the_dependency_clears_in_a_fifth_of_a_second() {
    for arriving_over in [0, 20, 100] {
        let mut calls = good_calls(20, 0..5, 5);
        for second in 5..10 {
            calls.extend((0..100).map(|place| {
                let (begins, ends) = (place * arriving_over / 100, 5 + 2 * place);
                (second * 1000 + begins, ends - begins, Outcome::Success)
            }));
        }
        assert_harmless(calls);
    }
}

#[test]
fn latency_that_rises_and_falls() {
    let wave: fn(f64) -> f64 = |turn| (1.0 - (turn * std::f64::consts::TAU).cos()) / 2.0;
    for (shape, period, height) in [
        (wave, 20, 3000.0),
        (wave, 10, 1100.0),
        (f64::fract, 10, 3000.0),
    ] {
        let mut calls = good_calls(150, 0..400, 0);
        for (begins, takes, _) in &mut calls {
            let turn = *begins as f64 / f64::from(period * 1000);
            *takes = 100 + (height * shape(turn)) as u64;
        }
        roughen(&mut calls, 0.0);
        assert_harmless(calls);
    }
}
