//! The guarantees of `docs/reference/rules.md`. Listeners have a file of their own, and races are also
//! explored by loom.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use breakerbox::{Backoff, Mode, Outcome, Settings, State, Window};

use crate::support::{Rig, fragile, ms, poll, secs};

#[test]
fn g1_a_crowd_gets_no_more_probe_slots_than_there_are() {
    for _ in 0..20 {
        let rig = Rig::new(fragile().with_half_open_max(3));
        rig.fail(1);
        rig.clock.advance(secs(5));
        let start = Barrier::new(16);
        let arrive = || {
            start.wait();
            rig.breaker.try_acquire().ok()
        };
        let permits: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..16).map(|_| scope.spawn(arrive)).collect();
            threads
                .into_iter()
                .filter_map(|thread| thread.join().unwrap())
                .collect()
        });
        assert_eq!(permits.len(), 3);
    }
}

#[test]
fn g1_only_an_ignored_probe_gives_its_slot_back() {
    let rig = Rig::half_open(fragile().with_half_open_max(2));
    rig.succeed(1);
    let probe = rig.breaker.try_acquire().unwrap();
    assert!(rig.breaker.try_acquire().is_err());
    probe.record(Outcome::Ignore);
    let _probe = rig.breaker.try_acquire().unwrap();
    assert!(rig.breaker.try_acquire().is_err());
}

#[test]
fn g2_a_lost_probe_blocks_for_one_lease() {
    let rig = Rig::half_open(fragile());
    std::mem::forget(rig.breaker.try_acquire().unwrap());
    rig.clock.advance(secs(30) - ms(1));
    assert!(rig.breaker.try_acquire().is_err());
    rig.clock.advance(ms(1));
    rig.succeed(1);
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[test]
fn g2_an_expired_probe_still_counts_and_frees_no_second_slot() {
    let rig = Rig::half_open(fragile().with_half_open_max(2));
    let expired = [(); 2].map(|()| rig.breaker.try_acquire().unwrap());
    rig.clock.advance(secs(30));
    let _fresh = [(); 2].map(|()| rig.breaker.try_acquire().unwrap());
    let [ignored, failed] = expired;
    ignored.record(Outcome::Ignore);
    assert!(rig.breaker.try_acquire().is_err());
    failed.record(Outcome::Failure);
    assert_eq!(rig.breaker.state(), State::Open);
}

#[test]
fn g3_a_call_from_before_the_trip_is_no_probe() {
    let rig = Rig::new(fragile());
    let old = [(); 3].map(|()| rig.breaker.try_acquire().unwrap());
    rig.fail(1);
    rig.clock.advance(secs(5));
    let _probe = rig.breaker.try_acquire().unwrap();
    for (permit, outcome) in
        old.into_iter()
            .zip([Outcome::Success, Outcome::Failure, Outcome::Ignore])
    {
        permit.record(outcome);
        assert_eq!(rig.breaker.state(), State::HalfOpen);
        assert!(rig.breaker.try_acquire().is_err());
    }
    let seen = rig.breaker.snapshot();
    assert_eq!(
        (
            seen.total_successes,
            seen.total_failures,
            seen.total_ignored
        ),
        (1, 2, 1)
    );
}

#[test]
fn g3_a_success_from_before_a_reset_stays_out_of_the_window() {
    let rig = Rig::new(Settings::default());
    let _ = rig.breaker.call(|| {
        rig.breaker.reset();
        Ok::<_, ()>(())
    });
    let seen = rig.breaker.snapshot();
    assert_eq!((seen.successes, seen.total_successes), (0, 1));
}

#[test]
fn g4_a_panic_is_a_failure_and_passes_on() {
    let Rig { breaker, .. } = Rig::new(Settings::default());
    fn boom<T>() -> T {
        std::panic::resume_unwind(Box::new("boom"))
    }
    let good = || Ok::<(), ()>(());
    let panics: [&dyn Fn(); 5] = [
        &|| _ = breaker.call(boom::<Result<(), ()>>),
        &|| _ = breaker.call_with(good, |_| boom()),
        &|| _ = poll(pin!(breaker.call_async(async { boom::<Result<(), ()>>() }))),
        &|| _ = poll(pin!(breaker.call_async_with(async { good() }, |_| boom()))),
        &|| {
            let _permit = breaker.try_acquire();
            boom()
        },
    ];
    for (earlier, panic) in panics.into_iter().enumerate() {
        let payload = catch_unwind(AssertUnwindSafe(panic)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"boom"));
        assert_eq!(breaker.failures(), earlier as u64 + 1);
    }
    assert_eq!(breaker.call(good), Ok(()));
}

