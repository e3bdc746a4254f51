//! Callers who leave while they wait for a rate limiter.

use std::pin::Pin;

use breakerbox::{Clock, ManualClock, Pipeline, Rate, RateLimiter, RateLimiterBuilder};

use crate::support::{drive, ms, poll};

type Waiter<'a> = Pin<Box<dyn Future<Output = bool> + 'a>>;

/// Runs `test` on each way to wait for one of ten permits a second.
fn in_every_form(burst: u32, test: impl for<'a> Fn(&ManualClock, &'a dyn Fn() -> Waiter<'a>)) {
    let builder = |clock: &ManualClock| -> RateLimiterBuilder {
        let builder = RateLimiter::builder(Rate::per_second(10).with_burst(burst));
        builder.max_wait(ms(10_000)).clock(clock.clone())
    };
    let clock = &ManualClock::new();
    let limiter = &builder(clock).build().unwrap();
    test(clock, &|| {
        Box::pin(async { limiter.acquire_async(clock, 1).await.is_ok() })
    });

    let clock = &ManualClock::new();
    let keyed = &builder(clock).build_keyed(10).unwrap();
    test(clock, &|| {
        Box::pin(async { keyed.acquire_async(clock, "key", 1).await.is_ok() })
    });

    let clock = &ManualClock::new();
    let pipeline = Pipeline::builder().rate_limiter(builder(clock).build().unwrap());
    let pipeline = &pipeline.timer(clock.clone()).build().unwrap();
    test(clock, &|| {
        Box::pin(async { pipeline.run(|| async { Ok::<_, ()>(()) }).await.is_ok() })
    });
}

#[test]
fn they_block_nobody_in_whatever_order_they_leave() {
    for stay in [0, 1] {
        for seed in 0..5 {
            in_every_form(1, |clock, wait| {
                assert!(poll(wait().as_mut()).is_ready());
                let mut waiters = Vec::from_iter((0..40).map(|_| wait()));
                assert!(
                    waiters
                        .iter_mut()
                        .all(|waiter| poll(waiter.as_mut()).is_pending())
                );
                let _last = waiters.split_off(40 - stay);
                fastrand::Rng::with_seed(seed).shuffle(&mut waiters);
                drop(waiters);
                assert_eq!(
                    [(); 2].map(|()| drive(clock, wait())),
                    [(true, 100), (true, 200)]
                );
            });
        }
    }
}

#[test]
fn the_limit_holds_and_is_used_while_most_callers_leave() {
    for burst in [1, 5] {
        in_every_form(burst, |clock, wait| {
            let (mut rng, mut waiters, mut served) =
                (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
            for _ in 0..6000 {
                if rng.bool() {
                    waiters.push((wait(), clock.now() + ms(rng.u64(..1500))));
                }
                waiters.retain_mut(|(waiter, patience)| match poll(waiter.as_mut()) {
                    std::task::Poll::Ready(is_served) => {
                        served.extend(is_served.then_some(clock.now().as_millis()));
                        false
                    }
                    _ => clock.now() < *patience,
                });
                clock.advance(ms(10));
            }
            for (first, from) in served.iter().enumerate() {
                for (more, to) in served[first..].iter().enumerate() {
                    assert!(
                        (more as u128) < (to - from) / 100 + u128::from(burst),
                        "{from} to {to}"
                    );
                }
            }
            assert!(served.len() > 500, "{} of 600 were served", served.len());
        });
    }
}
