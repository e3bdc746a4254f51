//! Healthy traffic that looks alarming, of which the adaptive pipeline must refuse under 2%.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use breakerbox::internals::Held;
use breakerbox::{Clock, ManualClock, Outcome, Pipeline};
use fastrand::Rng;

use crate::support::ms;

/// When a call begins and how long it takes, in milliseconds, and how it ends.
type Call = (u64, u64, Outcome);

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
        let clock = ManualClock::new();
        let builder = Pipeline::builder().adaptive().timer(clock.clone());
        let builder = (timeout.into_iter()).fold(builder, |it, limit| it.timeout(ms(limit)));
        let pipeline = builder.build().unwrap();
        let admit = || {
            let slot = Some(pipeline.bulkhead()?.try_acquire().ok()?);
            let mut held = Held {
                slot,
                ..Held::default()
            };
            held.admit([None, pipeline.breaker()], None).ok()?;
            Some(held)
        };
        let (mut admitted, mut ends) = (Vec::<Option<Held>>::new(), BinaryHeap::new());
        for (number, (begins, takes, _)) in calls.iter().enumerate() {
            while let Some(&Reverse((end, ended))) = ends.peek()
                && end < *begins
            {
                ends.pop();
                clock.advance(ms(end) - clock.now());
                let ended: usize = ended;
                (admitted[ended].iter_mut()).for_each(|held| held.record(calls[ended].2));
            }
            clock.advance(ms(*begins) - clock.now());
            admitted.push(admit());
            ends.push(Reverse((begins + takes, number)));
        }
        let refused = admitted.iter().filter(|held| held.is_none()).count();
        assert!(
            refused * 50 < calls.len(),
            "{refused} of {} with {timeout:?}",
            calls.len()
        );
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