#[test]
fn g4_a_panic_beside_a_waiting_future_is_not_its_failure() {
    let Rig { breaker, .. } = Rig::new(fragile());
    let unwound = catch_unwind(|| {
        let mut call = pin!(breaker.call_async(pending::<Result<(), ()>>()));
        assert!(poll(call.as_mut()).is_pending());
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(unwound.is_err());
    assert_eq!(breaker.snapshot().total_ignored, 1);
}

#[test]
fn g4_a_drop_is_judged_by_its_age() {
    for (age, expected) in [(ms(999), (1, 0)), (secs(1), (0, 1))] {
        let (permit_rig, future_rig) = (Rig::new(fragile()), Rig::new(fragile()));
        let permit = permit_rig.breaker.try_acquire_owned().unwrap();
        permit_rig.clock.advance(age);
        drop(permit);

        let mut call = Box::pin(future_rig.breaker.call_async(pending::<Result<(), ()>>()));
        future_rig.clock.advance(secs(60));
        assert!(poll(call.as_mut()).is_pending());
        future_rig.clock.advance(age);
        drop(call);

        for seen in [permit_rig.breaker.snapshot(), future_rig.breaker.snapshot()] {
            assert_eq!((seen.total_ignored, seen.total_failures), expected);
        }
    }
}

#[test]
fn g4_on_drop_overrides_the_age() {
    let rig = Rig::new(Settings::default());
    let mut old = rig.breaker.try_acquire().unwrap();
    old.on_drop(Outcome::Ignore);
    rig.clock.advance(secs(5));
    drop(old);
    assert_eq!(rig.breaker.failures(), 0);
    rig.breaker.try_acquire().unwrap().on_drop(Outcome::Failure);
    assert_eq!(rig.breaker.failures(), 1);
}

#[test]
fn g6_racing_calls_never_undo_a_mode_or_make_an_illegal_transition() {
    let rig = Rig::new(Settings::consecutive(2, ms(1)));
    let done = AtomicBool::new(false);
    let mut undone = 0;
    thread::scope(|scope| {
        for seed in 0..3 {
            let (rig, done, mut rng) = (&rig, &done, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    let _ = rig
                        .breaker
                        .call(|| if rng.bool() { Ok(()) } else { Err(()) });
                    rig.clock.advance(Duration::from_micros(300));
                    thread::yield_now();
                }
            });
        }
        for _ in 0..300 {
            rig.breaker.set_mode(Mode::ForcedOpen);
            thread::yield_now();
            undone += u32::from(rig.breaker.try_acquire().is_ok());
            rig.breaker.reset();
            thread::yield_now();
        }
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(undone, 0);
    let log = rig.log.lock().unwrap();
    for pair in log.windows(2) {
        assert_eq!(
            (pair[0].to, pair[0].to_mode),
            (pair[1].from, pair[1].from_mode)
        );
    }
    let by_itself = log.iter().filter(|t| t.from_mode == t.to_mode);
    for t in by_itself {
        use State::{Closed, HalfOpen, Open};
        let legal = [
            (Closed, Open),
            (Open, HalfOpen),
            (HalfOpen, Open),
            (HalfOpen, Closed),
        ];
        assert!(
            t.from_mode == Mode::Auto && legal.contains(&(t.from, t.to)),
            "{t:?}"
        );
    }
}

#[test]
fn g7_reconfigure_keeps_counts_only_under_the_same_window() {
    let rig = Rig::new(Settings::default());
    rig.succeed(3);
    rig.fail(2);
    rig.breaker
        .reconfigure(Settings::default().with_threshold(0.2))
        .unwrap();
    assert_eq!((rig.breaker.successes(), rig.breaker.failures()), (3, 2));
    rig.breaker
        .reconfigure(Settings::default().with_window(Window::count(5)))
        .unwrap();
    let seen = rig.breaker.snapshot();
    assert_eq!(
        (seen.successes, seen.failures, seen.total_successes),
        (0, 0, 3)
    );
}

#[test]
fn g7_reconfigure_keeps_the_cooldown_the_mode_and_the_round() {
    let rig = Rig::new(fragile());
    rig.fail(1);
    rig.breaker
        .reconfigure(Settings::consecutive(1, secs(99)).with_half_open_max(2))
        .unwrap();
    rig.clock.advance(secs(5));
    rig.succeed(1);
    rig.breaker
        .reconfigure(fragile().with_half_open_max(9))
        .unwrap();
    rig.succeed(1);
    assert_eq!(rig.log.lock().unwrap().last().unwrap().to, State::Closed);

    rig.breaker.set_mode(Mode::ForcedOpen);
    rig.breaker.reconfigure(Settings::default()).unwrap();
    assert!(
        rig.breaker
            .reconfigure(Settings::hystrix().with_min_requests(0))
            .is_err()
    );
    assert_eq!(
        (rig.breaker.mode(), rig.breaker.settings()),
        (Mode::ForcedOpen, Settings::default())
    );
}

#[test]
fn g8_it_works_after_any_idle_gap() {
    for gap in [secs(86_400 * 365 * 1000), secs(u64::MAX / 2)] {
        for window in [
            Window::time(secs(10)),
            Window::fixed(secs(10)),
            Window::buckets(ms(1), 100_000),
        ] {
            let rig = Rig::new(Settings::default().with_window(window));
            rig.fail(9);
            rig.clock.advance(gap);
            rig.succeed(1);
            rig.clock.advance(secs(10));
            rig.fail(10);
            assert_eq!(
                (rig.breaker.successes(), rig.breaker.state()),
                (0, State::Open)
            );
            assert_eq!(
                rig.breaker.try_acquire().unwrap_err().retry_after(),
                Some(secs(5))
            );
            rig.clock.advance(secs(5));
            rig.succeed(3);
            assert_eq!(rig.breaker.state(), State::Closed);
        }
    }
}

#[test]
fn g8_the_largest_settings_overflow_nothing() {
    let forever = Duration::MAX;
    let rig = Rig::new(
        Settings::consecutive(1, secs(1))
            .with_window(Window::buckets(forever, 100_000))
            .with_min_requests(u32::MAX)
            .with_slow_calls(forever, 1.0)
            .with_cooldown(Backoff::exponential(secs(1)).with_factor(f64::MAX))
            .with_half_open_max(u32::MAX)
            .with_half_open_timeout(forever)
            .with_probe_lease(forever)
            .with_abandoned_after(forever),
    );
    rig.fail(1);
    rig.clock.advance(secs(1));
    rig.fail(1);
    rig.clock.advance(secs(u64::MAX / 2));
    assert!(rig.breaker.try_acquire().is_err());
    rig.breaker.reset();
    rig.clock.advance(forever);
    rig.succeed(2);
    assert_eq!(rig.breaker.snapshot().total_successes, 2);
}

#[test]
fn g8_a_clock_that_goes_back_is_taken_to_stand_still() {
    struct Unsteady(std::sync::Mutex<std::ops::Range<u64>>);
    impl breakerbox::Clock for Unsteady {
        fn now(&self) -> Duration {
            secs(self.0.lock().unwrap().next_back().unwrap())
        }
    }
    let breaker = breakerbox::Breaker::builder()
        .clock(Unsteady((0..1000).into()))
        .build()
        .unwrap();
    (0..10).for_each(|_| _ = breaker.call(|| Err::<(), _>(())));
    assert_eq!(breaker.snapshot().retry_after, Some(secs(5)));
}
