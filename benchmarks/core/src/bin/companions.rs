//! The rate limiter beside governor's, its limit under contention, and retries in an outage.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use breakerbox::{ManualClock, Rate, RateLimiter, Retry};
use harness::{Contender, compare};

fn limiter(rate: Rate) -> RateLimiter {
    RateLimiter::new(rate).expect("the rate is valid")
}

fn beside_governor(case: &str, rate: Rate) {
    let interval = rate.period() / rate.permits();
    let burst = NonZeroU32::new(rate.burst()).expect("the burst is not zero");
    let quota = governor::Quota::with_period(interval).expect("the interval is not zero");
    let (ours, peer) = (
        limiter(rate),
        governor::RateLimiter::direct(quota.allow_burst(burst)),
    );
    let contenders = [
        Contender::new("breakerbox", |_| {
            black_box(ours.try_acquire(1).is_ok());
        }),
        Contender::new("governor", |_| {
            black_box(peer.check().is_ok());
        }),
    ];
    compare(case, Some([1.0, 1.0]), &contenders);
}

fn limit_under_contention(rate: Rate) {
    let began = Instant::now();
    let limiter = limiter(rate);
    let take_all = || {
        let mut taken = 0;
        while began.elapsed() < Duration::from_millis(500) {
            taken += (0..100).filter(|_| limiter.try_acquire(1).is_ok()).count();
        }
        taken
    };
    let taken = std::thread::scope(|scope| {
        let other = scope.spawn(take_all);
        take_all() + other.join().expect("the thread does not panic")
    });
    let limit = f64::from(rate.permits()) * began.elapsed().as_secs_f64() + f64::from(rate.burst());
    let verdict = if taken as f64 <= limit {
        "met"
    } else {
        "MISSED"
    };
    println!(
        "  {:>9} a second: {taken} permits of at most {limit:.0}: {verdict}",
        rate.permits()
    );
}

fn attempts_in_an_outage() {
    let retry = Retry::builder()
        .clock(ManualClock::new())
        .build()
        .expect("the defaults are valid");
    let mut attempts = 0;
    for _ in 0..10_000 {
        let _: Result<(), ()> = retry.call(|| {
            attempts += 1;
            Err(())
        });
    }
    let verdict = if attempts <= 11_000 { "met" } else { "MISSED" };
    println!("\ntotal outage: 10000 calls made {attempts} attempts, of at most 11000: {verdict}");
}

fn main() {
    beside_governor(
        "rate limiter, admitting, 10^9 a second",
        Rate::per_second(1_000_000_000),
    );
    let deep = Rate::per_second(1000).with_burst(u32::MAX);
    beside_governor("rate limiter, admitting from a deep burst", deep);
    beside_governor("rate limiter, refusing, 1 a second", Rate::per_second(1));
    beside_governor(
        "rate limiter, refusing, 1,000 a second",
        Rate::per_second(1000),
    );
    println!("\ntwo threads taking all that they can, with a burst of 1,000");
    for permits in [1000, 100_000, 10_000_000] {
        limit_under_contention(Rate::per_second(permits).with_burst(1000));
    }
    attempts_in_an_outage();
}
