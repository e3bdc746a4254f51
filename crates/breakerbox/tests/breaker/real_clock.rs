//! Many threads on the system's clock. Nothing here depends on how fast the machine is.

use std::thread;
use std::time::Instant;

use breakerbox::{Breaker, Outcome, Settings, State, Window};

use crate::support::{ms, secs};

const THREADS: u64 = 6;
const CALLS: u64 = 60_000;

/// Returns the successes, failures, ignored and refused calls that the threads counted themselves.
fn hammer(breaker: &Breaker, failure_rate: impl Fn(u64) -> f64 + Sync) -> [u64; 4] {
    let work = |seed| {
        let (mut rng, mut counts) = (fastrand::Rng::with_seed(seed), [0; 4]);
        for n in 0..CALLS {
            let kind = if rng.f64() < failure_rate(n) {
                1
            } else if n % 97 == 0 {
                2
            } else {
                0
            };
            let outcome = [Outcome::Success, Outcome::Failure, Outcome::Ignore][kind];
            let admitted = match n % 2 {
                0 => breaker.call_with(|| Ok::<_, ()>(()), |_| outcome).is_ok(),
                _ => breaker
                    .try_acquire_owned()
                    .map(|permit| permit.record(outcome))
                    .is_ok(),
            };
            counts[if admitted { kind } else { 3 }] += 1;
        }
        counts
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|seed| scope.spawn(move || work(seed)))
            .collect();
        let counts = threads.into_iter().map(|thread| thread.join().unwrap());
        counts.fold([0; 4], |sum, counts| {
            std::array::from_fn(|kind| sum[kind] + counts[kind])
        })
    })
}

#[test]
fn no_count_is_lost_while_the_circuit_flaps() {
    for window in [Window::time(ms(5)), Window::count(50), Window::fixed(ms(3))] {
        let settings = Settings::default()
            .with_window(window)
            .with_consecutive_failures(8);
        let breaker = Breaker::builder()
            .settings(settings.with_cooldown(ms(1) / 10))
            .build()
            .unwrap();
        let counted = hammer(&breaker, |n| if n / 5000 % 2 == 0 { 0.01 } else { 0.9 });
        let s = breaker.snapshot();
        assert_eq!(
            [
                s.total_successes,
                s.total_failures,
                s.total_ignored,
                s.total_rejected
            ],
            counted
        );
        assert!(counted[3] > 0, "the circuit never opened");
    }
}

#[test]
fn no_result_is_lost_from_the_window() {
    for window in [Window::time(secs(36_000)), Window::count(1_000_000)] {
        let settings = Settings::default().with_window(window);
        let breaker = Breaker::builder()
            .settings(settings)
            .timed(window == Window::count(1_000_000));
        let breaker = breaker.build().unwrap();
        let [successes, failures, _, rejected] = hammer(&breaker, |_| 0.01);
        assert_eq!(
            (breaker.successes(), breaker.failures(), rejected),
            (successes, failures, 0)
        );
        assert!(
            breaker
                .snapshot()
                .timings
                .is_none_or(|timings| timings.in_flight == 0)
        );
    }
}

#[test]
fn the_coarse_clock_neither_shortens_nor_stretches_a_cooldown() {
    let cooldown = ms(60);
    let breaker = Breaker::builder()
        .settings(Settings::consecutive(1, cooldown))
        .build()
        .unwrap();
    let before_opening = Instant::now();
    let _ = breaker.call(|| Err::<(), _>(()));
    let after_opening = Instant::now();
    loop {
        let at_least = after_opening.elapsed();
        let Err(rejected) = breaker.try_acquire() else {
            break;
        };
        assert!(at_least < cooldown, "rejected after {at_least:?}");
        assert!(rejected.retry_after().unwrap() <= cooldown);
    }
    assert!(before_opening.elapsed() >= cooldown);
    assert_eq!(breaker.state(), State::HalfOpen);
}
