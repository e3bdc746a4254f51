use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use breakerbox::{Clock, ManualClock, Rate, RateLimiter, RateLimiterBuilder, RejectedKind};

use crate::support::{drive, ms};

fn builder(clock: &ManualClock, per_second: u32, burst: u32) -> RateLimiterBuilder {
    RateLimiter::builder(Rate::per_second(per_second).with_burst(burst)).clock(clock.clone())
}

fn drain(limiter: &RateLimiter) -> usize {
    (0..).take_while(|_| limiter.try_acquire(1).is_ok()).count()
}

#[test]
fn it_gives_the_burst_and_then_the_rate() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 10, 5).build().unwrap();
    assert_eq!((limiter.available(), drain(&limiter)), (5, 5));
    clock.advance(ms(299));
    assert_eq!(drain(&limiter), 2);
    clock.advance(ms(3_600_000));
    assert_eq!(drain(&limiter), 5);
}

#[test]
fn weights_are_all_or_nothing_and_refusals_say_when() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 10, 5).build().unwrap();
    limiter.try_acquire(4).unwrap();
    let rejected = limiter.try_acquire(3).unwrap_err();
    assert_eq!(
        (rejected.kind(), rejected.retry_after()),
        (RejectedKind::RateLimited, Some(ms(200)))
    );
    assert_eq!(
        limiter.try_acquire(u32::MAX).unwrap_err().retry_after(),
        None
    );
    clock.advance(ms(200));
    limiter.try_acquire(3).unwrap();
}

#[test]
fn callers_wait_up_to_the_limit_and_a_refusal_takes_nothing() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 10, 3).max_wait(ms(200)).build().unwrap();
    limiter.acquire(3).unwrap();
    assert_eq!(limiter.acquire(3).unwrap_err().retry_after(), Some(ms(300)));
    assert!(limiter.try_acquire(1).is_err());
    limiter.acquire(2).unwrap();
    assert_eq!(clock.now(), ms(200));
    assert_eq!(
        drive(&clock, limiter.acquire_async(&clock, 1)),
        (Ok(()), 300)
    );
}

#[test]
fn a_new_rate_grants_no_fresh_burst() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 10, 10).build().unwrap();
    limiter.try_acquire(7).unwrap();
    for (rate, burst, left) in [(1000, 1000, 3), (1, 50, 3), (10, 2, 2), (100, 100, 2)] {
        limiter
            .set_rate(Rate::per_second(rate).with_burst(burst))
            .unwrap();
        assert_eq!(limiter.available(), left);
    }
    assert!(limiter.set_rate(Rate::per_second(0)).is_err());
    clock.advance(ms(100));
    assert_eq!(drain(&limiter), 12);
}

/// Compares the limiter with a bucket that is a plain number. The fastest rates use the advance.
#[test]
fn it_never_gives_what_a_plain_bucket_lacks_and_is_at_most_100_us_late() {
    for seed in 0..300 {
        let (rng, clock) = (&mut fastrand::Rng::with_seed(seed), ManualClock::new());
        let interval = rng
            .choice([1, 100, 1000, 20_000, 100_000, 5_000_000])
            .unwrap();
        let burst = rng.choice([1, 3, 50, 400]).unwrap();
        let limiter = builder(&clock, (1_000_000_000 / interval) as u32, burst)
            .build()
            .unwrap();
        let depth = interval * u64::from(burst);
        let (mut level, lateness) = (depth, if interval <= 100_000 { 100_000 } else { 0 });
        for _ in 0..1000 {
            let wait = rng
                .choice([0, 0, 0, 0, interval / 2, interval * 3, depth * 2])
                .unwrap();
            let wait = if rng.u8(..20) == 0 {
                wait
            } else {
                wait.min(interval)
            };
            clock.advance(Duration::from_nanos(wait));
            level = (level + wait).min(depth);
            let permits = rng.choice([1, 1, 1, 2, burst]).unwrap().min(burst);
            let cost = interval * u64::from(permits);
            match limiter.try_acquire(permits) {
                Ok(()) => {
                    level = level
                        .checked_sub(cost)
                        .unwrap_or_else(|| panic!("seed {seed}"))
                }
                Err(rejected) if rng.bool() => {
                    let told = rejected.retry_after().unwrap();
                    assert!(level < cost + lateness, "seed {seed}");
                    assert!(
                        told.as_nanos() as u64 <= cost.saturating_sub(level) + lateness,
                        "seed {seed}"
                    );
                    clock.advance(told);
                    assert!(limiter.try_acquire(permits).is_ok(), "seed {seed}");
                    level = (level + told.as_nanos() as u64)
                        .min(depth)
                        .checked_sub(cost)
                        .unwrap();
                }
                Err(_) => {}
            }
        }
    }
}

#[test]
fn threads_share_out_exactly_the_burst_while_the_rate_changes() {
    for per_second in [1000, 1_000_000] {
        let limiter = builder(&ManualClock::new(), per_second, 50_000)
            .build()
            .unwrap();
        let taken: usize = thread::scope(|scope| {
            let threads: Vec<_> = (0..4).map(|_| scope.spawn(|| drain(&limiter))).collect();
            for faster in (0..200).map(|n| 1 + n % 2) {
                limiter
                    .set_rate(Rate::per_second(per_second * faster).with_burst(50_000))
                    .unwrap();
            }
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .sum()
        });
        assert_eq!(taken, 50_000);
    }
}

#[test]
fn a_call_during_which_the_rate_changes_takes_exactly_one_permit() {
    /// Stands still, and changes the rate once: after a call has read the bucket, and before it writes.
    #[derive(Default)]
    struct Meddler(Mutex<Option<(RateLimiter, Rate)>>);
    impl Clock for Meddler {
        fn now(&self) -> Duration {
            let change = self.0.lock().unwrap().take();
            if let Some((limiter, rate)) = change {
                limiter.set_rate(rate).unwrap();
            }
            Duration::ZERO
        }
    }
    let rate = |per_second| Rate::per_second(per_second).with_burst(10);
    for (old, new) in [(100, 400), (400, 100), (1_000_000, 4_000_000)] {
        let clock = Arc::<Meddler>::default();
        let limiter = RateLimiter::builder(rate(old)).clock(Arc::clone(&clock));
        let limiter = limiter.build().unwrap();
        *clock.0.lock().unwrap() = Some((limiter.clone(), rate(new)));
        assert_eq!(drain(&limiter), 10, "from {old} to {new}");
    }
}

#[test]
fn threads_on_the_real_clock_stay_within_rate_and_burst() {
    for per_second in [100, 50_000, 1_000_000] {
        let began = Instant::now();
        let limiter = RateLimiter::new(Rate::per_second(per_second).with_burst(500)).unwrap();
        let take = || {
            (0..50_000)
                .filter(|_| limiter.try_acquire(1).is_ok())
                .count()
        };
        let taken: usize = thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(take))
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .sum()
        });
        let limit = f64::from(per_second) * began.elapsed().as_secs_f64() + 500.0;
        assert!(
            (500.0..=limit).contains(&(taken as f64)),
            "{taken} of {limit}"
        );
    }
}

#[test]
fn keys_have_their_own_buckets_and_a_flood_frees_no_heavy_user() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 1, 10)
        .max_wait(ms(1000))
        .build_keyed(8)
        .unwrap();
    limiter.try_acquire("heavy", 10).unwrap();
    (0..1000).for_each(|key| limiter.try_acquire(key, 1).unwrap());
    assert_eq!(
        (
            limiter.len(),
            limiter.available("heavy"),
            limiter.available("new")
        ),
        (8, 0, 10)
    );

    limiter.set_rate(Rate::per_second(100)).unwrap();
    assert_eq!(
        limiter
            .try_acquire(String::from("heavy"), 1)
            .unwrap_err()
            .retry_after(),
        Some(ms(10))
    );
    limiter.acquire("heavy", 1).unwrap();
    assert_eq!(
        drive(&clock, limiter.acquire_async(&clock, "heavy", 2)),
        (Ok(()), 30)
    );
}

#[test]
fn invalid_rates_are_named() {
    let rates = [
        (Rate::per_second(0), "rate.permits"),
        (Rate::new(1, ms(0)), "rate.period"),
        (Rate::per_second(1).with_burst(0), "rate.burst"),
        (Rate::per_second(u32::MAX), "rate"),
        (
            Rate::new(1, Duration::MAX).with_burst(u32::MAX),
            "rate.burst",
        ),
    ];
    for (rate, setting) in rates {
        assert_eq!(RateLimiter::new(rate).unwrap_err().setting(), setting);
    }
}

#[test]
fn watching_a_fast_limiter_sees_it_fill() {
    let clock = ManualClock::new();
    let limiter = builder(&clock, 100_000, 100).build().unwrap();
    (0..11).for_each(|_| limiter.try_acquire(1).unwrap());
    let seen = [(); 2].map(|()| {
        clock.advance(ms(1000));
        limiter.available()
    });
    assert_eq!(seen, [90, 100]);
}
